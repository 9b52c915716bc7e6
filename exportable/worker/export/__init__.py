"""Runs the exporter, reads its graph, and runs that in ONNX Runtime."""
