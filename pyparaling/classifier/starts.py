"""Whether a stored classifier suits a study as the start of `fit --init`."""

from collections.abc import Iterator

from pyparaling.classifier.stored import StoredClassifier
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.results import Alert
from pyparaling.settings.scoring import ScoreSettings


def check_start(start: StoredClassifier, settings: ScoreSettings) -> None:
    if len(start.members) > 1:
        raise InputError(f"--init: {start.name} is a fusion, which cannot be adapted; name a classifier of one model")
    if settings.regression == bool(start.classes):
        kind, remedy = ("classes", "drop") if start.classes else ("a number", "add")
        raise InputError(f"--init: {start.name} predicts {kind}; {remedy} --regression, or name another classifier")
    if settings.scale != start.scale:
        raise InputError(f"--init: {start.name} was trained with --scale {start.scale}; give the same here")


def start_warnings(start: StoredClassifier, dataset: Dataset) -> Iterator[Alert]:
    new = [name for name in dataset.classes if name not in start.classes]
    if new and (unused := [name for name in start.classes if name not in dataset.classes]):
        message = f"{start.name} knows no class {some_of(new)}, and the data has no {some_of(unused)}"
        yield Alert("unmatched_classes", f"{message}; if some are the same, rename them with --map OLD=NEW")
