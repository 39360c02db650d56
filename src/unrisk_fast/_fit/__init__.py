"""From a summary to fits. Numbers only: no verdict, and no sentence."""
