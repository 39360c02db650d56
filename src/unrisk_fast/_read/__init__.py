"""From bytes and tables to named columns."""
