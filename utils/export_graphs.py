"""Export the ONNX graphs of the shipped networks again. Run this after a change to a network's definition."""

from pyparaling.io.stored import write_arrays
from pyparaling.nnet.export import export_graphs
from pyparaling.nnet.kinds import GraphNetwork
from pyparaling.nnet.stored import GRAPHS_FILE, open_network, shipped_names

for name in shipped_names():
    if isinstance(network := open_network(name).network(), GraphNetwork):
        write_arrays(network.folder / GRAPHS_FILE, export_graphs(network))
