"""Stage 7: the tables of RESULTS.md, from the studies and the networks' records."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from pyparaling.nnet.stored import open_network
from pyparaling.runtime.arrays import Json


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (header, ["---", *["--:"] * (len(header) - 1)], *rows):
        print("|", " | ".join(row), "|")
    print()


def with_interval(value: float, interval: Sequence[float]) -> str:
    return f"{value:.1f} ({interval[0]:.1f} to {interval[1]:.1f})"


def comparison(results: Json) -> list[str]:
    """The hybrid's score, then each x-vector system's, and then the hybrid's leads."""
    if "fair_baseline" not in results:
        raise click.ClickException("the vectors lack the x-vector itself; remove --layers from conf/embed.conf")
    baselines = [results["baseline"], results["fair_baseline"]]
    scores = [with_interval(own["score"], own["interval"]) for own in (results, *baselines)]
    return scores + [with_interval(own["paired"]["difference"], own["paired"]["interval"]) for own in baselines]


def training(folder: Path) -> list[str]:
    record = open_network(folder).record
    facts, verification = record["training"], record.get("verification")
    ends = [next(own[name] for name in own if name != "epoch") for own in facts["history"][-2:]]
    sizes = [f"{facts['hours']:.1f}", f"{facts['epochs']:g}", f"{facts['cpu_seconds']:.0f}"]
    rate = f"{verification['equal_error_rate']:.1f}" if verification else ""
    return [*sizes, ", ".join(f"{value:.3g}" for value in ends), rate]


@click.command()
@click.argument("exp", type=click.Path(exists=True, path_type=Path))
@click.argument("corpora", nargs=-1)
@click.option("--variants", default="")
def main(exp: Path, corpora: tuple[str, ...], variants: str) -> None:
    trainings = ["all", *filter(None, variants.split(","))]
    studies = {
        (corpus, name): json.loads((exp / corpus / f"study_{name}".removesuffix("_all") / "results.json").read_bytes())
        for corpus in corpora
        for name in (*trainings, "shipped")
    }
    header = ["Corpus", "Training", "Hybrid", "X-vector", "X-vector's layers", "Lead over the x-vector", "Fair lead"]
    print_table(header, [[*key, *comparison(results)] for key, results in studies.items()])

    systems: dict[str, list[str]] = {}
    for corpus in corpora:
        for own in studies[corpus, "all"]["systems"]:
            systems.setdefault(own["name"], []).append(with_interval(own["score"], own["interval"]))
    print_table(["System", *corpora], [[name, *scores] for name, scores in systems.items()])

    records = [path for name in trainings for path in sorted((exp / name).glob("**/model.json"))]
    header = ["Network", "Hours", "Epochs", "CPU seconds", "Last frame accuracies or training losses", "EER"]
    print_table(header, [[str(path.parent.relative_to(exp)), *training(path.parent)] for path in records])


if __name__ == "__main__":
    main()
