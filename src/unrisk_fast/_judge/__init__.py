"""Which fit an estimate rests on, and the findings about it."""
