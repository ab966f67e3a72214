"""Opening the systems of an experiment: stored vectors, and extractors that will embed the audio."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pyparaling.audio.loader import probe
from pyparaling.audio.types import AudioError
from pyparaling.classifier.predictor import extractors_of
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.data.clips import Clip, with_prefix
from pyparaling.embed.extractor import Extractor, Runtime, same_model
from pyparaling.embed.models import NETWORKS, by_short_name, exact_name, load_extractor
from pyparaling.embed.sources import require_usable, vectors_of
from pyparaling.embed.vectors import BLOCKS_FILE, JOINED, Vectors
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.scoring.results import BASELINE, CANDIDATE, CONTROL, FUSION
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
        found = extractors_of(classifier.members, runtime, settings.model)
        triples = zip(_names_of(classifier, experiment), found, classifier.members, strict=True)
        return [NamedExtractor(name, CANDIDATE, extractor, own.record["blocks"]) for name, extractor, own in triples]
    named = by_short_name([load_extractor(name, runtime) for name in settings.model or [None]])
    blocks = _chosen_blocks(list(named.values()), settings)
    return [NamedExtractor(name, CANDIDATE, named[name], own) for name, own in zip(named, blocks, strict=True)]


def _chosen_blocks(extractors: Sequence[Extractor], settings: SystemSettings) -> list[Sequence[str]]:
    """Among several models, --layers and --pool are for those that have layers."""
    has_layers = any(own.layers for own in extractors)
    return [
        own.recommended if has_layers and not own.layers else own.choose_blocks(settings.layers, settings.pool)
        for own in extractors
    ]


def _names_of(classifier: StoredClassifier, experiment: Experiment) -> list[str]:
    if len(members := classifier.members) > 1:
        return [f"{own.record['extractor']['name']} ({own.record['number']})" for own in members]
    return [f"adapted {classifier.name}" if experiment.systems.init else classifier.name]


def open_systems(
    experiment: Experiment, extractors: list[NamedExtractor], clips: Sequence[Clip], classifier: StoredClassifier | None
) -> Systems:
    settings, trains = experiment.systems, experiment.command == "fit"
    taken = [own.name for own in extractors]
    if not trains and not classifier:
        return Systems(_open_stored(experiment, settings, clips, taken), extractors, {}, needs_audio=bool(extractors))
    settings = replace(settings, vectors=tuple(map(_whole_folder, settings.vectors)))
    stored, makers = _open_stored(experiment, settings, clips, taken), extractors
    if settings.vectors:
        ours, makers = _from_vectors([own for own in stored if own[0].role == CANDIDATE], experiment, classifier)
        stored = ours + [own for own in stored if own[0].role != CANDIDATE]
    needs_audio = not settings.vectors or (trains and _has_audio(clips))
    controls = _controls(makers, experiment.runtime) if makers and needs_audio and trains and settings.controls else []
    return Systems(stored, [*extractors, *controls], {maker.name: maker for maker in makers}, needs_audio)


def _from_vectors(
    stored: Sequence[Stored], experiment: Experiment, classifier: StoredClassifier | None
) -> tuple[list[Stored], list[NamedExtractor]]:
    """The stored vectors of `fit` or `score` with only the blocks that are used, and the extractors that made them."""
    settings, sources = experiment.systems, [vectors for _, vectors in stored]
    names, blocks = [system.name for system, _ in stored], [list(vectors.blocks) for vectors in sources]
    if classifier:
        places = classifier.places_among([own.model for own in sources], [own.source for own in sources])
        stored, sources = [stored[place] for place in places], [sources[place] for place in places]
        names, blocks = _names_of(classifier, experiment), [own.record["blocks"] for own in classifier.members]
    found = _makers_of(sources, settings.model, experiment.runtime) if experiment.command == "fit" else {}
    if settings.layers or settings.pool:
        if not found:
            raise InputError(f"{settings.vectors[0]}: its model is not at hand; drop --layers and --pool")
        for place, chosen in zip(found, _chosen_blocks(list(found.values()), settings), strict=True):
            blocks[place] = list(chosen)
    used = []
    for (system, vectors), name, own in zip(stored, names, blocks, strict=True):
        require_usable(vectors, own)
        used.append((replace(system, name=name, widths={block: system.widths[block] for block in own}), vectors))
    return used, [NamedExtractor(names[n], CANDIDATE, extractor, blocks[n]) for n, extractor in found.items()]


def _open_stored(
    experiment: Experiment, settings: SystemSettings, clips: Sequence[Clip], taken: Sequence[str]
) -> list[Stored]:
    """Their keys are those of `clips`, and their names not `taken`. In a study, the kind of model decides the role."""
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
    for own in roles:
        own = own[:1] if len(by_data) == 1 == len(set(own)) else own  # raters' tables of the same clips are one corpus
        if len(own) != len(by_data):
            raise InputError("the raters' tables are one corpus; give the same vectors for each, or join the tables")
        opened.append(_joined([vectors_of(*pair) for pair in zip(by_data.values(), own, strict=True)], list(by_data)))
    systems, names = [], _names(opened, [own[0] for own in roles], taken)
    for name, vectors, role in zip(names, opened, roles.values(), strict=True):
        widths = {block: span.stop - span.start for block, span in vectors.blocks.items()}
        role = role or default_role(vectors.model)
        system = System(name, role, vectors.model, widths, vectors.matrix, vectors.precision, str(vectors.source))
        system = replace(system, columns=vectors.columns if any(vectors.names.values()) else ())
        systems.append((system, vectors))
    return systems


def _names(opened: Sequence[Vectors], paths: Sequence[Path], taken: Sequence[str]) -> list[str]:
    """Those of their models, where these tell them apart, and else those of their folders."""
    # A recipe's own network lies in a folder such as exp/xvector/fbank, whose last part would mislead.
    named = [own.model["name"] if "fingerprint" in own.model else "" for own in opened]
    models = [None if re.match(r"(\w+:)?/", name) else re.sub(r"[^:]*/", "", name) for name in named]
    pairs = zip(models, _short_names(paths), strict=True)
    names = [model if model and [*models, *taken].count(model) == 1 else folder for model, folder in pairs]
    others = [*names, *taken, FUSION]
    return [
        name if others.count(name) == 1 else "/".join(path.parts[-2:]) for name, path in zip(names, paths, strict=True)
    ]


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


def _makers_of(sources: Sequence[Vectors], moved: Sequence[str | Path], runtime: Runtime) -> dict[int, Extractor]:
    """By position, the extractor that made each of `sources`, if it can be loaded and gives their blocks."""
    loaded, found = [load_extractor(model, runtime) for model in moved], {}
    for model, extractor in zip(moved, loaded, strict=True):
        if not any(same_model(extractor.description, own.model) for own in sources):
            maker = sources[0].model["name"] if "fingerprint" in sources[0].model else "another tool"
            raise InputError(f"{sources[0].source}: was made by {maker}, not {model}; drop --model, or embed with it")
    for place, vectors in enumerate(sources):
        if "fingerprint" in vectors.model and not any(same_model(own.description, vectors.model) for own in loaded):
            with suppress(InputError):
                loaded.append(load_extractor(exact_name(vectors.model), runtime))
        for own in loaded:
            if same_model(own.description, vectors.model) and set(vectors.blocks) <= set(
                own.choose_blocks("all", "all")
            ):
                found[place] = own
    return found


def _has_audio(clips: Sequence[Clip]) -> bool:
    """Whether any of a few clips opens. If only some do, validation names the others."""
    for clip in clips[:: 1 + len(clips) // _PROBED_CLIPS]:
        try:
            return bool(probe(clip.audio))
        except AudioError:
            continue
    return False


def _controls(makers: Sequence[NamedExtractor], runtime: Runtime) -> Iterator[NamedExtractor]:
    for maker in [own for own in makers if own.extractor.description["kind"] in NETWORKS][:1]:
        untrained = load_extractor(f"untrained:{maker.extractor.description['name']}", runtime)
        yield NamedExtractor("untrained network", CONTROL, untrained, maker.blocks)
    if all(own.extractor.description["kind"] != "fbank" for own in makers):
        fbank = load_extractor("fbank", runtime)
        yield NamedExtractor("filter banks", CONTROL, fbank, fbank.recommended)
