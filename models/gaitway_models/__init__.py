"""The recognition pipeline on ONNX Runtime: media, tracks, samples, templates and scores."""
