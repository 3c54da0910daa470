"""Runnable Cobaya inputs."""
