"""The search for near-duplicates among many clips, beside the time that only decoding them takes."""

import resource
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import soundfile
import soxr
from in_memory import heard

from pyparaling.audio.loader import read_samples
from pyparaling.audio.types import SAMPLE_RATE, Audio
from pyparaling.data.clips import Clip
from pyparaling.data.loading import load_data
from pyparaling.features.landmarks import pairs_of_same_sound
from pyparaling.runtime.jobs import core_count, thread_map

SPEEDS = (1, 0.93, 1.07, 0.86, 1.14, 0.79, 1.21)  # far enough apart that each makes a new sound
PLANTED = 300


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--clips", "count", default=30_000, show_default=True)
def main(data, count):
    """Search DATA's clips at up to seven speeds, among which some are planted again: trimmed, and as MP3."""
    sources, threads = load_data(data), core_count()
    with tempfile.TemporaryDirectory() as work:
        clips, originals = [], min(count - PLANTED, len(sources) * len(SPEEDS))
        for number in range(originals + PLANTED):
            turn, row = divmod(number % originals, len(sources))
            samples = soxr.resample(read_samples(sources[row].audio), SAMPLE_RATE * SPEEDS[turn], SAMPLE_RATE)
            is_planted = number >= originals
            path = f"{work}/{number}.{'mp3' if is_planted else 'wav'}"
            soundfile.write(path, samples[SAMPLE_RATE // 10 * is_planted :].clip(-1, 1), SAMPLE_RATE)
            clips.append(Clip(str(number), Audio(path)))
        start = time.perf_counter()
        landmarks = heard(clips, threads=threads).landmarks
        pairs = pairs_of_same_sound([landmarks[clip.key] for clip in clips])
        middle = time.perf_counter()
        hours = sum(thread_map(lambda clip: len(read_samples(clip.audio)), clips, threads)) / SAMPLE_RATE / 3600
        seconds, decoding = middle - start, time.perf_counter() - middle
    found, peak = np.count_nonzero(np.diff(pairs) == originals), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    click.echo(f"{len(clips)} clips, {hours:.1f} h: {seconds:.0f} s, {seconds / decoding:.1f} × decoding alone")
    click.echo(f"{found} of {PLANTED} planted copies and {len(pairs) - found} other pairs; peak {peak / 1e3:.0f} MB")


if __name__ == "__main__":
    main()
