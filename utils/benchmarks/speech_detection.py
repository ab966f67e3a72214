"""The figures of docs/predicting.md.

    speech_detection.py detector --speech TABLE... --noise DIR... --music DIR...
    speech_detection.py call CLASSIFIER TABLE --noise DIR... [--out call.wav]

`detector` counts the speech clips that keep their label and the other windows that get none. `call` joins the clips
of TABLE, whose speakers the classifier must not have seen, with pauses and noise, and scores its segments.
"""

import argparse
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
import soxr

import pyparaling
from pyparaling.audio.loader import probe, read_samples
from pyparaling.audio.types import SAMPLE_RATE as RATE
from pyparaling.data.loading import load_data
from pyparaling.features.vad import has_speech

WINDOW = int(2.5 * RATE)
CLIPS_PER_TABLE, WINDOWS_PER_FILE = 200, 8
TONES = ([425], [440, 480], [350, 440], [480, 620], [697, 1209], [1000], [50, 100, 150], [220, 440, 660])


def sample(source, count):
    clips = load_data(source)
    return random.Random(1).sample(clips, min(count, len(clips)))


def windows_of(source):
    """Evenly spaced windows of the first minute of each file."""
    for clip in load_data(source):
        samples = read_samples(replace(clip.audio, end=min(probe(clip.audio).seconds, 60)))
        count = min(WINDOWS_PER_FILE, (len(samples) + RATE // 10) // WINDOW)
        for first in np.linspace(0, max(0, len(samples) - WINDOW), count).astype(int):
            yield samples[first : first + WINDOW].copy()


def telephone(samples):
    """300 to 3400 Hz, 8 kHz, 8-bit mu-law."""
    narrow = scipy.signal.sosfilt(scipy.signal.butter(4, [300, 3400], "band", fs=RATE, output="sos"), samples)
    narrow = soxr.resample(narrow, RATE, 8000)
    peak = np.abs(narrow).max() + 1e-9
    coded = np.round(127 * np.log1p(255 * np.abs(narrow) / peak) / np.log(256)) / 127
    return soxr.resample(np.sign(narrow) * (256**coded - 1) / 255 * peak, 8000, RATE)


def with_noise(samples, noise, decibels=10):
    noise = np.resize(noise, len(samples))
    return samples + noise * samples.std() / (noise.std() + 1e-9) * 10 ** (-decibels / 20)


def share_with_speech(waveforms):
    return 100 * np.mean([has_speech(samples.astype(np.float32)) for samples in waveforms])


def detector(arguments):
    noises = [window for folder in arguments.noise for window in windows_of(folder)]
    times, generator = np.arange(WINDOW) / RATE, np.random.default_rng(0)
    chords = [0.2 * sum(np.sin(2 * np.pi * hertz * times) for hertz in chord) for chord in TONES]
    others = {
        "silence and hiss": [generator.normal(0, level, WINDOW) for level in [0, *np.logspace(-5, -1, 19)]],
        "tones": [chord * gate for chord in chords for gate in (1, times % 1 < 0.5, times % 0.2 < 0.1)],
        "noise": noises,
        "music": [window for folder in arguments.music for window in windows_of(folder)],
    }
    for name, windows in others.items():
        print(f"{name}: {100 - share_with_speech(windows):.1f}% of {len(windows)} windows get no label", flush=True)
    for table in arguments.speech:
        clean = [read_samples(clip.audio) for clip in sample(table, CLIPS_PER_TABLE)]
        noisy = [with_noise(samples, noises[7 * number % len(noises)]) for number, samples in enumerate(clean)]
        for name, waveforms in (("clean", clean), ("telephone", map(telephone, clean)), ("noise", noisy)):
            print(f"{table.stem}, {name}: {share_with_speech(waveforms):.1f}% of {len(clean)} clips keep their label")


def call(arguments):
    generator = np.random.default_rng(0)
    noises = [clip for folder in arguments.noise for clip in load_data(folder)]
    parts, labels = [], []  # a pause has the label None, and noise has ""
    for number, clip in enumerate(sample(arguments.table, CLIPS_PER_TABLE)):
        parts += [read_samples(clip.audio), np.zeros(int(generator.uniform(0.5, 2) * RATE))]
        labels += [clip.label, None]
        if number % 4 == 3:
            parts += [0.5 * read_samples(noises[generator.integers(len(noises))].audio), np.zeros(RATE)]
            labels += ["", None]
    samples = np.concatenate(parts)
    samples = 0.9 * (samples + generator.normal(0, 0.001, len(samples))).astype(np.float32)
    edges = np.cumsum([0, *map(len, parts)]) / RATE
    if arguments.out:
        soundfile.write(arguments.out, samples, RATE)
    classifier = pyparaling.load_classifier(arguments.classifier)
    for name, waveform in (("wideband", samples), ("telephone", telephone(samples))):
        segments = classifier.segments(waveform, RATE)
        right = covered = in_noise = 0
        for segment in segments:
            overlaps = (np.minimum(edges[1:], segment.end) - np.maximum(edges[:-1], segment.start)).clip(0)
            right += overlaps[[label == segment.label for label in labels]].sum()
            covered += overlaps[[bool(label) for label in labels]].sum()
            in_noise += overlaps[[label == "" for label in labels]].any()
        speech = np.diff(edges)[[bool(label) for label in labels]].sum()
        print(
            f"{name}, {edges[-1] / 60:.1f} minutes: {100 * covered / speech:.1f}% of the speech is in a segment, and "
            f"{100 * right / speech:.1f}% has its label; {in_noise} of {len(segments)} segments touch the noise"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    first, second = commands.add_parser("detector"), commands.add_parser("call")
    first.set_defaults(run=detector)
    second.set_defaults(run=call)
    for name in ("--speech", "--noise", "--music"):
        first.add_argument(name, type=Path, nargs="+", required=True)
    second.add_argument("classifier", type=Path)
    second.add_argument("table", type=Path)
    second.add_argument("--noise", type=Path, nargs="+", required=True)
    second.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
