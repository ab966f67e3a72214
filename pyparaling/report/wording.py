"""Results in words: figures, choices, the method and its caveats."""

from collections.abc import Sequence

from pyparaling.embed.blocks import layer_and_pool, pools_by_layer
from pyparaling.report.tables import Numbers
from pyparaling.scoring.metrics import METRICS, Metric
from pyparaling.scoring.results import BaselineScore, Figures, Results, Score

_DETECTION_TITLES = {"auc": "ROC AUC", "sensitivity": "sensitivity", "specificity": "specificity"}
_DEFINITIONS = {
    "uar": "UAR is the unweighted average recall: the percentage that is right in a class, averaged over classes.",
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
        "It predicts {}, which ranges from {:g} to {:g}.".format(results.target, *results.label_range)
        if results.label_range
        else "",
        _DEFINITIONS[results.metric],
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
