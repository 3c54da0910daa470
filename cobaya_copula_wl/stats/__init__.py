"""Probability densities of band powers, on plain arrays."""
