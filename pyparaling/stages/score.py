"""`score`: test a stored classifier on new labelled data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pyparaling.classifier.audio_profile import MismatchCounter
from pyparaling.classifier.stored import CLASSIFIER_ARRAYS, CLASSIFIER_FILE, StoredClassifier, overlap_warnings
from pyparaling.data.clips import Clip, audio_fingerprint
from pyparaling.data.validation import validate_audio
from pyparaling.diagnostics.findings import Findings
from pyparaling.diagnostics.measurements import Measurements
from pyparaling.embed.extractor import Extractor
from pyparaling.embed.sources import require_usable
from pyparaling.report.files import REPORT_FILES, read_results, write_findings
from pyparaling.runtime.cache import Destination, Output, cached_stage
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.jobs import Jobs
from pyparaling.scoring.dataset import Dataset, ScoreSettings
from pyparaling.scoring.results import CANDIDATE, Alert, Results
from pyparaling.scoring.study import Study, apply_classifier
from pyparaling.stages.evaluate import StudySettings, used_columns, with_vectors
from pyparaling.stages.extract import Extraction
from pyparaling.stages.measure import landmarks_of, measure_corpus
from pyparaling.stages.stored_vectors import VectorSource, fingerprints, open_sources


def score_classifier(
    folder: Path,
    clips: Sequence[Clip],
    given: Extractor | VectorSource,
    out: Destination,
    settings: StudySettings,
    jobs: Jobs,
) -> Results:
    """`given` is the classifier's extractor, or vectors that it made. The classifier fixes most of the scoring."""

    def write(output: Output) -> None:
        if isinstance(given, VectorSource):
            kept, skipped = with_vectors(clips, [opened[0][1]], settings.skip_bad)
            system = replace(opened[0][0], widths={block: opened[0][0].widths[block] for block in blocks})
        else:
            audio = validate_audio(clips, settings.skip_bad, jobs.count)
            system = Extraction(given, blocks, output, jobs).of_clips(audio, "", "embedding")
            audio.raise_or_skip(folder=output.files)
            kept, skipped = audio.clips, sorted(audio.faults)
        dataset = Dataset.of(kept, scoring.regression, classifier.classes)
        measurements = measure_corpus(kept, jobs.count) if settings.report.audit else None
        system = replace(system, name=folder.resolve().name, role=CANDIDATE)
        landmarks = landmarks_of(kept, jobs.count)
        study = Study(dataset, [system], scoring, skipped=skipped, measurements=measurements, landmarks=landmarks)
        findings = apply_classifier(classifier, study)
        overlaps = list(overlap_warnings(folder, dataset.clips, landmarks))
        results = replace(
            findings.results,
            warnings=[*overlaps, *findings.results.warnings, *_mismatch(classifier, measurements or {}, findings)],
            speaker_independent=all(clip.speaker for clip in kept) and not overlaps,
            synthetic=findings.results.synthetic or classifier.record["synthetic"],
            stored_model="given",
        )
        write_findings(replace(findings, results=results), output.files, output.home, settings.report)

    classifier = StoredClassifier.load(folder)
    blocks, scoring = classifier.record["blocks"], _scoring(classifier, settings.scoring)
    Dataset.of(clips, scoring.regression, classifier.classes)  # which refuses unknown labels before any work
    inputs = [folder / CLASSIFIER_FILE, folder / CLASSIFIER_ARRAYS, audio_fingerprint(clips), settings]
    if isinstance(given, VectorSource):
        opened = open_sources([given], clips)
        classifier.require_extractor(opened[0][1].model, given.paths[0])
        require_usable(given.paths, clips, blocks)
        inputs += fingerprints(opened)
    else:
        inputs += [given.precision]
    cached_stage(out, "test", [*inputs, used_columns(clips, scoring, settings.report)], write, REPORT_FILES)
    return read_results(out.path)


def _scoring(classifier: StoredClassifier, asked: ScoreSettings) -> ScoreSettings:
    """The classifier decides as it does in `predict`."""
    stored, rule = classifier.record.get("positive"), classifier.model.rule
    if stored is not None and asked.positive not in (None, stored):
        raise InputError(f"--positive: the classifier was trained to detect {stored!r}; drop the option")
    return replace(
        asked,
        regression=not classifier.classes,
        scale=classifier.scale,
        decision="svm" if rule.by_vote else "posterior",
        positive=asked.positive if stored is None else stored,
    )


def _mismatch(classifier: StoredClassifier, measurements: Measurements, findings: Findings) -> Iterator[Alert]:
    counter = MismatchCounter(classifier.record)
    for measured in measurements.values():
        if measured.voice is not None:
            counter.add(measured.conditions, measured.seconds)
    if differences := counter.differences():
        yield Alert(
            "audio_mismatch",
            f"this audio differs from all that the classifier was trained on: {'; '.join(differences)}",
        )
    if message := classifier.beyond_labels(findings.predictions.values.tolist()):
        yield Alert("out_of_range", message)
