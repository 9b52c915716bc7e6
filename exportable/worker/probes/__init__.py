"""Chooses the probes, records the original's outputs on them, and compares."""
