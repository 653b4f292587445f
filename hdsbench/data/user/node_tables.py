"""Reads node tables, and joins them by id into one frame."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hdsbench.data.user.cell_parsing import (
    CellError,
    Cells,
    DistinctTexts,
    is_numeric,
    parse_numbers,
    to_texts,
)
from hdsbench.data.user.column_names import (
    ID_NAMES,
    LABEL_NAMES,
    find_names,
    format_truncated_list,
    normalize_column_name,
)
from hdsbench.data.user.schema import AmbiguityError, Schema
from hdsbench.data.user.table import Table, check_element_count
from hdsbench.errors import DataError

_SUMMARY_ROW = re.compile(r"(grand |sub ?)?totals?:?|sum:?|average:?|mean:?", re.I)
_FEATURE_KEY_NAMES = (
    "feature_id",
    "feature",
    "feat_id",
    "feature_index",
    "attribute",
    "word",
    "term",
)


def count_node_roles(names: list[str], schema: Schema) -> int:
    id_names, label_names = [schema.id or "", *ID_NAMES], [schema.label or "", *LABEL_NAMES]
    named_columns = [name for name in names if name]
    return bool(find_names(id_names, named_columns)) + bool(find_names(label_names, named_columns))


def _is_id_name(name: str) -> bool:
    return name.endswith("id") or name in (*ID_NAMES, "name")


def _list_id_candidates(table: Table, schema: Schema) -> list[str]:
    """Return the columns that could contain the ids, in order of preference."""
    columns = table.columns
    if schema.id in columns:
        return [str(schema.id)]
    first_named = next((name for name in columns if name not in table.unnamed), columns[0])
    candidates = [*find_names(ID_NAMES, columns), first_named, *filter(_is_id_name, columns)]
    if columns[0] in table.unnamed:
        candidates.append(columns[0])
    return [name for name in dict.fromkeys(candidates) if name != schema.label] or [first_named]


def assign_id_index(nodes: pd.DataFrame, edge_sample: pd.DataFrame) -> pd.DataFrame:
    """Give a DataFrame that has no id column a named index, which `NodeTable` reads as the id.

    A default index yields to a column of unique values that contains two columns of `edge_sample`.
    """
    if any(_is_id_name(str(name).lower()) for name in nodes) or any(nodes.index.names):
        return nodes
    has_default_index = nodes.index.equals(pd.RangeIndex(len(nodes)))
    if has_default_index and nodes.columns.is_unique and len(edge_sample):
        samples = [set(to_texts(column)) for _, column in edge_sample.items()]
        for name, column in nodes.select_dtypes(["integer", "string", "object"]).items():
            ids = set(to_texts(column))
            if len(ids) == len(nodes) and sum(sample <= ids for sample in samples) >= 2:
                return nodes.set_index(name)
    return nodes.rename_axis("id")


class NodeTable:
    """A table's rows without repeated headers. Its id is one of the columns `id_candidates`."""

    def __init__(self, table: Table, schema: Schema, notes: list[str]) -> None:
        self.table, columns = table, table.columns
        self.id_candidates = _list_id_candidates(table, schema)
        labels = [*find_names(LABEL_NAMES, columns), schema.label, columns[-1], *schema.categorical]
        text_columns = {*self.id_candidates, *labels} & set(columns)
        # Read one chunk, since inferring a dtype requires the whole column.
        frames = list(table.read_frames([name for name in text_columns if name], 2**31 - 1))
        self.frame = drop_repeated_headers(table, frames[0], notes) if frames else pd.DataFrame()
        if self.frame.empty:
            raise DataError(f"{table.name} has no node.")
        self._texts = {name: to_texts(self.frame[name]) for name in self.id_candidates}
        self.id_column = self.id_candidates[0]
        self.ids = pd.Index(self._texts[self.id_column], dtype=object)

    def __contains__(self, text: object) -> bool:
        """Whether any of the columns `id_candidates` contains `text`."""
        return any((texts == text).any() for texts in self._texts.values())

    def select_ids(self, endpoints: set[str], notes: list[str]) -> None:
        """Choose the id column by a sample of the edges' `endpoints`, and check the ids."""

        def measure_coverage(name: str) -> float:
            return len(endpoints.intersection(self._texts[name])) / max(len(endpoints), 1)

        if measure_coverage(self.id_column) < 0.5:
            best = max(self.id_candidates, key=measure_coverage)
            self.id_column = best if measure_coverage(best) >= 0.5 else self.id_column
        ids = pd.Series(self._texts[self.id_column], self.frame.index, dtype=object)
        ids = ids.drop(summary_rows := self._find_summary_rows(ids, endpoints))
        self.frame = self.frame.drop(index=summary_rows, columns=self.id_column)
        notes += [f"skipped the totals in {self._format_location(row)}" for row in summary_rows]
        if len(empty_rows := ids.index[ids == ""]):
            self.table.raise_row_error(empty_rows[0], f"{self.id_column} is missing")
        if feature_name_column := self._find_feature_name_column():
            ids = self._pivot_features(ids, feature_name_column)
        elif len(duplicates := ids[ids.duplicated()]):
            first = self.table.format_row_location(ids.index[ids == duplicates.iloc[0]][0])
            problem = f"{self.id_column} {duplicates.iloc[0]!r} is already on {first}"
            self.table.raise_row_error(duplicates.index[0], problem)
        self.ids = pd.Index(ids, dtype=object)

    def _format_location(self, row: int) -> str:
        return f"{self.table.name}, {self.table.format_row_location(row)}"

    def _find_summary_rows(self, ids: Cells, endpoints: set[str]) -> list[int]:
        rows: list[int] = []
        for row in reversed(ids.index[1:][-3:]):
            first_text = ids[row]
            if not first_text:
                first_text = next(filter(None, to_texts(self.frame.loc[row].astype(object))), "")
            if not _SUMMARY_ROW.fullmatch(first_text) or first_text in endpoints:
                break
            rows.append(row)
        return rows

    def _find_feature_name_column(self) -> str | None:
        """Return the column that names the feature, if the table is in long format."""
        keys = find_names(_FEATURE_KEY_NAMES, list(self.frame.columns))
        other_columns = [name for name in self.frame if name not in keys[:1]]
        is_long = keys and (
            other_columns in (["value"], ["count"], ["weight"])
            or (not other_columns and keys[0] != "feature")
        )
        return keys[0] if is_long else None

    def _pivot_features(self, ids: Cells, key: str) -> Cells:
        """Make a column for each feature, with 0 where a node has no row for it."""
        rows, node_ids = pd.factorize(ids)
        columns, names = pd.factorize(to_texts(self.frame[key]), sort=True)
        check_element_count(len(node_ids), len(names))
        values: NDArray[Any] = np.ones(len(ids))
        try:
            for name in self.frame.columns.drop(key):
                values = parse_numbers(self.frame[name], self.table.decimal_mark)
        except CellError as error:
            self.table.raise_row_error(error.index, str(error))
        entries = pd.DataFrame({"row": rows, "column": columns, "value": values}, ids.index)
        entries = entries.drop_duplicates()
        if len(duplicates := entries.index[entries.duplicated(["row", "column"])]):
            self.table.raise_row_error(duplicates[0], f"the node has another value for this {key}")
        matrix = np.zeros((len(node_ids), len(names)), np.float32)
        matrix[rows, columns] = values
        first_rows = ids.index[~ids.duplicated()]
        self.frame = pd.DataFrame(
            matrix, first_rows, [f"{key} {name}" for name in names], copy=False
        )
        return ids[first_rows]


def drop_repeated_headers(table: Table, frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop the rows that repeat the header, as in files that were concatenated."""
    named_columns = [name for name in table.columns if name not in table.unnamed][:2]
    header_rows = frame
    for name in named_columns:
        if not table.has_header or is_numeric(header_rows[name]):
            return frame
        distinct = DistinctTexts(header_rows[name])
        is_name_or_path = [
            normalize_column_name(text.lstrip("\ufeff")) == name for text in distinct.texts
        ]
        header_rows = header_rows[distinct.expand(np.array(is_name_or_path, bool))]
    if not named_columns or header_rows.empty:
        return frame
    if (note := f"skipped a repeated header in {table.name}") not in notes:
        notes.append(note)
    return frame.drop(header_rows.index)


@dataclass
class JoinedNodes:
    """`frame` has a row for each of `ids`, and `sources` maps each column to its table."""

    ids: pd.Index
    frame: pd.DataFrame
    sources: dict[str, NodeTable]

    def raise_with_location(self, error: CellError, hint: str = "") -> NoReturn:
        source = self.sources[error.column]
        row = source.frame.index[source.ids.get_indexer(self.ids[[error.index]])[0]]
        source.table.raise_row_error(row, f"{error}{hint}")


def join_node_tables(node_tables: Sequence[NodeTable], notes: list[str]) -> JoinedNodes:
    """Outer-join the tables by id."""
    first = node_tables[0]
    ids = first.ids
    for node_table in node_tables[1:]:
        is_new = ids.get_indexer(node_table.ids) < 0
        if is_new.all():
            raise DataError(
                f"{first.table.name} and {node_table.table.name} have no id in common, such as "
                f"{ids[0]!r} and {node_table.ids[0]!r}."
            )
        ids = ids.append(node_table.ids[is_new])
    sources: dict[str, NodeTable] = {}
    frames = []
    for node_table in node_tables:
        table = node_table.table
        # Generated names, of row-number columns or in a table without a header, can collide.
        renamed = {
            name: f"{name} of {table.name.lower()}"
            for name in node_table.frame
            if name in sources and (name in table.unnamed or not table.has_header)
        }
        table.unnamed |= {new for old, new in renamed.items() if old in table.unnamed}
        frame = node_table.frame.rename(columns=renamed)
        if shared_columns := [str(name) for name in frame if name in sources]:
            earlier_name = sources[shared_columns[0]].table.name
            raise AmbiguityError(
                f"{earlier_name} and {table.name} both have "
                f"{format_truncated_list(shared_columns)}, so they cannot be joined by id. "
                "Choose one, or rename the columns.",
                nodes=[other.table.name for other in node_tables if other is not node_table],
            )
        sources |= dict.fromkeys(map(str, frame), node_table)
        frames.append(frame.set_axis(ids.get_indexer(node_table.ids)).reindex(range(len(ids))))
        if missing_count := len(ids) - len(node_table.ids):
            notes.append(f"nodes missing from {table.name}: {missing_count:,}")
    return JoinedNodes(ids, pd.concat(frames, axis=1), sources)
