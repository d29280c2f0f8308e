"""Files to frames and back. Knows no networks."""
