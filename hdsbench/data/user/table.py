"""The `Table` interface, and its implementation for DataFrames and Parquet files."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NoReturn

import pandas as pd

from hdsbench.data.user.column_names import format_truncated_list, normalize_column_name
from hdsbench.errors import DataError, create_unknown_name_error, format_exception_summary

MAX_FILE_BYTES = 4 * 10**9
MAX_ELEMENTS = 2**32


class Table(ABC):
    """A table with normalised `columns`. `unnamed` has those that default to "column N"."""

    decimal_mark = "."
    has_header = True
    is_text_only = False

    def __init__(self, name: str, header: Iterable[object]) -> None:
        self.name, self.columns = name, []
        self.unnamed: set[str] = set()
        for position, column in enumerate(map(normalize_column_name, header), 1):
            if re.fullmatch(r"(unnamed: \d+)?", column):
                self.unnamed.add(column := f"column {position}")
            self.columns.append(column)
        if len(self.columns) == 2 and len(set(self.columns)) == 1:  # Both endpoints of an edge.
            self.columns[1] += " 2"
        if duplicates := [column for column, count in Counter(self.columns).items() if count > 1]:
            self.raise_row_error(-1, f"two columns are named {duplicates[0]!r}")

    @property
    def has_label_file_name(self) -> bool:
        return bool(re.search(r"label|class|target|\.content", self.name.lower()))

    @abstractmethod
    def read_frames(self, text_columns: Collection[str], chunk_rows: int) -> Iterator[pd.DataFrame]:
        """Yield the rows that are not blank, indexed by row number. An empty cell is NaN."""

    def format_row_location(self, row: int) -> str:
        """Return a row's location for an error message. The header is row -1."""
        return f"row {row + 1}" if row >= 0 else "header"

    def raise_row_error(self, row: int, problem: str) -> NoReturn:
        raise DataError(f"{self.name}, {self.format_row_location(row)}: {problem}.")

    def require_column(self, column: str) -> str:
        """Return `column`, or raise DataError if the table lacks it."""
        if column not in self.columns:
            raise_unknown_column_error(column, self.columns, f"column of {self.name}")
        return column


def raise_unknown_column_error(column: str, columns: list[str], noun: str = "column") -> NoReturn:
    suggestion = str(create_unknown_name_error(noun, column, columns)).rpartition(" Valid: ")[0]
    raise DataError(f"{suggestion} Valid: {format_truncated_list(columns, 20)}.")


class FrameTable(Table):
    """A DataFrame. A named index is a column."""

    def __init__(self, name: str, frame: pd.DataFrame) -> None:
        has_named_index = any(
            level is not None and level not in frame for level in frame.index.names
        )
        frame = frame.reset_index(drop=not has_named_index)
        super().__init__(name, frame.columns)
        self._frame = frame.set_axis(self.columns, axis=1).dropna(how="all")
        for column in self._frame.select_dtypes("timedelta"):
            self._frame[column] = self._frame[column].dt.total_seconds()

    def read_frames(self, text_columns: Collection[str], chunk_rows: int) -> Iterator[pd.DataFrame]:
        for start in range(0, len(self._frame), chunk_rows):
            yield self._frame.iloc[start : start + chunk_rows]


def read_parquet(path: Path) -> FrameTable:
    import pyarrow
    from pyarrow import parquet

    check_file_size(path)
    try:
        metadata = parquet.read_metadata(path)
        check_element_count(metadata.num_rows, metadata.num_columns)
        frame = pd.read_parquet(path)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise DataError(
            f"{path.name} is not a Parquet file. {format_exception_summary(error)}"
        ) from None
    return FrameTable(path.name, frame)


def check_file_size(path: Path) -> None:
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise DataError(f"{path.name} has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}.")


def check_element_count(row_count: int, column_count: int) -> None:
    if row_count * column_count > MAX_ELEMENTS:
        raise DataError(
            f"These {row_count:,} rows would have {column_count:,} columns, and the limit is "
            f"{MAX_ELEMENTS:,} numbers."
        )
