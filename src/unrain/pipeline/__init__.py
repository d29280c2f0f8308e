"""Frames to frames: align, tile, stream. Knows no files."""
