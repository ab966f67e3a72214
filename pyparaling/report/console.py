"""The results, for a terminal."""

from pyparaling.classify.results import Results
from pyparaling.report.result_tables import result_tables
from pyparaling.report.wording import caveats, method, verdict

_PRINTED = (
    "systems",
    "aggregations",
    "seeds",
    "confusion",
    "scores",
    "conditions",
    "levels",
    "subgroups",
    "added_value",
    "corpora",
    "corpus_pairs",
)


def summary(results: Results) -> str:
    tables = {table.name: table.plain() for table in result_tables(results)}
    closing = "\n".join([" ".join(verdict(results)), method(results), *caveats(results)])
    return "\n\n".join([*(tables[name] for name in _PRINTED if name in tables), closing])
