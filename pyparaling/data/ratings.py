"""Several raters' answers for a clip: reading them from columns or from rows, and making one label of them."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip, Rating, clean_label
from pyparaling.data.columns import column_cells, column_names
from pyparaling.io.cells import column_key, is_placeholder, shows_decimal_commas, to_number
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.settings.common import DataOptions

MOST_NUMBERED_CLASSES = 10
_WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0+$")  # pandas writes 3.0 in a column that has gaps, and 3 in the others


def with_ratings(rows: list[Clip], options: DataOptions, source: object) -> list[Clip]:
    """Each row with the ratings that it holds itself. `select_labels` makes the label."""
    if not rows:
        return rows
    columns = _by_column(rows, options.raters) if options.raters else [_by_row(rows, options, source)]
    cells = {cell for column in columns for _, cell in column}
    has_decimal_commas = shows_decimal_commas(cells)

    def answer(cell: str) -> str | None:
        number = to_number(cell, has_decimal_commas)
        if number is None:
            return None if is_placeholder(cell) and cell not in options.label_map else clean_label(cell)
        return cell if cell in options.label_map else _WHOLE_NUMBER.sub(r"\1", cell.replace(",", "."))

    answers = {cell: answer(cell) for cell in cells}
    return [
        replace(row, label=None, ratings=tuple((rater, given) for rater, cell in own if (given := answers[cell])))
        for row, *own in zip(rows, *columns, strict=True)
    ]


def _by_column(rows: Sequence[Clip], raters: Sequence[str]) -> list[list[Rating]]:
    """A plus sign joins the columns of one rater, unless the data has a column of that whole name."""
    known = column_names(rows)
    names = [(own, name.strip()) for own in raters for name in ([own] if column_key(own) in known else own.split("+"))]
    if twice := [key for key, count in Counter(column_key(name) for _, name in names).items() if count > 1]:
        raise InputError(f"--raters: the column {some_of(twice)} is named twice; name it once")
    return [[(rater, cell) for cell in column_cells(rows, name, "--raters")] for rater, name in names]


def _by_row(rows: Sequence[Clip], options: DataOptions, source: object) -> list[Rating]:
    """A table that names no rater at all is one person's."""
    raters = column_cells(rows, options.column("rater"), "--rater-column")
    if any(raters) and (lacking := [row.key for row, own in zip(rows, raters, strict=True) if row.label and not own]):
        raise InputError(f"{source}: a rating of {some_of(lacking)} has no rater; name the rater in every row")
    return [(rater.casefold() or str(source), row.label or "") for row, rater in zip(rows, raters, strict=True)]


def place_of(clip: Clip) -> Audio:
    """Equal for the rows of one clip, also where tables reach its file by different paths."""
    return replace(clip.audio, source=os.path.realpath(clip.audio.source))


def pooled(rows: Sequence[Clip]) -> list[Clip]:
    """Every row gets all ratings of its clip, and the key and the path of that clip's first row."""
    places, ratings, firsts = list(map(place_of, rows)), defaultdict[Audio, list[Rating]](list), dict[Audio, Clip]()
    for row, place in zip(rows, places, strict=True):
        ratings[place] += row.ratings or ()
        firsts.setdefault(place, row)
    shared = {place: tuple(own) for place, own in ratings.items()}
    return [
        replace(row, key=firsts[place].key, audio=firsts[place].audio, ratings=shared[place])
        for row, place in zip(rows, places, strict=True)
    ]


def consensus(answers: Collection[str], are_numbers: bool) -> str | None:
    """The mean, or the commonest answer. None for a tie.

    >>> consensus(["1", "2"], True), consensus(["a", "b", "a"], False), consensus(["a", "b"], False)
    ('1.5', 'a', None)
    """
    if not answers:
        return None
    if are_numbers:
        return f"{math.fsum(float(answer) / len(answers) for answer in answers):.12g}"
    (commonest, most), *others = Counter(answers).most_common(2)
    return None if others and others[0][1] == most else commonest


def answers_by_rater(ratings: Iterable[Rating], are_numbers: bool) -> dict[str, str]:
    """Repeated ratings are merged, so that each rater counts once."""
    repeats = defaultdict(list)
    for rater, answer in ratings:
        repeats[rater].append(answer)
    return {rater: merged for rater, own in repeats.items() if (merged := consensus(own, are_numbers))}


def with_consensus(clips: list[Clip], options: DataOptions, source: object) -> list[Clip]:
    """Rename each rating by --map, and then label each clip."""
    renamed = {old: clean_label(new) for old, new in options.label_map.items()}
    ratings = [
        tuple((rater, new) for rater, old in clip.ratings or () if (new := renamed.get(old, old))) for clip in clips
    ]
    are_numbers = _is_scale({answer for own in ratings for _, answer in own}, options.regression)
    labels = [consensus(answers_by_rater(own, are_numbers).values(), are_numbers) for own in ratings]
    ties = sum(bool(own) and label is None for own, label in zip(ratings, labels, strict=True))
    log.info(
        "%s: each label is the %s of up to %d rater(s)%s",
        *(source, "mean" if are_numbers else "majority", max(len(dict(own)) for own in ratings)),
        f"; {ties} clip(s) are tied, and left unlabelled" * bool(ties),
    )
    return [replace(clip, label=label, ratings=own) for clip, label, own in zip(clips, labels, ratings, strict=True)]


def _is_scale(answers: Collection[str], regression: bool | None) -> bool:
    """Commands such as `prepare` have no --regression. To them, a few whole numbers are classes."""
    if any(to_number(answer) is None for answer in answers):
        return False
    if regression is None:
        return len(answers) > MOST_NUMBERED_CLASSES or not all(float(answer).is_integer() for answer in answers)
    return regression
