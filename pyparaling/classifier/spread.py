"""Which clips a person should label: a spread over a classifier's guesses, the speakers and the vectors."""

import numpy as np

from pyparaling.classifier.predictor import Predictor
from pyparaling.data.clips import Clip
from pyparaling.data.validation import ValidatedAudio, signal_of
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.runtime.jobs import progress_bar

_SHORTLIST = 3  # times the clips that are wanted; drawn by lot, so that the farthest are not all oddities
_VALUE_BINS = 5  # the classes of a regressor


def spread_by_classifier(predictor: Predictor, audio: ValidatedAudio, speakers: Ints, count: int) -> list[Clip]:
    """Up to `count` clips that the classifier would label. `speakers` has a number for each clip."""
    batches = ([signal_of(clip, audio.faults) for clip in group] for group in audio.groups())
    labels = {}
    with progress_bar("choosing clips", len(audio.clips)) as bar:
        for row, (answer,) in enumerate(predictor.predict_clips(batches, audio.clips)):
            bar.update()
            if answer.label is not None and audio.clips[row].key not in audio.faults:
                labels[row] = answer.label
    rows, guesses = np.array(list(labels)), np.array(list(labels.values()))
    if len(rows) > count:
        if not predictor.classifiers[0].classes:
            guesses = np.digitize(guesses, np.histogram_bin_edges(guesses, _VALUE_BINS)[1:-1])
        # Equal shares would distort a score on these clips most, and true shares would miss the rare classes.
        _, guesses, sizes = np.unique(guesses, return_inverse=True, return_counts=True)
        shares = np.sqrt(sizes)
        short = np.sort(spread(guesses, shares, speakers[rows], np.zeros((len(rows), 1)), _SHORTLIST * count))
        rows, guesses = rows[short], guesses[short]
        groups = audio.of([audio.clips[row] for row in rows]).groups()
        vectors = [predictor.targets.vectors([signal_of(clip, audio.faults) for clip in own])[0] for own in groups]
        rows = rows[spread(guesses, shares, speakers[rows], np.concatenate(vectors), count)]
    return [audio.clips[row] for row in rows]


def spread(classes: Ints, shares: Floats, speakers: Ints, vectors: Floats, count: int) -> list[int]:
    """Each next row has the class that lags most behind its share, the speaker taken least, and the farthest vector.

    >>> sorted(spread(np.array([0, 0, 0, 1]), np.ones(2), np.array([0, 0, 1, 0]), np.zeros((4, 1)), 3))[1:]
    [2, 3]
    """
    vectors = vectors / (vectors.std(axis=0) + 1e-9)
    of_class, of_speaker, distance = np.zeros(len(vectors)), np.zeros(len(vectors)), np.full(len(vectors), np.inf)
    lots, taken = np.random.default_rng(0).random(len(vectors)), []
    for _ in range(min(count, len(vectors))):
        taken.append(row := int(np.lexsort((lots, -distance, of_speaker, of_class / shares[classes]))[0]))
        of_class += classes == classes[row]
        of_speaker += speakers == speakers[row]
        distance = np.minimum(distance, np.linalg.norm(vectors - vectors[row], axis=1))
        of_class[row] = np.inf
    return taken
