"""Operators that run in a compiled extension, where no exporter can follow."""
