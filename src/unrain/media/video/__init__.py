"""Video decoding, encoding and muxing, through PyAV."""
