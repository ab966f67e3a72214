"""Kaldi's x-vector network (egs/voxceleb/v2), its training on chunks of speech, and its equal error rate."""

import math
from collections import deque
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy  # it imports its modules on first use
import torch
from torch import Tensor, distributed, nn

from pyparaling.audio.loader import read_blocks
from pyparaling.data.clips import Clip
from pyparaling.features.spectra import FRAMES_PER_SECOND, FrontEnd, speaker_features
from pyparaling.io.ark import Entry, read_entries
from pyparaling.nnet.devices import choose_device, choose_dtype, mixed_precision, rank_and_size
from pyparaling.nnet.loop import (
    Batch,
    BatchLoader,
    Optimisers,
    TrainSettings,
    muon_and_adamw,
    split_into_rounds,
)
from pyparaling.runtime.arrays import Bools, Floats, Ints, Json
from pyparaling.runtime.errors import log
from pyparaling.runtime.jobs import network_threads, tracked_map

_OFFSETS = ((-2, -1, 0, 1, 2), (-2, 0, 2), (-3, 0, 3), (0,), (0,))  # the frames that each TDNN layer splices
TDNN_CONTEXT = sum(offsets[-1] for offsets in _OFFSETS)
# Neighbouring frames add little to the pooled statistics, so training computes every third from layer 2 on.
_TRAINING_STEPS = (1, 1, 3, 3, 3, 3)  # of the input, and of each layer
KALDI_WIDTH = 512
_VARIANCE_FLOOR = 1e-10
KALDI_CHUNK_FRAMES = 300
_LENGTHS = np.array([4, 5, 6, 7, 8])  # in sixths of the mean
_SHORTEST = 2 * TDNN_CONTEXT + 6
_STEPS_PER_ROUND = 100
_MAX_CLIPS = 1000
_MAX_LDA_DIMENSIONS = 200
_SHRINKAGE = 0.1
_MUON_RATE_FACTOR = 4  # Muon's learning rate, relative to AdamW's
_COSINE_SCALE, _CENTRE_DEVIATION = 20, 0.025


class SharedBatchNorm(nn.BatchNorm1d):
    """For inputs of shape (rows, units), without a learned scale or shift."""

    def __init__(self, units: int) -> None:
        super().__init__(units, affine=False)

    def forward(self, rows: Tensor) -> Tensor:
        if not self.training or rank_and_size()[1] == 1:
            return super().forward(rows)
        exact = rows.float()
        sums = _sum_over_processes(torch.cat([exact.sum(dim=0), exact.new_tensor([len(rows)])]))
        count = sums[-1].detach()
        mean = sums[:-1] / count
        centred = exact - mean
        variance = _sum_over_processes(centred.square().sum(dim=0)) / count
        assert self.running_mean is not None and self.running_var is not None and self.momentum is not None
        assert self.num_batches_tracked is not None
        with torch.no_grad():
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance * count / (count - 1), self.momentum)
            self.num_batches_tracked += 1
        return torch.mul(centred, torch.rsqrt(variance + self.eps)).to(rows.dtype)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(context, gradient)


_sum_over_processes: Any = _Sum.apply


class _TdnnLayer(nn.Module):
    def __init__(self, offsets: tuple[int, ...], inputs: int, outputs: int) -> None:
        super().__init__()
        self.starts = [offset - offsets[0] for offset in offsets]
        self.affine = nn.Linear(inputs * len(offsets), outputs)
        self.norm = SharedBatchNorm(outputs)

    def forward(self, frames: Tensor, input_step: int, output_step: int) -> tuple[Tensor, Tensor]:
        """The frames after the ReLU, and after the normalisation too. A step of 3 means every third frame."""
        if len(self.starts) > 1:
            starts, stride = [start // input_step for start in self.starts], output_step // input_step
            count = frames.shape[1] - starts[-1]
            frames = torch.cat([frames[:, start : start + count : stride] for start in starts], dim=2)
        rectified = self.affine(frames.flatten(0, 1)).relu_()
        return rectified.unflatten(0, frames.shape[:2]), self.norm(rectified).unflatten(0, frames.shape[:2])


class _CosineHead(nn.Module):
    """The cosine between the standardised x-vector and each speaker's centre."""

    def __init__(self, width: int, speakers: int) -> None:
        super().__init__()
        self.norm = SharedBatchNorm(width)
        self.centres = nn.Parameter(_CENTRE_DEVIATION * torch.randn(speakers, width))

    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(self.norm(vectors).float()) @ nn.functional.normalize(self.centres).T


def _kaldi_head(width: int, speakers: int) -> nn.Module:
    hidden = nn.Linear(width, width), nn.ReLU(), SharedBatchNorm(width)
    return nn.Sequential(nn.ReLU(), SharedBatchNorm(width), *hidden, nn.Linear(width, speakers))


class Xvector(nn.Module):
    def __init__(self, inputs: int, width: int = KALDI_WIDTH) -> None:
        super().__init__()
        widths = [inputs, width, width, width, width, width * 1500 // KALDI_WIDTH]
        self.frame_layers = nn.ModuleList(map(_TdnnLayer, _OFFSETS, widths, widths[1:]))
        self.embedding = nn.Linear(2 * widths[-1], width)
        self.head: nn.Module = nn.Identity()  # for training, it tells the speakers apart

    def forward(self, chunks: Tensor) -> Tensor:
        """From chunks of shape (batch, frames, features) to speaker scores of shape (batch, speakers)."""
        logits: Tensor = self.head(self.embed(chunks)[0])
        return logits

    def embed(self, frames: Tensor) -> list[Tensor]:
        """From shape (batch, frames, features) to x-vectors of shape (batch, width), and then each layer's frames."""
        layers, steps = [], _TRAINING_STEPS if self.training else [1] * len(_TRAINING_STEPS)
        for layer, (input_step, output_step) in zip(self.frame_layers, pairwise(steps), strict=True):
            rectified, frames = layer(frames, input_step, output_step)
            layers.append(rectified)
        mean = frames.mean(dim=1, keepdim=True)
        variance = (frames - mean).square().mean(dim=1).clamp(min=_VARIANCE_FLOOR)
        return [self.embedding(torch.cat([mean[:, 0], variance.sqrt()], dim=1)), *layers]

    @torch.no_grad()
    def drop_head(self) -> None:
        """A cosine head's standardisation moves into the x-vector, so that x-vectors can be compared as they are."""
        if isinstance(self.head, _CosineHead):
            norm: Any = self.head.norm
            factor = torch.rsqrt(norm.running_var + norm.eps)
            self.embedding.weight.mul_(factor[:, None])
            self.embedding.bias.sub_(norm.running_mean).mul_(factor)
        self.head = nn.Identity()

    def outputs(self, features: Floats, layers: Sequence[int] = ()) -> list[Floats]:
        """The x-vector of one segment (frames, features), and then these layers. Its edges are repeated as context."""
        padded = torch.from_numpy(np.pad(features, ((TDNN_CONTEXT, TDNN_CONTEXT), (0, 0)), mode="edge"))
        with torch.no_grad():
            found = self.embed(padded[None].to(self.embedding.weight))
        vector, *chosen = (found[part][0].float().cpu().numpy() for part in (0, *layers))
        return [vector, *(frames[(len(frames) - len(features)) // 2 :][: len(features)] for frames in chosen)]


def xvector_optimisers(network: nn.Module, settings: TrainSettings) -> Optimisers:
    """Above the pooling, a gradient's rank is at most the batch size, which is too low for Muon."""
    return muon_and_adamw(network, settings, lambda name, _: name.endswith("affine.weight"), _MUON_RATE_FACTOR, 1)


class ChunkDataset:
    def __init__(
        self,
        entries: Sequence[Entry],
        speakers: Ints,
        copies: int,
        settings: TrainSettings,
        width: int,
        chunk_frames: int,
        margin: float,
    ) -> None:
        """`entries` hold the features of `copies` versions of each clip, and `speakers` has shape (entries,).

        An epoch has as many frames as one version, so augmentation does not lengthen the training.
        """
        self.entries, self.speakers, self.settings, self.width, self.margin = entries, speakers, settings, width, margin
        shapes = np.array([entry.shape() for entry in entries])
        self.frame_counts, self.input_width = shapes[:, 0], int(shapes[0, 1])
        self.lengths = _LENGTHS * chunk_frames // 6
        if (typical := np.median(self.frame_counts)) < self.lengths[0]:
            seconds = self.lengths[0] / FRAMES_PER_SECOND
            self.lengths = np.maximum(_LENGTHS * typical / _LENGTHS[-1], _SHORTEST).astype(int)
            message = "most clips hold under %g s of speech, so chunks have %d to %d frames"
            log.warning(message, seconds, *self.lengths[[0, -1]])
        chunks = settings.epochs * self.frame_counts.sum() / copies / self.lengths.mean()
        steps = math.ceil(chunks / settings.batch_size)
        self.steps_by_round = split_into_rounds(steps, _STEPS_PER_ROUND)
        self._losses = deque[Tensor](maxlen=_STEPS_PER_ROUND)

    def network(self) -> Xvector:
        network = Xvector(self.input_width, self.width)
        network.head = (_CosineHead if self.margin else _kaldi_head)(self.width, int(self.speakers.max()) + 1)
        return network

    def batches(self, round_index: int, share: slice) -> list[BatchLoader]:
        random, loaders = np.random.default_rng([self.settings.seed, round_index]), list[BatchLoader]()
        margin = self.margin * min(1, 3 * (round_index + 1) / len(self.steps_by_round))
        frames_by_speaker = np.bincount(self.speakers, self.frame_counts)
        for _ in range(self.steps_by_round[round_index]):
            length = int(random.choice(self.lengths))
            # A clip shorter than the chunk is repeated to fill it, and is drawn only if its speaker has no longer clip.
            weights = self.frame_counts * np.where(self.frame_counts >= length, 1, 1e-6)
            weights *= (frames_by_speaker / np.bincount(self.speakers, weights))[self.speakers]
            indices = random.choice(len(weights), self.settings.batch_size, p=weights / weights.sum())
            starts = random.integers(np.maximum(1, self.frame_counts[indices] - length + 1))
            loaders.append(partial(self._batch, indices[share], starts[share], length, margin))
        return loaders

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        chunks, speakers, margins = batch
        scores = network(chunks).float()
        if self.margin:
            scores = _COSINE_SCALE * scores.scatter_add(1, speakers[:, None], -margins)
        loss = nn.functional.cross_entropy(scores, speakers)
        self._losses.append(loss.detach())
        return loss

    def validate(self, network: Xvector, round_index: int) -> Json:
        """Held-out speakers have no class, so the record is the round's mean loss on the training speakers."""
        loss = float(torch.stack(list(self._losses)[-self.steps_by_round[round_index] :]).mean())
        log.info("round %d of %d: training loss %.3f", round_index + 1, len(self.steps_by_round), loss)
        return {"training_loss": loss}

    def _batch(self, indices: Ints, starts: Ints, length: int, margin: float) -> Batch:
        clips = zip(read_entries(self.entries[index] for index in indices), starts, strict=True)
        chunks = np.stack([frames[(start + np.arange(length)) % len(frames)] for frames, start in clips])
        return torch.from_numpy(chunks), torch.from_numpy(self.speakers[indices]), torch.full((len(chunks), 1), margin)


def subsample(clips: Sequence[Clip]) -> Sequence[Clip]:
    """Evenly spaced clips, few enough to score all their pairs."""
    return clips[:: 1 + len(clips) // _MAX_CLIPS]


def verify_speakers(
    network: Xvector, front_end: FrontEnd, training: Sequence[Clip], trials: Sequence[Clip], threads: int
) -> Json | None:
    """Score all pairs of `trials`, after an LDA if there are `training` clips. Return None if they are too few."""

    def embed(clip: Clip) -> Floats:
        cpu = choose_device("cpu")
        with mixed_precision(cpu, choose_dtype("auto", cpu)):
            return network.outputs(next(speaker_features(front_end, read_blocks(clip.audio))))[0]

    names, speakers = np.unique([str(clip.speaker) for clip in trials], return_inverse=True)
    has_both_kinds_of_pair = 1 < len(names) < len(trials)
    if not has_both_kinds_of_pair:
        log.warning("no equal error rate: it needs two held-out speakers, one of them with two clips")
        return None
    with network_threads(1):
        vectors = np.array(list(tracked_map(embed, [*trials, *training], threads, "verifying")))
    tested, known = vectors[: len(trials)], vectors[len(trials) :]
    if training:
        tested = (tested - known.mean(axis=0)) @ _fit_lda(known, [str(clip.speaker) for clip in training])
    first, second = np.triu_indices(len(trials), 1)
    rate = equal_error_rate(1 - scipy.spatial.distance.pdist(tested, "cosine"), speakers[first] == speakers[second])
    log.info("equal error rate: %.1f%% on %d clips of %d unseen speakers", rate, len(trials), len(names))
    return {"equal_error_rate": rate, "speakers": len(names), "clips": len(trials)}


def equal_error_rate(scores: Floats, same_speaker: Bools) -> float:
    """The equal error rate in percent. Both arguments have shape (pairs,).

    >>> equal_error_rate(np.array([1, 2, 3, 4]), np.array([False, True, False, True]))
    50.0
    """
    from sklearn.metrics import roc_curve  # extraction imports this module, and need not wait for it

    false_alarms, hits, _ = roc_curve(same_speaker, scores)
    return float(100 * np.interp(0, false_alarms - (1 - hits), false_alarms))


def _fit_lda(vectors: Floats, speakers: Sequence[str]) -> Floats:
    """From vectors of shape (clips, width) to a projection of shape (width, dimensions)."""
    names, speaker_ids = np.unique(speakers, return_inverse=True)
    means = np.array([vectors[speaker_ids == speaker].mean(axis=0) for speaker in range(len(names))])
    within = np.cov((vectors - means[speaker_ids]).T, bias=True)
    within += (_SHRINKAGE * np.trace(within) / len(within) + 1e-9) * np.eye(len(within))
    _, directions = scipy.linalg.eigh(np.cov(means.T), within)
    return np.asarray(directions[:, -min(len(names) - 1, _MAX_LDA_DIMENSIONS) :])
