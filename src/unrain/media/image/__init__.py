"""Image decoding and encoding, with metadata."""
