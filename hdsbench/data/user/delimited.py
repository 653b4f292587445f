"""Reads delimited text files with pandas, with errors that name the file and line."""

import csv
import gzip
import re
import warnings
import zlib
from collections.abc import Collection, Container, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn, TextIO

import pandas as pd

from hdsbench.data.user import table
from hdsbench.data.user.header import WHITESPACE, RoleCounter, find_header
from hdsbench.errors import DataError

MAX_HEADER_SEARCH_LINES = 100
MAX_COLUMNS = 100_000
# The maximum compression ratio of a deflate stream.
_MAX_GZIP_RATIO = 1032
_COMMENT_LINE = re.compile(r"^[#%] .*", re.MULTILINE)


class DelimitedTable(table.Table):
    """A text table. `count_roles` and `node_ids` serve to detect the header.

    Row numbers count blank rows.
    """

    is_text_only = True

    def __init__(self, path: Path, count_roles: RoleCounter, node_ids: Container[str] = ()) -> None:
        self._path, self._is_compressed = path, path.suffix.lower() == ".gz"
        self.name = path.name
        self._check_size()
        with self._open() as file:
            lines = list(islice(file, MAX_HEADER_SEARCH_LINES))
        if any("\0" in line for line in lines):
            raise self._create_encoding_error()
        if not (header := find_header(lines, count_roles, node_ids)):
            first_line = next((line.strip() for line in lines if line.strip()), "")
            detail = f"It starts with {first_line[:80]!r}." if first_line else "It is empty."
            raise DataError(
                f"{path.name} needs at least two columns, separated by commas, semicolons, tabs or "
                f"spaces. {detail}"
            )
        self._header_line, self._separator, names = header
        if len(names) > MAX_COLUMNS:
            raise DataError(
                f"{path.name} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}."
            )
        self.has_header = any(names)
        self.decimal_mark = "," if self._separator == ";" else "."
        super().__init__(path.name, names)
        if not self.has_header:
            self.unnamed = set()

    def read_frames(self, text_columns: Collection[str], chunk_rows: int) -> Iterator[pd.DataFrame]:
        # pandas silently truncates an overlong first row, so an extra column detects the overflow.
        overflow_column = len(self.columns)
        options: dict[str, Any] = {
            "sep": r"\s+" if self._separator == WHITESPACE else self._separator,
            "decimal": self.decimal_mark,
            "names": [*self.columns, overflow_column],
            "dtype": dict.fromkeys(text_columns, object),
            "chunksize": chunk_rows,
            "index_col": False,
            "keep_default_na": False,
            "na_values": [""],
            "skip_blank_lines": False,
            "skipinitialspace": True,
            "low_memory": False,
        }
        row_count = 0
        with self._open_body() as file, warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            try:
                for frame in pd.read_csv(_CommentFilter(file), **options):  # type: ignore[call-overload]
                    if frame.iloc[:, overflow_column].notna().any():
                        self._raise_shape_error()
                    row_count += len(frame)
                    yield frame.iloc[:, :overflow_column].dropna(how="all")
            except (pd.errors.ParserError, pd.errors.ParserWarning):
                self._raise_shape_error()
            except OverflowError:
                raise DataError(f"{self.name} has a number that is too large.") from None
        self._check_no_merged_rows(row_count)

    def format_row_location(self, row: int) -> str:
        # Not simply an offset, since a quoted cell may span lines.
        line = self._header_line
        for line, _ in islice(self._read_rows(), row + 1):  # noqa: B007
            pass
        return f"line {line}"

    def _check_size(self) -> None:
        table.check_file_size(self._path)
        limit = table.MAX_FILE_BYTES
        if self._is_compressed and self._path.stat().st_size * _MAX_GZIP_RATIO > limit:
            with self._open() as file:
                file.buffer.seek(limit)
                if file.buffer.read(1):
                    raise DataError(f"{self.name} unpacks to more than the limit, {limit:,} bytes.")

    def _read_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row with the line that it starts on."""
        with self._open_body() as file:
            lines: Iterator[str] = map(_blank_comments, file)
            if self._separator == WHITESPACE:
                lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
            reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
            line = self._header_line + 1
            try:
                for cells in reader:
                    yield line, cells
                    line = self._header_line + reader.line_num + 1
            except csv.Error as error:
                self._raise_line_error(line, f"a quote may not be closed ({error})")

    def _raise_shape_error(self) -> NoReturn:
        line, width = self._header_line, len(self.columns)
        reference = "header" if self.has_header else "first row"
        for line, cells in self._read_rows():
            if any(cells[width:]) or len(cells) > width + 1:
                self._raise_line_error(
                    line,
                    f"it has {len(cells)} cells and the {reference} has {width}. "
                    f"Name every column, and quote each cell that contains {self._separator!r}",
                )
        self._raise_line_error(line, "a quote is not closed")

    def _check_no_merged_rows(self, row_count: int) -> None:
        """Raise DataError if two stray quotes merge the rows between them into one cell."""
        with self._open_body() as file:
            if sum(1 for _ in file) <= row_count:
                return
        for line, cells in self._read_rows():
            for cell in cells:
                if 0 < cell.count(self._separator) == cell.count("\n") * (len(self.columns) - 1):
                    self._raise_line_error(line, "a stray quote merges the rows below into a cell")

    def _raise_line_error(self, line: int, problem: str) -> NoReturn:
        raise DataError(f"{self.name}, line {line}: {problem}.")

    def _create_encoding_error(self) -> DataError:
        return DataError(f"{self.name} is not UTF-8 text. Save it as CSV UTF-8.")

    @contextmanager
    def _open_body(self) -> Iterator[TextIO]:
        with self._open() as file:
            for _ in range(self._header_line):
                file.readline()
            yield file

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        open_file: Any = partial(gzip.open, mode="rt") if self._is_compressed else open
        try:
            with open_file(self._path, encoding="utf-8-sig") as file:
                yield file
        except UnicodeDecodeError:
            raise self._create_encoding_error() from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise DataError(f"{self.name} is not a complete gzip file: {error}.") from None


def _blank_comments(text: str) -> str:
    """Empty the lines that start with "# " or "% ". An id such as "#12" is not a comment."""
    return _COMMENT_LINE.sub("", text) if "# " in text or "% " in text else text


class _CommentFilter:
    """A text file without its comment lines. pandas' `comment=` also truncates cells at "#"."""

    def __init__(self, file: TextIO) -> None:
        self._file = file

    def read(self, size: int = -1) -> str:
        return _blank_comments(self._file.read(size) + self._file.readline())

    def __iter__(self) -> Iterator[str]:
        return map(_blank_comments, self._file)
