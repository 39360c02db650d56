"""Fits for one model, its inputs and a labelled reference: explain the shift, then estimate."""
