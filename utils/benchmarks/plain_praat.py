"""`pyparaling measure`, beside a loop over the same calls of Praat. The tests take that loop as their reference."""

import csv
import subprocess
import sys
import time
import warnings
from itertools import pairwise
from pathlib import Path

import click
import numpy as np
import parselmouth
from parselmouth.praat import call


def by_praat(path):
    """The measures of a mono recording of running speech, as a script for Praat would compute them."""
    sound = parselmouth.Sound(str(path))
    pitch, intensity = call(sound, "To Pitch", 0, 75, 600), call(sound, "To Intensity", 50, 0, "yes")
    pulses = call([sound, pitch], "To PointProcess (cc)")
    formants = call(sound, "To Formant (burg)", 0, 5, 5500, 0.025, 50)
    voiced = [time for time, hertz in zip(pitch.xs(), pitch.selected_array["frequency"], strict=True) if hertz]

    levels = intensity.values[0]
    noise, loud = np.quantile(levels, [0.05, 0.99])
    threshold = max(loud - 25, min(noise + 3, loud - 12))
    below_peak = threshold - call(intensity, "Get maximum", 0, 0, "Parabolic")
    with warnings.catch_warnings(action="ignore", category=parselmouth.PraatWarning):
        grid = call(intensity, "To TextGrid (silences)", below_peak, 0.1, 0.05, "silent", "sounding")
    parts = call([sound, grid], "Extract intervals where", 1, "yes", "is equal to", "sounding")
    parts = parts if isinstance(parts, list) else [parts]
    pauses = [gap for first, second in pairwise(parts) if (gap := second.xmin - first.xmax) >= 0.25]
    cepstrogram = call(call(parts, "Concatenate"), "To PowerCepstrogram", 60, 0.002, 5000, 50)
    peaks = [i for i in range(1, len(levels) - 1) if max(levels[i - 1], threshold) < levels[i] >= levels[i + 1]]
    nuclei = [i for i, following in pairwise([*peaks, None]) if levels[i] - levels[i:following].min() > 2]
    syllables = sum(pitch.get_value_at_time(intensity.xs()[i]) > 0 for i in nuclei)
    return {
        "f0_mean": call(pitch, "Get mean", 0, 0, "Hertz"),
        "f0_sd": call(pitch, "Get standard deviation", 0, 0, "Hertz"),
        "jitter_local": 100 * call(pulses, "Get jitter (local)", 0, 0, 0.0001, 0.02, 1.3),
        "shimmer_local": 100 * call([sound, pulses], "Get shimmer (local)", 0, 0, 0.0001, 0.02, 1.3, 1.6),
        "hnr": call(call(sound, "To Harmonicity (cc)", 0.01, 75, 0.1, 1), "Get mean", 0, 0),
        "cpps": call(
            cepstrogram, "Get CPPS", "no", 0.01, 0.001, 60, 330, 0.05, "Parabolic", 0.001, 0, "Straight", "Robust"
        ),
        "f1": np.nanmedian([formants.get_value_at_time(1, time) for time in voiced]),
        "f2": np.nanmedian([formants.get_value_at_time(2, time) for time in voiced]),
        "speech_rate": syllables / (parts[-1].xmax - parts[0].xmin),
        "pause_count": len(pauses),
        "pause_mean": np.mean(pauses) if pauses else np.nan,
    }


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--clips", default=120, show_default=True)
def main(folder, clips):
    """Measure the first WAV files under FOLDER in both ways. The command's time includes its start."""
    paths = sorted(folder.rglob("*.wav"))[:clips]
    start = time.perf_counter()
    theirs = [by_praat(path) for path in paths]
    middle = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-m", "pyparaling", "measure", *paths], text=True)
    loop, command = middle - start, time.perf_counter() - middle
    pairs = zip(csv.DictReader(printed.splitlines()), theirs, strict=True)
    difference = np.nanmax([abs(float(row[name] or "nan") - own[name]) for row, own in pairs for name in own])
    click.echo(f"{len(paths)} clips: the loop takes {loop:.1f} s, and measure {command:.1f} s")
    click.echo(f"measure is {loop / command:.2f} times as fast; the largest difference of a value is {difference:.1g}")


if __name__ == "__main__":
    main()
