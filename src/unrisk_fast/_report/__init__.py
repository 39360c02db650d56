"""From a fit and its findings to figures and sentences."""
