"""Fits that some of the rows' own labels correct."""
