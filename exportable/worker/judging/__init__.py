"""Judges each export call of a script, and the files that it ends with."""
