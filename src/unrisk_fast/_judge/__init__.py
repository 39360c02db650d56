"""Stage 5: from fits to the one to rest on, and the findings about it."""
