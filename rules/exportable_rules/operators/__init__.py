"""Operators of torch that an exporter or an opset cannot translate."""
