"""The k2 search back end: all of a batch's graphs are intersected with their scores at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from pyparaling.hmm.search import Graph
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.runtime.errors import InputError

_NO_BEAM = 1e9
_LATTICE_BEAM = 1.0  # only the best path is needed, and this margin covers float32's rounding


def _import_k2() -> Any:
    try:
        import k2
    except ImportError as error:
        raise InputError(f"--backend k2: k2 cannot be imported ({error}); docs/scaling.md has its wheels") from error
    return k2


@dataclass(frozen=True)
class K2Search:
    device: str = "auto"

    def __post_init__(self) -> None:
        if not _import_k2().with_cuda and self.device.startswith("cuda"):
            raise InputError("--device cuda: this k2 is built without CUDA; install its CUDA wheel, or use the CPU")

    def __call__(self, graphs: Sequence[Graph], scores: Sequence[Floats], beam: float) -> list[Ints | None]:
        k2 = _import_k2()
        best_device = "cuda" if k2.with_cuda and torch.cuda.is_available() else "cpu"
        device = torch.device(best_device if self.device == "auto" else self.device)
        # k2 needs the longest utterance first, and refuses a graph without an initial or a final state.
        order = [index for index, graph in enumerate(graphs) if min(graph.initial.max(), graph.final.max()) > -np.inf]
        order.sort(key=lambda index: -len(scores[index]))
        if not order:
            return [None] * len(graphs)
        dense = np.zeros((len(order), len(scores[order[0]]), max(matrix.shape[1] for matrix in scores)), np.float32)
        for row, matrix in zip(dense, (scores[index] for index in order), strict=True):
            row[: len(matrix), : matrix.shape[1]] = matrix - matrix.max(axis=1, keepdims=True)
        segments = torch.tensor([[row, 0, len(scores[index])] for row, index in enumerate(order)], dtype=torch.int32)
        lattices = k2.intersect_dense_pruned(
            k2.create_fsa_vec([_acceptor(graphs[index]) for index in order]).to(device),
            k2.DenseFsaVec(torch.from_numpy(dense).to(device), segments),
            search_beam=min(beam, _NO_BEAM),
            output_beam=_LATTICE_BEAM,
            min_active_states=0,
            max_active_states=2**30,
        )
        best = k2.shortest_path(lattices, use_double_scores=True).to("cpu")
        paths = {index: best[row].target_state.numpy()[:-1] for row, index in enumerate(order)}
        return [paths[index] if len(paths.get(index, ())) else None for index in range(len(graphs))]


def _acceptor(graph: Graph) -> Any:
    """Convert to a k2.Fsa, in which state s becomes s + 1. An arc's label is the column that its target emits."""
    size = len(graph.column)
    initial_states, final_states = np.flatnonzero(graph.initial > -np.inf), np.flatnonzero(graph.final > -np.inf)
    source = np.concatenate([np.full(len(initial_states), -1), graph.arc_source, final_states])
    target = np.concatenate([initial_states, graph.arc_target, np.full(len(final_states), size)])
    weight = np.concatenate([graph.initial[initial_states], graph.arc_weight, graph.final[final_states]])
    weight_bits = weight.astype(np.float32).view(np.int32)
    arcs = np.stack([source + 1, target + 1, np.append(graph.column, -1)[target], weight_bits], axis=1)
    arcs = arcs[np.argsort(source, kind="stable")].astype(np.int32)
    acceptor = _import_k2().Fsa(torch.from_numpy(arcs))
    acceptor.target_state = torch.from_numpy(arcs[:, 1] - 1)
    return acceptor
