"""Kaldi data directories."""

import logging
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pyparaling.base.audio import Audio, AudioInfo
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.tables import read_pairs, to_number, write_pairs
from pyparaling.corpora.clips import Clip, clean_label, safe_id
from pyparaling.corpora.options import DataOptions

log = logging.getLogger(__name__)


def kaldi_directories(source: Path) -> list[Path]:
    """`source` itself, or its sub-folders, which are then the splits."""
    return [source] if (source / "wav.scp").is_file() else sorted(scp.parent for scp in source.glob("[!.]*/wav.scp"))


def read_kaldi(source: Path, options: DataOptions) -> list[Clip]:
    folders = kaldi_directories(source)
    if not folders:
        raise InputError(f"{source}: not a Kaldi data directory (wav.scp is missing)")
    return [clip for folder in folders for clip in _clips(folder, None if folder == source else folder.name, options)]


def _clips(folder: Path, split: str | None, options: DataOptions) -> Iterator[Clip]:
    def pairs(name: str) -> dict[str, str]:
        return read_pairs(folder / name, options.encoding) if (folder / name).is_file() else {}

    recordings = {key: _recording(key, value, folder, options) for key, value in pairs("wav.scp").items()}
    stretches = recordings
    if (folder / "segments").is_file():
        stretches = {key: _segment(key, value, recordings, folder) for key, value in pairs("segments").items()}
    speakers = pairs("utt2spk")
    if speakers and (lacking := sorted(stretches.keys() - speakers.keys())):
        raise InputError(f"{folder / 'utt2spk'}: has no speaker for {some_of(lacking)}; add them")
    if surplus := sorted(speakers.keys() - stretches.keys()):
        raise InputError(f"{folder / 'utt2spk'}: there is no audio for {some_of(surplus)}; add or remove them")
    anonymous = all(key == speaker for key, speaker in speakers.items())  # Kaldi's way to say "unknown"

    def by_utterance(field: str) -> dict[str, str]:
        name = options.column(field)
        files = [name] if name.startswith(("utt2", "spk2")) else [f"utt2{name}", f"spk2{name}"]
        for file in files:
            if (folder / file).is_file():
                values = pairs(file)
                if file.startswith("utt2"):
                    return values
                return {key: values[speaker] for key, speaker in speakers.items() if speaker in values}
        if field in options.columns:
            raise InputError(f"{folder}: has no {' or '.join(files)} (--{field}-column)")
        return {}

    labels, splits, folds, texts = (
        by_utterance("label"),
        by_utterance("split"),
        by_utterance("fold"),
        pairs("text"),
    )
    for key, audio in stretches.items():
        speaker = None if anonymous else speakers[key]
        label = clean_label(labels.get(key))
        yield Clip(key, audio, speaker, label, splits.get(key, split), folds.get(key), texts.get(key))


def _recording(key: str, location: str, folder: Path, options: DataOptions) -> Audio:
    if location.endswith("|"):
        if not options.allow_pipes:
            raise InputError(f"{folder / 'wav.scp'}: {key} is a command; if you trust it, run with --allow-pipes")
        return Audio(location[:-1].strip(), is_command=True)
    # Kaldi's paths start at the recipe's folder, which is the current one or lies above the data.
    places = [
        Path(location).absolute(),
        *(base / location for base in (folder.absolute() / "wav.scp").parents),
    ]
    return Audio(str(next((place for place in places if place.is_file()), places[0])))


def _segment(key: str, value: str, recordings: dict[str, Audio], folder: Path) -> Audio:
    name, *numbers = value.split() or [""]
    start, end, *channel = [to_number(number) for number in numbers] + [None] * (2 - len(numbers))
    if start is None or end is None or start < 0 or (end <= start and end != -1):
        raise InputError(f"{folder / 'segments'}: {key} needs a recording, a start and a later end, not {value!r}")
    if name not in recordings:
        raise InputError(f"{folder / 'segments'}: {key} is in the recording {name}, which wav.scp lacks")
    chosen = int(channel[0]) if channel and channel[0] is not None else None
    return replace(recordings[name], start=start, end=None if end == -1 else end, channel=chosen)


def write_kaldi(clips: Sequence[Clip], infos: Sequence[AudioInfo], folder: Path) -> None:
    """Kaldi wants speakers and utterances in one order; where they are not, utterances get their speaker's prefix."""
    speakers = [safe_id(clip.speaker or clip.key) for clip in clips]
    keys = [clip.key for clip in clips]
    if speakers != sorted(speakers):
        # "#" sorts before letters, digits and the usual separators, so that speaker 1 stays ahead of 1_2 and 13.
        keys = [f"{speaker}#{key}" for speaker, key in zip(speakers, keys, strict=True)]
        log.info("Kaldi's utterance ids are SPEAKER#KEY, so that they sort by speaker")
    segmented = any(clip.audio.start or clip.audio.end is not None for clip in clips)
    locations = [_location(clip.audio, info) for clip, info in zip(clips, infos, strict=True)]
    if segmented:
        names = {location: f"recording{number:07d}" for number, location in enumerate(dict.fromkeys(locations))}
        write_pairs(folder / "wav.scp", ((name, location) for location, name in names.items()))
        spans = (
            f"{names[location]} {clip.audio.start:.4f} {clip.audio.start + info.seconds:.4f}"
            for clip, info, location in zip(clips, infos, locations, strict=True)
        )
        write_pairs(folder / "segments", zip(keys, spans, strict=True))
    else:
        write_pairs(folder / "wav.scp", zip(keys, locations, strict=True))
    write_pairs(folder / "utt2spk", zip(keys, speakers, strict=True))
    spoken = defaultdict(list)
    for key, speaker in sorted(zip(keys, speakers, strict=True)):
        spoken[speaker].append(key)
    write_pairs(folder / "spk2utt", ((speaker, " ".join(own)) for speaker, own in spoken.items()))
    for file, field in (
        ("text", "text"),
        ("utt2label", "label"),
        ("utt2split", "split"),
        ("utt2fold", "fold"),
    ):
        values = [(key, getattr(clip, field)) for key, clip in zip(keys, clips, strict=True)]
        if any(value for _, value in values):
            write_pairs(folder / file, ((key, value or "") for key, value in values))


def _location(audio: Audio, info: AudioInfo) -> str:
    """Kaldi reads only 16-bit WAV by itself, so other audio goes through sox."""
    if audio.is_command:
        return f"{audio.source} |"
    if info.plain_wav and not re.search(r":\d+$", audio.source):
        return audio.source
    mix = "-" if audio.channel is None or info.channels == 1 else str(audio.channel + 1)
    return f"sox -D {shlex.quote(audio.source)} -t wav -e signed -b 16 - remix {mix} |"
