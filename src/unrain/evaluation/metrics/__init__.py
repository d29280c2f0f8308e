"""Full-reference and no-reference quality metrics."""
