"""Recipes, samples and the one training loop. Needs the `train` extra."""
