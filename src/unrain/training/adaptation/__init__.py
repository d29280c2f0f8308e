"""Self-training on unlabeled rainy clips."""
