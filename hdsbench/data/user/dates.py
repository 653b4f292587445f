"""Converts dates and times in common formats to Unix time in seconds."""

import re
import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hdsbench.data.user.cell_parsing import Cells, DistinctTexts
from hdsbench.data.user.column_names import MISSING_PATTERN

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _TIME = r"\d{1,2}(?:st|nd|rd|th)?", r"(?:(?:t|,? )\d{1,2}:\d\d.{0,64})?"
_YEAR_LAST = re.compile(rf"(\d{{1,2}})([/.-])(\d{{1,2}})\2(\d{{4}}|\d\d)({_TIME})", re.I)
_DATE = re.compile(
    rf"(?:\d{{4}}[/.-]\d{{1,2}}[/.-]\d{{1,2}}|\d{{1,2}}[/.-]\d{{1,2}}[/.-](?:\d{{4}}|\d\d)"
    rf"|(?:[a-z]{{3,9}},? )?(?:{_DAY}\.?[ -]{_MONTH}|{_MONTH} {_DAY}),?[ -](?:\d{{4}}|\d\d))"
    rf"{_TIME}|(?:19|20)\d\d-(?:0[1-9]|1[0-2])"
    rf"|[a-z]{{3}} {_MONTH} +{_DAY} \d\d:\d\d:\d\d(?: \S{{1,6}})? \d{{4}}",
    re.I,
)
# As in POSIX, a two-digit year from this one on is in the 1900s.
_CENTURY_PIVOT_YEAR = 69


def is_mostly_dates(distinct: DistinctTexts) -> bool:
    return distinct.matches_majority(_DATE)


def is_day_first(distinct: DistinctTexts) -> bool:
    """Whether 01/02/2024 is in February. Raises CellError if the column is ambiguous."""
    matches = [match for text in distinct.texts if (match := _YEAR_LAST.fullmatch(text))]
    if any(int(match[1]) > 12 for match in matches):
        return True
    if any(int(match[3]) > 12 for match in matches):
        return False
    for match in matches:
        if match[2] != "." and int(match[1]) != int(match[3]):
            problem = "where the day could come first or second. Write dates as YYYY-MM-DD"
            distinct.raise_cell_error(match[0], problem)
    return True


def parse_dates(cells: Cells, day_first: bool) -> NDArray[np.float64]:
    """Return NaN for a missing cell. A time without a zone is taken as UTC."""
    if pd.api.types.is_datetime64_any_dtype(cells.dtype):
        return _to_seconds(cells)
    distinct = DistinctTexts(cells)
    texts = pd.Series([_to_year_first(text, day_first) for text in distinct.texts], dtype=object)
    seconds = _to_seconds(pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True))
    # Only the cells that the fast ISO 8601 parser rejects are passed to the general parser.
    for index in np.flatnonzero(np.isnan(seconds)):
        if not MISSING_PATTERN.fullmatch(text := distinct.texts[index]):
            seconds[index] = _parse_date(texts[index]) if _DATE.fullmatch(text) else np.nan
            if np.isnan(seconds[index]):
                distinct.raise_cell_error(text, "not a date like the other cells")
    return distinct.expand(seconds)


def _to_year_first(text: str, day_first: bool) -> str:
    if not (match := _YEAR_LAST.fullmatch(text)):
        # Java and Neo4j add the zone's name after its offset.
        return text.partition("[")[0] if _DATE.fullmatch(text) else ""
    day, month = map(int, (match[1], match[3]) if day_first else (match[3], match[1]))
    year = int(match[4])
    if len(match[4]) == 2:
        year += 1900 if year >= _CENTURY_PIVOT_YEAR else 2000
    return f"{year:04}-{month:02}-{day:02}{match[5].lstrip(',')}"


def _parse_date(text: str) -> float:
    # The general parser would swap an impossible month with the day.
    if (match := re.match(r"\d{4}[/.-](\d+)", text)) and int(match[1]) > 12:
        return np.nan
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return pd.Timestamp(text).timestamp()
        except (ValueError, OverflowError):
            return np.nan


def _to_seconds(times: Cells) -> NDArray[np.float64]:
    naive = times.dt.tz_convert(None) if times.dt.tz else times
    return (naive.to_numpy("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "s")
