"""Load an extractor by its model's name. The libraries of each kind are imported only when that kind is loaded."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pyparaling.embed.extractor import Extractor, Runtime
from pyparaling.io.stored import Json
from pyparaling.nnet.stored import Network, StoredNetwork, open_network
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.files import digest

DEFAULT_MODEL = "compact-v2"
KINDS_WITH_UNTRAINED = ("hybrid", "compact", "robust")
_UNTRAINED = "untrained:"
_RECIPE = ("epochs", "learning_rate", "batch_size", "weight_decay")  # models that differ in these are not seeds of one


def load_extractor(model: str | Path | None, runtime: Runtime, on_cluster: bool = False) -> Extractor:
    """With `on_cluster`, other machines do the work, so this one's processor and GPU must not decide anything."""
    precision = runtime.float_precision if runtime.device == "cuda" else runtime.precision
    here = Runtime(precision, "cpu") if on_cluster else runtime
    extractor = _extractor(model or DEFAULT_MODEL, here)
    facts = extractor.description
    extractor.reload = partial(
        _reloaded, exact_name(facts), facts["fingerprint"], Runtime(extractor.precision, runtime.device)
    )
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


def _extractor(model: str | Path, runtime: Runtime) -> Extractor:
    if model == "fbank":
        from pyparaling.embed.baselines import FbankExtractor

        return FbankExtractor()
    if isinstance(model, str) and model.startswith("opensmile:"):
        from pyparaling.embed.baselines import SmileExtractor

        return SmileExtractor(model.partition(":")[2])
    if isinstance(model, str) and model.startswith("whisper:"):
        from pyparaling.embed.hugging_face import WhisperExtractor

        return WhisperExtractor(model.partition(":")[2], runtime)
    if (isinstance(model, str) and model.startswith("hf:")) or Path(model, "config.json").is_file():
        from pyparaling.embed.hugging_face import HuggingFaceExtractor

        return HuggingFaceExtractor(str(model).removeprefix("hf:"), runtime)
    if isinstance(model, str) and model.startswith(_UNTRAINED):
        return _untrained(open_network(model.removeprefix(_UNTRAINED)), runtime)
    return _trained(open_network(model), runtime)


def _trained(stored: StoredNetwork, runtime: Runtime) -> Extractor:
    if stored.kind == "xvector":
        from pyparaling.embed.baselines import XvectorExtractor

        return XvectorExtractor(stored, _describe(stored), runtime)
    return _of_network(Network(stored.kind, stored.record["shape"], stored.weights()), _describe(stored), runtime)


def _of_network(network: Network, description: Json, runtime: Runtime) -> Extractor:
    if network.kind == "hybrid":
        from pyparaling.embed.hybrid import HybridExtractor

        return HybridExtractor(network, description, runtime)
    from pyparaling.embed.compact import CompactExtractor, RobustExtractor

    return (RobustExtractor if network.kind == "robust" else CompactExtractor)(network, description, runtime)


def _reloaded(model: str | Path, fingerprint: str, runtime: Runtime) -> Extractor:
    extractor = load_extractor(model, runtime)
    if extractor.description["fingerprint"] != fingerprint:
        raise InputError(f"{model}: the model changed while the command ran; run the command again")
    return extractor


def _describe(stored: StoredNetwork) -> Json:
    training = stored.record.get("training", {})
    facts = {name: training[name] for name in ("hours", "seed", "synthetic", "augmented") if name in training}
    return {
        "name": stored.folder.name if stored.is_shipped else str(stored.folder),
        "kind": stored.kind,
        "fingerprint": stored.fingerprint(),
        "front_end": stored.record["front_end"],
        "recipe": digest(sorted(stored.record["shape"].items()), [training.get(name) for name in _RECIPE])[:16],
        **facts,
    }


def _untrained(stored: StoredNetwork, runtime: Runtime) -> Extractor:
    """A control: the same network and input, with the random weights that its training started from."""
    from pyparaling.nnet.untrained import untrained_weights

    if stored.kind not in KINDS_WITH_UNTRAINED:
        raise InputError(f"{_UNTRAINED} needs a hybrid or a compact network, and {stored.folder} is neither")
    trained = _describe(stored)
    description = trained | {"name": _UNTRAINED + trained["name"], "kind": "untrained"}
    description["fingerprint"] = digest(_UNTRAINED, trained["fingerprint"])[:16]
    return _of_network(Network(stored.kind, stored.record["shape"], untrained_weights(stored)), description, runtime)
