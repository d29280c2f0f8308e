"""Datasets, decoding and augmentation."""
