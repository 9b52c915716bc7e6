"""Faults in the export call itself."""
