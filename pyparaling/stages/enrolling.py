"""`score --enrol`: the calm clips are heard first, and are left out of the test."""

from dataclasses import replace

from pyparaling.classifier.calm_clips import Person, owners_of, without_calm
from pyparaling.classifier.enrolment import Enrolment, calm_points
from pyparaling.classifier.predictor import Classifiers, Predictor
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.runtime.errors import InputError, log
from pyparaling.stages.experiment import Experiment, Target


def without_enrolled(experiment: Experiment, targets: list[Target], tested: StoredClassifier | None) -> list[Target]:
    if not tested or not experiment.calm:
        return targets
    calm_points([tested])  # it refuses a classifier before any work
    kept = [replace(target, clips=without_calm(target.clips, experiment.calm)) for target in targets]
    for before, after in zip(targets, kept, strict=True):
        if not any(clip.label for clip in after.clips):
            raise InputError("--enrol holds all labelled clips, so none is left to test on; enrol only a few of them")
        if count := len(before.clips) - len(after.clips):
            log.info("%d clip(s) are enrolled, and so are not scored", count)
    return kept


def enrolment_of(
    experiment: Experiment, target: Target, tested: StoredClassifier
) -> tuple[Enrolment, dict[str, Person]] | None:
    """With the person of each clip, by its key."""
    if not experiment.calm:
        return None
    systems = experiment.systems
    predictor = Predictor(Classifiers({"": tested}, experiment.runtime, systems.model), threads=experiment.jobs.count)
    enrolment = Enrolment.of_clips(
        predictor, experiment.calm, experiment.run.skip_bad, systems.vectors, experiment.reading.channel
    )
    owners = owners_of(target.clips, enrolment.counts)
    return enrolment, {clip.key: owner for clip, owner in zip(target.clips, owners, strict=True)}
