"""Reduces any number of scores to a summary of fixed size."""
