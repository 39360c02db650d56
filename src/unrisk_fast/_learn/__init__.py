"""Improving and certifying a model from unlabelled rows: Algorithms 1 and 2."""
