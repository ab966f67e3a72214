"""Load an extractor by its model's name. To add one, write a subclass of `Extractor` and name it in `_extractor`."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pyparaling.embed.baselines import FbankExtractor, PraatExtractor, SmileExtractor, XvectorExtractor
from pyparaling.embed.extractor import Extractor, Runtime
from pyparaling.embed.networks import CompactExtractor, HybridExtractor, RobustExtractor
from pyparaling.io.stored import SHIPPED
from pyparaling.nnet.stored import StoredNetwork, open_network
from pyparaling.runtime.arrays import Json
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.files import digest

DEFAULT_MODEL = "compact-v2"
NETWORKS: dict[str, Callable[[Any, Json, Runtime], Extractor]] = {
    "hybrid": HybridExtractor,
    "compact": CompactExtractor,
    "robust": RobustExtractor,
    "xvector": XvectorExtractor,
}
_UNTRAINED = "untrained:"
# Models that differ in these are not seeds of one.
_RECIPE = ("epochs", "learning_rate", "batch_size", "weight_decay", "chunk_frames", "margin", "speed_perturb")


def load_extractor(model: str | Path | None, runtime: Runtime, on_cluster: bool = False) -> Extractor:
    """With `on_cluster`, other machines do the work, so this one's processor and GPU must not decide anything."""
    precision = runtime.float_precision if runtime.demands_gpu else runtime.precision
    here = Runtime(precision, "cpu") if on_cluster else runtime
    extractor = _extractor(model or DEFAULT_MODEL, here)
    extractor.reload = partial(_reloaded, extractor.description, Runtime(extractor.precision, runtime.device))
    return extractor


def _extractor(model: str | Path, runtime: Runtime) -> Extractor:
    prefix, _, name = model.partition(":") if isinstance(model, str) and ":" in model else ("", "", "")
    if model == "fbank":
        return FbankExtractor()
    if model == "praat":
        return PraatExtractor()
    if prefix == "opensmile":
        return SmileExtractor(name)
    if prefix in ("hf", "whisper") or Path(model, "config.json").is_file():
        from pyparaling.embed.hugging_face import HuggingFaceExtractor, WhisperExtractor  # they import torch

        source = name if prefix in ("hf", "whisper") else str(model)
        return (WhisperExtractor if prefix == "whisper" else HuggingFaceExtractor)(source, runtime)
    stored = open_network(name if prefix == "untrained" else model)
    network, description = stored.network(), _describe(stored)
    if prefix == "untrained":  # a control: the same network, with the random weights that its training started from
        from pyparaling.nnet.modules import untrained

        network, fingerprint = untrained(network), digest(_UNTRAINED, description["fingerprint"])[:16]
        description |= {"name": _UNTRAINED + description["name"], "kind": "untrained", "fingerprint": fingerprint}
    return NETWORKS[network.kind](network, description, runtime)


def _describe(stored: StoredNetwork) -> Json:
    training = stored.record.get("training", {})
    facts = {name: training[name] for name in ("hours", "seed", "synthetic", "augmented") if name in training}
    recipe = [training[name] for name in _RECIPE if name in training]
    return {
        "name": stored.folder.name if stored.folder.parent == SHIPPED else str(stored.folder),
        "kind": stored.kind,
        "fingerprint": stored.fingerprint(),
        "front_end": stored.record["front_end"],
        "recipe": digest(sorted(stored.record["shape"].items()), recipe)[:16],
        **facts,
    }


def _reloaded(description: Json, runtime: Runtime) -> Extractor:
    model = exact_name(description)
    extractor = load_extractor(model, runtime)
    if extractor.description["fingerprint"] != description["fingerprint"]:
        raise InputError(f"{model}: the model changed while the command ran; run the command again")
    return extractor


def exact_name(description: Json) -> str:
    """Return a name that loads the same model again. For a model from a hub, it includes the revision."""
    return "@".join(filter(None, [description["name"], description.get("revision")]))


def without_folders(facts: Any) -> Any:
    """A description or a record, with each absolute path cut to its last part.

    >>> without_folders({"teacher": {"name": "hf:/home/ada/w2v"}, "name": "hf:facebook/w2v"})
    {'teacher': {'name': 'hf:w2v'}, 'name': 'hf:facebook/w2v'}
    """
    if isinstance(facts, dict):
        return {name: without_folders(value) for name, value in facts.items()}
    if isinstance(facts, list):
        return list(map(without_folders, facts))
    if not isinstance(facts, str):
        return facts
    path = Path(name := re.sub(r"^\w\w+:", "", facts))
    return facts.removesuffix(name) + path.name if path.is_absolute() else facts


def by_short_name(extractors: Sequence[Extractor]) -> dict[str, Extractor]:
    """Without their folders, unless two would then have one name."""
    whole = {exact_name(extractor.description): extractor for extractor in extractors}
    short = {re.sub(r"[^:]*/", "", extractor.description["name"]): extractor for extractor in whole.values()}
    return short if len(short) == len(whole) else whole
