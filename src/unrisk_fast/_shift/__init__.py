"""What changed in one model's inputs since the reference, and how to repair it."""
