"""Opening the systems of an experiment: stored vectors, and extractors that will embed the audio."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pyparaling.audio.loader import probe
from pyparaling.audio.types import AudioError
from pyparaling.classifier.predictor import extractor_of
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.data.clips import Clip, with_prefix
from pyparaling.embed.extractor import Extractor, Runtime, same_model
from pyparaling.embed.models import NETWORKS, by_short_name, exact_name, load_extractor
from pyparaling.embed.sources import require_usable, vectors_of
from pyparaling.embed.vectors import BLOCKS_FILE, JOINED, Vectors
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.scoring.results import BASELINE, CANDIDATE, CONTROL
from pyparaling.scoring.systems import System, default_role
from pyparaling.settings.scoring import SystemSettings
from pyparaling.stages.experiment import Experiment

Stored = tuple[System, Vectors]
_PROBED_CLIPS = 10


class NamedExtractor(NamedTuple):
    """An extractor as one system of a study."""

    name: str
    role: str
    extractor: Extractor
    blocks: Sequence[str]


@dataclass(frozen=True)
class Systems:
    stored: Sequence[Stored]
    extractors: Sequence[NamedExtractor]  # which will embed the audio
    makers: Mapping[str, NamedExtractor]  # by the name of a system that is trained to be stored, if at hand
    needs_audio: bool = False  # else whatever audio is there serves only the diagnostics

    def fingerprints(self) -> list[object]:
        """What a cached stage depends on."""
        arks = sorted({entry.path for _, vectors in self.stored for entry in vectors.index.values()})
        stored = [[system.role, system.source, own.index, own.blocks, own.model] for system, own in self.stored]
        used = [*self.extractors, *self.makers.values()]
        return [*arks, *stored, *([own.extractor.description, own.extractor.precision, own.blocks] for own in used)]

    def with_vectors(self, clips: Sequence[Clip], skip_bad: bool) -> list[Clip]:
        """The clips that every source has a vector for. Only `skip_bad` allows others."""
        stored = [vectors for _, vectors in self.stored]
        kept = [clip for clip in clips if not skip_bad or all(clip.key in vectors.index for vectors in stored)]
        kept = kept or list(clips)  # which are refused below
        if skipped := sorted({clip.key for clip in clips} - {clip.key for clip in kept}):
            log.warning("left out %d clip(s) that have no vector: %s", len(skipped), some_of(skipped))
        for vectors in stored:
            vectors.require([clip.key for clip in kept])
        return kept


def load_extractors(experiment: Experiment, classifier: StoredClassifier | None) -> list[NamedExtractor]:
    """Those that the options name. `classifier` is the one to test or to adapt, and decides the extractor."""
    settings, runtime = experiment.systems, experiment.runtime
    if settings.vectors:
        return []
    if settings.models:
        named = by_short_name([load_extractor(name, runtime) for name in settings.models])
        return [NamedExtractor(n, default_role(own.description), own, own.recommended) for n, own in named.items()]
    if classifier:
        extractor, blocks = extractor_of(classifier, runtime, settings.model), classifier.record["blocks"]
        return [NamedExtractor(_name_of(classifier, experiment), CANDIDATE, extractor, blocks)]
    extractor = load_extractor(settings.model, runtime)
    blocks = extractor.choose_blocks(settings.layers, settings.pool)
    return [NamedExtractor(Path(extractor.description["name"]).name, CANDIDATE, extractor, blocks)]


def _name_of(classifier: StoredClassifier, experiment: Experiment) -> str:
    return f"adapted {classifier.name}" if experiment.systems.init else classifier.name


def open_systems(
    experiment: Experiment, extractors: list[NamedExtractor], clips: Sequence[Clip], classifier: StoredClassifier | None
) -> Systems:
    settings, trains = experiment.systems, experiment.command == "fit"
    if not trains and not classifier:
        return Systems(_open_stored(experiment, settings, clips), extractors, {}, needs_audio=bool(extractors))
    settings = replace(settings, vectors=tuple(map(_whole_folder, settings.vectors)))
    stored, maker = _open_stored(experiment, settings, clips), next(iter(extractors), None)
    if settings.vectors:
        stored[0], maker = _from_vectors(stored[0], experiment, classifier)
    needs_audio = not settings.vectors or (trains and _has_audio(clips))
    controls = _controls(maker, experiment.runtime) if maker and needs_audio and trains and settings.controls else []
    return Systems(stored, [*extractors, *controls], {maker.name: maker} if maker else {}, needs_audio)


def _from_vectors(
    stored: Stored, experiment: Experiment, classifier: StoredClassifier | None
) -> tuple[Stored, NamedExtractor | None]:
    """The stored vectors of `fit` or `score` with only the blocks that are used, and the extractor that made them."""
    (system, vectors), settings, trains = stored, experiment.systems, experiment.command == "fit"
    name, blocks = system.name, list(vectors.blocks)
    if classifier:
        classifier.require_extractor(vectors.model, settings.vectors[0])
        name, blocks = _name_of(classifier, experiment), classifier.record["blocks"]
    extractor = _maker_of(vectors, settings.model, experiment.runtime) if trains else None
    if settings.layers or settings.pool:
        if extractor is None:
            raise InputError(f"{settings.vectors[0]}: its model is not at hand; drop --layers and --pool")
        blocks = extractor.choose_blocks(settings.layers, settings.pool)
    require_usable(vectors, blocks)
    system = replace(system, name=name, widths={block: system.widths[block] for block in blocks})
    return (system, vectors), NamedExtractor(name, CANDIDATE, extractor, blocks) if extractor else None


def _open_stored(experiment: Experiment, settings: SystemSettings, clips: Sequence[Clip]) -> list[Stored]:
    """Their keys are those of `clips`. In a study, the kind of model decides the role."""
    count, roles = len(experiment.data), dict[tuple[Path, ...], str | None]()
    own_role = None if experiment.command == "study" else CANDIDATE
    for option, role in {"vectors": own_role, "baseline": BASELINE, "control": CONTROL}.items():
        paths = [path.resolve() for path in getattr(settings, option)]
        if len(paths) % count:
            raise InputError(f"--{option}: give it once for each of the {count} DATA, in their order")
        roles |= {tuple(paths[first : first + count]): role for first in range(0, len(paths), count)}
    by_data, opened = defaultdict(list), []
    for clip in clips:
        by_data[clip.data_name].append(clip)
    for name, (own, role) in zip(_short_names([own[0] for own in roles]), roles.items(), strict=True):
        vectors = _joined([vectors_of(*pair) for pair in zip(by_data.values(), own, strict=True)], list(by_data))
        if count > 1 and "fingerprint" in vectors.model and len(roles) == 1:
            name = Path(vectors.model["name"]).name
        widths = {block: span.stop - span.start for block, span in vectors.blocks.items()}
        role = role or default_role(vectors.model)
        system = System(name, role, vectors.model, widths, vectors.matrix, vectors.precision, str(vectors.source))
        opened.append((system, vectors))
    return opened


def _whole_folder(path: Path) -> Path:
    """The folder of `embed`, in place of its joined scp, which does not tell its blocks apart."""
    return path.parent if path.stem == JOINED and path.is_file() and path.with_name(BLOCKS_FILE).is_file() else path


def _joined(parts: Sequence[Vectors], data_names: Sequence[str | None]) -> Vectors:
    first = parts[0]
    for other in parts[1:]:
        same_names = "fingerprint" not in first.model or list(other.blocks) == list(first.blocks)
        same_widths = list(other.blocks.values()) == list(first.blocks.values())
        if not (same_model(other.model, first.model) and same_names and same_widths):
            raise InputError(f"{other.source}: of another model or other blocks than {first.source}; embed them alike")
    if len(parts) == 1:
        return first
    pairs = zip(data_names, parts, strict=True)
    index = {with_prefix(name, key): entry for name, part in pairs for key, entry in part.index.items()}
    return replace(first, index=index)


def _short_names(sources: Sequence[Path]) -> list[str]:
    """The part of each path that tells it from the others."""
    paths = [source.parts for source in sources]
    if len({path[-1] for path in paths}) == len(paths):
        return [path[-1] for path in paths]
    start, end = _shared_parts(paths), _shared_parts([path[::-1] for path in paths])
    return ["/".join(path[start : len(path) - end]) or "/".join(path[-2:]) for path in paths]


def _shared_parts(paths: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def _maker_of(vectors: Vectors, model: str | Path | None, runtime: Runtime) -> Extractor | None:
    """The extractor that made `vectors`, if it can be loaded and gives their blocks."""
    try:
        if "fingerprint" not in vectors.model:
            raise InputError(f"{vectors.source}: was not made by pyparaling's embed; drop --model")
        extractor = load_extractor(model or exact_name(vectors.model), runtime)
        if not same_model(extractor.description, vectors.model):
            made_by = vectors.model["name"]
            raise InputError(f"{vectors.source}: was made by {made_by}, not {model}; drop --model")
    except InputError:
        if model:
            raise
        return None
    return extractor if set(vectors.blocks) <= set(extractor.choose_blocks("all", "all")) else None


def _has_audio(clips: Sequence[Clip]) -> bool:
    """Whether any of a few clips opens. If only some do, validation names the others."""
    for clip in clips[:: 1 + len(clips) // _PROBED_CLIPS]:
        try:
            return bool(probe(clip.audio))
        except AudioError:
            continue
    return False


def _controls(maker: NamedExtractor, runtime: Runtime) -> Iterator[NamedExtractor]:
    if maker.extractor.description["kind"] in NETWORKS:
        untrained = load_extractor(f"untrained:{maker.extractor.description['name']}", runtime)
        yield NamedExtractor("untrained network", CONTROL, untrained, maker.blocks)
    if maker.extractor.description["kind"] != "fbank":
        fbank = load_extractor("fbank", runtime)
        yield NamedExtractor("filter banks", CONTROL, fbank, fbank.recommended)
