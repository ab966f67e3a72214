"""`export` to ONNX: a classifier or an extractor as one file, from waveform to result."""

import json
from collections.abc import Sequence
from pathlib import Path

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.classifier.predict import extractor_of
from pyparaling.classifier.stored import CLASSIFIER_FILE, StoredClassifier
from pyparaling.embed.blocks import layer_and_pool
from pyparaling.embed.extractor import Extractor, Runtime
from pyparaling.embed.models import load_extractor
from pyparaling.graphs.builder import FLOAT, Graph, Value, join
from pyparaling.graphs.classifier import coupled, pair_wins
from pyparaling.graphs.extractors import outputs_of
from pyparaling.graphs.pooling import pooled, utterance
from pyparaling.io.stored import Json
from pyparaling.nnet.stored import Projection
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.files import replacing
from pyparaling.scoring.model import SUREST, LinearModel, class_pairs

_EXACT = Runtime("float32", "cpu")
_OTHER_LIBRARIES = ("hf:", "whisper:", "opensmile:")


def export_onnx(
    source: str,
    path: Path,
    force: bool = False,
    model: str | None = None,
    layers: Sequence[int] | str | None = None,
    pools: Sequence[str] | str | None = None,
) -> None:
    """`source` is a classifier's folder, or names an extractor. `model` is where a classifier's extractor has moved."""
    if path.exists() and not force:
        raise InputError(f"{path}: exists; choose another name, or pass --force")
    graph = Graph()
    samples = graph.input("samples", FLOAT, [1, "samples"]).reshape(-1)
    if Path(source, CLASSIFIER_FILE).is_file():
        if layers or pools:
            raise InputError(f"{source}: a classifier has its own layers and pooling; drop --layers and --pool")
        classifier = _exportable(Path(source))
        extractor, blocks = extractor_of(classifier, Path(source), _EXACT, model), classifier.record["blocks"]
        result = _classified(_vector(extractor, blocks, samples), classifier.model)
        name, facts = "posteriors" if classifier.classes else "value", _decision(classifier)
    else:
        if model:
            raise InputError(f"{source}: is not a classifier, so it has no other model; drop --model")
        _refuse_other_libraries(source)
        extractor = load_extractor(source, _EXACT)
        blocks = extractor.choose_blocks(layers, pools)
        name, result, facts = "embedding", _vector(extractor, blocks, samples), {}
    facts |= {"sample_rate": SAMPLE_RATE, "blocks": list(blocks), "fingerprint": extractor.description["fingerprint"]}
    metadata = {key: json.dumps(value) for key, value in facts.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_bytes(graph.model({name: result}, [1, f"{name}_columns"], small=True, metadata=metadata))


def _exportable(folder: Path) -> StoredClassifier:
    classifier = StoredClassifier.load(folder)
    if (scale := classifier.scale) != "train":
        raise InputError(
            f"{folder}: standardises each {scale} by all its clips, and an ONNX file hears one clip at a time; "
            f"fit without --scale {scale}"
        )
    if "fingerprint" not in classifier.record["extractor"]:
        raise InputError(f"{folder}: was trained on vectors from another tool, so it cannot hear audio; fit on audio")
    _refuse_other_libraries(classifier.record["extractor"]["name"])
    return classifier


def _refuse_other_libraries(name: str) -> None:
    """Before the model is loaded, which may mean a download."""
    if name.startswith(_OTHER_LIBRARIES):
        raise _not_exportable(name)


def _not_exportable(name: str) -> InputError:
    return InputError(f"{name}: only compact networks and hybrids can be exported; use one, such as compact-v2")


def _vector(extractor: Extractor, blocks: Sequence[str], samples: Value) -> Value:
    if (network := extractor.network) is None:
        raise _not_exportable(extractor.description["name"])
    parts = [layer_and_pool(block) for block in blocks]
    names = [f"layer{part[0]}" if part else "sums" for part in parts]
    outputs, projection = (
        outputs_of(network, samples, list(dict.fromkeys(names))),
        Projection.stored_in(network.weights),
    )
    columns = [
        pooled(outputs[name], part[1]) if part else utterance(outputs[name], network.shape["width"], projection)
        for name, part in zip(names, parts, strict=True)
    ]
    return join(columns)


def _classified(vector: Value, model: LinearModel) -> Value:
    outputs, rule = ((vector - model.scaler.mean) * model.scaler.factor) @ model.weights + model.bias, model.rule
    if rule.sigmoids is None:
        return outputs
    return coupled(pair_wins(outputs, rule.sigmoids, class_pairs(rule.classes), SUREST), rule.classes)


def _decision(classifier: StoredClassifier) -> Json:
    """What a caller needs to turn the posteriors into a label."""
    facts = {name: classifier.record[name] for name in ("positive", "threshold") if name in classifier.record}
    return facts | {"classes": classifier.classes} if classifier.classes else {}
