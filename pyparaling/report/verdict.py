"""The verdict: one line for each question that a reader has."""

from collections.abc import Iterator

import numpy as np

from pyparaling.report.raters import raters_verdict
from pyparaling.report.wording import (
    CHOSEN_ON,
    baseline_name,
    caveats,
    figure_with_interval,
    members_in_words,
    scored_clips,
    span,
    system_in_words,
)
from pyparaling.runtime.errors import listed
from pyparaling.scoring.metrics import CCC, SIGNIFICANCE, UAR, Metric
from pyparaling.scoring.results import CONTROL, FUSION, BaselineScore, PairedTest, Results

_UNCLEAR = "not clearly different from"
_FEWEST_CLIPS = 5


def verdict(results: Results) -> list[str]:
    """Each line is a question, a colon and the answer. A question without an answer is left out."""
    answers = {
        "How good": _quality(results),
        "Detection": _detection(results),
        "Against what": _comparisons(results),
        "Against a rater": raters_verdict(results),
        "Did fusion help": _fusion(results),
        "The submission": _submission(results),
        "Over time": _visits(results),
        "Did adapting help": _adaptation(results),
        "Added value": _added_value(results),
        "Can it be trusted": _trust(results),
        "What next": _next_step(results),
    }
    return [f"{question}: {text}" for question, sentences in answers.items() if (text := " ".join(sentences))]


def _quality(results: Results) -> Iterator[str]:
    title = results.main.title
    if results.recall and len(results.recall) == 1 and results.main is UAR:
        title = f"recall for {next(iter(results.recall))}, the only class that was tested,"
    target = f" for {results.target}" * (results.target not in (None, "label"))
    speakers = results.speaker_level
    decisions = f", with one decision for each of {speakers.speakers} {speakers.unit}" if speakers else ""
    split = f" in {scored_clips(results)}" * (results.scored_on != "folds" and results.stored_model != "given")
    tested = _tested_on(results, split) + decisions * _counts_differ(results)
    if results.enrolment:
        tested += f", after the enrolment of {len(results.enrolment.enrolled)} speaker(s)"
    if results.synthetic:
        yield "Synthetic data:"
    figure = figure_with_interval(results.lead, results.metric)
    yield f"{_subject(results)} scores {'an' if title[0] == 'a' else 'a'} {title} of {figure}{target} on {tested}."


def _subject(results: Results) -> str:
    if (fusion := results.fusion) and FUSION in (results.mixture or [results.system]):
        members = fusion.scored_members
        if fusion.is_selection:
            return f"The choice of each fold, mostly {'a fusion of ' * bool(members[1:])}{members_in_words(members)},"
        return f"The fusion of {listed(members)}"
    return f"A mixture of systems ({listed(list(results.mixture))})" if results.mixture else results.system


def _tested_on(results: Results, split: str) -> str:
    if not results.unseen:
        return "these clips"
    if results.unseen != "clips":
        return f"unseen {results.unseen}{split}"
    if results.stored_model == "given" and any(own.kind == "unchecked_speakers" for own in results.warnings):
        return "unseen clips, whose speakers were not checked"
    return f"unseen clips{split}, whose speakers may be in training"


def _counts_differ(results: Results) -> bool:
    """Whether the verdict counts speakers, while the comparisons count their clips."""
    return bool(results.speaker_level and results.speaker_level.speakers < results.data.scored)


def _detection(results: Results) -> Iterator[str]:
    lead, unit = results.speaker_level or results, results.speaker_level.unit if results.speaker_level else "clips"
    if results.positive is not None and results.classes and "auc" in lead.metrics:
        counts, own = np.array(lead.confusion), results.classes.index(results.positive)
        found, positives = counts[own, own], counts[own].sum()
        yield (
            f"It finds {found} of the {positives} {unit} labelled {results.positive} "
            f"({lead.metrics['sensitivity']:.0f}%), and wrongly flags {counts[:, own].sum() - found} of the "
            f"{counts.sum() - positives} others ({100 - lead.metrics['specificity']:.0f}%)."
        )


def _comparisons(results: Results) -> Iterator[str]:
    metric, better = results.main, "above" if results.main.sign > 0 else "better than"
    if len(results.recall or ()) != 1:
        yield f"It is {'' if results.is_above_chance else 'not clearly '}{better} chance ({results.lead_chance:.3g})."
    control = results.winning_control()
    yield from (_comparison(results, own) for own in results.baselines if not control or own.systems != [control.name])
    if results.fair_baseline:
        yield "Only the last comparison gives both sides the same choice of layers and pooling functions."
    if control:
        yield f"The control {control.name} scores better ({metric.format(control.score)})."


def _comparison(results: Results, baseline: BaselineScore) -> str:
    score = results.main.format(baseline.score)
    rival = f"{baseline_name(baseline)} ({score})"
    if baseline.role == CONTROL and len(baseline.systems) > 1:  # in a clinical study, a control is a healthy person
        rival = f"simpler models ({' or '.join(baseline.systems)}: {score})"
    if baseline.paired.smallest_p_value >= SIGNIFICANCE:
        return f"Against {rival}, {results.bootstrap.units} {results.bootstrap.over} cannot give p < {SIGNIFICANCE}."
    subject = "Counted by clips, it" if _counts_differ(results) else "It"
    return f"{subject} is {_relation(baseline.paired, results.main)} {rival}."


def _relation(test: PairedTest, metric: Metric) -> str:
    words = ("below", "above") if metric.sign > 0 else ("better than", "worse than")
    return _UNCLEAR if test.p_value >= SIGNIFICANCE else words[test.difference > 0]


def _fusion(results: Results) -> Iterator[str]:
    if not (fusion := results.fusion):
        return
    if not fusion.competes:
        yield f"Fused with a baseline, it scores {results.main.format(fusion.score)}. That is not the result."
        return
    if FUSION not in (results.mixture or [results.system]):
        yield f"Not for the score above: {CHOSEN_ON[results.chosen_on]}, no fusion beat the best single system."
        return
    metric, is_clear = results.main, fusion.paired.p_value < SIGNIFICANCE
    yield "Not clearly." if not is_clear else "Yes." if metric.sign * fusion.paired.difference > 0 else "No."
    single = "mostly " * (results.scored_on == "folds") + fusion.single
    yield (
        f"The best single system on validation data ({single}) scores {metric.format(fusion.single_score)}, "
        f"against {metric.format(fusion.score)}{', counted by clips' * _counts_differ(results)}."
    )


def _submission(results: Results) -> Iterator[str]:
    """With test labels, it is the system that was scored."""
    if (own := results.submission) and results.scored_on != "test":
        yield (
            f"submission.csv has {own.clips} test clips from {system_in_words(own)}, trained on the "
            f"{own.training_clips} clips of {listed(own.trained_on)}. It was chosen afresh {CHOSEN_ON[own.chosen_on]}, "
            f"where it scores {results.main.format(own.dev)}, which is optimistic. Its test score is not known."
        )


def _visits(results: Results) -> Iterator[str]:
    if results.visits and (change := results.visits.change):
        yield (
            f"It {'follows' if change.interval[0] > 0 else 'does not clearly follow'} changes within a person: "
            f"the correlation is {CCC.format(change.value)} ({span(change.interval, CCC)}) in {change.people} people."
        )
    if results.visits and (difference := results.visits.difference):
        yield f"Two visits with the same label are predicted {difference.value:.3g} apart on average."


def _diagnostic(results: Results, value: float) -> str:
    return f"{results.diagnostic.title} " * (results.diagnostic is not results.main) + results.diagnostic.format(value)


def _adaptation(results: Results) -> Iterator[str]:
    if (found := results.adaptation) and found.gain_over_start:
        relations = [_relation(gain, results.diagnostic) for gain in (found.gain_over_start, found.gain)]
        yield "No." if "below" in relations else ("Not clearly.", "Partly.", "Yes.")[relations.count("above")]
        yield (
            f"The result is {relations[0]} {found.classifier} alone ({_diagnostic(results, found.start)}), "
            f"and {relations[1]} your labels alone ({_diagnostic(results, found.alone)})."
        )


def _added_value(results: Results) -> Iterator[str]:
    if added := results.added_value:
        yield (
            f"The voice adds {'' if results.voice_adds else 'nothing clear '}to {listed(added.columns)}: the score is "
            f"{_diagnostic(results, added.alone)} without it, and {_diagnostic(results, added.with_voice)} with it."
        )


def _trust(results: Results) -> Iterator[str]:
    audit, limits = results.audit, caveats(results)
    kinds = list(dict.fromkeys(own.kind.replace("_", " ") for own in results.warnings if own.kind != "confound"))
    limits += [f"Read the warnings ({', '.join(kinds)})."] if kinds else []
    if audit and audit.confounds:
        names = [fact.name for fact in audit.confounds]
        is_outdone = results.added_value and results.voice_adds and set(names) <= set(results.added_value.columns)
        yield "In part." if is_outdone else "No."
        yield f"The labels are confounded with {listed(names)}, which the classifier may have learned."
    elif audit and (audit.finding or (audit.interval[0] > results.diagnostic_chance and not audit.has_clear_lead)):
        relation = "scores clearly higher" if audit.has_clear_lead else "adds nothing clear to them"
        yield "No." if audit.finding else "With care."
        score = _diagnostic(results, audit.score)
        yield f"A model of only {audit.variables} scores {score}, and the voice {relation}."
    elif not results.is_above_chance:
        yield "No. A score like this may be luck."
    elif limits or not results.speaker_independent:
        yield "With care." if results.speaker_independent else "With care. It may not hold for new speakers."
    elif not audit or not any(fact.of_recording for fact in audit.facts):
        yield "With care. The recordings were not checked for confounds."
    elif results.speaker_level and not results.subgroups:
        yield "With care. The recordings show no confound. To check other traits of the speakers, pass --by."
    else:
        yield "Yes, for speakers and recordings like these: no confound was found."
    yield from limits


def _rare_classes(results: Results) -> list[str]:
    counts = zip(results.classes or [], map(sum, results.confusion or []), strict=True)
    return [name for name, count in counts if 0 < count < _FEWEST_CLIPS]


def _next_step(results: Results) -> Iterator[str]:
    metric = results.main
    if results.classifier_range:
        yield "Map the classifier's scale to yours with fit --init."
    elif any(own.kind == "confound" for own in results.warnings):
        yield "Use groups that are matched and recorded alike, and score again."
    elif not results.is_above_chance and (rare := _rare_classes(results)):
        yield f"Label more clips of {listed(rare)}. With fewer than {_FEWEST_CLIPS} in a class, a score shows little."
    elif not results.is_above_chance:
        yield "Do not use this classifier. Check the labels, or add speakers."
    elif results.winning_control():
        yield "Try other models with pyparaling compare."
    elif results.stored_model:
        yield "Listen to the errors in the report, and test it on audio from where you will use it."
    else:
        yield "Listen to the errors in the report, and store a classifier with pyparaling fit."
    if results.learning_curve == []:
        yield "There are too few training clips for a learning curve."
    for half in (point for point in results.learning_curve or [] if point.share == 0.5):
        what = "speakers" if half.fewer == "speakers" else "clips of the same speakers"
        outlook = (
            "would probably help" if all(metric.sign * end > 0 for end in half.gain_interval) else "may or may not help"
        )
        gain = f"{metric.format(results.score - half.score)} ({span(half.gain_interval, metric)})"
        change = "gained" if metric.sign > 0 else "changed the error by"
        yield f"More {what} {outlook}: the last doubling {change} {gain}."
