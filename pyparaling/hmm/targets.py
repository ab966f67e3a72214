"""A tied state for every frame, from our alignments or from another tool's."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyparaling.audio.loader import read_blocks
from pyparaling.data.clips import Clip
from pyparaling.data.validation import validate_audio
from pyparaling.data.walk import visible_files
from pyparaling.features.spectra import FRAMES_PER_SECOND, add_deltas
from pyparaling.hmm.aligner import ALIGNMENT_FILE, Alignment, read_phone_ctm
from pyparaling.hmm.gmm import Gmm
from pyparaling.hmm.textgrid_folder import MAX_TIER_OVERSHOOT, read_textgrids
from pyparaling.hmm.topology import GARBAGE, MAX_PHONES, NOISE, SILENCE, SILENCE_ID, Hmm
from pyparaling.hmm.train import with_transitions
from pyparaling.hmm.tree import tie_states
from pyparaling.io.ark import read_entries, read_index
from pyparaling.io.stored import read_record
from pyparaling.io.textgrids import Interval
from pyparaling.runtime.arrays import Ints
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.jobs import Jobs, tracked_map

MAX_STATES = 30_000
_NON_SPEECH = {
    **dict.fromkeys(["", "sil", "sp", "<eps>", "<sil>", "[sil]", "<p:>", "<p>", "pau", "h#"], SILENCE),
    **dict.fromkeys(["spn", "<usb>"], GARBAGE),
    **dict.fromkeys(["nsn", "<nib>"], NOISE),
}
_ALI_TO_PDF = "convert them with Kaldi's `ali-to-pdf final.mdl 'ark:gunzip -c ali.*.gz |' ark:pdfs.ark`"
# For telling transition ids from pdf ids:
_MAX_FRAMES = 2_000_000  # far more than the decision needs
_MAX_DISTANCE = 3  # a state of Kaldi's silence model has four transitions
_MIN_PAIRS = 5
_MIN_SHARE = 0.75  # below 1, because silence also has backward transitions, whose ids precede the self-loop's


@dataclass(frozen=True)
class FrameTargets:
    states: Mapping[str, Ints]
    count: int
    held_out: tuple[str, ...] = ()
    hmm: Hmm | None = None  # made here, for alignments that name only phones


def source_files(source: Path) -> list[Path]:
    """The files on which the targets depend."""
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if source.suffix.lower() == ".scp":
        return [source, *sorted({entry.path for entry in read_index(source).values()})]
    return visible_files(source) if source.is_dir() else [source]


def read_targets(source: Path, clips: Sequence[Clip], states: int, jobs: Jobs) -> FrameTargets:
    """`source` is a folder from `align`, an ark or scp of pdf ids, a phone CTM, or a folder of TextGrids."""
    if (source / ALIGNMENT_FILE).is_file():
        record = read_record(source / ALIGNMENT_FILE, "alignment")
        return FrameTargets(_read_states(source / "ali.scp", clips), record["states"], tuple(record["held_out"]))
    if source.is_dir():
        if (source / "ali.1.gz").is_file():
            raise InputError(f"{source}: Kaldi's alignments hold transition ids, not pdf ids; {_ALI_TO_PDF}")
        return _from_phones(read_textgrids(source, clips), source, clips, states, jobs)
    if source.suffix.lower() == ".ctm":
        return _from_phones(read_phone_ctm(source), source, clips, states, jobs)
    found = _read_states(source, clips)
    if are_transition_ids(found.values()):
        raise InputError(f"{source}: holds transition ids, not pdf ids; {_ALI_TO_PDF}")
    return FrameTargets(found, 1 + max(int(ids.max()) for ids in found.values()))


def _aligned(clips: Sequence[Clip], keys: Mapping[str, object], source: Path) -> list[Clip]:
    kept = [clip for clip in clips if keys.get(clip.key)]
    if not kept:
        raise InputError(f"{source}: aligns none of the clips, such as {clips[0].key}; check that the ids agree")
    if lacking := [clip.key for clip in clips if not keys.get(clip.key)]:
        log.warning("left out %d of %d clips, which have no alignment: %s", len(lacking), len(clips), some_of(lacking))
    return kept


def _read_states(path: Path, clips: Sequence[Clip]) -> dict[str, Ints]:
    index, found = read_index(path), dict[str, Ints]()
    keys = [clip.key for clip in _aligned(clips, index, path)]
    for key, ids in zip(keys, read_entries(index[key] for key in keys), strict=True):
        # kaldiio writes integers as text in brackets, which are read as floats.
        is_integer_vector = ids.ndim == 1 and len(ids) and (ids == ids.round()).all()
        if not is_integer_vector or not 0 <= ids.min() <= ids.max() < MAX_STATES:
            raise InputError(f"{path}: the values of {key} are not pdf ids below {MAX_STATES}; {_ALI_TO_PDF}")
        found[key] = ids.astype(np.int16)
    return found


def are_transition_ids(alignments: Collection[Ints]) -> bool:
    """Decide from the ids alone, without the model. Each alignment has one id for each frame.

    A pdf id repeats for as long as its HMM state lasts. With transition ids, which start at 1, the same stay is a run
    of the state's self-loop beside one frame of the transition that leaves the state. That transition has a slightly
    higher id, and never repeats. Kaldi puts it before the run, or after it if the graph was built with --reorder=false.
    """
    if any(ids.min() == 0 for ids in alignments):
        return False
    ids = np.concatenate([np.pad(ids, 1) for ids in alignments])[:_MAX_FRAMES].astype(np.int32)
    starts = np.flatnonzero(np.diff(ids, prepend=-1))
    values, lengths = ids[starts], np.diff(starts, append=len(ids))
    runs = np.flatnonzero((lengths > 1) & (values > 0))
    runs = runs[runs + 1 < len(values)]
    for side in (-1, 1):
        loops, neighbours = np.unique([values[runs], values[runs + side]], axis=1)
        is_exit = (loops < neighbours) & (neighbours <= loops + _MAX_DISTANCE) & ~np.isin(neighbours, loops)
        if side == 1:
            # A monophone's pdf ids also rise by one. Unlike them, the self-loops of Kaldi's topologies have odd ids.
            is_exit &= loops % 2 == 1
        if len(loops) >= _MIN_PAIRS and is_exit.mean() >= _MIN_SHARE:
            return True
    return False


def _phone(label: str) -> str:
    """The phone without Kaldi's word-position suffix, and with our name if it is a non-speech unit."""
    bare = re.sub(r"_[BEIS]$", "", label.strip())
    return _NON_SPEECH.get(bare.lower(), bare)


def _from_phones(
    timed: Mapping[str, list[Interval]], source: Path, clips: Sequence[Clip], states: int, jobs: Jobs
) -> FrameTargets:
    """Divide each phone into three states of equal length, and tie those states with a decision tree."""
    clips = validate_audio(_aligned(clips, timed, source), False, jobs.count).clips
    used = {_phone(interval.label) for clip in clips for interval in timed[clip.key]}
    if len(used) > MAX_PHONES:
        raise InputError(
            f"{source}: has {len(used)} different labels, and the limit is {MAX_PHONES} phones; "
            "check that they are not words, or merge stress and tone variants"
        )
    hmm = Hmm.of_monophones(used, used & set(_NON_SPEECH.values()))
    ids = hmm.phone_ids
    features = list(tracked_map(lambda clip: Gmm.features(read_blocks(clip.audio)), clips, jobs.count, "MFCCs"))
    alignments = []
    for clip, frames in zip(clips, features, strict=True):
        if max(phone.end for phone in timed[clip.key]) > len(frames) / FRAMES_PER_SECOND + MAX_TIER_OVERSHOOT:
            raise InputError(f"{source}: the phones of {clip.key} run past its audio; give times from the clip's start")
        owners = np.full(len(frames), -1)
        for number, (start, end, _) in enumerate(timed[clip.key]):
            owners[round(start * FRAMES_PER_SECOND) : round(end * FRAMES_PER_SECOND)] = number
        starts = np.flatnonzero(np.diff(owners, prepend=-2))
        phones = np.array([ids[_phone(interval.label)] for interval in timed[clip.key]] + [SILENCE_ID])
        alignments.append(Alignment.evenly(phones[owners[starts]], np.diff(starts, append=len(frames))))
    hmm = tie_states(hmm, alignments, map(add_deltas, features), states)
    tied = {clip.key: a.tied_states(hmm).astype(np.int16) for clip, a in zip(clips, alignments, strict=True)}
    return FrameTargets(
        tied, hmm.state_count, hmm=with_transitions(hmm, np.concatenate(list(tied.values())), alignments)
    )
