"""Rules for control flow that an export freezes: branches on sizes and on values, and caches keyed on size."""
