"""The two embedding models that are built in. ONNX Runtime runs them, so neither needs torch."""
