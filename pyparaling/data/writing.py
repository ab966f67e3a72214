"""What `prepare` writes: lhotse manifests, or a Kaldi data directory."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import soundfile

from pyparaling.audio.loader import probe, read_blocks
from pyparaling.audio.sources import archive_of
from pyparaling.audio.types import SAMPLE_RATE, Audio, AudioInfo
from pyparaling.data.clips import AUGMENTED_FIELD, ORIGIN_FIELD, Clip, safe_id
from pyparaling.data.columns import further_columns
from pyparaling.data.kaldi import NO_COLUMNS
from pyparaling.data.manifest_files import NO_SPLIT
from pyparaling.data.manifests import SUPERVISION_COLUMNS
from pyparaling.data.validation import ValidatedAudio
from pyparaling.io.text import write_pairs
from pyparaling.runtime.cache import Output
from pyparaling.runtime.errors import log

AUDIO_FOLDER = "audio"
_MAX_NAME_LENGTH = 60  # of a column, such as a question in a survey, within a file's name
_SOX_CODECS = (".mp3", ".ogg")


def write_manifests(found: ValidatedAudio, output: Output) -> None:
    """Recordings and supervisions for each split."""
    from lhotse import AudioSource, Recording, RecordingSet, SupervisionSegment, SupervisionSet

    clips, infos = _with_saved_audio(found, _is_no_lhotse_source, "FLOAT", output)
    names: dict[str, str] = {}
    recordings: dict[str, dict[str, Any]] = defaultdict(dict)
    supervisions = defaultdict(list)
    for clip, info in zip(clips, infos, strict=True):
        audio, split = clip.audio, re.sub(r"[^\w.-]", "_", clip.split or NO_SPLIT)
        name = names.setdefault(audio.source, clip.key)
        channels = list(range(info.channels))
        source = AudioSource("command" if audio.is_command else "file", channels, audio.source)
        rate = _rate_in_lhotse(audio, info)
        samples = round(info.samples * rate / info.rate)
        recordings[split][name] = Recording(name, [source], rate, samples, samples / rate)
        custom = {
            "label": clip.label,
            "fold": clip.fold,
            "split": clip.split,
            "synthetic": clip.synthetic or None,
            ORIGIN_FIELD: clip.origin,
            AUGMENTED_FIELD: clip.augmented or None,
        } | further_columns(clip)
        standard = {column: custom.pop(column, None) for column in SUPERVISION_COLUMNS}
        channel = 0 if info.channels == 1 else channels if audio.channel is None else audio.channel
        custom = {field: value for field, value in custom.items() if value is not None}
        fields = {"text": clip.text, "speaker": clip.speaker, "custom": custom or None, **standard}
        supervisions[split].append(SupervisionSegment(clip.key, name, audio.start, info.seconds, channel, **fields))
    for split, segments in supervisions.items():
        RecordingSet.from_items(recordings[split].values()).to_file(output.files / f"recordings_{split}.jsonl.gz")
        SupervisionSet.from_segments(segments).to_file(output.files / f"supervisions_{split}.jsonl.gz")


def _rate_in_lhotse(audio: Audio, info: AudioInfo) -> int:
    """FFmpeg decodes all Opus at 48 kHz. lhotse reads it from Ogg with libsndfile, at the rate of its source."""
    with suppress(soundfile.LibsndfileError):
        return int(soundfile.info(audio.source).samplerate) if info.codec == "opus" else info.rate
    return info.rate


def _is_no_lhotse_source(audio: Audio, info: AudioInfo) -> bool:
    """lhotse reads members of a tar, but not entries of an ark. It would close gaps, and it trusts a stated length."""
    if info.tracks > 1 or info.has_gaps or info.misstates_length:
        return True
    archive = None if audio.is_command else archive_of(audio.source)
    return audio.cut is not None or (archive is not None and not archive.endswith(".tar"))


def write_kaldi(audio: ValidatedAudio, output: Output) -> None:
    """Kaldi wants speakers and utterances in one order. Where they are not, an utterance begins with its speaker."""
    (clips, infos), folder = _with_saved_audio(audio, _is_no_kaldi_source, "PCM_16", output), output.files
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
    utterances = defaultdict(list)
    for key, speaker in sorted(zip(keys, speakers, strict=True)):
        utterances[speaker].append(key)
    write_pairs(folder / "spk2utt", ((speaker, " ".join(listed)) for speaker, listed in utterances.items()))
    rows = [_values_by_file(clip) for clip in clips]
    for file in {file for row in rows for file, value in row.items() if value}:
        write_pairs(folder / file, ((key, row.get(file) or "") for key, row in zip(keys, rows, strict=True)))


def _values_by_file(clip: Clip) -> dict[str, str | None]:
    columns = {re.sub(r"[^\w-]", "_", name)[:_MAX_NAME_LENGTH]: value for name, value in further_columns(clip).items()}
    return {f"utt2{name}": value for name, value in columns.items() if name not in NO_COLUMNS} | {
        "text": clip.text,
        "utt2label": clip.label,
        "utt2split": clip.split,
        "utt2fold": clip.fold,
        f"utt2{ORIGIN_FIELD}": clip.origin,
        f"utt2{AUGMENTED_FIELD}": "1" if clip.augmented else None,
    }


def _is_no_kaldi_source(audio: Audio, info: AudioInfo) -> bool:
    """Of all that lies in archives, Kaldi reads only plain WAV entries of an ark.

    ffmpeg might choose another track, and would close the gaps.
    """
    if info.tracks > 1 or info.has_gaps:
        return True
    archive = None if audio.is_command else archive_of(audio.source)
    if audio.cut is not None or archive is None:
        return audio.cut is not None
    if archive.endswith(".tar") or not info.plain_wav:
        return True
    with open(archive, "rb") as ark:
        ark.seek(int(audio.source.rpartition(":")[2]))
        return ark.read(4) != b"RIFF"


def _location(audio: Audio, info: AudioInfo) -> str:
    """Kaldi reads only 16-bit WAV by itself, so other audio goes through sox or ffmpeg."""
    channel = None if info.channels == 1 else audio.channel
    to_wav = f"-t wav -e signed -b 16 - remix {'-' if channel is None else channel + 1} |"
    if audio.is_command:
        return f"{audio.source} |" if channel is None else f"{audio.source} | sox -D - {to_wav}"
    looks_like_ark = re.search(r":\d+$", audio.source) and not archive_of(audio.source)
    if info.plain_wav and not looks_like_ark:
        return audio.source
    if not info.needs_ffmpeg or audio.source.lower().endswith(_SOX_CODECS):
        return f"sox -D {shlex.quote(audio.source)} {to_wav}"
    mixed = range(info.channels) if channel is None else [channel]
    mix = shlex.quote(f"pan=mono|c0<{'+'.join(f'c{number}' for number in mixed)}")
    return f"ffmpeg -nostdin -v error -i {shlex.quote(audio.source)} -vn -af {mix} -bitexact -f wav - |"


def _with_saved_audio(
    audio: ValidatedAudio, must_save: Callable[[Audio, AudioInfo], bool], subtype: str, output: Output
) -> tuple[list[Clip], list[AudioInfo]]:
    """Write the audio that the format cannot point to as 16 kHz mono WAV files, and point its clips there."""
    clips, infos, folder = list(audio.clips), list(audio.infos), output.files
    numbers = [number for number, (clip, info) in enumerate(audio) if must_save(clip.audio, info)]
    for number in numbers:
        clip, name = clips[number], f"{AUDIO_FOLDER}/{number:07d}.wav"
        (folder / AUDIO_FOLDER).mkdir(exist_ok=True)
        with soundfile.SoundFile(folder / name, "w", SAMPLE_RATE, 1, subtype) as file:
            for block in read_blocks(clip.audio):
                file.write(block if subtype == "FLOAT" else np.clip(np.rint(block * 32768), -32768, 32767).astype("i2"))
        clips[number] = replace(clip, audio=Audio(str((output.home / name).absolute())))
        infos[number] = probe(Audio(str(folder / name)))
    if numbers:
        log.info("saved the audio of %d clip(s) in %s/, as the format cannot point to it", len(numbers), AUDIO_FOLDER)
    return clips, infos
