"""`export` to ONNX: a classifier or an extractor as one file, from waveform to result."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import onnx
import torch
from onnx.compose import add_prefix_graph
from torch import Tensor, nn
from torch.onnx.ops import symbolic, symbolic_multi_out

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.classifier.predictor import extractors_of
from pyparaling.classifier.stored import CLASSIFIER_FILE, StoredClassifier, classifier_folder, ready_names
from pyparaling.embed.blocks import layer_and_pool
from pyparaling.embed.extractor import Extractor, Runtime
from pyparaling.embed.models import load_extractor
from pyparaling.embed.networks import NetworkExtractor
from pyparaling.features.spectra import WINDOW
from pyparaling.nnet.export import exported
from pyparaling.nnet.front_end import like
from pyparaling.nnet.kinds import GraphNetwork, Projection
from pyparaling.nnet.shapes import FRAME_SAMPLES, WINDOW_SAMPLES
from pyparaling.nnet.waveform import waveform_graph
from pyparaling.runtime import VERSION
from pyparaling.runtime.arrays import Floats, Json
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.files import new_file
from pyparaling.scoring.model import SUREST, LinearModel, class_pairs

_EXACT = Runtime("float32", "cpu")
_OTHER_LIBRARIES = ("hf:", "whisper:", "opensmile:")
_OWN_NETWORKS = "only compact networks and hybrids can be exported; use one, such as compact-v2"
_QUIET_POWER = 1e-8  # 80 dB below full scale


class _Member(NamedTuple):
    network: GraphNetwork
    blocks: Sequence[str]

    @classmethod
    def of(cls, extractor: Extractor, blocks: Sequence[str]) -> Self:
        if not isinstance(extractor, NetworkExtractor):
            raise InputError(f"{extractor.description['name']}: {_OWN_NETWORKS}")
        return cls(extractor.network, blocks)

    def widths(self, with_speech: bool) -> dict[str, int]:
        """Of the network's outputs that are needed."""
        needed = {f"layer{part[0]}" if part else "sums" for part in map(layer_and_pool, self.blocks)}
        needed |= {"sums"} if with_speech else set()
        return {name: width for name, width in self.network.outputs(self.network.depths[-1]).items() if name in needed}

    def vector(self, rows: Mapping[str, Tensor]) -> Tensor:
        parts = map(layer_and_pool, self.blocks)
        blocks = [_pooled(rows[f"layer{p[0]}"], p[1]) if p else _utterance(rows["sums"], self.network) for p in parts]
        return torch.cat(blocks)[None]


def export_onnx(
    source: str,
    path: Path,
    force: bool,
    model: str | None,
    layers: Sequence[int] | str | None,
    pools: Sequence[str] | str | None,
) -> None:
    """`source` names a classifier or an extractor. `model` is where a classifier's extractor has moved."""
    drafting = new_file(path, force)
    if Path(source, CLASSIFIER_FILE).is_file() or source in ready_names():
        if layers or pools:
            raise InputError(f"{source}: a classifier has its own layers and pooling; drop --layers and --pool")
        classifier = _exportable(classifier_folder(source))
        extractors = extractors_of(classifier.members, _EXACT, [model] if model else [])
        blocks, heads = [own.record["blocks"] for own in classifier.members], classifier.heads
        name, facts = "posteriors" if classifier.classes else "value", _decision(classifier)
    else:
        if model:
            raise InputError(f"{source}: is not a classifier, so it has no other model; drop --model")
        _require_own_network(source)
        extractors = [load_extractor(source, _EXACT)]
        blocks, heads, name, facts = [extractors[0].choose_blocks(layers, pools)], [], "embedding", {}
    whole = _whole_model(list(map(_Member.of, extractors, blocks)), heads, name)
    facts["sample_rate"] = SAMPLE_RATE
    described = [
        {"blocks": list(own), "fingerprint": extractor.description["fingerprint"]}
        for extractor, own in zip(extractors, blocks, strict=True)
    ]
    facts |= {"members": described} if len(described) > 1 else described[0]
    onnx.helper.set_model_props(whole, {key: json.dumps(value) for key, value in facts.items()})
    with drafting as draft:
        draft.write_bytes(whole.SerializeToString())


def _exportable(folder: Path) -> StoredClassifier:
    classifier = StoredClassifier.load(folder)
    if (scale := classifier.scale) != "train":
        raise InputError(
            f"{folder}: standardises each {scale} by all its clips, and an ONNX file hears one clip at a time; "
            f"fit without --scale {scale}"
        )
    for described in (member.record["extractor"] for member in classifier.members):
        if "fingerprint" not in described:
            raise InputError(
                f"{folder}: was trained on vectors from another tool ({described['name']}), so it cannot hear audio; "
                "fit on audio"
            )
        _require_own_network(described["name"])
    return classifier


def _require_own_network(name: str) -> None:
    """Before the model is loaded, which may mean a download."""
    if name.startswith(_OTHER_LIBRARIES):
        raise InputError(f"{name}: {_OWN_NETWORKS}")


def _decision(classifier: StoredClassifier) -> Json:
    """What a caller needs to turn the posteriors into a label."""
    facts = {name: classifier.record[name] for name in ("positive", "threshold") if name in classifier.record}
    return facts | {"classes": classifier.classes} if classifier.classes else {}


def _whole_model(members: Sequence[_Member], heads: Sequence[LinearModel], output: str) -> Any:
    clip, outputs = partial(_clip, members, heads), [output, "speech"] if heads else [output]
    example = torch.zeros(1, 3 * WINDOW_SAMPLES)  # with one window, the exporter would take their number for fixed
    model = exported(clip, {"samples": example}, outputs, {"samples": 1})
    for loop in (node for node in model.graph.node if node.op_type == "SequenceMap"):
        member = members[number := loop.attribute.pop().i]
        window = waveform_graph(member.network, list(member.widths(bool(heads))))
        loop.attribute.append(onnx.helper.make_attribute("body", add_prefix_graph(window, f"window{number}/")))
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "samples"
    model.producer_name, model.producer_version = "pyparaling", VERSION
    return model


def _clip(members: Sequence[_Member], heads: Sequence[LinearModel], samples: Tensor) -> Tensor | tuple[Tensor, Tensor]:
    """From samples of shape (1, samples) to one row: the joined blocks, or the mean answer of `heads` and `speech`."""
    has_samples = torch.scalar_tensor(samples.shape[1]).clamp(max=1)
    samples = nn.functional.pad(samples[0], (0, torch.sym_max(0, WINDOW - samples.shape[1])))  # type: ignore[no-untyped-call]
    by_member = [
        _each_window(samples, own.network.window_samples, own.widths(bool(heads)), number)
        for number, own in enumerate(members)
    ]
    vectors = list(map(_Member.vector, members, by_member))
    if not heads:
        return vectors[0]
    answer, classes = torch.stack(list(map(_classified, vectors, heads))).mean(dim=0), heads[0].rule.classes
    frames = samples[torch.arange(samples.shape[0] // WINDOW)[:, None] * WINDOW + torch.arange(WINDOW)]
    speech = (frames.square().mean(dim=1) > _QUIET_POWER).float().mean()
    for rows in by_member:
        if "sums" in rows:  # its first column adds up the network's own belief that each frame is speech
            speech = speech.minimum(rows["sums"][:, 0].sum() * FRAME_SAMPLES / samples.shape[0])
    return (answer * has_samples + (1 - has_samples) / classes if classes else answer), speech.view(1, 1)


def _each_window(samples: Tensor, size: int, widths: Mapping[str, int], member: int) -> dict[str, Tensor]:
    """The network's rows for all windows, joined. `_whole_model` puts that `member`'s graph into the loop."""
    # As in `windows_of`, the last window takes up to 1.5 times as many samples.
    count = torch.sym_max(1, (samples.shape[0] + size // 2 - 1) // size)  # type: ignore[no-untyped-call]
    starts = torch.arange(count, dtype=torch.int64) * size
    lengths = torch.where(starts < starts[-1], size, samples.shape[0] - starts)
    # The exporter knows no sequences, so the shapes are placeholders.
    pieces = symbolic("SplitToSequence", [samples, lengths], dtype=samples.dtype, shape=[])
    dtypes = [samples.dtype] * len(widths)
    rows = symbolic_multi_out("SequenceMap", [pieces], {"member": member}, dtypes=dtypes, shapes=[[]] * len(widths))
    return {
        name: symbolic("ConcatFromSequence", [own], {"axis": 0}, dtype=samples.dtype, shape=[samples.shape[0], width])
        for (name, width), own in zip(widths.items(), rows, strict=True)
    }


def _utterance(sums: Tensor, network: GraphNetwork) -> Tensor:
    totals = sums.sum(dim=0)
    means, squares = (totals[1:] / totals[:1]).view(-1, 2, network.shape["width"]).unbind(1)
    statistics = torch.cat([means, (squares - means.square()).relu().sqrt()], dim=1).view(-1)
    if (projection := Projection.stored_in(network.weights)) is None:
        return statistics
    mean, factor, nuisance = (like(array, sums) for array in projection)
    scaled = (statistics - mean) * factor
    return scaled - (nuisance @ scaled) @ nuisance


def _pooled(frames: Tensor, pool: str) -> Tensor:
    if pool in ("mean", "zero_ratio"):
        return (frames if pool == "mean" else (frames > 0).float()).mean(dim=0)
    shifted = frames - frames[:1]  # exactly zero for a constant unit
    centred = shifted - shifted.mean(dim=0)
    deviation = centred.square().mean(dim=0).sqrt()
    if pool == "std":
        return deviation
    return (centred / deviation.clamp(min=1e-30)).pow({"skewness": 3, "kurtosis": 4}[pool]).mean(dim=0)


def _classified(vector: Tensor, model: LinearModel) -> Tensor:
    mean, factor, weights, bias = (like(array, vector) for array in (*model.scaler, model.weights, model.bias))
    outputs, rule = ((vector - mean) * factor) @ weights + bias, model.rule
    if rule.sigmoids is None:
        return outputs.sigmoid() if rule.is_bounded else outputs
    return coupled(outputs, rule.sigmoids, rule.classes)


def coupled(outputs: Tensor, sigmoids: Floats, classes: int) -> Tensor:
    """`scoring.model.posteriors` for one clip.

    They are proportional to the solution of (Q + 11ᵀ) x = 1. ONNX has no solver, but that matrix is positive definite,
    so Gauss-Jordan elimination needs no pivoting.
    """
    slopes, offsets = like(sigmoids.T, outputs)
    first, pairs = (outputs[0] * slopes + offsets).sigmoid().clamp(SUREST, 1 - SUREST), class_pairs(classes)
    places, identity = np.full((classes, classes), -1), like(np.eye(classes), outputs)
    places[tuple(np.concatenate([pairs, pairs[:, ::-1]]).T)] = np.arange(2 * len(pairs))
    wins = torch.cat([first, 1 - first, first.new_zeros(1)])[torch.tensor(places)]
    system = nn.functional.pad(identity * wins.square().sum(dim=0) - wins * wins.T + 1, (0, 1), value=1)
    for index in range(classes):
        system = system - (system[:, index] - identity[index])[:, None] * (system[index] / system[index, index])
    return (system[:, -1] / system[:, -1].sum()).clamp(0, 1)[None]
