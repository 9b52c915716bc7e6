"""Graphs that ONNX Runtime runs on a CPU, and that TensorRT or a GPU refuses."""
