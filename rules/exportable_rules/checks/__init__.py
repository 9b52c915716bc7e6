"""Checks that have no place in a graph."""
