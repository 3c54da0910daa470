"""Making surveys and mock data."""
