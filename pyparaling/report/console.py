"""The result, for a terminal."""

from pyparaling.base.stored import Json
from pyparaling.report.tables import result_tables
from pyparaling.report.wording import caveats, method, verdict

_PRINTED = ("systems", "aggregations", "seeds", "confusion", "scores")


def summary(results: Json) -> str:
    tables = {table.name: table.plain() for table in result_tables(results)}
    closing = "\n".join([verdict(results), method(results), *caveats(results)])
    return "\n\n".join([*(tables[name] for name in _PRINTED if name in tables), closing])
