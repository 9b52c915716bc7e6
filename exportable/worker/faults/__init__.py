"""Decides what is wrong with an export, and finds the lines behind it."""
