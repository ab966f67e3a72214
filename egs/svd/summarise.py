"""Stage 6: the tables of RESULTS.md, from each stage's results.json."""

from collections.abc import Sequence
from pathlib import Path

import click

from pyparaling.report.files import read_results
from pyparaling.scoring.results import Results


def ranged(value: float, interval: Sequence[float], digits: int = 1) -> str:
    return f"{value:.{digits}f} ({interval[0]:.{digits}f} to {interval[1]:.{digits}f})"


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = (f"| {' | '.join(row)} |" for row in (header, ["---", *["--:"] * (len(header) - 1)], *rows))
    print(f"## {title}\n", *lines, "", sep="\n")


def audit_column(results: Results) -> dict[str, str]:
    audit, added = results.audit, results.added_value
    if not audit or not results.subgroups:
        raise click.ClickException("the results lack the audit of sex and age; keep --by=sex,age in conf/score.conf")
    facts = {fact.name: fact for fact in audit.facts}
    return {
        "speakers": str(results.data.speakers),
        "median age of patients, and of healthy speakers": ", ".join(facts["age"].typical.values()),
        "UAR of compact-v2": ranged(results.score, results.interval),
        **{f"UAR of {n} alone": ranged(facts[n].score or 0, facts[n].interval or ()) for n in ("age", "level")},
        "what the voice adds to sex and age": ranged(added.difference, added.interval)
        if added
        else "they tell nothing",
        "confounds that the audit names": ", ".join(fact.name for fact in audit.confounds) or "none",
    }


@click.command()
@click.argument("exp", type=click.Path(exists=True, path_type=Path))
@click.argument("names", nargs=-1)
def main(exp: Path, names: tuple[str, ...]) -> None:
    study, others = read_results(exp / "study"), {name: read_results(exp / name) for name in names}
    rows = [[study.system, ranged(study.score, study.interval), ""]]
    for name, own in zip(("the x-vector alone", "with its frame layers"), study.baselines, strict=True):
        lead = ranged(own.paired.difference, own.paired.interval)
        rows.append([f"xvector-v1, {name}", ranged(own.score, own.interval), lead])
    rows += [[own.system, ranged(own.score, own.interval), ""] for own in others.values()]
    print_table("Paired speakers", ["System", "UAR", "The hybrid's lead"], rows)

    paired, unpaired = audit_column(others["compact-v2"]), audit_column(read_results(exp / "unpaired"))
    print_table("The audit", ["", "Paired", "Unpaired"], [[name, paired[name], unpaired[name]] for name in paired])

    if ranking := others["praat"].features:
        rows = [[own.name, ranged(own.score, own.interval, 2)] for own in ranking.features]
        print_table("Praat's measures", ["Measure", f"AUC for {ranking.features[0].label}"], rows)


if __name__ == "__main__":
    main()
