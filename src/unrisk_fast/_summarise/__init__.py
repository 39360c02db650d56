"""Stage 3: from any number of scores to a summary of fixed size."""
