"""Directory layouts of paired datasets."""
