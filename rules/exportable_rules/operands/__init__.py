"""Operators that are given a dynamic size where the export takes only a constant."""
