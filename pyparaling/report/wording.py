"""Results in words."""

from collections.abc import Sequence

from pyparaling.classify.metrics import METRICS, Metric
from pyparaling.classify.results import BaselineScore, Results
from pyparaling.classify.statistics import SIGNIFICANCE
from pyparaling.embed.blocks import layer_and_pool, pools_by_layer

_DEFINITIONS = {
    "uar": "UAR, the unweighted average recall, is the mean of the classes' recalls, in percent.",
    "ccc": "CCC, the concordance correlation coefficient, is 1 for perfect predictions and 0 for useless ones.",
}
_DECISION_RULES = {
    "svm": "A clip gets the class that wins the vote of the pairwise SVMs.",
    "posterior": "A clip gets the class with the highest calibrated posterior.",
}


def span(interval: Sequence[float], metric: Metric) -> str:
    return " to ".join(map(metric.format, interval))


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


def baseline_name(baseline: BaselineScore) -> str:
    if len(baseline.systems) == 1:
        return f"the {baseline.role} {baseline.systems[0]}"
    return f"the best {baseline.role}, selected on validation data"


def verdict(results: Results) -> list[str]:
    """Sentences, of which the first has the score."""
    metric = METRICS[results.metric]
    subject = results.system
    if results.mixture:
        shares = (f"{name} in {folds} fold{'s' * (folds > 1)}" for name, folds in results.mixture.items())
        subject = f"A mixture of systems ({', '.join(shares)})"
    sentences = [
        f"{'Synthetic data: ' if results.synthetic else ''}{subject} scores a {metric.title} of "
        f"{metric.format(results.score)} ({span(results.interval, metric)}) "
        f"on unseen {'speakers' if results.speaker_independent else 'clips'}, "
        f"{'above' if results.interval[0] > results.chance + 1e-9 else 'not clearly above'} "
        f"chance ({metric.format(results.chance)})."
    ]
    if results.baseline:
        sentences.append(_comparison(results, results.baseline, metric))
    if control := results.winning_control():
        sentences.append(f"The control {control.name} scores higher ({metric.format(control.score)}).")
    return sentences


def _comparison(results: Results, baseline: BaselineScore, metric: Metric) -> str:
    test, name, score = baseline.paired, baseline_name(baseline), metric.format(baseline.score)
    if test.smallest_p_value >= SIGNIFICANCE:
        units = f"{results.bootstrap.units} {results.bootstrap.over}"
        return f"For comparison, {name} ({score}) was tested too, but {units} cannot give p < {SIGNIFICANCE:.2f}."
    relation = "above" if test.difference > 0 else "below"
    if test.p_value >= SIGNIFICANCE:
        relation = "not clearly different from"
    return f"It is {relation} {name} ({score}, {'p < 0.001' if test.p_value < 0.001 else f'p = {test.p_value:.3f}'})."


def caveats(results: Results) -> list[str]:
    """What the settings and the kind of data mean for the score."""
    notes = []
    if results.synthetic:
        notes.append("Synthetic data shows that the software works, not that the method does.")
    if results.scaling_speakers:
        notes.append("Vectors were standardised per speaker, test speakers included.")
    if results.scaling_speakers == "clustered":
        notes.append("Clips without a speaker were assigned to speakers by clustering.")
    if results.bootstrap.over == "clips":
        notes.append("The intervals treat clips as independent, so they are too narrow for new speakers.")
    return notes


def method(results: Results) -> str:
    sentences = [
        f"{results.data.scored} of {results.data.clips} clips were scored ({results.protocol}).",
        _DECISION_RULES[results.settings["decision"]] if results.classes else "",
        "Training also used degraded copies of the clips." if any(fold.augmented for fold in results.choices) else "",
        _DEFINITIONS.get(results.metric, ""),
        f"Ranges are {results.bootstrap.confidence:.0%} confidence intervals, "
        f"by the {results.bootstrap.method} over {results.bootstrap.over}.",
    ]
    return " ".join(filter(None, sentences))
