"""The command `label`."""

from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options
from pyparaling.settings.common import READING_OPTIONS, RunSettings
from pyparaling.settings.declaration import NEW_FILE, PATH, built, declared
from pyparaling.settings.labelling import LabelSettings
from pyparaling.settings.predicting import PredictSettings

_OF_SEGMENTS = ("segments", "rttm", "each_channel", "min_pause", "max_segment")
_OF_SCORING = ("classes", "label_map", "raters", "label_column", "split_column", "fold_column", "text_column")
_OPTIONS = {name: own for name, own in declared([PredictSettings], "predict").items() if name in _OF_SEGMENTS}
_OPTIONS |= {name: own for name, own in declared(READING_OPTIONS, "predict").items() if name not in _OF_SCORING}


@options.command_with([LabelSettings, RunSettings])
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.argument("page", type=NEW_FILE)
@options.stacked(options.from_declarations(_OPTIONS), options.runtime)
def label(data: tuple[Path, ...], page: Path, runtime: Any, **values: Any) -> None:
    """Write a page on which you listen to clips, and label them by key.

    PAGE is one .html file that holds the audio, and needs no server. It saves a table that fit, score and --enrol read.
    The clips are spread over the speakers of DATA, and long recordings are cut into segments, as in predict.
    """
    from pyparaling.api.options import reading_of
    from pyparaling.stages.label import make_label_page

    settings, cutting = built(LabelSettings, "label", values), built(PredictSettings, "predict", values)
    reading = reading_of(values | {"classes": ()})  # here, --classes selects no clips
    make_label_page(data, page, reading, settings, cutting, built(RunSettings, "label", values), runtime)


COMMANDS = (label,)
