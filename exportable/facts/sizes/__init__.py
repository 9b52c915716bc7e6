"""Sizes: algebra on them, whether they follow the input, and where they go."""
