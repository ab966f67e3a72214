"""The command `measure`."""

import sys
from typing import Any

import click

from pyparaling.cli import options
from pyparaling.cli.options import comma_list, stacked
from pyparaling.settings.declaration import PATH


@click.command()
@click.argument("data", type=PATH, nargs=-1, required=True)
@comma_list("--keep-columns", "Columns of DATA to copy into the table, such as speaker,label.")
@stacked(options.skip_bad, options.local_jobs, options.reading_options)
def measure(data: Any, keep_columns: Any, skip_bad: bool, jobs: Any, reading: Any) -> None:
    """Print each clip's clinical voice measures from Praat, as CSV.

    They are the mean and deviation of F0 (Hz), local jitter and shimmer (%), the harmonics-to-noise ratio (dB), the
    smoothed cepstral peak prominence (dB), F1 and F2 (Hz), the syllables per second, and the number and mean length (s)
    of pauses. A measure that does not apply is empty. DATA needs no labels. This command needs the extra prosody.
    """
    from pyparaling.data.loading import load_several
    from pyparaling.io.cells import write_rows
    from pyparaling.stages.measure import measure_table

    table = measure_table(load_several(data, reading), keep_columns, skip_bad, jobs)
    write_rows(sys.stdout, next(table), table)


COMMANDS = (measure,)
