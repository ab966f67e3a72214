"""A stored classifier or regressor, for use from Python."""

import csv
import json
import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyparaling.api.frames import Data, sources_of_data
from pyparaling.api.options import checked, documented, reading_of
from pyparaling.api.sounds import Sound, checked_rate, mono_chunks, rereadable, signals_of_sounds
from pyparaling.audio.types import SAMPLE_RATE, Audio
from pyparaling.classifier.enrolment import CalmSound, Enrolment
from pyparaling.classifier.predictor import Answer, Answers, Predictor
from pyparaling.classifier.segments import NOT_SPEECH, find_segments, label_segments
from pyparaling.data.clips import Clip
from pyparaling.embed.extractor import SIGNALS_PER_BATCH, Runtime
from pyparaling.features.cutting import Span, cut_spans
from pyparaling.io.cells import to_number, unescaped
from pyparaling.io.stored import RESULTS_FILE
from pyparaling.io.tables import DataSource
from pyparaling.runtime.arrays import Json
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.runtime.jobs import Jobs, core_count
from pyparaling.settings.common import RunSettings
from pyparaling.settings.declaration import RUNNING, SECONDS, Option, built, declared
from pyparaling.settings.predicting import PREDICT_OPTIONS, PredictSettings
from pyparaling.settings.scoring import ReportSettings
from pyparaling.stages.predict import prediction_table

Calm = Iterable[Sound] | None
_WINDOWS_PER_CHECK = 20
_OPTIONS = declared(PREDICT_OPTIONS, "predict")


class Segment(NamedTuple):
    """A labelled stretch of a recording, as `Classifier.segments` and `Classifier.stream` give it.

    Attributes
    ----------
    start, end : float
        Seconds from the start of the recording.
    label : str or float
        The class, or a regressor's value. A window without speech has ``""``, or NaN for a regressor.
    posteriors : dict of str to float
        The probability of each class. It is empty for a regressor.

    Examples
    --------
    >>> from pyparaling import Segment
    >>> segment = Segment(1.5, 4.0, "angry", {"angry": 0.9, "neutral": 0.1})
    >>> segment.end - segment.start, segment.posteriors[segment.label]
    (2.5, 0.9)
    """

    start: float
    end: float
    label: str | float
    posteriors: dict[str, float]


class Classifier:
    """A trained classifier or regressor, as `fit` and `load_classifier` return it. Threads may share one.

    A *sound* is the path of an audio file, that file's bytes, an open binary file, a Hugging Face audio value, an
    array of samples, or a pair of an array and its sample rate. A bare array needs `sample_rate`. It holds floats
    within ±1, int16 or int32. Its channels lie along its shorter axis, and are averaged.

    The first time that audio is unlike the training audio, or that much of it is no speech, a `UserWarning` says
    how. So does one the first time that a regressor's values leave the range of its training labels.

    It can be pickled for worker processes. With several targets, only `predict_table` gives their answers.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class names, in the order of the columns of `predict_proba`. It is empty for a regressor.
    results_ : dict or None
        The content of ``results.json``, if the classifier's folder has it.
    predictions_ : list of dict or None
        The rows of ``predictions.csv``, if the folder has it.

    Examples
    --------
    The examples use a classifier that ``pyparaling fit table.csv classifier`` trained on low and high tones.

    >>> import pyparaling
    >>> classifier = pyparaling.load_classifier("classifier")
    >>> classifier.classes_.tolist()
    ['high', 'low']
    """

    def __init__(self, predictor: Predictor, max_seconds: float = math.inf) -> None:
        self._predictor, self._max_seconds = predictor, max_seconds
        self._stored = predictor.classifiers[0]
        self._classes, self._folder = self._stored.classes, self._stored.folder.resolve()
        self._warned: dict[object, object] = {}  # by target and kind, the one call that warned
        self.classes_: NDArray[np.str_] = np.array(self._classes, dtype=str)

    @cached_property
    def results_(self) -> Json | None:
        path = self._folder / RESULTS_FILE
        return json.loads(path.read_bytes()) if path.is_file() else None

    @cached_property
    def predictions_(self) -> list[dict[str, Any]] | None:
        if not (path := self._folder / "predictions.csv").is_file():
            return None
        numbers = [f"p_{name}" for name in self._classes] or ["label", "prediction"]
        numbers += ["roc_score", "training_mean"]
        with path.open(encoding="utf-8", newline="") as file:
            header, *rows = (list(map(unescaped, row)) for row in csv.reader(file))
        return [
            {n: to_number(cell) if n in numbers else cell or None for n, cell in zip(header, row, strict=True)}
            for row in rows
        ]

    def predict(self, sounds: Iterable[Sound], sample_rate: int | None = None, *, enrol: Calm = None) -> NDArray[Any]:
        """Label each sound.

        Parameters
        ----------
        sounds : list of paths, arrays, bytes or open files
            The clips to label.
        sample_rate : int, optional
            The sample rate of the arrays among them, in Hz.
        enrol : list of sounds, optional
            A little calm speech of the one person who speaks, relative to which the answers are given.

        Returns
        -------
        ndarray of shape (n_sounds,)
            Class names, or a regressor's values. If the classifier was trained on speech, a sound without speech
            gets ``""``, or NaN from a regressor.

        Examples
        --------
        >>> import pyparaling
        >>> classifier = pyparaling.load_classifier("classifier")
        >>> classifier.predict(["low.wav", "high.wav"]).tolist()
        ['low', 'high']
        """
        return np.array([self._label(answer) for (answer,) in self._predict(sounds, sample_rate, enrol)])

    def predict_proba(
        self, sounds: Iterable[Sound], sample_rate: int | None = None, *, enrol: Calm = None
    ) -> NDArray[np.float64]:
        """Give the posterior probability of each class, under equal priors.

        Parameters
        ----------
        sounds : list of paths, arrays, bytes or open files
            The clips to label.
        sample_rate : int, optional
            The sample rate of the arrays among them, in Hz.
        enrol : list of sounds, optional
            A little calm speech of the one person who speaks, relative to which the answers are given.

        Returns
        -------
        ndarray of shape (n_sounds, n_classes)
            The columns follow `classes_`. A sound that gets no label has equal probabilities.

        Examples
        --------
        >>> import pyparaling
        >>> classifier = pyparaling.load_classifier("classifier")
        >>> classifier.predict_proba(["low.wav"]).round().tolist()
        [[0.0, 1.0]]
        """
        if not self._classes:
            raise InputError("a regressor has no class probabilities; call predict")
        return np.array([answer.posteriors for (answer,) in self._predict(sounds, sample_rate, enrol)])

    @documented(_OPTIONS)
    def predict_table(self, data: Data, *, sample_rate: int | None = None, **options: Any) -> list[dict[str, Any]]:
        """Give the rows that ``pyparaling predict`` prints.

        Parameters
        ----------
        data : str, path or data frame, or a list of them
            Any DATA: an audio file, a folder of audio, a table, a Kaldi data directory, or lhotse manifests. A data
            frame has the columns of a table, and its column of files may hold any sounds.
        sample_rate : int, optional
            The sample rate of the arrays that a data frame holds, in Hz. A column of that name may give it too.
        {options}

        Returns
        -------
        list of dict
            For each row, its cells by the names of their columns. A row without speech has the label None. A data
            frame's rows keep their order, and one that is blank or skipped has the label None too.

        Examples
        --------
        >>> import pyparaling
        >>> rows = pyparaling.load_classifier("classifier").predict_table(["low.wav", "high.wav"])
        >>> [(row["id"], row["label"]) for row in rows]
        [('low', 'low'), ('high', 'high')]
        """
        enrol, values = options.pop("enrol", None), checked(_OPTIONS, options)
        is_unset = enrol is None or (isinstance(enrol, tuple) and not enrol)  # the signature's default is ()
        opened = partial(sources_of_data, file_column=values.get("file_column"), rate=sample_rate)
        with opened(data) as sources, nullcontext(()) if is_unset else opened(enrol) as calm:
            header, *rows = table_of(self._predictor, sources, values | {"enrol": calm})
        return [dict(zip(header, row, strict=True)) for row in rows]

    def segments(
        self,
        sound: Sound,
        sample_rate: int | None = None,
        *,
        min_pause: float | None = None,
        max_segment: float | None = None,
        enrol: Calm = None,
    ) -> list[Segment]:
        """Find each stretch of speech in a recording and label it, as ``pyparaling predict --segments`` does.

        Parameters
        ----------
        sound : path, array, bytes or open file
            One recording, of any length.
        sample_rate : int, optional
            The sample rate of an array, in Hz.
        min_pause : float, default 0.5
            The shortest pause that ends a segment, in seconds.
        max_segment : float, optional
            The longest segment, in seconds. The default is 10, or twice the median training clip if that is more.
        enrol : list of sounds, optional
            A little calm speech of the one person who speaks, relative to which the answers are given.

        Returns
        -------
        list of Segment
            In the order of time.

        Examples
        --------
        >>> import pyparaling
        >>> classifier = pyparaling.load_classifier("classifier")
        >>> classifier.segments([0.0] * 48000, sample_rate=16000)  # silence holds no speech
        []
        """
        settings = PredictSettings(**checked(_OPTIONS, {"min_pause": min_pause, "max_segment": max_segment}))
        self._require_one_target()
        if not self._predictor.is_for_speech:
            warnings.warn(NOT_SPEECH.format(remedy="use stream"), stacklevel=2)
        adjusted = self._enrolled(enrol, sample_rate)
        with rereadable(sound, sample_rate, self._max_seconds) as signal:
            spans = list(find_segments(self._predictor, signal(), settings))
            predictions = adjusted(list(label_segments(self._predictor, cut_spans(signal(), spans))))
        self._warn_once(predictions, "segments", stacklevel=3)
        return [self._segment(span, prediction) for span, prediction in zip(spans, predictions, strict=True)]

    def stream(
        self,
        chunks: Iterable[ArrayLike],
        sample_rate: int,
        *,
        window: float | None = None,
        hop: float | None = None,
        enrol: Calm = None,
    ) -> Iterator[Segment]:
        """Label sliding windows of a live source in constant memory, as ``pyparaling predict --timeline`` does.

        Parameters
        ----------
        chunks : iterable of arrays of shape (n_samples,) or (n_samples, n_channels)
            Consecutive pieces of one recording, of any sizes: floats within ±1, int16 or int32.
        sample_rate : int
            Their sample rate, in Hz.
        window : float, optional
            The length of a window, in seconds. The default is the median training clip.
        hop : float, optional
            The time from one window to the next, in seconds. The default is half the window.
        enrol : list of sounds, optional
            A little calm speech of the one person who speaks, relative to which the answers are given.

        Yields
        ------
        Segment
            Each window, as soon as its last sample has arrived. When the chunks end, a last window ends with them.

        Examples
        --------
        >>> import pyparaling
        >>> classifier = pyparaling.load_classifier("classifier")
        >>> import soundfile
        >>> chunks = [*soundfile.blocks("low.wav", 320), *soundfile.blocks("high.wav", 320)]
        >>> [(window.start, window.label) for window in classifier.stream(chunks, 16000, window=1, hop=1)]
        [(0.0, 'low'), (1.0, 'high')]
        """
        settings = PredictSettings(**checked(_OPTIONS, {"window": window, "hop": hop}))
        self._require_one_target()
        length, step = self._predictor.window_and_hop(settings.window, settings.hop)
        rate, adjusted = checked_rate(sample_rate), self._enrolled(enrol, sample_rate)
        windows = self._predictor.stream(mono_chunks(chunks, rate), rate, length, step)
        return self._windows((span, adjusted([answers])[0]) for span, answers in windows)

    def _windows(self, windows: Iterable[tuple[Span, Answers]]) -> Iterator[Segment]:
        recent: list[Answers] = []
        has_checked = False
        for span, prediction in windows:
            yield self._segment(span, prediction)
            if prediction[0].label is not None:
                recent.append(prediction)
            if len(recent) == _WINDOWS_PER_CHECK:
                self._warn_once(recent, "windows", stacklevel=3)
                recent, has_checked = [], True
        if not has_checked:
            self._warn_once(recent, "windows", stacklevel=3)

    def _predict(self, sounds: Iterable[Sound], rate: int | None, enrol: Calm) -> list[Answers]:
        self._require_one_target()
        adjusted, signals = self._enrolled(enrol, rate), signals_of_sounds(sounds, rate, self._max_seconds)
        batches = iter(lambda: list(islice(signals, SIGNALS_PER_BATCH)), [])
        predictions = adjusted(list(self._predictor.predict_clips(batches)))
        self._warn_once(predictions, "clips", stacklevel=4)
        return predictions

    def _enrolled(self, enrol: Calm, rate: int | None) -> Callable[[Sequence[Answers]], list[Answers]]:
        if enrol is None:
            return list
        # A file that the classifier was trained on is known by its path.
        given = enrol if isinstance(enrol, list | tuple) else repeat(None)
        clips = (Clip("", Audio(os.fspath(own) if isinstance(own, str | os.PathLike) else "")) for own in given)
        pairs = zip(map(list, signals_of_sounds(enrol, rate, self._max_seconds)), clips, strict=False)
        sounds = (CalmSound(clip, own.copy, sum(map(len, own)) / SAMPLE_RATE) for own, clip in pairs)
        return Enrolment.of_sounds(self._predictor, sounds).adjusted

    def _require_one_target(self) -> None:
        if len(targets := self._predictor.targets.classifiers) > 1:
            raise InputError(f"this has the targets {some_of(targets)}; call predict_table, or load only one of them")

    def _warn_once(self, predictions: Sequence[Answers], unit: str, stacklevel: int) -> None:
        for kind, message in self._predictor.warnings(predictions, unit).items():
            if self._warned.setdefault(kind, call := object()) is call:
                warnings.warn(message, stacklevel=stacklevel)

    def _label(self, prediction: Answer) -> str | float:
        if prediction.label is None:
            return "" if self._classes else math.nan
        return prediction.label

    def _segment(self, span: Span, answers: Answers) -> Segment:
        (prediction,) = answers
        posteriors = dict(zip(self._classes, prediction.posteriors, strict=True))
        return Segment(round(float(span[0]), 3), round(float(span[1]), 3), self._label(prediction), posteriors)


def load_classifier(
    folder: str | os.PathLike[str],
    *,
    vad: bool = True,
    model: str | os.PathLike[str] | None = None,
    precision: str = "auto",
    device: str = "auto",
    max_duration: float | None = None,
) -> Classifier:
    """Load a ready classifier, or a classifier or regressor that `fit` stored.

    Parameters
    ----------
    folder : str or path
        The output folder of `fit`, or a ready classifier such as ``"emotion-v1"``. Several, with commas between them,
        are predicted in one pass.
    vad : bool, default True
        Whether audio without speech gets no label, if the classifier was trained on speech. False is ``--no-vad``.
    model : str or path, optional
        The classifier's extractor, if it has moved since `fit`.
    precision : {"auto", "float32", "bfloat16", "int8"}, default "auto"
        The arithmetic of the network, as in `load_model`.
    device : {"auto", "cpu", "cuda"}, default "auto"
        Where the network runs. "auto" takes a GPU if there is one.
    max_duration : float, optional
        The longest sound that is accepted, in seconds. A longer one is refused quickly, with an `InputError`.
        Set it in a service, because a small file can hold hours of silence. It does not apply to `stream`
        and `predict_table`.

    Examples
    --------
    >>> import pyparaling
    >>> classifier = pyparaling.load_classifier("classifier")
    >>> with open("high.wav", "rb") as upload:
    ...     classifier.predict([upload]).tolist()
    ['high']
    """
    limit = checked({"max_duration": Option(None, RUNNING, SECONDS)}, {"max_duration": max_duration})
    predictor = Predictor.load(folder, Runtime(precision, device), os.fspath(model) if model else None, vad)
    predictor.targets.extractors  # noqa: B018  # loaded now, since threads may share the classifier
    return Classifier(predictor, limit.get("max_duration", math.inf))


def table_of(predictor: Predictor, data: Sequence[DataSource], values: Mapping[str, Any]) -> Iterator[Sequence[Any]]:
    """The header and the rows of `Classifier.predict_table`, which the command line prints."""
    run, report = built(RunSettings, "predict", values), built(ReportSettings, "predict", values)
    predictor, settings = (
        replace(predictor, threads=Jobs(run.nj or core_count()).count),
        built(PredictSettings, "predict", values),
    )
    return prediction_table(predictor, data, reading_of(values), settings, report.keep_columns, run.skip_bad)
