from .network import TextDetector

__all__ = ["TextDetector"]
