"""Training and scoring from Python. The command line calls the same functions."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pyparaling.api.classifier import Classifier
from pyparaling.api.frames import Data, as_text, sources_of_data
from pyparaling.api.model import Layers, Pools, layers_and_pools
from pyparaling.api.options import checked_options, paths_of, reading_of, refuse_others, taken
from pyparaling.classifier.predictor import Predictor
from pyparaling.embed.extractor import Runtime
from pyparaling.io.tables import DataSource
from pyparaling.io.text import normalised
from pyparaling.runtime.cache import Destination
from pyparaling.runtime.errors import InputError, log
from pyparaling.runtime.jobs import Jobs, core_count
from pyparaling.scoring.dataset import ScoreSettings
from pyparaling.stages.experiment import Experiment
from pyparaling.stages.scoring import run_experiment


def fit(
    data: Data,
    out: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    init: str | os.PathLike[str] | None = None,
    learning_curve: bool = False,
    layers: Layers = None,
    pool: Pools = None,
    regression: bool = False,
    positive: str | None = None,
    sensitivity: float | None = None,
    by: Sequence[str] = (),
    cross_corpus: bool = False,
    same_speakers: bool = False,
    scale: str = "train",
    refit: bool | None = None,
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
    **options: Any,
) -> Classifier:
    """Train a classifier on labelled audio and score it on unseen speakers, as ``pyparaling fit`` does.

    Parameters
    ----------
    data : str, path or data frame, or a list of them
        A label table, a folder of audio, a Kaldi data directory, or a folder of lhotse manifests. A data frame has the
        columns of a table. In a list, each is one corpus, or one split of a corpus.
    out : str or path
        The folder that receives the classifier, ``results.json`` and ``report.html``. If it already holds the result
        of the same data and settings, nothing is computed.
    model : str or path, optional
        The extractor, named as in `load_model`. The default is compact-v2.
    init : str or path, optional
        A classifier to adapt, such as ``"emotion-v1"``. The extractor is then that classifier's.
    learning_curve : bool, default False
        Whether to score with fewer training speakers and fewer clips too.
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
    same_speakers : bool, default False
        Whether to score on unseen clips whose speakers may be in training. The data then needs no speakers.
    scale : {"train", "speaker", "corpus"}, default "train"
        Standardise by the training clips, or each speaker or corpus apart. The classifier then takes the sounds of
        one call for one speaker or corpus.
    refit : bool, optional
        Whether to train the classifier on every labelled clip. By default it is, unless the data has a labelled test
        split. The classifier is then the one that was scored.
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
        The random seed for the folds, augmentation and downsampling.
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
    **options
        Any other option of the command, with underscores for hyphens, such as ``vectors="exp/vectors"``,
        ``baseline=["exp/xvectors"]``, ``split_column="set"`` or ``audit=False``.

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
    named = {name: value for name, value in locals().items() if name != "options"}
    refuse_others(options.keys() & {"store", "classifier", "models", "choose_blocks"})  # they make the other commands
    with sources_of_data(named.pop("data"), file_column, options.pop("sample_rate", None)) as sources:
        results = run_experiment(experiment_of(sources, store=True, **named, **options))
    for warning in (warning for own in results.values() for warning in own.warnings):
        log.warning("%s", warning.message)
    return Classifier(Predictor.load(next(iter(results)), Runtime(precision, device)))


def experiment_of(data: Sequence[DataSource], out: str | os.PathLike[str], **given: Any) -> Experiment:
    """Every scoring command goes through here, from the command line too."""
    options = checked_options(**given)
    if not 0 < options.get("sensitivity", 1) <= 100:
        raise InputError(f"sensitivity is {options['sensitivity']}; give a share such as 0.9")
    if options.get("sensitivity", 1) > 1:
        options["sensitivity"] /= 100
    if "positive" in options:
        options["positive"] = normalised(as_text(options["positive"]))
    options |= {name: paths_of(options[name]) for name in ("vectors", "baseline", "control") if name in options}
    options["layers"], options["pool"] = layers_and_pools(options.get("layers"), options.get("pool"))
    if isinstance(options.get("model"), os.PathLike):
        options["model"] = Path(options["model"])
    settings = {
        "out": Destination(Path(out), options.pop("force", False)),
        "reading": reading_of(options),
        "scoring": taken(ScoreSettings, options),
        "runtime": taken(Runtime, options),
        "jobs": Jobs(options.pop("nj", core_count())),
    }
    experiment = taken(Experiment, options, data=tuple(data), **settings)
    refuse_others(options)
    return experiment
