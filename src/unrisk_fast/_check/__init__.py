"""The gate, and its two front ends: Python's arrays and tables, and files."""
