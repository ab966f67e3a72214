"""Stage 6: the cards' figures of enrolment, as Markdown tables. Each is the mean of ten draws for every speaker."""

from pathlib import Path

import click
import numpy as np
from check import degraded, table
from enrol import draws, figures
from scipy.stats import spearmanr
from train import AROUSAL, EMOTIONS, NEUTRAL, Clips

from pyparaling.classifier.calm import shares_of
from pyparaling.classifier.enrolment import calm_points
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.data.loading import load_data
from pyparaling.embed.vectors import open_vectors
from pyparaling.runtime.arrays import Floats, Ints

CORPORA, UNGUIDED, SHUFFLES = ("ravdess", "emovo", "turevdb"), "banglaser", 20


class Corpus:
    def __init__(self, data: Clips, source: str, classifier: StoredClassifier) -> None:
        self.data, self.rows, self.classifier = data, np.flatnonzero(data.sources == source), classifier
        self.labels, self.speakers = data.labels[self.rows], data.speakers[self.rows]
        self.plain = shares_of(classifier.model.predict(data.matrix[self.rows]))

    def through(self, condition: str) -> Floats:
        return shares_of(self.classifier.model.predict(degraded(self.data, self.rows, self.classifier, condition)))

    def enrolled(
        self,
        count: int = 3,
        emotion: int = NEUTRAL,
        calm: Floats | None = None,
        tested: Floats | None = None,
        labels: Ints | None = None,
    ) -> tuple[Floats, Floats, Ints]:
        """For the clips that are not enrolled: the posteriors without enrolment and with it, and the labels."""
        (point,), labels = calm_points([self.classifier]), self.labels if labels is None else labels
        calm, tested = (self.plain if own is None else own for own in (calm, tested))
        parts = [
            (tested[rest], point.apply(tested[rest], point.shift(calm[chosen])), labels[rest])
            for chosen, rest in draws(labels, self.speakers, count, emotion)
        ]
        return tuple(map(np.concatenate, zip(*parts, strict=True)))


def with_mean(rows: dict[str, list[float]]) -> list[list[object]]:
    """BanglaSER stands below the mean, which is that of the cards' other tables."""
    known = {name: rows[name] for name in CORPORA if name in rows}
    rest = known | {"mean": np.mean(list(known.values()), axis=0)} | rows
    return [[name, *own] for name, own in rest.items()]


def emotion(corpora: dict[str, Corpus]) -> None:
    rows = {}
    for name, corpus in corpora.items():
        before, after, labels = corpus.enrolled()
        (plain, neutral), one = figures(before, labels), figures(*corpus.enrolled(1)[1:])[0]
        uar, recall = figures(after, labels)
        calibration = 100 * np.mean(after.argmax(axis=1) == labels), 100 * after.max(axis=1).mean()
        rows[name] = [plain, one, uar, neutral, recall, *calibration]
    header = ["corpus", "UAR", "one clip", "three clips", "neutral", "neutral, enrolled", "accuracy", "confidence"]
    table(corpus.classifier.name, header, with_mean(rows))


def mistakes(corpus: Corpus, with_channels: bool) -> dict[str, list[float]]:
    """The UAR without enrolment and with it, and the recall of neutral with it."""
    cases = {f"{name} clips": corpus.enrolled(emotion=number) for number, name in enumerate(EMOTIONS)}
    names = np.unique(corpus.speakers)
    others = corpus.plain.copy()
    for name, other in zip(names, np.roll(names, 1), strict=True):
        own, theirs = ((corpus.speakers == who) & (corpus.labels == NEUTRAL) for who in (name, other))
        others[own] = np.resize(corpus.plain[theirs], others[own].shape)
    cases["another speaker's calm clips"] = corpus.enrolled(calm=others)
    if with_channels:
        call = corpus.through("telephone")
        cases["calm clips by telephone"] = corpus.enrolled(calm=call)
        cases["calm clips in a reverberant room"] = corpus.enrolled(calm=corpus.through("room"))
        cases["the other clips by telephone"] = corpus.enrolled(tested=call)
        cases["both by telephone"] = corpus.enrolled(calm=call, tested=call)
    shuffled = (np.random.default_rng(seed).permutation(corpus.labels) for seed in range(SHUFFLES))
    runs = (corpus.enrolled(labels=labels) for labels in shuffled)
    cases["random labels"] = tuple(map(np.concatenate, zip(*runs, strict=True)))
    return {name: [figures(before, own)[0], *figures(after, own)] for name, (before, after, own) in cases.items()}


def arousal(corpora: dict[str, Corpus]) -> None:
    rows = {}
    for name, corpus in corpora.items():
        *values, labels = corpus.enrolled()
        rows[name] = [spearmanr(own[:, 0], AROUSAL[labels]).statistic for own in values]
        rows[name] += [own[labels == NEUTRAL, 0].mean() for own in values]
    header = ["corpus", "Spearman", "Spearman, enrolled", "neutral clips", "neutral clips, enrolled"]
    table("arousal-v1", header, with_mean(rows), 2)


@click.command()
@click.argument("clips", type=click.Path(exists=True, path_type=Path))
@click.argument("vectors", type=click.Path(exists=True, path_type=Path))
@click.argument("ready", type=click.Path(exists=True, path_type=Path))
def main(clips: Path, vectors: Path, ready: Path) -> None:
    data = Clips([clip for clip in load_data(clips) if clip.columns["use"] == "check"], open_vectors(vectors))
    sources, is_compact = [name for name in (*CORPORA, UNGUIDED) if name in data.sources], clips.stem == "compact"
    if not set(sources) & set(CORPORA):
        click.echo("There is nothing to check on; name --ravdess, --emovo or --turevdb")
        return
    classifier = StoredClassifier.load(ready / ("emotion-v1" if is_compact else "emotion-large-v1"))
    emotion(corpora := {name: Corpus(data, name, classifier) for name in sources})
    found = [mistakes(corpora[name], is_compact) for name in sources if name != UNGUIDED]
    rows = [[case, *np.mean([own[case] for own in found], axis=0)] for case in found[0]]
    table("What is enrolled", ["case", "UAR", "UAR, enrolled", "neutral, enrolled"], rows)
    if "librispeech" in data.sources:
        readers = Corpus(data, "librispeech", classifier)
        *posteriors, _ = readers.enrolled(labels=np.full(len(readers.rows), NEUTRAL))
        shares = [100 * np.mean(own.argmax(axis=1) == NEUTRAL) for own in posteriors]
        table("Ordinary speech that is called neutral", ["corpus", "plain", "enrolled"], [["librispeech", *shares]])
    if is_compact:
        arousal({name: Corpus(data, name, StoredClassifier.load(ready / "arousal-v1")) for name in sources})


if __name__ == "__main__":
    main()
