"""Training a classifier from Python."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from pyparaling.api.classifier import Classifier, load_classifier
from pyparaling.api.model import Layers, Pools, load_model
from pyparaling.data.clips import DataOptions
from pyparaling.data.loading import load_corpora
from pyparaling.embed.extractor import Runtime
from pyparaling.report.files import ReportSettings
from pyparaling.runtime.cache import Destination
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.jobs import Jobs, core_count
from pyparaling.scoring.dataset import ScoreSettings
from pyparaling.stages.fit import FitSettings, fit_targets
from pyparaling.stages.fit_inputs import Inputs
from pyparaling.stages.targets import Target

log = logging.getLogger(__name__)


def fit(
    data: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    layers: Layers = None,
    pool: Pools = None,
    regression: bool = False,
    positive: str | None = None,
    sensitivity: float | None = None,
    by: Sequence[str] = (),
    cross_corpus: bool = False,
    scale: str = "train",
    refit: bool = True,
    augment: bool = True,
    noise: str | os.PathLike[str] | None = None,
    rirs: str | os.PathLike[str] | None = None,
    controls: bool = True,
    balance: str = "weights",
    folds: int | None = None,
    seed: int = 0,
    label_column: str | None = None,
    speaker_column: str | None = None,
    file_column: str | None = None,
    pattern: str | None = None,
    audio_root: str | os.PathLike[str] | None = None,
    label_map: Mapping[str, str] | None = None,
    classes: Sequence[str] = (),
    encoding: str = "utf-8",
    skip_bad: bool = False,
    force: bool = False,
    precision: str = "auto",
    device: str = "auto",
    nj: int | None = None,
) -> Classifier:
    """Train a classifier on labelled audio and score it on unseen speakers, as ``pyparaling fit`` does.

    Parameters
    ----------
    data : str or path, or a list of them
        A label table, a folder of audio, a Kaldi data directory, or a folder of lhotse manifests. In a list,
        each is one corpus.
    out : str or path
        The folder that receives the classifier, ``results.json`` and ``report.html``. If it already holds the result
        of the same data and settings, nothing is computed.
    model : str or path, optional
        The extractor, named as in `load_model`. The default is compact-v2.
    layers, pool : optional
        The layers and pooling functions, as in `Model.blocks`. The default is the model's recommended set.
    regression : bool, default False
        Whether the labels are numbers on a scale.
    positive : str, optional
        The class to detect, by a threshold on its posterior. The results gain ROC AUC, sensitivity and specificity.
    sensitivity : float, optional
        The share of positive clips that the threshold must detect, such as 0.9. By default it is balanced.
    by : sequence of str, optional
        Columns whose subgroups get results of their own, and which are audited as confounds.
    cross_corpus : bool, default False
        Whether to test each corpus on a model of the others.
    scale : {"train", "speaker", "corpus"}, default "train"
        Standardise by the training clips, or each speaker or corpus apart. The classifier then takes the sounds of
        one call for one speaker or corpus.
    refit : bool, default True
        Whether to train the classifier on every labelled clip. If not, it is the one that was scored on the test split.
    augment : bool, default True
        Whether to train on degraded copies of the clips too.
    noise, rirs : str or path, optional
        Folders of your own noise recordings and room impulse responses, for those copies.
    controls : bool, default True
        Whether to score the untrained network and pooled filter banks too.
    balance : {"weights", "downsample"}, default "weights"
        How to handle class imbalance.
    folds : int, optional
        Use this many speaker folds, in place of the data's own splits.
    seed : int, default 0
        The random seed for augmentation and downsampling.
    label_column, speaker_column, file_column : str, optional
        The names of these columns, if the data calls them otherwise.
    pattern : str, optional
        For a folder of audio, takes columns from the paths, as in ``"{label}/{speaker}_*"``.
    audio_root : str or path, optional
        The folder where a table's relative paths start.
    label_map : mapping of str to str, optional
        New names for labels.
    classes : sequence of str, optional
        Leave out the clips that have any other label, after renaming.
    encoding : str, default "utf-8"
        The encoding of tables and text files.
    skip_bad : bool, default False
        Whether to go on without clips that cannot be read.
    force : bool, default False
        Whether to redo the work in any case, and to overwrite output files that were edited.
    precision, device : str, default "auto"
        As in `load_model`.
    nj : int, optional
        The number of parallel jobs. The default is one for each core.

    Returns
    -------
    Classifier
        The warnings of ``results.json`` are also logged.

    Examples
    --------
    >>> import pyparaling
    >>> classifier = pyparaling.fit("table.csv", "pitch", model="fbank", augment=False)
    >>> classifier.classes_.tolist()
    ['high', 'low']
    """
    if balance not in ("weights", "downsample"):
        raise InputError(f"there is no balance {balance!r}; choose weights or downsample")
    if scale not in ("train", "speaker", "corpus"):
        raise InputError(f"there is no scale {scale!r}; choose train, speaker or corpus")
    if sensitivity is not None and not 0 < sensitivity <= 1:
        raise InputError(f"sensitivity is {sensitivity}; give a share such as 0.9")
    for name, value, lowest in (("folds", folds, 2), ("nj", nj, 1), ("seed", seed, 0)):
        if value is not None and value < lowest:
            raise InputError(f"{name} is {value}; give a whole number of at least {lowest}")
    columns = {"label": label_column, "speaker": speaker_column, "file": file_column}
    options = DataOptions(
        encoding,
        columns={ours: theirs for ours, theirs in columns.items() if theirs},
        pattern=pattern,
        audio_root=_path(audio_root),
        label_map=dict(label_map or {}),
        classes=_names(classes),
    )
    clips = load_corpora([Path(data)] if isinstance(data, str | os.PathLike) else list(map(Path, data)), options)
    loaded = load_model(model, precision=precision, device=device)
    blocks = tuple(loaded.blocks(layers=layers, pool=pool))
    inputs = Inputs(clips, loaded._extractor, blocks, Runtime(precision, device), None, [])
    scoring = ScoreSettings(
        regression,
        balance,
        scale=scale,
        folds=folds,
        seed=seed,
        cross_corpus=cross_corpus,
        positive=positive,
        sensitivity=sensitivity,
        by=_names(by),
    )
    settings = FitSettings(ReportSettings(), controls, augment, _path(noise), _path(rirs), refit, skip_bad)
    destination, jobs = Destination(Path(out), force), Jobs(nj or core_count())
    (results,) = fit_targets([Target("", clips, scoring)], inputs, destination, settings, jobs)
    for warning in results.warnings:
        log.warning("%s", warning.message)
    return load_classifier(out, precision=precision, device=device)


def _path(path: str | os.PathLike[str] | None) -> Path | None:
    return None if path is None else Path(path)


def _names(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(names.split(",") if isinstance(names, str) else names)
