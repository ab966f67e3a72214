"""Results in words: the verdict, its caveats, and what the diagnostics found."""

from collections.abc import Iterator, Sequence

from pyparaling.embed.blocks import layer_and_pool, pools_by_layer
from pyparaling.report.tables import Numbers
from pyparaling.runtime.errors import listed
from pyparaling.scoring.metrics import METRICS, SIGNIFICANCE, Metric
from pyparaling.scoring.results import CUE, BaselineScore, Figures, Results, Score

_DETECTION_TITLES = {"auc": "ROC AUC", "sensitivity": "sensitivity", "specificity": "specificity"}
_DEFINITIONS = {
    "uar": "UAR is the unweighted average recall: the percentage of a class's clips that get the right label, "
    "averaged over the classes.",
    "ccc": "CCC, the concordance correlation coefficient, is 1 for perfect predictions and 0 for useless ones.",
    "spearman": "The correlation is 1 for predictions in the order of the labels, and 0 for useless ones.",
}
_DECISION_RULES = {
    "svm": "A clip gets the class that wins the vote of the pairwise SVMs.",
    "posterior": "A clip gets the class with the highest calibrated posterior.",
}
_STRONG_CORRELATION = 0.3


def span(interval: Sequence[float], metric: Metric) -> Numbers:
    ends = list(map(metric.format, interval))
    return Numbers.of(" to ".join(ends), dict(zip(("low", "high"), map(float, ends), strict=False)))


def title_of(name: str) -> str:
    return _DETECTION_TITLES.get(name) or METRICS[name].title


def figure_with_interval(figures: Figures | Results, name: str) -> str:
    metric = METRICS.get(name) or METRICS["ccc" if name == "auc" else "uar"]  # for the number of digits
    value, interval = metric.format(figures.metrics[name]), span(figures.intervals[name], metric)
    return Numbers.of(f"{value} ({interval})", {"": float(value), **interval.parts})


def blocks_in_words(blocks: Sequence[str]) -> str:
    """
    >>> blocks_in_words(["layer4_mean", "layer4_std", "prosody"])
    'layer 4: mean, std; prosody'
    >>> blocks_in_words(["layer3_std", "layer4_std", "layer5_std"])
    'layers 3 to 5: std'
    """
    by_layer = pools_by_layer(blocks)
    layers = [f"layer {layer}: {', '.join(pools)}" for layer, pools in by_layer.items()]
    numbers, pools = list(by_layer), {", ".join(names) for names in by_layer.values()}
    if len(layers) > 1 and len(pools) == 1 and numbers == list(range(numbers[0], numbers[-1] + 1)):
        layers = [f"layers {numbers[0]} to {numbers[-1]}: {pools.pop()}"]
    if len(layers) > 2:
        return f"{len(blocks)} blocks"
    return "; ".join(layers + [name for name in blocks if not layer_and_pool(name)])


def choice_in_words(score: Score) -> str:
    """Only a system that every fold used is called by its blocks."""
    return "a selection, mostly " * bool(score.is_selection and score.blocks) + blocks_in_words(score.blocks)


def baseline_name(baseline: BaselineScore) -> str:
    kind = {None: "", False: " without frame layers", True: " with frame layers"}[baseline.frame_layers]
    if len(baseline.systems) == 1:
        return f"the {baseline.role} {baseline.systems[0]}{kind}"
    return f"the best {baseline.role}{kind}, selected on validation data"


def conclusion(results: Results) -> str:
    """What a terminal shows below the tables."""
    return "\n".join([" ".join(verdict(results)), method(results), *caveats(results)])


def verdict(results: Results) -> list[str]:
    """Sentences, of which the first has the score."""
    metric = METRICS[results.metric]
    subject = results.system
    if results.mixture:
        shares = (f"{name} in {folds} fold{'s' * (folds > 1)}" for name, folds in results.mixture.items())
        subject = f"A mixture of systems ({', '.join(shares)})"
    lead, speakers = results.lead, results.speaker_level
    figure = f"{metric.format(lead.score)} ({span(lead.interval, metric)})"
    decisions = (
        f", with one decision for each of {speakers.speakers} speakers" if speakers and _counts_differ(results) else ""
    )
    chance = f", {'above' if results.is_above_chance else 'not clearly above'} chance ({metric.format(results.chance)})"
    if results.recall and len(results.recall) == 1:
        title, chance = f"recall for {next(iter(results.recall))}", ", which is the only class that was tested"
    else:
        title = metric.title
    sentences = [
        f"{'Synthetic data: ' if results.synthetic else ''}{subject} scores a {title} of {figure} "
        f"on {_tested_on(results)}{decisions}{chance}."
    ]
    if results.classifier_range and results.label_range:
        theirs, ours = ("{:g} to {:g}".format(*own) for own in (results.classifier_range, results.label_range))
        sentences.append(
            f"The scales differ: the classifier's runs from {theirs}, and the labels from {ours}. "
            "So the CCC and the errors mean little; fit --init maps one scale to the other."
        )
    elif results.label_range:
        sentences.append("It predicts {}, which ranges from {:g} to {:g}.".format(results.target, *results.label_range))
    sentences += [*_confounds(results), _DEFINITIONS[results.metric], *_decisions(results), *_added_value(results)]
    sentences += [*_adaptation(results), *_learning_curve(results)]
    if results.by_corpus and results.corpus_pairs:
        mean = sum(results.by_corpus.values()) / len(results.by_corpus)
        sentences.append(f"The mean of the {len(results.by_corpus)} corpora's own scores is {metric.format(mean)}.")
    sentences += [_comparison(results, baseline, metric) for baseline in results.baselines]
    if results.fair_baseline:
        sentences.append("Only the second comparison gives both sides the same choice of layers and pooling functions.")
    if control := results.winning_control():
        sentences.append(f"The control {control.name} scores higher ({metric.format(control.score)}).")
    return sentences


def _tested_on(results: Results) -> str:
    if not results.unseen:
        return "these clips"
    if results.unseen != "clips":
        return f"unseen {results.unseen}"
    if results.stored_model == "given" and any(own.kind == "unchecked_speakers" for own in results.warnings):
        return "unseen clips, whose speakers were not checked"
    return "unseen clips, whose speakers may be in training"


def _counts_differ(results: Results) -> bool:
    """Whether the verdict counts speakers, while the comparisons count their clips."""
    return bool(results.speaker_level and results.speaker_level.speakers < results.data.scored)


def _confounds(results: Results) -> Iterator[str]:
    audit, metric = results.audit, METRICS[results.metric]
    if not audit:
        return
    if audit.confounds:
        names = listed([fact.name for fact in audit.confounds])
        yield f"This score may be misleading: the labels are confounded with {names}."
    if audit.finding or (audit.interval[0] > results.chance and not audit.has_clear_lead):
        relation = "the voice scores clearly higher" if audit.has_clear_lead else "the voice adds nothing clear to them"
        yield f"A model of only {audit.variables} scores {metric.format(audit.score)}, and {relation}."


def _decisions(results: Results) -> Iterator[str]:
    speakers = results.speaker_level
    if _counts_differ(results):
        score = f"{title_of(results.metric)} is {figure_with_interval(results, results.metric)}"
        yield f"With one decision for each of the {results.data.scored} clips, as in the table of systems, the {score}."
    figures, unit = (speakers, "speakers") if speakers else (results, "clips")
    if "auc" in figures.metrics:
        auc, sensitivity, specificity = (figure_with_interval(figures, name) for name in _DETECTION_TITLES)
        yield (
            f"In percent of the {unit}, the sensitivity for {results.positive} is {sensitivity}, and the specificity "
            f"is {specificity}. The area under the ROC curve (AUC) is {auc}."
        )


def _added_value(results: Results) -> Iterator[str]:
    if added := results.added_value:
        metric, columns = METRICS[results.metric], listed(added.columns)
        yield (
            f"The voice adds {'' if results.voice_adds else 'nothing clear '}to {columns}: the score is "
            f"{metric.format(added.alone)} without it and {metric.format(added.with_voice)} with it, a difference of "
            f"{metric.format(added.difference)} ({span(added.interval, metric)}) over {added.unit}."
        )


def _adaptation(results: Results) -> Iterator[str]:
    if found := results.adaptation:
        metric, used = METRICS[results.metric], sum(bool(fold.trust) for fold in results.choices)
        yield (
            f"On the same clips, {found.classifier} alone scores {metric.format(found.start)}, and your labels alone "
            f"{metric.format(found.alone)}. Of the {len(results.choices)} fold(s), {used} used {found.classifier}."
        )


def _learning_curve(results: Results) -> Iterator[str]:
    metric = METRICS[results.metric]
    if results.learning_curve == []:
        yield "There are too few training clips for a learning curve."
    for half in (point for point in results.learning_curve or [] if point.share == 0.5):
        what = "speakers" if half.fewer == "speakers" else "clips of the same speakers"
        outlook = "would probably help" if half.gain_interval[0] > 0 else "may or may not help"
        yield (
            f"Going from half of the training {half.fewer} to all gained {metric.format(results.score - half.score)} "
            f"({span(half.gain_interval, metric)}), so more {what} {outlook}."
        )


def _comparison(results: Results, baseline: BaselineScore, metric: Metric) -> str:
    test, name, score = baseline.paired, baseline_name(baseline), metric.format(baseline.score)
    if test.smallest_p_value >= SIGNIFICANCE:
        units = f"{results.bootstrap.units} {results.bootstrap.over}"
        return f"For comparison, {name} ({score}) was tested too, but {units} cannot give p < {SIGNIFICANCE:.2f}."
    relation = "above" if test.difference > 0 else "below"
    if test.p_value >= SIGNIFICANCE:
        relation = "not clearly different from"
    p_value = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
    subject = "The score of the clips" if _counts_differ(results) else "The score"
    return f"{subject} is {relation} {name} ({score}, {p_value}), by a paired test."


def caveats(results: Results) -> list[str]:
    """What the settings and the kind of data mean for the score."""
    notes = []
    if results.synthetic:
        notes.append("Synthetic data shows that the software works, not that the method does.")
    if results.scaling_speakers:
        notes.append("Vectors were standardised per speaker, test speakers included.")
    if results.scaling_speakers == "clustered":
        notes.append("Clips without a speaker were assigned to speakers by clustering.")
    if results.settings["scale"] == "corpus":
        notes.append("Vectors were standardised per corpus, the test corpus included (--scale corpus).")
    if results.stored_model == "refitted" and results.protocol.startswith("train"):
        split = "dev" if results.protocol.startswith("train to dev") else "test"
        notes.append(f"The stored classifier also learned from the {split} split, so do not test it on those clips.")
    if results.bootstrap.over != "speakers":
        notes.append(
            f"The intervals treat {results.bootstrap.over} as independent, so they may be too narrow for new speakers."
        )
    return notes


def method(results: Results) -> str:
    sentences = [
        f"{results.data.scored} of {results.data.clips} clips were scored ({results.protocol}).",
        f"{results.data.copies} are perturbed copies, which are not scored." if results.data.copies else "",
        _decision_rule(results) if results.classes else "",
        "Training also used degraded copies of the clips." if any(fold.augmented for fold in results.choices) else "",
        f"Ranges are {results.bootstrap.confidence:.0%} confidence intervals over {results.bootstrap.over}.",
    ]
    return " ".join(filter(None, sentences))


def _decision_rule(results: Results) -> str:
    if results.settings["decision"] in _DECISION_RULES:
        return _DECISION_RULES[results.settings["decision"]]
    sensitivity, rule = results.settings["sensitivity"], f"A clip is called {results.positive} if its posterior reaches"
    if results.stored_model == "given":
        return f"{rule} the classifier's threshold, {results.choices[0].threshold:.3f}."
    aim = f"for a sensitivity of {100 * sensitivity:g}%" if sensitivity else "so that sensitivity equals specificity"
    return f"{rule} a threshold, which was set on training speakers {aim}."


def audit_summary(results: Results) -> str:
    audit = results.audit
    if not audit:
        return "No confound audit was made, because it was turned off, or there was no audio or column that varies."
    confounds, cues = ([fact.name for fact in facts] for facts in (audit.confounds, audit.named(CUE)))
    together = [*_confounds(results)][bool(confounds) :]
    if confounds:
        sentences = [f"The labels are confounded with: {listed(confounds)}.", *together]
    elif together:
        sentences = ["No single variable explains the result.", *together]
    else:
        sentences = ["No confound was found."]
        if audit.interval[0] > results.chance:
            sentences.append("Together the variables beat chance, but the voice scores clearly higher.")
    if cues:
        sentences.append(f"The labels also differ in {listed(cues)}, but mostly as the voice does, so that is a cue.")
    if not any(fact.of_recording for fact in audit.facts):
        sentences.append("The audio was not at hand, so only columns were audited.")
    return " ".join(sentences)


def explanation_summary(results: Results) -> str:
    explanation, metric = results.explanation, METRICS[results.metric]
    if not explanation:
        return ""
    strengths = {m.title.partition(" (")[0]: max(map(abs, m.with_scores.values())) for m in explanation.measures}
    absent = [m.title.partition(" (")[0] for m in explanation.measures if not m.clips]
    strong = sorted((name for name in strengths if strengths[name] >= _STRONG_CORRELATION), key=lambda n: -strengths[n])
    return (
        f"On {explanation.clips} test clips, {len(strengths) - len(absent)} acoustic measures of the voice explain "
        f"{explanation.explained:.0f}% of the variance of the classifier's scores. "
        + (f"The scores correlate most with {listed(strong[:3])}. " if strong else "No measure stands out. ")
        + f"A linear model of the measures alone scores a {metric.title} of {metric.format(explanation.score)} "
        f"({span(explanation.interval, metric)}). These are associations, and do not show what the classifier uses."
        + (f" No clip has a {listed(absent)}: held vowels lack syllables, and whispers pitch." if absent else "")
    )
