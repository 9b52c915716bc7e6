"""Compiled extensions, and the `autograd.Function`s that wrap their kernels."""
