"""Windows of rows: how a stream is cut into them, and how they are kept and judged."""
