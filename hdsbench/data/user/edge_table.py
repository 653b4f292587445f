"""Reads an edge table in chunks, and maps its endpoints to node indices."""

from difflib import SequenceMatcher
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hdsbench.data.user.cell_parsing import (
    CellError,
    Cells,
    DistinctTexts,
    is_mostly_numbers,
    parse_numbers,
    to_texts,
)
from hdsbench.data.user.column_names import (
    ENDPOINT_NAMES,
    WEIGHT_NAMES,
    find_names,
    format_truncated_list,
)
from hdsbench.data.user.node_tables import drop_repeated_headers
from hdsbench.data.user.schema import AmbiguityError, Schema
from hdsbench.data.user.table import Table
from hdsbench.errors import DataError

CHUNK_ROWS = 500_000
SAMPLE_ROWS = 1_000
MIN_MATRIX_COLUMNS = 6

UnknownEndpointPolicy = Literal["error", "add", "drop"]


class Edges(NamedTuple):
    """`ids` are the node tables' ids, then those only in the edges. `roles` are by column name."""

    edge_index: NDArray[np.intp]
    weights: NDArray[np.float32] | None
    ids: pd.Index
    roles: dict[str, str]


def find_endpoint_columns(names: list[str], schema: Schema) -> list[str]:
    """Return the source and the target column, or [] if `names` do not identify them."""
    for default_names in ENDPOINT_NAMES:
        expected_names = (schema.source or default_names[0], schema.target or default_names[1])
        columns = find_names([name.replace(" ", "_") for name in expected_names], names)
        if len(columns) == 2:
            return columns
    return []


class EdgeTable:
    def __init__(self, table: Table, schema: Schema) -> None:
        self._table, self._schema = table, schema
        for name in filter(None, (schema.source, schema.target, schema.weight)):
            table.require_column(name)
        named_columns = [name for name in table.columns if name not in table.unnamed]
        endpoints = find_endpoint_columns(table.columns, schema)
        self._uses_default_endpoints = not endpoints
        other_columns = iter(
            name for name in named_columns if name not in (schema.source, schema.target)
        )
        self.endpoints = endpoints or [
            name or next(other_columns, "") for name in (schema.source, schema.target)
        ]
        if "" in self.endpoints or len(set(self.endpoints)) < 2:
            table.raise_row_error(-1, "it needs two named columns, for the source and the target")
        self._sample = next(
            table.read_frames(table.columns, SAMPLE_ROWS), pd.DataFrame(columns=table.columns)
        )
        self._has_attribute_dictionaries = False
        self._weight_column = self._find_weight_column()

    def sample_endpoints(self) -> set[str]:
        return {text for name in self.endpoints for text in to_texts(self._sample[name])}

    def _find_weight_column(self) -> str | None:
        if self._schema.weight:
            return self._schema.weight
        excluded = (*self.endpoints, *self._schema.ignore)
        candidates = [name for name in self._table.columns if name not in excluded]
        if self._table.has_header:
            return next(iter(find_names(WEIGHT_NAMES, candidates)), None)
        # NetworkX writes "a b {'weight': 2}", which splits at the space.
        if len(candidates) == 2 and set(to_texts(self._sample[candidates[0]])) == {"{'weight':"}:
            self._has_attribute_dictionaries = True
            return candidates[1]
        if len(candidates) == 1 and is_mostly_numbers(DistinctTexts(self._sample[candidates[0]])):
            return candidates[0]
        return None

    def read(self, ids: pd.Index, policy: UnknownEndpointPolicy, notes: list[str]) -> Edges:
        """Read all edges. `policy` applies to an endpoint that is not among `ids`."""
        if self._uses_default_endpoints:
            self._check_default_endpoints(ids)
        table, initial_id_count, dropped_count = self._table, len(ids), 0
        indices, weights = [np.empty((2, 0), np.intp)], [np.empty(0, np.float32)]
        roles = dict(zip(self.endpoints, ("source", "target"), strict=True))
        if self._weight_column:
            roles[self._weight_column] = "weight"
        for frame in table.read_frames(self.endpoints, CHUNK_ROWS):
            index = self._map_endpoints(frame, ids)
            if (is_unknown := (index < 0).any(0)).any():
                rows = drop_repeated_headers(table, frame[is_unknown], notes)
                frame = frame.drop(frame.index[is_unknown].difference(rows.index))
                new_ids = self._list_new_ids(rows, ids, policy)
                ids = ids.append(new_ids) if policy == "add" else ids
                index = self._map_endpoints(frame, ids)
                is_resolved = (index >= 0).all(0)
                frame, index = frame[is_resolved], index[:, is_resolved]
                dropped_count += int((~is_resolved).sum())
            indices.append(index)
            if self._weight_column:
                weights.append(self._parse_weights(frame[self._weight_column]))
            unused = frame.drop(columns=list(roles)).dropna(axis=1, how="all")
            roles |= dict.fromkeys(map(str, unused), "dropped: not used")
        if dropped_count:
            notes.append(f"dropped edges to nodes that have no row: {dropped_count:,}")
        if added_count := len(ids) - initial_id_count:
            notes.append(f"nodes that appear only in {table.name}: {added_count:,}")
        all_weights = np.concatenate(weights) if self._weight_column else None
        return Edges(np.concatenate(indices, 1), all_weights, ids, roles)

    def _map_endpoints(self, frame: pd.DataFrame, ids: pd.Index) -> NDArray[np.intp]:
        index = np.full((2, len(frame)), -1, np.intp)
        for nodes, name in zip(index, self.endpoints, strict=True):
            if frame[name].dtype == object and self._table.is_text_only:
                nodes[:] = ids.get_indexer(pd.Index(frame[name], dtype=object))
            # Convert only the unmatched cells to text, since there may be tens of millions of rows.
            distinct = DistinctTexts(frame[name][nodes < 0])
            distinct_nodes = ids.get_indexer(pd.Index(distinct.texts, dtype=object))
            nodes[nodes < 0] = distinct.expand(distinct_nodes)
        return index

    def _list_new_ids(
        self, rows: pd.DataFrame, ids: pd.Index, policy: UnknownEndpointPolicy
    ) -> pd.Index:
        texts = np.stack([to_texts(rows[name]) for name in self.endpoints], 1)
        is_new = ids.get_indexer(pd.Index(texts.ravel(), dtype=object)).reshape(texts.shape) < 0
        is_invalid = is_new if policy == "error" else texts == ""
        if is_invalid.any():
            position, endpoint = np.argwhere(is_invalid)[0]
            name, text = self.endpoints[endpoint], texts[position, endpoint]
            problem = f"{text!r} is not among the nodes' ids" if text else "is missing"
            self._table.raise_row_error(rows.index[int(position)], f"{name} {problem}")
        return pd.Index(pd.unique(texts[is_new]), dtype=object)

    def _check_default_endpoints(self, ids: pd.Index) -> None:
        """Raise AmbiguityError if columns other than the first two could be the endpoints."""
        table = self._table
        if len(table.columns) >= max(len(self._sample), MIN_MATRIX_COLUMNS):
            raise DataError(
                f"{table.name} has {len(table.columns):,} columns and none named source and "
                "target, so it looks like a matrix. It must have one row for each edge."
            )
        texts = {name: to_texts(self._sample[name]) for name in table.columns}
        id_columns = [
            name
            for name, column in texts.items()
            if 2 * (ids.get_indexer(pd.Index(column)) >= 0).sum() > len(column)
        ]
        # Small integers such as ratings are valid ids too, but have few distinct values.
        min_distinct_count = min(len(set(texts[name])) for name in self.endpoints) / 2
        has_third_id_column = any(
            len(set(texts[name])) > min_distinct_count
            for name in id_columns
            if name
            not in (*self.endpoints, self._weight_column, *table.unnamed, *self._schema.ignore)
        )
        are_endpoints_ids = set(self.endpoints) <= set(id_columns)
        if len(id_columns) >= 2 and (has_third_id_column or not are_endpoints_ids):
            source, target = max(
                pairwise(id_columns), key=lambda pair: SequenceMatcher(None, *pair).ratio()
            )
            raise AmbiguityError(
                f"{table.name} has no columns named source and target, and "
                f"{format_truncated_list(id_columns)} contain ids. Each row must be one edge, "
                "not a list of neighbours.",
                source=source,
                target=target,
            )

    def _parse_weights(self, values: Cells) -> NDArray[np.float32]:
        if self._has_attribute_dictionaries:
            values = values.astype(str).str.rstrip("}")
        try:
            weights = parse_numbers(values, self._table.decimal_mark)
        except CellError as error:
            self._table.raise_row_error(error.index, str(error))
        if len(missing := values.index[np.isnan(weights)]):
            self._table.raise_row_error(missing[0], f"{values.name} is missing")
        if len(negative := values.index[weights < 0]):
            location = f"{self._table.name}, {self._table.format_row_location(negative[0])}"
            raise AmbiguityError(
                f"{location}: {values.name} is negative, and a weight must be 0 or more.",
                ignore=[str(values.name)],
            )
        return weights.astype(np.float32)
