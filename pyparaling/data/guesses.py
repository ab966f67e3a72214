"""Labels that `predict` wrote. A classifier that is scored on its own answers would seem perfect."""

from collections.abc import Mapping
from dataclasses import replace

from pyparaling.data.clips import Clip
from pyparaling.io.cells import column_key
from pyparaling.runtime.errors import log
from pyparaling.settings.common import DataOptions

# A regressor's table has no posteriors by which to know it, so `predict` appends this column, with this in each row.
SOURCE_COLUMN, PREDICTED = "label_source", "predicted"
REMEDY = "name a column of true labels with --label-column, or pass --label-column label if you have checked these"


def is_guess(columns: Mapping[str, str]) -> bool:
    """Whether a row's `label` is predicted. In predictions.csv it is true: the posteriors follow `prediction` there.

    >>> is_guess({"label": "sad", "p_sad": "0.9"}), is_guess({"label": "sad", "prediction": "sad", "p_sad": "0.9"})
    (True, False)
    """
    label = column_key(columns.get("label", ""))
    for posterior in (f"p_{label}", f"label_p_{label}"):
        if posterior in columns:
            return "prediction" not in list(columns)[: list(columns).index(posterior)]
    return bool(label) and columns.get(SOURCE_COLUMN) == PREDICTED


def without_guesses(clips: list[Clip], options: DataOptions, source: object) -> list[Clip]:
    """For the rows of one table. Unless the user named the column of labels, those of `predict` are dropped."""
    keys = clips[0].columns if clips and "label" not in options.columns and not options.raters else ()
    if not any(key == SOURCE_COLUMN or key.startswith(("p_", "label_p_")) for key in keys):
        return clips
    guessed = [is_guess(clip.columns) for clip in clips]
    if any(guessed):
        log.info("%s: %d label(s) were written by predict, and are not taken for true labels", source, sum(guessed))
    return [replace(clip, label=None) if own else clip for clip, own in zip(clips, guessed, strict=True)]
