"""What Cobaya loads."""
