"""Converts a column's cells to text, numbers or vectors."""

from __future__ import annotations

import re
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hdsbench.data.user.column_names import MISSING_PATTERN
from hdsbench.data.user.table import check_element_count
from hdsbench.errors import DataError

_UNSIGNED = r"(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:e[-+]?[0-9]+)?"
NUMBER_PATTERN = re.compile(rf"[-+−]?{_UNSIGNED}", re.I)
_CURRENCY = r"[$€£¥₹]|usd|eur|gbp|chf|jpy"
_UNIT = (
    rf"%|{_CURRENCY}|°[cf]?|[kmc]?[gm]|[kmgt]b|k|ms|s|h|min|lbs?|ft|mi|km/h|\s[a-zµ²³/]{{1,10}}\.?"
)
# Permissive, so that a column of malformed numbers is an error instead of a categorical feature.
_NUMBER_LIKE = re.compile(
    rf"[-+−(]?(?:(?:{_CURRENCY})\s?[-−]?)?(?:[\d.,'’\s]{{0,40}}\d[.,]?(?:e[-+]?\d+)?\s?(?:{_UNIT})?\)?"
    r"|inf|infinity)",
    re.I,
)
_GROUPED_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}(?:,\d\d)*(?:[.,\s'’]\d{3})+(?:[.,]\d+)?")
_ITEM_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
_FLOAT32_MAX = float(np.finfo(np.float32).max)

Cells = pd.Series
"""A column. Errors refer to its name and to the labels of its index."""


class CellError(DataError):
    """An invalid cell. The caller adds the file name and line number of its table."""

    def __init__(self, column: str, index: Any, problem: str) -> None:
        super().__init__(f"{column} {problem}")
        self.column, self.index = column, index


class DistinctTexts:
    """A factorised column: `texts` are its distinct stripped values, and `codes` index them."""

    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        try:
            self.codes, values = pd.factorize(cells, use_na_sentinel=False)
        except TypeError:  # Lists are not hashable.
            self.codes, values = pd.factorize(cells.map(_format_cell), use_na_sentinel=False)
        self.texts = [_format_cell(value) for value in values.tolist()]

    def expand(self, values: Any) -> NDArray[Any]:
        """Convert `values` from one entry for each of `texts` to one entry for each row."""
        return np.asarray(values)[self.codes]

    def list_non_missing(self) -> list[str]:
        return [text for text in self.texts if not MISSING_PATTERN.fullmatch(text)]

    def matches_majority(self, pattern: re.Pattern[str]) -> bool:
        """Whether at least half of the cells that are not missing match `pattern`."""
        counts = np.bincount(self.codes, minlength=len(self.texts))
        is_present = [not MISSING_PATTERN.fullmatch(text) for text in self.texts]
        matches = np.array([bool(pattern.fullmatch(text)) for text in self.texts], bool)
        return bool(2 * counts[matches & is_present].sum() >= counts[is_present].sum() > 0)

    def raise_cell_error(self, text: str, problem: str) -> NoReturn:
        position = int(np.argmax(self.codes == self.texts.index(text)))
        name, index = str(self._cells.name), self._cells.index[position]
        raise CellError(name, index, f"is {text[:80]!r}, {problem}")


def _format_cell(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if hasattr(value, "tolist"):  # An array or a tensor.
        value = value.tolist()
    if value is None or value is pd.NA or value is pd.NaT or value != value:
        return ""
    # pandas converts an integer column with missing values to float.
    is_integer = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return str(int(value) if is_integer else value)


def to_texts(cells: Cells) -> NDArray[np.object_]:
    """Return each cell as stripped text. An empty cell is the empty string."""
    distinct = DistinctTexts(cells)
    return distinct.expand(np.array(distinct.texts, object))


def is_numeric(cells: Cells) -> bool:
    return pd.api.types.is_any_real_numeric_dtype(cells.dtype)


def is_mostly_numbers(distinct: DistinctTexts) -> bool:
    return distinct.matches_majority(_NUMBER_LIKE)


def parse_numbers(cells: Cells, decimal_mark: str) -> NDArray[np.floating[Any]]:
    """Parse numbers, with NaN for a missing cell.

    `decimal_mark` is the default. The other mark is accepted only if the column is unambiguous.
    """
    if is_numeric(cells):
        is_float32 = cells.dtype == np.float32
        values = cells.to_numpy(np.float32 if is_float32 else np.float64, na_value=np.nan)
        if not (np.abs(values) > _FLOAT32_MAX).any():
            return values
    distinct = DistinctTexts(cells)
    _check_decimal_marks(distinct, decimal_mark)
    return distinct.expand([_parse_number(distinct, text) for text in distinct.texts])


def _parse_number(distinct: DistinctTexts, text: str) -> float:
    if MISSING_PATTERN.fullmatch(text):
        return np.nan
    if not NUMBER_PATTERN.fullmatch(text) or abs(value := to_number(text)) > _FLOAT32_MAX:
        distinct.raise_cell_error(text, "not a finite number without units or thousands separators")
    return value


def to_number(text: str) -> float:
    """Convert a match of `NUMBER_PATTERN`."""
    return float(text.replace(",", ".").replace("−", "-"))


def _check_decimal_marks(distinct: DistinctTexts, decimal_mark: str) -> None:
    numbers = [text for text in distinct.texts if NUMBER_PATTERN.fullmatch(text)]
    other_mark = "," if decimal_mark == "." else "."
    if not (with_other_mark := [text for text in numbers if other_mark in text]):
        return
    hint = f"Write decimals with {decimal_mark!r}, and without thousands separators"
    if all(map(_GROUPED_THOUSANDS.fullmatch, with_other_mark)):
        problem = f"where {other_mark!r} could mark decimals or thousands. {hint}"
        distinct.raise_cell_error(with_other_mark[0], problem)
    if with_default_mark := next((text for text in numbers if decimal_mark in text), None):
        distinct.raise_cell_error(
            with_other_mark[0], f"but another cell is {with_default_mark!r}. {hint}"
        )


def find_vector_width(distinct: DistinctTexts) -> int | None:
    """Return the length of the first cell's list of numbers, if the column contains such lists."""
    sample = distinct.list_non_missing()[:100]
    items = [_split_vector(text) for text in sample]
    if not sample or not all(NUMBER_PATTERN.fullmatch(item) for row in items for item in row):
        return None
    is_bracketed = all(text[0] in "[(" and text[-1] in "])" for text in sample)
    if all(text[0] == "[" for text in sample) or (is_bracketed and len(items[0]) > 1):
        return len(items[0]) or None
    is_scalar = all(
        NUMBER_PATTERN.fullmatch(text) or _GROUPED_THOUSANDS.fullmatch(text) for text in sample
    )
    return None if is_scalar or min(map(len, items)) < 2 else len(items[0])


def parse_vectors(cells: Cells, width: int) -> NDArray[np.float64]:
    """Return [rows, width], with NaN for a missing cell."""
    check_element_count(len(cells), width)
    distinct = DistinctTexts(cells)
    vectors = np.full((len(distinct.texts), width), np.nan)
    for vector, text in zip(vectors, distinct.texts, strict=True):
        if not MISSING_PATTERN.fullmatch(text):
            try:
                vector[:] = np.array(_split_vector(text), float).reshape(width)
            except ValueError:
                distinct.raise_cell_error(text, f"not a list of {width} numbers like the first")
            if (np.abs(vector) > _FLOAT32_MAX).any():
                distinct.raise_cell_error(text, "not a list of finite numbers")
    return distinct.expand(vectors)


def _split_vector(text: str) -> list[str]:
    return list(filter(None, _ITEM_SEPARATOR.split(text.strip("[]() "))))
