"""Synthetic streaks, veil and camera degradations, for training and for `unrain synth`."""
