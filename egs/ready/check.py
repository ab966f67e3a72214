"""Stage 4: the figures of the ready classifiers' cards, as Markdown tables."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from train import AROUSAL, EMOTIONS, SEXES, Clips

from pyparaling.audio.loader import read_samples
from pyparaling.augment.corpus import CONDITIONS
from pyparaling.classifier.predictor import extractor_of
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.data.loading import load_data
from pyparaling.embed.extractor import Runtime, extract
from pyparaling.embed.vectors import open_vectors
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.runtime.jobs import core_count
from pyparaling.scoring.adaptation import Start
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.metrics import UAR
from pyparaling.scoring.results import CANDIDATE
from pyparaling.scoring.splitters import nested_fold
from pyparaling.scoring.systems import System, score_system
from pyparaling.settings.scoring import ScoreSettings

CORPORA, LABELS, DRAWS = ("ravdess", "emovo", "turevdb"), (20, 40, 80, 160), 20


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]], digits: int = 1) -> None:
    click.echo(f"\n{title}\n\n| {' | '.join(header)} |\n|---{'|--:' * len(header[1:])}|")
    for row in rows:
        cells = (f"{cell:.{digits}f}" if isinstance(cell, float | np.floating) else str(cell) for cell in row)
        click.echo(f"| {' | '.join(cells)} |")


def uar(truth: Ints, predicted: Floats) -> float | str:
    return UAR(truth, predicted, len(EMOTIONS)) if len(truth) else ""


def degraded(data: Clips, rows: Ints, classifier: StoredClassifier, condition: str = "telephone") -> Floats:
    call, random = CONDITIONS[condition].apply, np.random.default_rng(0)
    signals = [[call(read_samples(data.clips[row].audio), [], random)] for row in rows]
    extractor = extractor_of(classifier, Runtime(), data.vectors.model["name"])
    return extract(extractor, signals, classifier.record["blocks"], core_count())


def emotion(data: Clips, corpora: dict[str, Ints], classifier: StoredClassifier, with_telephone: bool) -> None:
    predicted, _, posteriors, *_ = classifier.model.predict(data.matrix)
    sexes, rows = data.column("sex"), []
    for name, own in corpora.items():
        truth, by_sex = data.labels[own], (own[sexes[own] == sex] for sex in SEXES)
        calls = classifier.model.predict(degraded(data, own, classifier)).values if with_telephone else None
        figures = [100 * np.mean(predicted[own] == truth), 100 * posteriors[own].max(axis=1).mean()]
        figures += [uar(data.labels[part], predicted[part]) for part in by_sex]
        rows.append([name, len(own), uar(truth, predicted[own]), *figures, "" if calls is None else uar(truth, calls)])
    means = ["" if "" in column else np.mean(column) for column in list(zip(*rows, strict=True))[2:]]
    header = ["corpus", "clips", "UAR", "accuracy", "confidence", "UAR, women", "UAR, men", "UAR, telephone"]
    table(classifier.name, header, [*rows, ["mean", "", *means]])
    if (ordinary := data.sources == "librispeech").any():
        shares = [100 * np.mean(predicted[ordinary] == number) for number in range(len(EMOTIONS))]
        table("What ordinary speech is called, in percent", ["corpus", *EMOTIONS], [["librispeech", *shares]])


def arousal(data: Clips, corpora: dict[str, Ints], classifier: StoredClassifier) -> None:
    values, sexes, intensities = (
        classifier.model.predict(data.matrix).values,
        data.column("sex"),
        data.column("intensity"),
    )
    rows = []
    for name, own in corpora.items():
        parts = [own, *(own[sexes[own] == sex] for sex in SEXES)]
        rows.append([name, *(spearmanr(values[p], AROUSAL[data.labels[p]]).statistic if len(p) else "" for p in parts)])
    table("arousal-v1: Spearman's correlation with the values of the categories", ["corpus", "all", *SEXES], rows, 2)
    rows = []
    for source, low, high in (("ravdess", "normal", "strong"), ("intensities", "low", "high")):
        among = (data.sources == source) & np.isin(intensities, [low, high])
        parts = [among & (data.labels == EMOTIONS.index(name)) for name in ("angry", "happy", "sad")]
        rows += [[source, *(roc_auc_score(intensities[p] == high, values[p]) for p in parts)]] if among.any() else []
    table("The chance that a more intense clip gets the higher value", ["corpus", "angry", "happy", "sad"], rows, 2)
    if (ordinary := data.sources == "librispeech").any():
        table(
            "Ordinary speech",
            ["corpus", "5%", "median", "95%"],
            [["librispeech", *np.percentile(values[ordinary], [5, 50, 95])]],
            2,
        )


def sex(data: Clips, corpora: dict[str, Ints], classifier: StoredClassifier) -> None:
    (predicted, _, posteriors, *_), truth, rows = classifier.model.predict(data.matrix), data.indices("sex", SEXES), []
    for name, own in corpora.items():
        if (truth[own] >= 0).all():
            recalls = [100 * np.mean(predicted[own][truth[own] == number] == number) for number in range(len(SEXES))]
            rows.append([name, np.mean(recalls), *recalls, 100 * posteriors[own].max(axis=1).mean()])
    table("sex-v1", ["corpus", "UAR", "recall, women", "recall, men", "confidence"], rows)


def adaptation(data: Clips, rows: Ints, start: Start, count: int) -> Floats:
    """The start, the labels alone, and both. In each draw, half of the speakers give labels, and the others test."""
    dataset, vectors, folds = Dataset.of([data.clips[row] for row in rows], False), data.matrix[rows], []
    for draw in range(DRAWS):
        random, speakers = np.random.default_rng(draw), len(dataset.speaker_names)
        gives = np.isin(dataset.speakers, random.permutation(speakers)[: speakers // 2])
        by_class = (random.permutation(np.flatnonzero(gives & (dataset.targets == c))) for c in range(len(EMOTIONS)))
        train = np.sort(np.concatenate([own[: count // len(EMOTIONS)] for own in by_class]))
        folds.append(nested_fold(dataset, str(draw), train, np.flatnonzero(~gives)))
    system = System("", CANDIDATE, {}, {"all": vectors.shape[1]}, lambda keys, blocks: vectors, start=start)
    outcomes, answers = (
        score_system(system, dataset, folds, ScoreSettings(), False, 1).best(),
        start.answers(dataset, vectors),
    )
    scores = [
        [
            uar(dataset.targets[fold.outer.test], values)
            for values in (answers[fold.outer.test], own.alone.values, own.prediction.values)
        ]
        for fold, own in zip(folds, outcomes, strict=True)
    ]
    return np.mean(scores, axis=0)


def adaptations(data: Clips, corpora: dict[str, Ints], classifier: StoredClassifier) -> None:
    """The irrelevant start has the same classes, and the same weights in a random order."""
    model = classifier.model
    shuffled = replace(model, weights=np.random.default_rng(0).permutation(model.weights))
    relevant, irrelevant = (
        np.array(
            [
                np.mean([adaptation(data, own, Start("", start, EMOTIONS), count) for own in corpora.values()], axis=0)
                for count in LABELS
            ]
        ).T
        for start in (model, shuffled)
    )
    titles = [f"{classifier.name} alone", "the labels alone", "adapted", "adapted from an irrelevant start"]
    rows = [[title, *scores] for title, scores in zip(titles, [*relevant, irrelevant[2]], strict=True)]
    table(f"`fit --init`: the mean UAR of {DRAWS} draws in each corpus", ["labels", *map(str, LABELS)], rows)


@click.command()
@click.argument("clips", type=click.Path(exists=True, path_type=Path))
@click.argument("vectors", type=click.Path(exists=True, path_type=Path))
@click.argument("ready", type=click.Path(exists=True, path_type=Path))
def main(clips: Path, vectors: Path, ready: Path) -> None:
    data = Clips([clip for clip in load_data(clips) if clip.columns["use"] == "check"], open_vectors(vectors))
    corpora = {name: np.flatnonzero(data.sources == name) for name in CORPORA if name in data.sources}
    if not corpora:
        click.echo("There is nothing to check on; name --ravdess, --emovo or --turevdb")
    elif clips.stem == "large":
        emotion(data, corpora, StoredClassifier.load(ready / "emotion-large-v1"), with_telephone=False)
    else:
        emotion(data, corpora, classifier := StoredClassifier.load(ready / "emotion-v1"), with_telephone=True)
        arousal(data, corpora, StoredClassifier.load(ready / "arousal-v1"))
        sex(data, corpora, StoredClassifier.load(ready / "sex-v1"))
        adaptations(data, corpora, classifier)


if __name__ == "__main__":
    main()
