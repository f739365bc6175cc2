"""The ONNX graphs that define a model."""
