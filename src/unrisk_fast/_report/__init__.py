"""Stage 6: from a fit and its findings to figures and sentences."""
