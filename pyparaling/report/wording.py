"""Results in words: figures, choices, the method and its caveats."""

from collections.abc import Sequence

from pyparaling.embed.blocks import layer_and_pool, pools_by_layer
from pyparaling.report.tables import Numbers
from pyparaling.runtime.errors import listed
from pyparaling.scoring.metrics import METRICS, UAR, Metric
from pyparaling.scoring.results import BaselineScore, Figures, FoldChoice, FusionScore, Results, Score

CHOSEN_ON = {"dev": "on the dev split", "inner folds": "in inner folds of the training clips"}
SCORED_ON = {"test": "the test split", "dev": "the dev split", "folds": "the test folds"}
_BLOCK_WORDS = {"utterance": "the utterance vector"}
_DEFINITIONS = {
    "uar": "UAR is the unweighted average recall: the percentage that is right in a class, averaged over classes.",
    "accuracy": "Accuracy is the percentage that is right. Chance is the share of the largest class.",
    "f1": "Macro F1 is the harmonic mean of a class's precision and recall, in percent, averaged over classes.",
    "auc": "The ROC AUC is 1 if the scores keep the two sides apart, and 0.5 for useless ones.",
    "mae": "The mean absolute error is in the units of the labels. Chance is that of always answering their median.",
    "pearson": "The correlation is 1 for predictions that lie on a line with the labels, and 0 for useless ones.",
    "ccc": "CCC, the concordance correlation coefficient, is 1 for perfect predictions and 0 for useless ones.",
    "spearman": "The correlation is 1 for predictions in the order of the labels, and 0 for useless ones.",
}
_DECISION_RULES = {
    "svm": "A clip gets the class that wins the vote of the pairwise SVMs.",
    "posterior": "A clip gets the class with the highest calibrated posterior.",
}


def span(interval: Sequence[float], metric: Metric) -> Numbers:
    ends = list(map(metric.format, interval))
    return Numbers.of(" to ".join(ends), dict(zip(("low", "high"), map(float, ends), strict=False)))


def title_of(name: str) -> str:
    return METRICS[name].title if name in METRICS else name


def figure_with_interval(figures: Figures | Results, name: str) -> str:
    metric = METRICS.get(name, UAR)  # for the number of digits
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
    return "; ".join(layers + [_BLOCK_WORDS.get(name, name) for name in blocks if not layer_and_pool(name)])


def choice_in_words(score: Score) -> str:
    """Only a system that every fold used is called by its blocks."""
    words = members_in_words(score.scored_members) if isinstance(score, FusionScore) else blocks_in_words(score.blocks)
    return "a selection, mostly " * bool(score.is_selection and words) + words


def members_in_words(members: Sequence[str]) -> str:
    return listed(members) + " alone" * (len(members) == 1)


def system_in_words(choice: FoldChoice) -> str:
    if choice.members:
        return f"the fusion of {listed(choice.members)}"
    return f"{choice.system} ({blocks_in_words(choice.blocks)})" if pools_by_layer(choice.blocks) else choice.system


def score_columns(results: Results) -> tuple[str, str]:
    """The headings of the score that made the choices, and of the score on clips that no choice has seen."""
    return results.chosen_on, "dev" if results.scored_on == "dev" else "test"


def scored_clips(results: Results) -> str:
    """A stored classifier is tested on all of DATA, whatever its splits."""
    return "the clips given" if results.stored_model == "given" else SCORED_ON[results.scored_on]


def baseline_name(baseline: BaselineScore) -> str:
    kind = {None: "", False: " without frame layers", True: " with frame layers"}[baseline.frame_layers]
    if len(baseline.systems) == 1:
        return f"the {baseline.role} {baseline.systems[0]}{kind}"
    return f"the best {baseline.role}{kind} on validation data"


def caveats(results: Results) -> list[str]:
    """What the settings and the kind of data mean for the score."""
    notes = []
    if results.synthetic:
        notes.append("Synthetic data shows that the software works, not that the method does.")
    if results.classifier_range and results.label_range:
        theirs, ours = ("{:g} to {:g}".format(*own) for own in (results.classifier_range, results.label_range))
        notes.append(f"The scales differ ({theirs}, against your {ours}), so the CCC and the errors mean little.")
    if results.scaling_speakers:
        notes.append("Vectors were standardised per speaker, test speakers included.")
    if results.scaling_speakers == "clustered":
        notes.append("Clips without a speaker were assigned to speakers by clustering.")
    if results.settings["scale"] == "corpus":
        notes.append("Vectors were standardised per corpus, the test corpus included (--scale corpus).")
    if results.stored_model == "refitted" and results.scored_on != "folds":
        notes.append(f"The stored classifier also learned from {scored_clips(results)}, so do not score it there.")
    if results.bootstrap.over != "speakers":
        notes.append(
            f"The intervals treat {results.bootstrap.over} as independent, so they may be too narrow for new speakers."
        )
    return notes


def method(results: Results) -> str:
    sentences = [
        "It predicts {}, which ranges from {:g} to {:g}.".format(results.target, *results.label_range)
        if results.label_range
        else "",
        _DEFINITIONS[results.metric],
        f"{results.data.scored} of {results.data.clips} clips were scored ({results.protocol}).",
        f"{results.data.copies} are perturbed copies, which are not scored." if results.data.copies else "",
        _decision_rule(results) if results.classes else "",
        _stored_thresholds(results),
        "A fusion is the mean of its members' answers." if results.fusion else "",
        "Training also used degraded copies of the clips." if any(fold.augmented for fold in results.choices) else "",
        f"Ranges are {results.bootstrap.confidence:.0%} confidence intervals over {results.bootstrap.over}.",
    ]
    return " ".join(filter(None, sentences))


def _decision_rule(results: Results) -> str:
    by_size = results.metric in ("accuracy", "f1")
    if results.settings["decision"] in _DECISION_RULES:
        lean = " The posteriors lean to the large classes as far as validation chose." * by_size
        return _DECISION_RULES[results.settings["decision"]] + lean
    sensitivity, rule = results.settings["sensitivity"], f"A clip is called {results.positive} if its posterior reaches"
    if results.stored_model == "given":
        return f"{rule} a threshold."
    aim = f"for the best {results.main.title}" if by_size else "so that sensitivity equals specificity"
    aim = f"for a sensitivity of {100 * sensitivity:g}%" if sensitivity else aim
    return f"{rule} a threshold, which was set on training speakers {aim}."


def _stored_thresholds(results: Results) -> str:
    stored, level = results.choices[0] if results.stored_model == "given" else results.stored, results.speaker_level
    if not stored or stored.threshold is None:
        return ""
    group = f", and {stored.speaker_threshold:.3f} for the mean of a {level.unit[:-1]}'s clips" if level else ""
    return f"The stored classifier's threshold is {stored.threshold:.3f} for a clip{group}."
