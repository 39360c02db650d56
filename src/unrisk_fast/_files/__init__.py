"""From files to batches of validated scores."""
