"""One ONNX graph from a camera's image to metres: making it, and running it."""
