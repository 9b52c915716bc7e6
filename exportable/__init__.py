"""Rewrite PyTorch source so that it exports to ONNX correctly, and confirm it by re-export."""

__version__ = "0.1.0"
