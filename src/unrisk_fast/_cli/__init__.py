"""The ``unrisk`` command."""
