"""The rules: one module and one page each, grouped by family."""
