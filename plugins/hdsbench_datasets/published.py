"""The accuracies that papers report for the built-in models. docs/accuracy.md cites them.

Results for Cornell predate the correction of its files, and so are listed under cornell-2021.
"""

import csv
from functools import cache
from importlib.resources import files

from hdsbench import Published


def get_published_results(dataset: str) -> list[Published]:
    rows = (row for row in _read_rows() if row["dataset"] == dataset)
    return [
        Published.model_validate(
            {key: value for key, value in row.items() if value and key != "dataset"}
        )
        for row in rows
    ]


@cache
def _read_rows() -> list[dict[str, str]]:
    lines = files(__package__).joinpath("published.csv").read_text("utf-8").splitlines()
    return list(csv.DictReader(lines))
