"""Stage 2: from columns and arrays to valid scores."""
