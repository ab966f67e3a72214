"""Stage 5: RESULTS.md, from the results on unseen speakers and on unseen sites."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from pyparaling.report.files import read_results
from pyparaling.scoring.metrics import Bounds
from pyparaling.scoring.results import Results

TITLES = {"praat": "Praat's voice measures", "opensmile:eGeMAPSv02": "openSMILE's eGeMAPS"}
Column = dict[str, str]  # by the title of each row


def figure(value: float | None, interval: Bounds | None) -> str:
    return "" if value is None or interval is None else f"{value:.2f} ({interval[0]:.2f} to {interval[1]:.2f})"


def systems(results: Results) -> Column:
    column = {
        TITLES.get(own.name) or f"`{own.model['name']}`": figure(own.score, own.interval) for own in results.systems
    }
    if results.baseline:
        lead = results.baseline.paired
        column["the network's lead over the best baseline"] = figure(lead.difference, lead.interval)
    return column


def clinicians(results: Results) -> Column:
    if not (raters := results.raters):
        return {}
    return {
        "a single clinician": figure(raters.human, raters.human_interval),
        "the network": figure(raters.model, raters.model_interval),
        "the network's lead over a clinician": figure(raters.difference, raters.interval),
    }


def agreement(results: Results) -> Column:
    raters = results.raters
    return {"the clinicians' agreement (alpha)": figure(raters.alpha, raters.alpha_interval)} if raters else {}


def age(results: Results) -> Column:
    added, audit = results.added_value, results.audit
    if not added:
        return {}
    return {
        "age alone": figure(added.alone, added.alone_interval),
        "age with the voice": figure(added.with_voice, added.with_voice_interval),
        "what the voice adds": figure(added.difference, added.interval),
        "age and the recording conditions, without the voice": figure(audit.score, audit.interval) if audit else "",
    }


def print_section(title: str, text: str, columns: Mapping[str, Column]) -> None:
    names = dict.fromkeys(name for column in columns.values() for name in column)
    rows: list[Sequence[str]] = [["", *columns], ["---", *["--:"] * len(columns)]]
    rows += [[name, *(column.get(name, "") for column in columns.values())] for name in names]
    print(f"\n## {title}\n\n{text}\n", *(f"| {' | '.join(row)} |" for row in rows), sep="\n")


def by_scale(folder: Path) -> dict[str, Results]:
    """The scale that the clinicians agree on most comes first."""
    found = [read_results(path.parent) for path in sorted(folder.glob("**/results.json"))]
    return {str(own.target): own for own in sorted(found, key=lambda own: -own.raters.alpha if own.raters else 0)}


@click.command()
@click.argument("speakers", type=click.Path(exists=True, path_type=Path))
@click.argument("sites", type=click.Path(exists=True, path_type=Path))
def main(speakers: Path, sites: Path) -> None:
    unseen, elsewhere = by_scale(speakers), by_scale(sites)
    first = next(iter(unseen.values()))
    print(
        f"# Results of the pvqd recipe\n\nThe recipe wrote this page, from the recordings of {first.data.speakers} "
        f"speakers. Scores are {first.main.title}, and ranges are 95% confidence intervals over speakers.\n"
        "[The README](README.md#how-to-read-the-results) says how to read them."
    )
    print_section(
        "Unseen speakers",
        f"The target is the clinicians' mean rating ({first.protocol}).",
        {scale: systems(own) for scale, own in unseen.items()},
    )
    print_section(
        "Against a clinician",
        "Here the target is the mean rating of the other clinicians, for both sides. The folds are the same.",
        {scale: clinicians(own) | agreement(own) for scale, own in unseen.items()},
    )
    print_section(
        "What the voice adds to age",
        "The target is the mean rating again, in the same folds.",
        {scale: age(own) for scale, own in unseen.items()},
    )
    print_section(
        "Unseen sites",
        "Each site was tested on a regressor that had learned from the others. The predictions were then pooled.",
        {scale: systems(own) | dict(list(clinicians(own).items())[-1:]) for scale, own in elsewhere.items()},
    )


if __name__ == "__main__":
    main()
