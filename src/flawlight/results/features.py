"""A result's table of features."""

import polars as pl

from flawlight.volumes.verdicts.judging import Verdict

_COLUMNS = {"name": str, "characteristic": str, "value": float, "low": float, "high": float, "outcome": str}
_COLUMNS |= {"number": int, "part": int, "nominal": float, "lower_limit": float, "upper_limit": float}
_COLUMNS |= {"face": str, "to": str, "doubt": str}


def feature_table(verdict: Verdict | None) -> pl.DataFrame:
    """Return a row for each characteristic of each feature in a `verdict`. Every part has the same numbers."""
    checks = [check for check in (verdict.checks if verdict else ()) if "feature" in check.settings]
    rows = [
        vars(one)
        | one.settings
        | {"name": one.settings["feature"], "characteristic": one.rule, "doubt": one.doubt or None}
        for one in checks
    ]
    table = pl.DataFrame([{name: row.get(name) for name in _COLUMNS} for row in rows], _COLUMNS)
    return table.with_columns(number=pl.int_range(1, pl.len() + 1).over("part"))
