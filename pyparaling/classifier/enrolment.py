"""`--enrol`: each speaker's clips are judged relative to a little of that speaker's calm speech."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.classifier.calm import CalmPoint, neutral_among, shares_of
from pyparaling.classifier.calm_clips import Person, on_channels
from pyparaling.classifier.identities import are_listed, training_lists
from pyparaling.classifier.predictor import Answer, Answers, Predictor, predict_stored
from pyparaling.classifier.segments import find_segments, longest_segment
from pyparaling.classifier.stored import CLASSIFIER_FILE, StoredClassifier
from pyparaling.data.clips import Clip
from pyparaling.data.validation import GROUP_SECONDS, signal_of, validate_audio
from pyparaling.embed.extractor import Signal
from pyparaling.features.cutting import cut_spans, equal_parts
from pyparaling.io.stored import damaged
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.jobs import batched
from pyparaling.scoring.enrolled import LISTED_SPEAKERS, Enrolled
from pyparaling.scoring.model import Prediction
from pyparaling.settings.predicting import PredictSettings


class CalmSound(NamedTuple):
    clip: Clip
    signal: Callable[[], Signal]  # a long one is read twice
    seconds: float


def calm_points(classifiers: Sequence[StoredClassifier]) -> list[CalmPoint | None]:
    """Among several classifiers, one that knows nothing of calm speech answers as ever."""
    points = list(map(_calm_point, classifiers))
    if not any(points):
        names = some_of(own.name for own in classifiers)
        raise InputError(
            f"--enrol needs a classifier with a class called neutral, and {names} has none; drop the option"
        )
    return points


def _calm_point(classifier: StoredClassifier) -> CalmPoint | None:
    name, record = classifier.name, classifier.record
    if "enrolment" not in record and not neutral_among(classifier.classes):
        return None
    if classifier.scale != "train":
        raise InputError(
            f"--enrol: {name} already standardises each {classifier.scale}; drop it, or fit without --scale"
        )
    if "enrolment" not in record:
        raise InputError(f"--enrol: {name} does not know where calm speech lies; fit it again with this release")
    try:
        found = CalmPoint(**record["enrolment"])
        points = np.array([found.point, found.learned or found.point], float) * found.sharpness
        if points.shape == (2, len(classifier.classes) or 2) and np.isfinite(points).all():
            return found
    except (TypeError, ValueError):
        pass
    raise damaged(classifier.folder / CLASSIFIER_FILE, "its enrolment is not valid")


@dataclass(frozen=True)
class Enrolment:
    classifiers: Sequence[StoredClassifier]
    points: Sequence[CalmPoint | None]
    shifts: Sequence[Mapping[Person, Floats]]  # for each classifier
    counts: Mapping[Person, int]  # of calm clips, or of the segments of long ones

    @classmethod
    def of(cls, classifiers: Sequence[StoredClassifier], heard: Iterable[tuple[Clip, Answers]]) -> Self:
        points, rows = calm_points(classifiers), defaultdict[Person, list[int]](list)
        spoken = [own for own in heard if all(a.label is not None for a, p in zip(own[1], points, strict=True) if p)]
        if not spoken:
            raise InputError("--enrol: no speech was found in the calm clips; check that they are the right files")
        clips = [clip for clip, _ in spoken]
        for row, clip in enumerate(clips):
            rows[Person.of(clip)].append(row)

        def shifts(number: int, point: CalmPoint) -> dict[Person, Floats]:
            posteriors = np.array([_posteriors(answers[number]) for _, answers in spoken])
            learned = are_listed(clips, training_lists(classifiers[number].folder) if point.learned else ())
            return {who: point.shift(posteriors[own], learned[own].tolist()) for who, own in rows.items()}

        by_classifier = [shifts(number, point) if point else {} for number, point in enumerate(points)]
        return cls(classifiers, points, by_classifier, {person: len(own) for person, own in rows.items()})

    @classmethod
    def of_sounds(cls, predictor: Predictor, sounds: Iterable[CalmSound]) -> Self:
        calm_points(predictor.classifiers)  # before any audio is read
        return cls.of(predictor.classifiers, _hear(predictor, sounds))

    @classmethod
    def of_clips(
        cls,
        predictor: Predictor,
        clips: Sequence[Clip],
        skip_bad: bool,
        vectors: Sequence[Path],
        channel: int | None,
        each_channel: bool = False,
    ) -> Self:
        """Stored `vectors` serve only where the classifier cannot hear the calm clips itself."""
        calm_points(predictor.classifiers)
        is_foreign = any("fingerprint" not in own.record["extractor"] for own in predictor.targets.members)
        if vectors and (is_foreign or not all(Path(clip.audio.source).is_file() for clip in clips)):
            answers = zip(*(predict_stored(own, clips, vectors) for own in predictor.classifiers), strict=True)
            return cls.of(predictor.classifiers, zip(clips, answers, strict=True))
        audio = validate_audio(clips, skip_bad, predictor.threads or 1)
        sounds = [
            CalmSound(own, partial(signal_of, own, audio.faults), info.seconds)
            for clip, info in audio
            for own in on_channels(clip, info, channel, each_channel)
        ]
        heard = _hear(predictor, sounds)
        audio.raise_or_skip()
        enrolment = cls.of(predictor.classifiers, (own for own in heard if own[0].key not in audio.faults))
        if silent := sorted(
            {Person.of(sound.clip) for sound in sounds if sound.clip.key not in audio.faults} - enrolment.counts.keys()
        ):
            log.warning("--enrol: no speech was found in the calm clips of %s", some_of(silent, LISTED_SPEAKERS))
        return enrolment

    def adjusted(self, answers: Sequence[Answers], owners: Sequence[Person] | None = None) -> list[Answers]:
        """Without `owners`, all clips are of the unnamed speaker."""
        owners, changed = owners or [Person("")] * len(answers), list(map(list, answers))
        for number, (classifier, point) in enumerate(zip(self.classifiers, self.points, strict=True)):
            rows = [
                row for row, own in enumerate(owners) if own in self.counts and answers[row][number].label is not None
            ]
            if point and rows:
                posteriors = np.array([_posteriors(answers[row][number]) for row in rows])
                found = classifier.labels_of(self._decide(number, posteriors, [owners[row] for row in rows]))
                for row, label, own in zip(rows, *found, strict=True):
                    changed[row][number] = answers[row][number]._replace(label=label, posteriors=own.tolist())  # type: ignore[arg-type]
        return list(map(tuple, changed))

    def adjusted_prediction(self, plain: Prediction, owners: Sequence[Person]) -> Prediction:
        """The same for `score`, which has one classifier."""
        rows, values = [row for row, own in enumerate(owners) if own in self.counts], plain.values.copy()
        answers = shares_of(plain).copy()
        found = self._decide(0, answers[rows], [owners[row] for row in rows])
        answers = answers[:, : found.evidence.shape[1]]
        values[rows], answers[rows] = found.values, found.evidence
        return self.classifiers[0].model.rule.decide(answers)._replace(values=values)

    def _decide(self, number: int, posteriors: Floats, owners: Sequence[Person]) -> Prediction:
        point, rule = self.points[number], self.classifiers[number].model.rule
        assert point
        shifts = np.reshape([self.shifts[number][own] for own in owners], posteriors.shape)
        return rule.decide(point.apply(posteriors, shifts)[:, : rule.classes or 1])

    def coverage(self, owners: Iterable[Person]) -> Enrolled:
        """Who was enrolled, and who was not. It is logged too."""
        people = sorted(set(owners))
        counts = {str(own): self.counts[own] for own in people if own in self.counts}
        enrolled = Enrolled(counts, [str(own) for own in people if own not in self.counts])
        log.info("%s", enrolled.summary)
        if others := [own.name for own, point in zip(self.classifiers, self.points, strict=True) if not point]:
            log.info("enrolment does not change the answers of %s", some_of(others))
        return enrolled


def _posteriors(answer: Answer) -> list[float]:
    return [answer.label, 1 - answer.label] if isinstance(answer.label, float) else answer.posteriors


def _hear(predictor: Predictor, sounds: Iterable[CalmSound]) -> list[tuple[Clip, Answers]]:
    """A long recording is cut up, as `--segments` does it, for its one vector would be unlike that of any clip."""
    longest, clips = longest_segment(predictor, PredictSettings()), []

    def pieces(sound: CalmSound) -> Iterator[tuple[Signal, float]]:
        if sound.seconds <= longest:
            clips.append(sound.clip)
            yield sound.signal(), sound.seconds
            return
        if predictor.allow_vad and predictor.is_for_speech:
            spans = list(find_segments(predictor, sound.signal(), PredictSettings()))
        else:
            spans = equal_parts((0, sound.seconds), longest)
        for samples in cut_spans(sound.signal(), spans):
            clips.append(sound.clip)
            yield [samples], len(samples) / SAMPLE_RATE

    batches = batched(chain.from_iterable(map(pieces, sounds)), lambda piece: piece[1], GROUP_SECONDS)
    answers = list(predictor.predict([signal for signal, _ in batch] for batch in batches))
    return list(zip(clips, answers, strict=True))
