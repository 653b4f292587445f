"""Finds the separator and the header, if any, among the first lines of a text table."""

import csv
from collections import Counter
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from typing import NamedTuple

from hdsbench.data.user.cell_parsing import NUMBER_PATTERN
from hdsbench.data.user.column_names import normalize_column_name

WHITESPACE = " "
COMMENT_PREFIXES = ("#", "%")
# Commas are tried after the other punctuation, since they also occur inside numbers.
_SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)

RoleCounter = Callable[[list[str]], int]
"""Counts the table's two required roles, such as id and label, among normalised column names."""


class Header(NamedTuple):
    """The rows start after `line_count` lines. `names` are empty strings if there is no header."""

    line_count: int
    separator: str
    names: list[str]


def find_header(
    lines: Sequence[str], count_roles: RoleCounter, node_ids: Container[str]
) -> Header | None:
    """Return None if `lines` contain no table. A row with one of `node_ids` is not a header."""
    numbered_lines = [
        (number, line) for number, line in enumerate(lines, 1) if line.strip(" \t\n,;|")
    ]
    for index, (number, line) in enumerate(numbered_lines):
        for separator in _SEPARATORS:
            cells = split_line(line.lstrip("#% "), separator)
            if count_roles(list(map(normalize_column_name, cells))) < 2:
                continue
            # A title also contains spaces, and a comment may use another separator than its table.
            is_reliable = separator != WHITESPACE and not line.startswith(COMMENT_PREFIXES)
            is_last_line = index == len(numbered_lines) - 1
            _, last_line = numbered_lines[-1]
            if is_reliable or is_last_line or len(split_line(last_line, separator)) == len(cells):
                return Header(number, separator, cells)
    body = [
        (number, line) for number, line in numbered_lines if not line.startswith(COMMENT_PREFIXES)
    ]
    for separator in _SEPARATORS:
        rows = [(number, split_line(line, separator)) for number, line in body]
        widths = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)
        if widths and (width := widths[0][0]) > 1:
            # A spreadsheet pads a title with empty cells.
            rows = [row for row in rows if len(row[1]) == width and sum(map(bool, row[1])) > 1]
            if rows:
                (number, first_row), other_rows = rows[0], [cells for _, cells in rows[1:]]
                if _is_header(first_row, other_rows, count_roles, node_ids):
                    return Header(number, separator, first_row)
                return Header(number - 1, separator, [""] * width)
    return None


def split_line(line: str, separator: str) -> list[str]:
    if separator == WHITESPACE:
        line = line.replace("\t", " ").strip()
    elif separator not in line:
        return [line.strip()]
    with suppress(csv.Error):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        return [cell.strip() for cell in cells]
    return [line.strip()]


def _is_header(
    first_row: list[str],
    other_rows: list[list[str]],
    count_roles: RoleCounter,
    node_ids: Container[str],
) -> bool:
    columns = list(zip(first_row, zip(*other_rows, strict=True), strict=False))
    for name, cells in columns:
        is_numeric = all(NUMBER_PATTERN.fullmatch(cell) for cell in cells if cell) and any(cells)
        if is_numeric and name and not NUMBER_PATTERN.fullmatch(name):
            return True
    if count_roles(list(map(normalize_column_name, first_row))) and first_row[0] not in node_ids:
        return not any(name in cells for name, cells in columns if name)
    looks_like_data = any(
        cell in node_ids or NUMBER_PATTERN.fullmatch(cell) for cell in first_row[:2]
    )
    return not looks_like_data and not any(name in cells for name, cells in columns if name)
