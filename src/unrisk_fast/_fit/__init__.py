"""Stage 4: from a summary to fits. Numbers only: no verdict, and no sentence."""
