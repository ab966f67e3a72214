"""Labels that probably do not mean what they would be taken for. A study stops, until the user says what they mean."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from pyparaling.data.clips import Clip
from pyparaling.data.ratings import MOST_NUMBERED_CLASSES
from pyparaling.io.cells import is_placeholder, to_number
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.settings.common import DataOptions

_SMALL = 0.75  # of the other classes' mean size


def check_labels(clips: Sequence[Clip], options: DataOptions, regression: bool, known: Collection[str] = ()) -> None:
    """`known` are the classes of a stored classifier."""
    counts = Counter(label for clip in clips for label in clip.given_labels)
    meant = {*options.label_map.values(), *options.classes, *known}
    if options.has_raters:
        _check_ratings(counts.keys(), regression)
        if not any(clip.label for clip in clips):
            raise InputError("the raters are tied on every clip; if they rated on a scale, pass --regression")
    by_split = defaultdict(set)
    for clip in clips:
        if clip.split and clip.label:
            by_split[clip.split].add(clip.label)
    for label in sorted(filter(is_placeholder, counts.keys() - meant)):
        sizes = [count for other, count in counts.items() if other != label]
        if to_number(label) is not None and len(sizes) == 1:  # the two classes -1 and 1
            continue
        message = (
            f"the label {label}, of {counts[label]} clip(s), may mean that a label is missing; "
            f"pass --map '{label}=' to leave those clips unlabelled, or --map '{label}={label}' to keep it"
        )
        # A rating of -99 would hide in the mean, where no warning of outlying labels could find it.
        is_odd = _is_odd(label, counts, regression and not options.has_raters)
        is_small = counts[label] * len(sizes) < _SMALL * sum(sizes)
        if {label} in by_split.values() or (is_odd and (regression or is_small)):
            raise InputError(message)
        if is_odd:
            log.warning("%s", message)
    are_numbers = all(to_number(label) is not None for label in counts)
    if not regression and are_numbers and len(counts) > MOST_NUMBERED_CLASSES and not counts.keys() <= meant:
        raise InputError(
            f"the labels are {len(counts)} different numbers ({some_of(counts)}); "
            "pass --regression if they are a scale, or list them in --classes if they are classes"
        )


def _check_ratings(answers: Collection[str], regression: bool) -> None:
    """A stray rating may never win a vote, and so never be seen as a label."""
    if regression and (words := sorted(answer for answer in answers if to_number(answer) is None)):
        raise InputError(
            f"the rating {words[0]!r} is not a number such as 1234.5; correct it, or drop it with --map '{words[0]}='"
        )
    spellings: dict[str, str] = {}
    for answer in sorted(answers):
        if len(answer) > 1 and (first := spellings.setdefault(answer.casefold(), answer)) != answer:
            raise InputError(f"the ratings {first!r} and {answer!r} differ only in case; pass --map '{first}={answer}'")


def _is_odd(label: str, labels: Collection[str], regression: bool) -> bool:
    """A number such as -1 is ordinary on a scale that has other negative values, or that ends at its opposite."""
    if (value := to_number(label)) is None:
        return True
    others = [number for other in labels if not is_placeholder(other) and (number := to_number(other)) is not None]
    if regression:
        return value == -1 and min(others, default=0) >= 0 and max(others, default=0) > 1
    return min(others, default=0) >= 0
