"""Fits, intervals, toys and comparisons on a Cobaya model."""
