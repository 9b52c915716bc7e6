from .layer import ModulatedDeformConv

__all__ = ["ModulatedDeformConv"]
