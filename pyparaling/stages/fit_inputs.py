"""Where `fit` gets its vectors: from an extractor, or from the disk. All targets share them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pyparaling.audio.loader import probe
from pyparaling.audio.types import AudioError
from pyparaling.data.clips import Clip
from pyparaling.data.validation import ValidatedAudio, validate_audio
from pyparaling.embed.extractor import Extractor, Runtime
from pyparaling.embed.models import KINDS_WITH_UNTRAINED, exact_name, load_extractor
from pyparaling.embed.sources import require_usable
from pyparaling.embed.vectors import Vectors
from pyparaling.runtime.cache import Output
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.jobs import Jobs
from pyparaling.scoring.results import CANDIDATE, Alert
from pyparaling.scoring.systems import System
from pyparaling.stages.evaluate import with_vectors
from pyparaling.stages.extract import Extraction
from pyparaling.stages.stored_vectors import VectorSource, fingerprints, open_sources, whole_folder

_PROBED_CLIPS = 10


@dataclass(frozen=True)
class ModelChoice:
    """As the user named it."""

    name: str | Path | None
    layers: Sequence[int] | str | None
    pools: Sequence[str] | str | None
    runtime: Runtime


@dataclass(frozen=True)
class Extracted:
    clips: Sequence[Clip]
    skipped: Sequence[str]
    systems: Sequence[System]  # the first is the classifier's
    audio: ValidatedAudio | None  # None if there are only stored vectors
    extraction: Extraction | None  # None if no degraded audio is to be embedded
    network: Path | None  # the user's own model folder
    warnings: Sequence[Alert]


@dataclass(frozen=True)
class Inputs:
    clips: Sequence[Clip]
    extractor: Extractor | None  # None for vectors whose model is not at hand
    blocks: tuple[str, ...]
    runtime: Runtime
    stored: tuple[System, Vectors] | None
    rivals: Sequence[tuple[System, Vectors]]

    @classmethod
    def open(
        cls,
        clips: Sequence[Clip],
        model: ModelChoice,
        vectors: VectorSource | None,
        rivals: Sequence[VectorSource] = (),
    ) -> Self:
        others = open_sources(rivals, clips)
        if vectors is None:
            extractor = load_extractor(model.name, model.runtime)
            blocks = tuple(extractor.choose_blocks(model.layers, model.pools))
            return cls(clips, extractor, blocks, model.runtime, None, others)
        vectors = VectorSource(tuple(map(whole_folder, vectors.paths)))
        (stored,) = open_sources([vectors], clips)
        maker, blocks = _maker_of(stored[1], model), tuple(stored[1].blocks)
        if model.layers or model.pools:
            if maker is None:
                raise InputError(f"{stored[1].source}: its model is not at hand; drop --layers and --pool")
            blocks = tuple(maker.choose_blocks(model.layers, model.pools))
        require_usable(vectors.paths, clips, blocks)
        return cls(clips, maker, blocks, model.runtime, stored, others)

    def fingerprints(self) -> list[object]:
        extractor = [self.extractor.description, self.extractor.precision] if self.extractor else []
        return [self.blocks, self.runtime, *extractor, *fingerprints(self._opened)]

    def extract(self, output: Output, jobs: Jobs, skip_bad: bool, controls: bool, augment: bool) -> Extracted:
        """With stored vectors, the audio is needed only for degraded copies and controls."""
        clips, skipped = with_vectors(self.clips, [vectors for _, vectors in self._opened], skip_bad)
        audio = extraction = None
        if not self.stored or _has_audio(clips):
            audio = validate_audio(clips, skip_bad, jobs.count, decode=skip_bad)
            audio.raise_or_skip(folder=output.files)
            clips, skipped = audio.clips, sorted([*skipped, *audio.faults])
            extraction = Extraction(self.extractor, self.blocks, output, jobs) if self.extractor else None
        if self.stored:
            system = replace(self.stored[0], widths={block: self.stored[0].widths[block] for block in self.blocks})
        else:
            assert audio and extraction
            system = extraction.of_clips(audio, Path(extraction.extractor.description["name"]).name, "embedding")
        systems = [replace(system, role=CANDIDATE), *(rival for rival, _ in self.rivals)]
        if controls and audio and extraction:
            systems += _controls(extraction, audio, self.runtime)
        warnings = []
        if augment and not extraction:
            lacking = "the model that made the vectors" if audio else "the audio"
            message = f"{lacking} is not at hand, so the classifier was trained without degraded copies"
            warnings.append(Alert("no_augmentation", f"{message}; --no-augment says that this is meant"))
        name = Path(self.extractor.description["name"] if self.extractor else "")
        if self.stored and not augment:
            extraction = None
        return Extracted(clips, skipped, systems, audio, extraction, name if name.is_absolute() else None, warnings)

    @property
    def _opened(self) -> list[tuple[System, Vectors]]:
        return [*([self.stored] if self.stored else []), *self.rivals]


def _maker_of(vectors: Vectors, model: ModelChoice) -> Extractor | None:
    """The extractor that made `vectors`, if it can be loaded and gives their blocks."""
    try:
        if "fingerprint" not in vectors.model:
            raise InputError(f"{vectors.source}: was not made by pyparaling's embed; drop --model")
        extractor = load_extractor(model.name or exact_name(vectors.model), model.runtime)
        if extractor.description["fingerprint"] != vectors.model["fingerprint"]:
            raise InputError(f"{vectors.source}: was made by {vectors.model['name']}, not {model.name}; drop --model")
    except InputError:
        if model.name:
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


def _controls(extraction: Extraction, audio: ValidatedAudio, runtime: Runtime) -> list[System]:
    model, controls = extraction.extractor.description, []
    if model["kind"] in KINDS_WITH_UNTRAINED:
        untrained = replace(extraction, extractor=load_extractor(f"untrained:{model['name']}", runtime))
        controls.append(untrained.of_clips(audio, "untrained network", "embedding with the untrained network"))
    if model["kind"] != "fbank":
        fbank = load_extractor("fbank", runtime)
        filter_banks = replace(extraction, extractor=fbank, blocks=fbank.recommended)
        controls.append(filter_banks.of_clips(audio, "filter banks", "pooling filter banks"))
    return controls
