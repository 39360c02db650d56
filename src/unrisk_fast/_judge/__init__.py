"""Stage 5: which fit an estimate rests on, what is found about it, and whether it alerts."""
