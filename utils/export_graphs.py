"""Export the ONNX graphs of the shipped networks again. Run this after a change to a network's definition."""

from pyparaling.nnet.export import save_graphs
from pyparaling.nnet.stored import open_network, shipped_names

for stored in map(open_network, shipped_names()):
    save_graphs(stored, stored.folder)
