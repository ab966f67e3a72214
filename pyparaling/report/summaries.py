"""The tables that `summarize fit` and `summarize score` print."""

from pyparaling.base.stored import Json
from pyparaling.report.tables import ReportTable

_HEADINGS = {
    "precision": "precision",
    "recall": "recall",
    "f": "F",
    "auc": "ROC AUC",
    "kept": "share kept",
    "time_kept": "time kept",
    "time_recall": "time recall",
    "rouge1": "ROUGE-1",
    "rouge2": "ROUGE-2",
}
_OF_SENTENCES = ("precision", "recall", "f", "auc", "kept", "time_kept")


def score_table(result: Json) -> ReportTable:
    """Tabulate the measures that count sentences."""
    rows = [[name, *(_cell(row[key]) for key in _OF_SENTENCES)] for name, row in result["systems"].items()]
    title = f"{result['sentences']} sentences of {result['documents']} document(s)"
    if result["documents"] > 1:
        title += "; 95% intervals over documents"
    return ReportTable("summary", title, ["system", *(_HEADINGS[key] for key in _OF_SENTENCES)], rows)


def recovery_table(result: Json, title: str = "Share of the reference summaries that is recovered") -> ReportTable:
    """Tabulate the recall of time and, if the sentences have text, of words."""
    keys = [key for key in result["lead"] if key not in _OF_SENTENCES]
    rows = [[name, *(_cell(row[key]) for key in keys)] for name, row in result["systems"].items()]
    rows.append([f"lead of {rows[0][0]} over the longest", *(_signed_cell(result["lead"][key]) for key in keys)])
    return ReportTable("recovered", title, ["system", *(_HEADINGS[key] for key in keys)], rows)


def held_out_tables(record: Json) -> list[ReportTable]:
    """Tabulate a summariser's candidates and, if `fit` had a budget, the fill rules."""
    rows = []
    for inputs, candidates in record["held_out"].items():
        for candidate in candidates:
            is_chosen = record["designs"][inputs].items() <= candidate.items()
            settings = [str(candidate["bins"]), f"{candidate['memory']:g}"]
            figures = [f"{candidate[key]:.3f}" for key in ("f", "auc", "kept")]
            rows.append([inputs, candidate["kind"], "chosen" if is_chosen else "", *settings, *figures])
    header = ["features", "model", "", "bins", "transition weight", "F", "ROC AUC", "share kept"]
    tables = [ReportTable("held_out", "The candidates, scored on held-out documents", header, rows, labels=3)]
    for inputs, result in record.get("fill_rules", {}).items():
        tables.append(recovery_table(result, f"Share of the held-out summaries that the budget recovers, by {inputs}"))
    return tables


def _cell(figure: Json) -> str:
    bounds = " ({:.2f}-{:.2f})".format(*figure["interval"]) if figure["interval"] else ""
    return f"{figure['score']:.3f}{bounds}"


def _signed_cell(figure: Json) -> str:
    bounds = " ({:+.3f} to {:+.3f})".format(*figure["interval"]) if figure["interval"] else ""
    return f"{figure['score']:+.3f}{bounds}"
