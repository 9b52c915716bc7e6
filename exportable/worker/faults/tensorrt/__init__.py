"""What each release of TensorRT's ONNX parser refuses or misreads. docs/tensorrt.md says how it was read."""
