"""A tied state for every frame, from our alignments or from another tool's."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyparaling.base.ark import read_entries, read_index
from pyparaling.base.arrays import Ints
from pyparaling.base.audio import read_blocks
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.jobs import Jobs, tracked_map
from pyparaling.base.stored import read_record
from pyparaling.base.textgrids import Interval
from pyparaling.corpora.clips import Clip
from pyparaling.corpora.folder import visible_files
from pyparaling.corpora.validation import validate_audio
from pyparaling.features.context import add_deltas
from pyparaling.features.spectra import FRAMES_PER_SECOND
from pyparaling.hmm.aligner import ALIGNMENT_FILE
from pyparaling.hmm.gmm import gmm_features
from pyparaling.hmm.intervals import read_ctm, read_textgrids
from pyparaling.hmm.topology import GARBAGE, NOISE, SILENCE, SILENCE_ID, Hmm
from pyparaling.hmm.train import with_transitions
from pyparaling.hmm.tree import tie_states
from pyparaling.hmm.utterance import Alignment

log = logging.getLogger(__name__)

MAX_STATES = 30_000
_NON_SPEECH = {"": SILENCE, "sil": SILENCE, "sp": SILENCE, "<eps>": SILENCE, "spn": GARBAGE, "nsn": NOISE}
_MAX_OVERSHOOT_SECONDS = 0.5


@dataclass(frozen=True)
class Targets:
    states: Mapping[str, Ints]
    count: int
    held_out: tuple[str, ...] = ()
    hmm: Hmm | None = None  # made here, for alignments that name only phones


def source_files(source: Path) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source}: no such alignments")
    return visible_files(source) if source.is_dir() else [source]


def read_targets(source: Path, clips: Sequence[Clip], states: int, jobs: Jobs) -> Targets:
    """`source` is a folder from `align`, an ark or scp of pdf ids, a phone CTM, or a folder of TextGrids."""
    if (source / ALIGNMENT_FILE).is_file():
        record = read_record(source / ALIGNMENT_FILE, "alignment")
        return Targets(_read_states(source / "ali.scp", clips), record["states"], tuple(record["held_out"]))
    if source.is_dir():
        return _from_phones(read_textgrids(source, clips), source, clips, states, jobs)
    if source.suffix.lower() == ".ctm":
        return _from_phones(read_ctm(source), source, clips, states, jobs)
    found = _read_states(source, clips)
    return Targets(found, 1 + max(int(ids.max()) for ids in found.values()))


def _aligned(clips: Sequence[Clip], keys: Mapping[str, object], source: Path) -> list[Clip]:
    kept = [clip for clip in clips if keys.get(clip.key)]
    if not kept:
        raise InputError(f"{source}: aligns none of the clips, such as {clips[0].key}; check that the ids agree")
    if len(kept) < len(clips):
        lacking = (clip.key for clip in clips if not keys.get(clip.key))
        log.warning("left out %d of %d clips, not aligned: %s", len(clips) - len(kept), len(clips), some_of(lacking))
    return kept


def _read_states(path: Path, clips: Sequence[Clip]) -> dict[str, Ints]:
    index, found = read_index(path), dict[str, Ints]()
    keys = [clip.key for clip in _aligned(clips, index, path)]
    for key, ids in zip(keys, read_entries(index[key] for key in keys), strict=True):
        if ids.dtype.kind != "i" or not len(ids) or not 0 <= ids.min() <= ids.max() < MAX_STATES:
            raise InputError(f"{path}: {key} is no list of pdf ids below {MAX_STATES}; convert it with ali-to-pdf")
        found[key] = ids.astype(np.int16)
    return found


def _phone(label: str) -> str:
    """Without Kaldi's mark for the place in the word."""
    bare = re.sub(r"_[BEIS]$", "", label.strip())
    return _NON_SPEECH.get(bare.lower(), bare)


def _from_phones(
    timed: Mapping[str, list[Interval]], source: Path, clips: Sequence[Clip], states: int, jobs: Jobs
) -> Targets:
    """Cut each phone into thirds, and tie those with a tree of our own."""
    clips = validate_audio(_aligned(clips, timed, source), False, jobs.count).clips
    used = {_phone(interval.label) for clip in clips for interval in timed[clip.key]}
    hmm = Hmm.of_monophones(used, used & set(_NON_SPEECH.values()))
    ids = {phone: number for number, phone in enumerate(hmm.phones)}
    features = list(tracked_map(lambda clip: gmm_features(read_blocks(clip.audio)), clips, jobs.count, "MFCCs"))
    alignments = []
    for clip, frames in zip(clips, features, strict=True):
        if timed[clip.key][-1].end > len(frames) / FRAMES_PER_SECOND + _MAX_OVERSHOOT_SECONDS:
            raise InputError(f"{source}: the phones of {clip.key} run past its audio; count from the clip's start")
        owners = np.full(len(frames), -1)
        for number, (start, end, _) in enumerate(timed[clip.key]):
            owners[round(start * FRAMES_PER_SECOND) : round(end * FRAMES_PER_SECOND)] = number
        starts = np.flatnonzero(np.diff(owners, prepend=-2))
        phones = np.array([ids[_phone(interval.label)] for interval in timed[clip.key]] + [SILENCE_ID])
        alignments.append(Alignment.evenly(phones[owners[starts]], np.diff(starts, append=len(frames))))
    hmm = tie_states(hmm, alignments, map(add_deltas, features), states)
    tied = {clip.key: a.tied_states(hmm).astype(np.int16) for clip, a in zip(clips, alignments, strict=True)}
    return Targets(tied, hmm.state_count, hmm=with_transitions(hmm, np.concatenate(list(tied.values())), alignments))
