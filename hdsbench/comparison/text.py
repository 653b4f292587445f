"""Formatting of a comparison for a terminal, and as Markdown for a pull request."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import get_args

from tabulate import tabulate

from hdsbench.analysis.result_table import ResultTable
from hdsbench.comparison.changes import Change, ChangeStatus
from hdsbench.formatting import format_number, pluralize, sanitize_text
from hdsbench.report.display_tables import Cell, DisplayTable
from hdsbench.report.text import escape_markdown, format_markdown_table
from hdsbench.results.labels import format_pair_label

HEADINGS = ["Verdict", "Pair", "Measure", "Base", "New", "Change", "Note"]
MIN_NOTE_WIDTH = 20


def format_for_terminal(changes: Sequence[Change], width: int) -> str:
    blocks = []
    for title, rows in _group_rows(changes):
        used_width = max(map(len, _format_rows([row[:-1] for row in rows]).splitlines())) + 2
        note_width = max(width - used_width, MIN_NOTE_WIDTH)
        wrapped_rows = [[*row[:-1], textwrap.fill(row[-1], note_width)] for row in rows]
        blocks.append(f"{title}\n{_format_rows(wrapped_rows)}")
    footer = "\n".join([*_format_skipped_aspects(changes), format_summary(changes)])
    return "\n\n".join([*blocks, footer])


def _format_rows(rows: Sequence[Sequence[str]]) -> str:
    alignment = ["left"] * 3 + ["right"] * 3
    return tabulate(rows, HEADINGS[: len(rows[0])], colalign=alignment, disable_numparse=True)


def format_as_markdown(changes: Sequence[Change]) -> str:
    blocks = [
        f"**{format_summary(changes)}**",
        *map(escape_markdown, _format_skipped_aspects(changes)),
    ]
    for title, rows in _group_rows(changes):
        cells = [[Cell(text) for text in row] for row in rows]
        table = DisplayTable(HEADINGS, cells, text_column_count=len(HEADINGS))
        blocks += [escape_markdown(title), format_markdown_table(table)]
    return "\n\n".join(blocks)


def format_summary(changes: Sequence[Change]) -> str:
    counts = Counter(change.verdict for change in changes)
    pairs = pluralize(sum(change.aspect == "status" for change in changes), "pair")
    regressions = "No regression"
    if counts["regression"]:
        regressions = pluralize(counts["regression"], "regression")
    nouns: dict[ChangeStatus, str] = {
        "improvement": "improvement",
        "unclear": "unclear change",
        "new": "new pair",
    }
    others = [
        pluralize(counts[verdict], noun) for verdict, noun in nouns.items() if counts[verdict]
    ]
    return ", ".join([f"{regressions} in {pairs}", *others]) + "."


def _format_skipped_aspects(changes: Sequence[Change]) -> list[str]:
    skipped = Counter((c.aspect, c.note) for c in changes if c.verdict == "skipped")
    return [
        f"{aspect.capitalize()} was not compared for {pluralize(count, 'pair')}: {reason}."
        for (aspect, reason), count in skipped.items()
    ]


def _group_rows(changes: Sequence[Change]) -> list[tuple[str, list[list[str]]]]:
    """Return the title and rows of each table, regressions first. Titles need not be unique."""
    visible_changes = (change for change in changes if change.verdict not in ("same", "skipped"))
    groups = defaultdict(list)
    for change in sorted(visible_changes, key=lambda c: get_args(ChangeStatus).index(c.verdict)):
        groups[change.record.table_key].append(change)
    return [
        (f"{ResultTable([group[0].record]).full_title}:", list(map(_format_row, group)))
        for group in groups.values()
    ]


def _format_row(change: Change) -> list[str]:
    base, new = change.base, change.new
    if isinstance(base, str) or isinstance(new, str):
        values = [format_number(base), format_number(new), ""]
    elif change.aspect == "accuracy":
        values = [f"{base:.4g}", f"{new:.4g}", f"{new - base:+.3g}"]
    else:
        ratio = f"{new / base:.2f}x" if base > 0 else ""
        values = [format_number(base), format_number(new), ratio]
    pair = format_pair_label(change.record)
    return list(map(sanitize_text, [change.verdict, pair, change.measure, *values, change.note]))
