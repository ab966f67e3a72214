"""Stage 3: ridge regressions that ignore the speaker, calibrated on corpora that they did not learn from."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import Ridge

from pyparaling.classifier.stored import StoredClassifier
from pyparaling.classifier.training_set import write_training_clips
from pyparaling.data.clips import Clip
from pyparaling.data.loading import load_data
from pyparaling.data.validation import signal_of, validate_audio
from pyparaling.embed.models import without_folders
from pyparaling.embed.vectors import Vectors, open_vectors
from pyparaling.features.landmarks import find_landmarks
from pyparaling.runtime.arrays import Bools, Floats, Json
from pyparaling.scoring.metrics import CCC, UAR
from pyparaling.scoring.model import DecisionRule, LinearModel, Scaler, class_pairs, pair_signs

EMOTIONS, SEXES = ["angry", "happy", "neutral", "sad"], ["female", "male"]
AROUSAL = np.array([1, 0.6, -0.4, -0.8]) * 0.45 + 0.5  # of each emotion, within 0 to 1
CORPORA, ORDINARY = ("cremad", "emodb", "resd"), "common_voice"
ANGRY, NEUTRAL = map(EMOTIONS.index, ("angry", "neutral"))
PENALTIES = {"robust": 1.2e-3, "hf": 4e-3}  # of the ridge, for each column, by the kind of extractor
SPEAKER_WEIGHT = 0.5  # of the wish that all ordinary speech gets the same scores, against one for the labels
NEUTRAL_SHARE, ANGRY_SHARE = 0.75, 0.015  # of ordinary speech: at least so much is neutral, at most so much angry
LANDMARKS = 32  # of each training clip, by which `score` knows its copies


@dataclass
class Clips:
    """A table of stage 1, with its vectors."""

    clips: Sequence[Clip]
    vectors: Vectors

    def __post_init__(self) -> None:
        self.matrix = self.vectors.matrix([clip.key for clip in self.clips])
        self.penalty = PENALTIES[self.vectors.model["kind"]] * self.matrix.shape[1]
        self.labels = self.indices("label", EMOTIONS)
        self.speakers, self.sources = self.column("speaker"), self.column("source")

    def column(self, name: str) -> np.ndarray:
        return np.array([clip.columns[name] for clip in self.clips])

    def indices(self, name: str, classes: list[str]) -> np.ndarray:
        return np.array([classes.index(cell) if cell else -1 for cell in self.column(name)])


def balance(*columns: np.ndarray) -> Floats:
    """Weights that sum to one, and are equal for every combination of the columns' values."""
    _, members, sizes = np.unique(np.stack(columns).astype(str), axis=1, return_inverse=True, return_counts=True)
    return np.asarray(1 / len(sizes) / sizes[members.ravel()])


def regress(
    data: Clips, scaled: Floats, targets: Floats, corpora: Sequence[str], ordinary: Bools
) -> tuple[Floats, Floats]:
    """Weights and bias. Each speaker's mean is removed. A dialogue of RESD has two emotions, so RESD is one speaker."""
    rows = np.isin(data.sources, corpora)
    vectors, wanted, labels = scaled[rows], targets[data.labels[rows]], data.labels[rows]
    _, corpus, sizes = np.unique(data.sources[rows], return_inverse=True, return_counts=True)
    weights = balance(corpus, labels) * np.sqrt(sizes)[corpus] / np.sqrt(sizes).mean()  # a larger corpus counts more
    centre, groups = weights @ vectors, np.where(data.sources == "resd", "resd", data.speakers)[rows]
    for group in np.unique(groups):
        own = groups == group
        vectors[own] -= np.average(vectors[own], axis=0, weights=weights[own])
        wanted[own] -= np.average(wanted[own], axis=0, weights=weights[own])
    others = scaled[ordinary] - scaled[ordinary].mean(axis=0)
    ridge = Ridge(data.penalty, fit_intercept=False).fit(
        np.concatenate([vectors, others]),
        np.concatenate([wanted, np.zeros((len(others), wanted.shape[1]))]),
        np.r_[weights, np.full(len(others), SPEAKER_WEIGHT / len(others))],
    )
    coefficients = ridge.coef_.reshape(wanted.shape[1], -1).T
    return coefficients, -centre @ coefficients


def emotion_scores(data: Clips, scaled: Floats, corpora: Sequence[str]) -> tuple[Floats, Floats]:
    """A third of the ordinary speech is kept out of the regression, and sets the biases of angry and neutral."""
    ordinary, is_kept = data.sources == ORDINARY, np.arange(len(scaled)) % 3 == 0
    weights, bias = regress(data, scaled, np.eye(len(EMOTIONS)), corpora, ordinary & ~is_kept)

    def leads(emotion: int, rows: Bools) -> Floats:
        scores = scaled[rows] @ weights + bias
        return scores[:, emotion] - np.delete(scores, emotion, 1).max(axis=1)

    bias[NEUTRAL] -= min(0, np.quantile(leads(NEUTRAL, ordinary & is_kept), 1 - NEUTRAL_SHARE))
    for rows in filter(np.any, (ordinary & is_kept, data.sources == "audiobooks")):  # their readers act a little
        bias[ANGRY] -= max(0, np.quantile(leads(ANGRY, rows), 1 - ANGRY_SHARE))
    return weights, bias


def arousal_scores(data: Clips, scaled: Floats, corpora: Sequence[str]) -> tuple[Floats, Floats]:
    return regress(data, scaled, AROUSAL[:, None], corpora, data.sources == ORDINARY)


def slope_of(scores: Floats, shares: Floats, weights: Floats) -> float:
    """The factor on the scores whose softmax is nearest to the `shares` of the classes."""
    found = minimize_scalar(lambda x: -weights @ (shares * log_softmax(np.exp(x) * scores, axis=1)).sum(axis=1))
    return float(np.exp(found.x))


def save(
    folder: Path, data: Clips, rows: Bools, model: LinearModel, classes: list[str], score: float, facts: Json
) -> None:
    """`rows` are the clips that it learned from, and `score` is that on the corpora that were left out."""
    clips = [clip for clip, is_used in zip(data.clips, rows, strict=True) if is_used]
    seconds = [info.seconds for info in validate_audio(clips, False, 1).infos]
    record = {
        "classes": classes,
        "target": folder.name.partition("-")[0],
        "clip_seconds": round(float(np.median(seconds)), 1),
        "scale": "train",
        "metric": "uar" if classes else "ccc",
        "score": score,
        "speaker_independent": True,
        "synthetic": any(clip.synthetic for clip in clips),
        "blocks": list(data.vectors.blocks),
        "extractor": without_folders(data.vectors.model),
        "C": 1 / data.penalty,
        "augmented": False,
        "vad": True,
        "audio_profile": {"seconds": [round(min(seconds), 3), round(max(seconds), 3)]},
    }
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    model = LinearModel(model.scaler, model.weights.astype(np.float32), model.bias.astype(np.float32), model.rule)
    StoredClassifier(record | facts, model, folder).save()
    labelled = (clip for clip in clips if clip.label)
    write_training_clips(
        folder, clips, {clip.key: find_landmarks(signal_of(clip, {}))[:LANDMARKS] for clip in labelled}
    )
    click.echo(f"{folder.name}: {score:.3g} on the corpora that were left out in turn")


def classifier(scaler: Scaler, weights: Floats, bias: Floats, slope: float) -> LinearModel:
    """With these outputs and sigmoids, the coupling of the pairs is a softmax."""
    signs, sigmoids = pair_signs(len(bias)), np.tile([slope, 0.0], (len(class_pairs(len(bias))), 1))
    return LinearModel(scaler, weights @ signs, bias @ signs, DecisionRule(len(bias), sigmoids))


@click.command()
@click.argument("table", type=click.Path(exists=True, path_type=Path))
@click.argument("vectors", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
def main(table: Path, vectors: Path, out: Path) -> None:
    data = Clips([clip for clip in load_data(table) if clip.columns["use"] == "train"], open_vectors(vectors))
    scaler, acted, everything = Scaler.of(data.matrix), np.isin(data.sources, CORPORA), np.ones(len(data.clips), bool)
    scaled, labels = scaler.apply(data.matrix), data.labels[acted]
    weights = balance(data.sources[acted], labels)

    def left_out(train, width: int) -> Floats:
        scores = np.zeros((len(scaled), width))
        for corpus in CORPORA:
            own, bias = train(data, scaled, [other for other in CORPORA if other != corpus])
            scores[data.sources == corpus] = scaled[data.sources == corpus] @ own + bias
        return scores[acted]

    scores = left_out(emotion_scores, len(EMOTIONS))
    # A user's audio is further from the training data than these corpora are, so the hardest one sets the confidence.
    sides = (data.sources[acted] == corpus for corpus in CORPORA)
    slope = min(slope_of(scores[own], np.eye(len(EMOTIONS))[labels[own]], weights[own]) for own in sides)
    model = classifier(scaler, *emotion_scores(data, scaled, CORPORA), slope)
    name = "emotion-large-v1" if table.stem == "large" else "emotion-v1"
    save(out / name, data, everything, model, EMOTIONS, 100 * weights @ (scores.argmax(axis=1) == labels), {})
    if table.stem == "large":
        return

    scores, wanted = left_out(arousal_scores, 1), AROUSAL[labels]
    slope = slope_of(np.pad(scores, ((0, 0), (0, 1))), np.column_stack([wanted, 1 - wanted]), weights)
    own, bias = arousal_scores(data, scaled, CORPORA)
    model = LinearModel(scaler, slope * own, slope * bias, DecisionRule(0, is_bounded=True))
    score = CCC(wanted, model.rule.apply(slope * scores).values)
    save(out / "arousal-v1", data, everything, model, [], score, {"digits": 4})

    sexes = data.indices("sex", SEXES)
    known, checked = sexes >= 0, (sexes >= 0) & acted

    def sex_scores(rows: Bools) -> Ridge:
        ridge = Ridge(data.penalty)
        return ridge.fit(scaled[rows], np.eye(2)[sexes[rows]], balance(sexes[rows]))

    scores, ridge = sex_scores(known & ~acted).predict(scaled[checked]), sex_scores(known)
    doubt = 1 / (len(np.unique(data.speakers[checked])) + 2) ** 2  # so that the slope stays finite without errors
    slope = slope_of(scores, np.abs(np.eye(2)[sexes[checked]] - doubt), balance(sexes[checked]))
    model = classifier(scaler, ridge.coef_.T, ridge.intercept_, slope)
    save(out / "sex-v1", data, known, model, SEXES, UAR(sexes[checked], scores.argmax(axis=1), 2), {})


if __name__ == "__main__":
    main()
