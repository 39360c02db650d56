"""The public calls, each a short run of stages 1 to 6."""
