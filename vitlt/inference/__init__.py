"""A finished model: predictions, and a file for each export format."""
