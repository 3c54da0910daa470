"""Fitting, training and storing a surrogate of an expensive vector function."""
