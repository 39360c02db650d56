"""The target of a classifier: its losses, its calibration and its metrics."""
