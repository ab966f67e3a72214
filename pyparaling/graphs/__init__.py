"""The networks and classifiers as ONNX graphs, for ONNX Runtime and for export. Nothing here imports torch."""
