"""Training and scoring from Python. The command line calls the same functions."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pyparaling.api.classifier import Classifier
from pyparaling.api.frames import Data, sources_of_data
from pyparaling.api.options import checked, documented, reading_of
from pyparaling.classifier.predictor import Predictor
from pyparaling.embed.extractor import Runtime
from pyparaling.io.tables import DataSource
from pyparaling.io.text import normalised
from pyparaling.runtime.errors import log
from pyparaling.settings.common import RunSettings
from pyparaling.settings.declaration import built, declared
from pyparaling.settings.scoring import SCORING_OPTIONS, FitSettings, ReportSettings, ScoreSettings, SystemSettings
from pyparaling.stages.experiment import Experiment
from pyparaling.stages.scoring import run_experiment

_OPTIONS = declared(SCORING_OPTIONS, "fit")


@documented(_OPTIONS)
def fit(data: Data, out: str | os.PathLike[str], *, sample_rate: int | None = None, **options: Any) -> Classifier:
    """Train a classifier on labelled audio and score it on unseen speakers, as ``pyparaling fit`` does.

    Parameters
    ----------
    data : str, path or data frame, or a list of them
        A label table, a folder of audio, a Kaldi data directory, or a folder of lhotse manifests. A data frame has the
        columns of a table. In a list, each is one corpus, or one split of a corpus.
    out : str or path
        The folder that receives the classifier, ``results.json`` and ``report.html``. If it already holds the result
        of the same data and settings, nothing is computed.
    sample_rate : int, optional
        The sample rate of the arrays that a data frame holds, in Hz.
    {options}

    Returns
    -------
    Classifier
        With several label columns, that of the first. The warnings of ``results.json`` are also logged.

    Examples
    --------
    >>> import pyparaling
    >>> classifier = pyparaling.fit("table.csv", "pitch", model="fbank", augment=False)
    >>> classifier.classes_.tolist()
    ['high', 'low']
    """
    values = checked(_OPTIONS, options)
    with sources_of_data(data, values.get("file_column"), sample_rate) as sources:
        experiment = experiment_of("fit", sources, Path(out), values)
        results = run_experiment(experiment)
    for warning in (warning for own in results.values() for warning in own.warnings):
        log.warning("%s", warning.message)
    return Classifier(Predictor.load(next(iter(results)), experiment.runtime))


def experiment_of(
    command: str, data: Sequence[DataSource], out: Path, values: Mapping[str, Any], **arguments: Any
) -> Experiment:
    """`values` are the checked options. `arguments` name systems: the `vectors` of `study`, or a `classifier`."""
    positive = {"positive": normalised(values["positive"].strip())} if values.get("positive") is not None else {}
    return Experiment(
        command,
        tuple(data),
        out,
        reading_of(values),
        built(SystemSettings, command, values, **arguments),
        built(ScoreSettings, command, values, **positive),
        built(FitSettings, command, values),
        built(ReportSettings, command, values),
        built(RunSettings, command, values),
        Runtime(**{name: values[name] for name in ("precision", "device") if name in values}),
    )
