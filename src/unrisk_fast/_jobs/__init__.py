"""The public calls, each of which reads, summarises, fits, judges and reports."""
