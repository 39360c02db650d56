"""Estimates from a stream of rows, in fixed memory."""
