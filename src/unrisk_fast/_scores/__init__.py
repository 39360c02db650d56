"""From what users pass to validated rows and mergeable moments."""
