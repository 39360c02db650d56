"""The kinds of thing that a model may predict. Each has its own package."""
