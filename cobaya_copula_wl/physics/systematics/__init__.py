"""Effects beside the cosmology, each one small class."""
