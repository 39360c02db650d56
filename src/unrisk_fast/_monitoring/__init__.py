"""Estimates window by window, and how well they would have done in the past."""
