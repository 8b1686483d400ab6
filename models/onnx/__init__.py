"""Exporting a model as one ONNX graph from image to depth, and running such a graph."""
