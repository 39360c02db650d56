"""From rows and moments to a report."""
