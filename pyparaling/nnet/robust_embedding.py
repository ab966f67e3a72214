"""What follows the training of a robust network: rounding its weights for int8, and learning its projection."""

import numpy as np
import scipy.linalg
import torch
from torch import Tensor

from pyparaling.nnet.devices import torch_threads
from pyparaling.nnet.loop import weights_of
from pyparaling.nnet.robust import Robust
from pyparaling.nnet.robust_distillation import RobustDataset
from pyparaling.nnet.shapes import WEIGHT_LIMIT
from pyparaling.nnet.stored import Projection, Weights, quantise
from pyparaling.nnet.windows import Windows
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.jobs import tracked_map

_ROUNDED = ("spread.weight", "gather.weight", "up.weight", "down.weight")
_EXAMPLES, _COPIES = 1500, 3
_DIRECTIONS, _STRENGTH = 512, 1.0


def finish_network(network: Robust, dataset: RobustDataset, threads: int) -> Weights:
    """The weights to store. Those that int8 multiplies are already its integers, so float32 and int8 agree."""
    weights = weights_of(network)  # they share the network's memory
    for name, weight in weights.items():
        if name.endswith(_ROUNDED):
            levels, steps = quantise(weight, WEIGHT_LIMIT)
            weight[:] = levels * steps[:, None]

    def of_copies(row: int) -> Floats:
        return _statistics(
            network, *dataset.heard(row, _COPIES, np.random.default_rng([dataset.settings.seed, 3, row]))
        )

    rows = np.random.default_rng(dataset.settings.seed).permutation(dataset.order.training_rows)[:_EXAMPLES]
    with torch_threads(1):
        statistics = np.array(list(tracked_map(of_copies, rows.tolist(), threads, "projection")))
    return weights | learn_projection(statistics).weights()


def learn_projection(statistics: Floats) -> Projection:
    """`statistics` is examples × copies × columns, with the clean example first.

    With S the covariance of the standardised copies about their example's mean, the projection is (I + S)^(-1/2)
    within the main directions of S.
    """
    mean, factor = statistics[:, 0].mean(axis=0), 1 / statistics.std(axis=(0, 1)).clip(min=1e-6)
    contrasts = (scipy.linalg.helmert(statistics.shape[1]).astype(np.float32) @ statistics).reshape(-1, len(mean))
    contrasts *= factor
    largest = max(0, len(mean) - _DIRECTIONS), len(mean) - 1
    variances, directions = scipy.linalg.eigh(contrasts.T @ contrasts / len(contrasts), subset_by_index=largest)
    removed = 1 - 1 / np.sqrt(1 + _STRENGTH * variances.clip(min=0))
    return Projection(mean, factor, np.ascontiguousarray((directions * np.sqrt(removed)).T, np.float32))


@torch.no_grad()
def _statistics(network: Robust, samples: Tensor, windows: Windows) -> Floats:
    """For each window, the weighted mean and standard deviation of each upper layer, joined."""
    outputs, parts = network(samples, windows), []
    for number, output in enumerate(outputs, 1):
        if number in network.shape.upper_layers:
            weighted = windows.membership * output.weights.T
            shares = weighted / weighted.sum(dim=1, keepdim=True)
            mean = shares @ output.units
            parts += [mean, (shares @ output.units.square() - mean.square()).clamp(min=0).sqrt()]
    return torch.cat(parts, dim=1).numpy()
