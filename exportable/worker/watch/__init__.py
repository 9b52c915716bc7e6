"""Watches an eager run of the model: each expression's values, and the way that each branch went."""
