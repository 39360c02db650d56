"""Stage 1: from bytes and tables to named columns."""
