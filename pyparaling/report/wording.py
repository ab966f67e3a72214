"""Results in words."""

from collections.abc import Sequence

from pyparaling.base.stored import Json
from pyparaling.embed.blocks import layer_and_pool, pools_by_layer

_SIGNIFICANT = 0.05
METRIC_NAMES = {
    "uar": "UAR",
    "ccc": "CCC",
    "spearman": "Spearman",
    "pearson": "Pearson",
    "mae": "mean absolute error",
}


def number(value: float, metric: str) -> str:
    return f"{value:.1f}" if metric == "uar" else f"{value:.3f}"


def span(interval: Sequence[float], metric: str) -> str:
    return " to ".join(number(bound, metric) for bound in interval)


def blocks_in_words(blocks: Sequence[str]) -> str:
    """
    >>> blocks_in_words(["layer4_mean", "layer4_std", "prosody"])
    'layer 4: mean, std; prosody'
    >>> blocks_in_words(["layer3_std", "layer4_std", "layer5_std"])
    'layers 3 to 5: std'
    """
    by_layer = pools_by_layer(blocks)
    layers = [f"layer {layer}: {', '.join(pools)}" for layer, pools in by_layer.items()]
    numbers, pools = list(by_layer), {", ".join(own) for own in by_layer.values()}
    if len(layers) > 1 and len(pools) == 1 and numbers == list(range(numbers[0], numbers[-1] + 1)):
        layers = [f"layers {numbers[0]} to {numbers[-1]}: {pools.pop()}"]
    if len(layers) > 2:
        return f"{len(blocks)} blocks"
    return "; ".join(layers + [name for name in blocks if not layer_and_pool(name)])


def baseline_name(baseline: Json) -> str:
    """Never "the best": each fold chooses without its test clips, and may choose worse than any one system.

    >>> baseline_name({"role": "control", "systems": ["untrained", "fbank"]})
    'the control that dev chose'
    """
    names, role = baseline["systems"], baseline["role"]
    return f"the {role} {names[0]}" if len(names) == 1 else f"the {role} that dev chose"


def verdict(results: Json) -> str:
    metric, baseline = results["metric"], results["baseline"]
    low, chance = results["interval"][0], results["chance"]
    whom = "unseen speakers" if results["speaker_independent"] else "unseen clips"
    sentence = (
        f"{results['system']} scores a {METRIC_NAMES[metric]} of {number(results['score'], metric)} "
        f"({span(results['interval'], metric)}) on {whom}, "
        f"{'above' if low > chance else 'not clearly above'} chance ({number(chance, metric)})"
    )
    if baseline:
        difference, p_value = baseline["paired"]["difference"], baseline["paired"]["p_value"]
        relation = "not clearly different from" if p_value >= _SIGNIFICANT else "above" if difference > 0 else "below"
        chance_of = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
        sentence += f" and {relation} {baseline_name(baseline)} ({number(baseline['score'], metric)}, {chance_of})"
    return ("Synthetic data: " if results["synthetic"] else "") + sentence + "."


def caveats(results: Json) -> list[str]:
    notes = {
        "Synthetic data shows that the plumbing works, not that the method does.": results["synthetic"],
        "The speakers are not all known, so the score may not be speaker-independent.": not results[
            "speaker_independent"
        ],
        "Vectors were standardised per speaker, test speakers included.": results["scaling_speakers"],
        "Speakers that the data withholds were found by clustering.": results["scaling_speakers"] == "clustered",
        "Intervals resample clips, not speakers, and are too narrow.": results["bootstrap"]["over"] == "clips",
    }
    return [note for note, applies in notes.items() if applies]


def method(results: Json) -> str:
    data, bootstrap = results["data"], results["bootstrap"]
    return (
        f"{data['scored']} of {data['clips']} clips scored; {results['protocol']}; "
        f"{bootstrap['confidence']:.0%} intervals by bootstrap over {bootstrap['over']}."
    )
