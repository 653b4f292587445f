"""`Findings`: a study's tables and figure."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from hdsbench.report.dataframes import to_csv
from hdsbench.results.store import write_atomically

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # User-defined names may contain $.
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "savefig.dpi": 150,
}


@dataclass(frozen=True, eq=False)
class Findings:
    """The result of a study, which its `conduct` function returns.

    Attributes:
        table: The main table, written to `STUDY.csv`.
        figure: The Matplotlib figure, written to `STUDY.png` and `STUDY.pdf`.
        more_tables: Additional tables by name, each written to `STUDY-NAME.csv`.
    """

    table: pd.DataFrame
    figure: Figure
    more_tables: Mapping[str, pd.DataFrame] | None = None

    def write(self, directory: Path, name: str) -> list[Path]:
        directory.mkdir(parents=True, exist_ok=True)
        tables = {f"{name}-{key}": table for key, table in (self.more_tables or {}).items()}
        paths = []
        for stem, table in ({name: self.table} | tables).items():
            paths.append(directory / f"{stem}.csv")
            write_atomically(paths[-1], to_csv(table))
        for suffix in ("png", "pdf"):
            paths.append(directory / f"{name}.{suffix}")
            self.figure.savefig(paths[-1])
        return paths
