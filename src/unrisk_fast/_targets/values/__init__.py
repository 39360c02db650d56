"""The target of a model that predicts a real value."""
