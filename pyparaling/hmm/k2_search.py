"""The k2 search back end: all of a batch's graphs are intersected with their scores at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from pyparaling.base.arrays import Floats, Ints
from pyparaling.base.errors import InputError
from pyparaling.hmm.graph import Graph

_NO_BEAM = 1e9
_LATTICE_BEAM = 1.0  # only the best path is wanted; this leaves room for float32's rounding


def _k2() -> Any:
    try:
        import k2
    except ImportError as error:
        raise InputError(
            f"--backend k2: k2 cannot be imported ({error}); see docs/scaling.md for its wheels"
        ) from error
    return k2


@dataclass(frozen=True)
class K2Search:
    device: str = "auto"

    def __post_init__(self) -> None:
        if not _k2().with_cuda and self.device == "cuda":
            raise InputError("--device cuda: this k2 is built without CUDA; install its CUDA wheel, or use the CPU")

    def __call__(self, graphs: Sequence[Graph], scores: Sequence[Floats], beam: float) -> list[Ints | None]:
        k2 = _k2()
        on_gpu = self.device == "cuda" or (self.device == "auto" and k2.with_cuda and torch.cuda.is_available())
        device = torch.device("cuda" if on_gpu else "cpu")
        # k2 wants the longest first, and refuses a graph that has no way in or out.
        order = [place for place, graph in enumerate(graphs) if min(graph.initial.max(), graph.final.max()) > -np.inf]
        order.sort(key=lambda place: -len(scores[place]))
        if not order:
            return [None] * len(graphs)
        dense = np.zeros((len(order), len(scores[order[0]]), max(matrix.shape[1] for matrix in scores)), np.float32)
        for row, matrix in zip(dense, (scores[place] for place in order), strict=True):
            row[: len(matrix), : matrix.shape[1]] = matrix - matrix.max(axis=1, keepdims=True)
        segments = torch.tensor([[row, 0, len(scores[place])] for row, place in enumerate(order)], dtype=torch.int32)
        lattices = k2.intersect_dense_pruned(
            k2.create_fsa_vec([_acceptor(graphs[place]) for place in order]).to(device),
            k2.DenseFsaVec(torch.from_numpy(dense).to(device), segments),
            search_beam=min(beam, _NO_BEAM),
            output_beam=_LATTICE_BEAM,
            min_active_states=0,
            max_active_states=2**30,
        )
        best = k2.shortest_path(lattices, use_double_scores=True).to("cpu")
        paths = {place: best[row].entered.numpy()[:-1] for row, place in enumerate(order)}
        return [paths[place] if len(paths.get(place, ())) else None for place in range(len(graphs))]


def _acceptor(graph: Graph) -> Any:
    """Our state s is k2's s + 1. An arc is labelled with the column that its target emits."""
    size = len(graph.column)
    firsts, lasts = np.flatnonzero(graph.initial > -np.inf), np.flatnonzero(graph.final > -np.inf)
    source = np.concatenate([np.full(len(firsts), -1), graph.arc_source, lasts])
    target = np.concatenate([firsts, graph.arc_target, np.full(len(lasts), size)])
    weight = np.concatenate([graph.initial[firsts], graph.arc_weight, graph.final[lasts]]).astype(np.float32)
    arcs = np.stack([source + 1, target + 1, np.append(graph.column, -1)[target], weight.view(np.int32)], axis=1)
    arcs = arcs[np.argsort(source, kind="stable")].astype(np.int32)
    acceptor = _k2().Fsa(torch.from_numpy(arcs))
    acceptor.entered = torch.from_numpy(arcs[:, 1] - 1)
    return acceptor
