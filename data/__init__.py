"""The built-in surveys, each beside the input that regenerates it."""
