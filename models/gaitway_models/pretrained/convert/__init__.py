"""Converters from the published weight files to ONNX, without PyTorch or TensorFlow."""
