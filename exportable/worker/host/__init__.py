"""Runs the user's script up to each export call, and keeps it from the user's files."""
