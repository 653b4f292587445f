"""LaTeX export of a score table. It requires only the booktabs package."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import product

from hdsbench.analysis.result_table import ResultTable
from hdsbench.formatting import pluralize, sanitize_text
from hdsbench.report.display_tables import (
    DEVELOPMENT_FLAG,
    MARK_SYMBOLS,
    ONE_CLASS_FLAG,
    ONE_CLASS_RULE,
    UNCONVERGED_FLAG,
    UNIMPROVED_FLAG,
    Cell,
    DisplayTable,
    create_overview_table,
)
from hdsbench.report.legends import format_legend
from hdsbench.results.labels import format_unconverged_warning
from hdsbench.results.summary import count_one_class_runs

# A float cannot span pages, so a larger table is split. These limits fill a page of `article`.
MAX_LINE_WIDTH = 80
MAX_ROWS = 40
_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # After \\, a bracket or a star would be read as its argument. Quotes form ligatures.
    **{character: f"{{{character}}}" for character in "[]*`'"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "–": "--",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "§": r"\textsuperscript{\S}",
    "¶": r"\textsuperscript{\P}",
    "≈": r"$\approx$",
    "▲": r"$\uparrow$",
    "▼": r"$\downarrow$",
}
# The accents and letters that every LaTeX font encoding supports.
_ACCENTS = set("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327")
_LETTERS = "ßæÆøØœŒłŁı"


def escape_latex(text: str) -> str:
    """Escape `text`. A character outside the supported Latin set becomes its code, as in U+65E5."""
    parts = re.split("(?<=-)(?=-)", sanitize_text(text))  # LaTeX typesets "--" as a dash.
    return "{}".join(
        "".join(_ESCAPES.get(c) or _encode_character(c) for c in part) for part in parts
    )


def _encode_character(character: str) -> str:
    accents = unicodedata.normalize("NFD", character)[1:]
    is_latin = character in _LETTERS or (character <= "ž" and accents in _ACCENTS)
    return character if character.isascii() or is_latin else f"U+{ord(character):04X}"


def format_latex_table(table: ResultTable, label: str) -> str:
    """Return the overview of `table` as one or more floats, labelled `tab:{label}-{number}`."""
    overview_table = create_overview_table(table)
    caption = _format_caption(table, overview_table)
    blocks = product(range(0, len(overview_table.rows), MAX_ROWS), _split_columns(overview_table))
    lines: list[str] = []
    for number, (start, column_indices) in enumerate(blocks, 1):
        rows = overview_table.rows[start : start + MAX_ROWS]
        lines += _generate_float_lines(
            overview_table, rows, column_indices, caption, f"{label}-{number}"
        )
    return "\n".join(lines)


def _format_caption(table: ResultTable, overview_table: DisplayTable) -> str:
    legend = format_legend(table).replace(MARK_SYMBOLS["best"], "Bold is the")
    flags = {flag for row in overview_table.rows for cell in row for flag in cell.flags}
    caption = f"Test scores, mean ± sd: {table.full_title}. {legend}"
    if DEVELOPMENT_FLAG in flags:
        caption += f" {DEVELOPMENT_FLAG} A development set of the model."
    if UNIMPROVED_FLAG in flags:
        caption += f" {UNIMPROVED_FLAG} Some runs never improved."
    records = [record for results in table.dataset_results for record in results.records.values()]
    if warning := format_unconverged_warning(records):
        caption += f" {UNCONVERGED_FLAG} {warning}."
    if run_count := sum(map(count_one_class_runs, records)):
        runs = pluralize(run_count, "run")
        caption += f" {ONE_CLASS_FLAG} {runs} predicted one class; {ONE_CLASS_RULE}."
    return caption


def _split_columns(table: DisplayTable) -> list[list[int]]:
    """Group the column indices into blocks that fit a line. Each starts with the model column."""
    texts = [[cell.text + ("  " if cell.mark else "") for cell in row] for row in table.rows]
    column_texts = zip(table.headings, table.subheadings, *texts, strict=True)
    widths = [2 + max(map(len, entries)) for entries in column_texts]
    blocks = [[0, 1]]
    for column_index in range(2, len(widths)):
        if sum(widths[index] for index in blocks[-1]) + widths[column_index] > MAX_LINE_WIDTH:
            blocks.append([0])
        blocks[-1].append(column_index)
    return blocks


def _generate_float_lines(
    table: DisplayTable,
    rows: Sequence[Sequence[Cell]],
    column_indices: Sequence[int],
    caption: str,
    label: str,
) -> Iterator[str]:
    def format_row(texts: Sequence[str]) -> str:
        return " & ".join(texts[column_index] for column_index in column_indices) + r" \\"

    yield from [r"\begin{table}[htbp]", r"\centering\footnotesize\setlength{\tabcolsep}{4pt}"]
    yield rf"\caption{{{escape_latex(caption)}}}\label{{tab:{label}}}\smallskip"
    yield from [rf"\begin{{tabular}}{{l{'r' * (len(column_indices) - 1)}}}", r"\toprule"]
    for headings in (table.headings, table.subheadings):
        yield format_row(list(map(escape_latex, headings)))
    yield r"\midrule"
    yield from (format_row(list(map(_format_cell, row))) for row in rows)
    yield from [r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]


def _format_cell(cell: Cell) -> str:
    text = escape_latex(cell.text)
    text = rf"\textbf{{{text}}}" if cell.style == "best" else text
    mark = "" if cell.mark in ("", "best") else rf"{escape_latex(MARK_SYMBOLS[cell.mark])}\,"
    return mark + text + escape_latex(cell.flags)
