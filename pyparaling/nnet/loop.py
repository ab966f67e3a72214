"""The training loop of all networks. It runs in rounds, each of which ends with validation and a checkpoint."""

import io
import math
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor, nn

from pyparaling.nnet.devices import (
    choose_device,
    choose_dtype,
    mixed_precision,
    rank_and_size,
    run_in_all_processes,
    seeded,
)
from pyparaling.nnet.kinds import Weights
from pyparaling.runtime.arrays import Json
from pyparaling.runtime.errors import InputError, log
from pyparaling.runtime.files import replacing
from pyparaling.runtime.jobs import network_threads, progress_bar, read_ahead

Batch = tuple[Tensor, ...]
BatchLoader = Callable[[], Batch]
Module = TypeVar("Module", bound=nn.Module)
_MOST_LOADERS = 8  # threads that feed one GPU
_WARM_UP = 0.05  # the share of the steps in which the learning rate rises
_MOMENTUM = 0.9  # Muon's
_POLYNOMIAL, _ITERATIONS = (3.4445, -4.775, 2.0315), 4  # of its Newton-Schulz iteration


@dataclass(frozen=True)
class TrainSettings:
    epochs: float
    learning_rate: float
    batch_size: int
    seed: int = 0
    weight_decay: float = 0.05
    precision: str = "auto"
    device: str = "auto"


class TrainingDataset(Protocol):
    """A network with its data and loss. A round's batches depend only on its index, so training resumes exactly."""

    @property
    def steps_by_round(self) -> Sequence[int]: ...

    def network(self) -> nn.Module: ...

    def batches(self, round_index: int, share: slice) -> Sequence[BatchLoader]:
        """For each batch of one round, a function that loads the `share` of its examples.

        A background thread calls this while the previous round trains, and several threads call the functions.
        """

    def loss(self, network: nn.Module, batch: Batch) -> Tensor: ...

    def validate(self, network: Any, round_index: int) -> Json | None:
        """Metrics on held-out data, or None if none are due after this round."""


Optimisers = Sequence[torch.optim.Optimizer]
OptimiserFactory = Callable[[nn.Module, TrainSettings], Optimisers]


def _adamw(network: nn.Module, settings: TrainSettings) -> Optimisers:
    rate, decay = settings.learning_rate, settings.weight_decay
    return [torch.optim.AdamW(network.parameters(), rate, weight_decay=decay, fused=True)]


def muon_and_adamw(
    network: nn.Module,
    settings: TrainSettings,
    takes_muon: Callable[[str, Tensor], bool],
    muon_factor: float,
    adam_factor: float,
    betas: tuple[float, float] = (0.9, 0.999),
) -> Optimisers:
    """The factors apply to the learning rate."""
    rate, decay, named = settings.learning_rate, settings.weight_decay, list(network.named_parameters())
    matrices, others = ([weight for name, weight in named if takes_muon(name, weight) == own] for own in (True, False))
    muon = Muon(matrices, muon_factor * rate, decay, choose_dtype(settings.precision, choose_device(settings.device)))
    return [muon, torch.optim.AdamW(others, adam_factor * rate, betas, weight_decay=decay, fused=True)]


def train(
    dataset: TrainingDataset,
    settings: TrainSettings,
    scratch: Path,
    threads: int,
    make_optimisers: OptimiserFactory = _adamw,
) -> tuple[Any, Json]:
    """Train in all processes of the group. Return the network, on the CPU, and a record of its training."""
    return run_in_all_processes(partial(_train, dataset, settings, scratch / "checkpoint.pt", threads, make_optimisers))


def _train(
    dataset: TrainingDataset, settings: TrainSettings, checkpoint: Path, threads: int, make_optimisers: OptimiserFactory
) -> tuple[Any, Json]:
    rank, world_size = rank_and_size()
    device = choose_device(settings.device)
    dtype = choose_dtype(settings.precision, device)
    with seeded(settings.seed):
        network = dataset.network().to(device)
    optimisers = make_optimisers(network, settings)
    state: Json = {"rounds": 0, "seconds": 0.0, "cpu_seconds": 0.0, "history": []}
    if checkpoint.exists():
        state = _load_checkpoint(checkpoint, network, optimisers)
        log.info("resuming after round %d of %d", state["rounds"], len(dataset.steps_by_round))
    parallel_network = nn.parallel.DistributedDataParallel(network) if world_size > 1 else network
    total_steps = sum(dataset.steps_by_round)
    step = sum(dataset.steps_by_round[: state["rounds"]])
    threads = max(1, threads // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))  # torchrun's processes share the cores
    on_gpu = device.type == "cuda"
    batches = load_batches(dataset, state["rounds"], min(threads, _MOST_LOADERS) if on_gpu else 1, pin=on_gpu)
    with network_threads(threads), progress_bar("training", total_steps, step) as bar, closing(batches):
        for round_index in range(state["rounds"], len(dataset.steps_by_round)):
            wall_start, cpu_start = time.perf_counter(), time.process_time()
            network.train()
            for batch in islice(batches, dataset.steps_by_round[round_index]):
                with mixed_precision(device, dtype):
                    loss = dataset.loss(parallel_network, tuple(part.to(device, non_blocking=True) for part in batch))
                network.zero_grad()
                torch.autograd.backward(loss)
                for optimiser in optimisers:
                    optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * _schedule(step, total_steps)
                    optimiser.step()
                step += 1
                bar.update(rank == 0)
            if not loss.isfinite():
                raise InputError("training diverged; lower --learning-rate")
            state["rounds"] += 1
            state["seconds"] += time.perf_counter() - wall_start
            state["cpu_seconds"] += (time.process_time() - cpu_start) * world_size
            if rank == 0:
                with torch.no_grad(), mixed_precision(device, dtype):
                    if metrics := dataset.validate(network.eval(), round_index):
                        state["history"].append(metrics)
                _save_checkpoint(checkpoint, network, optimisers, state)
    precision = str(dtype).removeprefix("torch.")
    record = vars(settings) | state | {"steps": total_steps, "device": device.type, "precision": precision}
    return network.cpu().eval(), record


def _schedule(step: int, total_steps: int) -> float:
    """The factor on the peak learning rate: a linear warm-up, then a cosine decay."""
    return min((step + 1) / (_WARM_UP * total_steps), (1 + math.cos(math.pi * step / total_steps)) / 2)


def split_into_rounds(steps: int, steps_per_round: int) -> list[int]:
    return [min(steps_per_round, steps - first) for first in range(0, steps, steps_per_round)]


def load_batches(dataset: TrainingDataset, first_round: int, threads: int, pin: bool) -> Generator[Batch, None, None]:
    """This process's share of every batch from `first_round` on. Threads load them ahead of the training."""

    def load(loader: BatchLoader) -> Batch:
        return tuple(part.pin_memory() for part in loader()) if pin else loader()

    return read_ahead(load, _loaders(dataset, first_round), threads)


def _loaders(dataset: TrainingDataset, first_round: int) -> Iterator[BatchLoader]:
    (rank, world_size), rounds = rank_and_size(), len(dataset.steps_by_round)
    share = slice(rank, None, world_size)
    with ThreadPoolExecutor(1) as reader:
        prefetched = None
        for round_index in range(first_round, rounds):
            loaders = prefetched.result() if prefetched else dataset.batches(round_index, share)
            prefetched = reader.submit(dataset.batches, round_index + 1, share) if round_index + 1 < rounds else None
            yield from loaders


def _save_checkpoint(path: Path, network: nn.Module, optimisers: Optimisers, state: Json) -> None:
    torch.save([state, network.state_dict(), *(own.state_dict() for own in optimisers)], content := io.BytesIO())
    with replacing(path) as draft:
        draft.write_bytes(content.getbuffer())


def _load_checkpoint(path: Path, network: nn.Module, optimisers: Optimisers) -> Json:
    state, weights, *moments = torch.load(path, "cpu", weights_only=True)
    network.load_state_dict(weights)
    for optimiser, own in zip(optimisers, moments, strict=True):
        optimiser.load_state_dict(own)
    return dict(state)


def weights_of(network: nn.Module) -> Weights:
    return {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in network.state_dict().items()}


def with_weights(network: Module, weights: Weights) -> Module:
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()}, assign=True)
    return network.eval()


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": lr})
        self._decay, self._dtype = weight_decay, dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in group["params"]:
            state = self.state[matrix]
            if not state:
                state["momentum"] = torch.zeros_like(matrix)
            momentum = state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
            nesterov = matrix.grad.lerp(momentum, _MOMENTUM).to(self._dtype)
            aspect_ratio = len(matrix) / matrix.shape[1]
            update = _orthogonalise(nesterov.T.contiguous()).T if aspect_ratio > 1 else _orthogonalise(nesterov)
            matrix.mul_(1 - group["lr"] * self._decay)
            matrix.add_(update, alpha=-group["lr"] * max(1, aspect_ratio) ** 0.5)


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Bring all singular values near 1 by Newton-Schulz iteration. `matrix` has no more rows than columns."""
    linear, cubic, quintic = _POLYNOMIAL
    matrix = matrix / (matrix.square().sum().sqrt() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
