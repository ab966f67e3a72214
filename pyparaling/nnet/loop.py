"""The training loop of every network: a cosine schedule, in rounds that each end with a checkpoint."""

import json
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import safetensors.torch
import torch
from torch import Tensor, nn

from pyparaling.base.errors import InputError
from pyparaling.base.files import replacing
from pyparaling.base.progress import progress_bar
from pyparaling.base.stored import Json
from pyparaling.nnet.devices import choose_device, choose_dtype, mixed_precision, torch_threads
from pyparaling.nnet.folder import Weights
from pyparaling.nnet.process_group import rank_and_size, share_of, together

log = logging.getLogger(__name__)

Batch = tuple[Tensor, ...]
_WARM_UP = 0.05  # of all steps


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
    """What a network learns from. A round depends on its number alone, so a resumed run equals an unbroken one."""

    @property
    def steps_by_round(self) -> Sequence[int]: ...

    def network(self) -> nn.Module: ...

    def batches(self, number: int) -> Iterable[Batch]:
        """The call reads the round from disk, while the round before it trains."""

    def loss(self, network: nn.Module, batch: Batch) -> Tensor: ...

    def validate(self, network: Any, number: int) -> Json | None:
        """Figures on held-out data, if they are due after this round."""


Optimisers = Sequence[torch.optim.Optimizer]
Optimising = Callable[[nn.Module, TrainSettings], Optimisers]


def _adamw(network: nn.Module, settings: TrainSettings) -> Optimisers:
    rate, decay = settings.learning_rate, settings.weight_decay
    return [torch.optim.AdamW(network.parameters(), rate, weight_decay=decay, fused=True)]


def train(
    dataset: TrainingDataset, settings: TrainSettings, scratch: Path, threads: int, optimising: Optimising = _adamw
) -> tuple[Any, Json]:
    """The trained network, on the CPU, and the facts of its training."""
    return together(partial(_train, dataset, settings, scratch / "checkpoint.safetensors", threads, optimising))


def weights_of(network: nn.Module) -> Weights:
    return {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in network.state_dict().items()}


def with_weights(network: nn.Module, weights: Weights) -> Any:
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()}, assign=True)
    return network.eval()


def _train(
    dataset: TrainingDataset, settings: TrainSettings, checkpoint: Path, threads: int, optimising: Optimising
) -> tuple[Any, Json]:
    (rank, size), device = rank_and_size(), choose_device(settings.device)
    dtype = choose_dtype(settings.precision, device)
    torch.manual_seed(settings.seed)
    network = dataset.network().to(device)
    optimisers = optimising(network, settings)
    state: Json = {"rounds": 0, "seconds": 0.0, "cpu_seconds": 0.0, "history": []}
    if checkpoint.exists():
        state = _restore(checkpoint, network, optimisers)
        log.info("resuming after round %d of %d", state["rounds"], len(dataset.steps_by_round))
    shared = nn.parallel.DistributedDataParallel(network) if size > 1 else network
    total, step = sum(dataset.steps_by_round), sum(dataset.steps_by_round[: state["rounds"]])
    with torch_threads(share_of(threads)), progress_bar("training", total, step) as bar:
        for number, batches in _read_ahead(dataset, state["rounds"]):
            clocks = time.perf_counter(), time.process_time()
            network.train()
            for batch in batches:
                with mixed_precision(device, dtype):
                    loss = dataset.loss(shared, tuple(part[rank::size].to(device) for part in batch))
                network.zero_grad()
                torch.autograd.backward(loss)
                for optimiser in optimisers:
                    optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * _rate(step, total)
                    optimiser.step()
                step += 1
                bar.update(rank == 0)
            if not loss.isfinite():
                raise InputError("training diverged; lower --learning-rate")
            state["rounds"] += 1
            state["seconds"] += time.perf_counter() - clocks[0]
            state["cpu_seconds"] += (time.process_time() - clocks[1]) * size
            if rank == 0:
                with torch.no_grad(), mixed_precision(device, dtype):
                    state["history"] += filter(None, [dataset.validate(network.eval(), number)])
                _save(checkpoint, network, optimisers, state)
    facts = vars(settings) | state | {"steps": total, "device": device.type, "precision": str(dtype)[6:]}
    return network.cpu().eval(), facts


def _rate(step: int, total: int) -> float:
    return min((step + 1) / (_WARM_UP * total), (1 + math.cos(math.pi * step / total)) / 2)


def _read_ahead(dataset: TrainingDataset, first: int) -> Iterator[tuple[int, Iterable[Batch]]]:
    with ThreadPoolExecutor(1) as reader:
        coming = None
        for number in range(first, len(dataset.steps_by_round)):
            batches = coming.result() if coming else dataset.batches(number)
            coming = reader.submit(dataset.batches, number + 1) if number + 1 < len(dataset.steps_by_round) else None
            yield number, batches


def _save(path: Path, network: nn.Module, optimisers: Optimisers, state: Json) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}.{index}/{name}": tensor for name, tensor in moments.items()}
    with replacing(path) as draft:
        plain = {name: tensor.contiguous() for name, tensor in tensors.items()}
        draft.write_bytes(safetensors.torch.save(plain, {"state": json.dumps(state)}))


def _restore(path: Path, network: nn.Module, optimisers: Optimisers) -> Json:
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in safetensors.torch.load_file(path).items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = tensor.clone()
    network.load_state_dict(groups.pop("network"))
    for number, optimiser in enumerate(optimisers):
        own = {int(key.split(".")[1]): group for key, group in groups.items() if key.startswith(f"{number}.")}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": own})
    opener: Any = safetensors.safe_open
    with opener(path, "pt") as stored:
        state: Json = json.loads(stored.metadata()["state"])
    return state
