"""Builds `NodeData` from node tables and an edge table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hdsbench.data.datasets import NodeData
from hdsbench.data.user import labels
from hdsbench.data.user.cell_parsing import CellError, DistinctTexts
from hdsbench.data.user.column_names import LABEL_NAMES, find_names, format_truncated_list
from hdsbench.data.user.edge_table import Edges, EdgeTable, UnknownEndpointPolicy
from hdsbench.data.user.encoder import FeatureEncoder
from hdsbench.data.user.feature_columns import DroppedColumn, FeatureColumn, infer_column
from hdsbench.data.user.label_leakage import check_no_column_determines_label
from hdsbench.data.user.node_tables import JoinedNodes, NodeTable, join_node_tables
from hdsbench.data.user.schema import AmbiguityError, Schema
from hdsbench.data.user.split_columns import create_splits, find_split_masks
from hdsbench.data.user.table import Table, raise_unknown_column_error
from hdsbench.errors import DataError

# A column with more distinct values is not suggested as the label.
MAX_SUGGESTED_CLASSES = 50
MAX_ID_VARIANT_FRACTION = 0.05


def build_node_data(
    node_tables: Sequence[NodeTable], edge_source: Table, schema: Schema, notes: list[str]
) -> NodeData:
    """Raises DataError for invalid tables, and AmbiguityError for ambiguous ones."""
    edge_table = EdgeTable(edge_source, schema)
    endpoints = edge_table.sample_endpoints()
    for table in node_tables:
        table.select_ids(endpoints, notes)
    nodes = join_node_tables(node_tables, notes)
    _check_schema_columns(schema, node_tables, list(nodes.sources), edge_source)
    try:
        masks_by_split, split_columns = find_split_masks(nodes.frame, schema)
        other_columns = [name for name in nodes.sources if name not in split_columns]
        label = _find_label_column(nodes, other_columns, schema)
        classes = _read_classes(nodes, label, other_columns, schema)
    except CellError as error:
        nodes.raise_with_location(error)
    try:
        inferred = [
            _infer_node_column(nodes, name, schema) for name in other_columns if name != label
        ]
        features = [column for column in inferred if isinstance(column, FeatureColumn)]
        check_no_column_determines_label(nodes.frame, features, classes.y, schema)
        encoder = FeatureEncoder(features)
        x = encoder.fit_transform(nodes.frame) if features else None
    except CellError as error:
        nodes.raise_with_location(error, ". dataset.toml can list it under ignore or categorical")
    splits = create_splits(masks_by_split, classes.y, notes)
    roles = {label: "label", **dict.fromkeys(split_columns, "split"), **encoder.describe_columns()}
    roles |= {
        column.name: f"dropped: {column.reason}"
        for column in inferred
        if isinstance(column, DroppedColumn) and column.reason
    }
    column_roles = {table.table.name: _select_roles(roles, nodes, table) for table in node_tables}
    ids = nodes.ids
    del nodes  # Free its memory before reading the edges.
    policy = _select_unknown_endpoint_policy(edge_source, has_features=x is not None)
    edges = edge_table.read(ids, policy, notes)
    _check_edge_coverage(edges, len(ids), edge_source.name)
    _check_id_spellings(edges.ids[: len(ids)], edges.ids[len(ids) :], edge_source.name)
    column_roles[edge_source.name] = edges.roles
    data = NodeData(
        x,
        edges.edge_index,
        np.pad(classes.y, (0, len(edges.ids) - len(ids)), constant_values=-1),
        edge_weight=edges.weights,
        splits=splits,
        ids=edges.ids.tolist(),
        class_names=classes.names,
        notes=[*classes.notes, *_summarize_roles(column_roles, label), *notes],
    )
    data.column_roles, data.feature_encoder = column_roles, encoder if features else None
    return data


def _select_roles(roles: dict[str, str], nodes: JoinedNodes, table: NodeTable) -> dict[str, str]:
    """Return the roles of the columns of one node table."""
    names = [name for name, source in nodes.sources.items() if source is table and name in roles]
    return {table.id_column: "id"} | {name: roles[name] for name in names}


def _check_schema_columns(
    schema: Schema, node_tables: Sequence[NodeTable], columns: list[str], edge_source: Table
) -> None:
    if schema.id and not any(schema.id in table.table.columns for table in node_tables):
        node_tables[0].table.require_column(schema.id)
    for name in filter(None, (schema.label, schema.split, *schema.categorical, *schema.numeric)):
        if name not in columns:
            raise_unknown_column_error(name, columns)
    id_columns = [table.id_column for table in node_tables]
    for name in schema.ignore:
        if name not in (valid_names := [*columns, *id_columns, *edge_source.columns]):
            raise_unknown_column_error(name, valid_names)


def _find_label_column(nodes: JoinedNodes, columns: list[str], schema: Schema) -> str:
    if schema.label:
        return schema.label
    columns = [
        name
        for name in columns
        if name not in schema.ignore and name not in nodes.sources[name].table.unnamed
    ]
    label_columns = find_names(LABEL_NAMES, columns)
    # With a numeric column x, y is a coordinate. A non-numeric x contains feature vectors.
    if "x" in columns and "y" in label_columns and pd.api.types.is_numeric_dtype(nodes.frame["x"]):
        label_columns.remove("y")
    if "label" in label_columns or len(label_columns) == 1:
        return label_columns[0]
    if not label_columns:
        if len(columns) == 1:
            return columns[0]
        columns_by_table = {
            source: [name for name in columns if nodes.sources[name] is source]
            for source in nodes.sources.values()
        }
        for source, names in columns_by_table.items():
            # A file that is named for its labels has them last, as a LINQS .content file does.
            is_positional = len(names) == 1 or not source.table.has_header
            if names and source.table.has_label_file_name and is_positional:
                return names[-1]
    if not (candidates := label_columns or _list_class_columns(nodes, columns)):
        raise DataError(
            f"No column contains classes. The nodes have "
            f"{format_truncated_list(columns) or 'only ids'}. Name the label with --label-column."
        )
    raise AmbiguityError(
        f"The label could be {format_truncated_list(candidates)}. "
        f"Choose with --label-column {candidates[0]!r}.",
        label=candidates[0],
    )


def _list_class_columns(nodes: JoinedNodes, columns: list[str]) -> list[str]:
    """Return the columns with few distinct values, the last first, as labels usually come last."""
    limit = min(MAX_SUGGESTED_CLASSES, len(nodes.ids) / 2)
    return [
        name
        for name in reversed(columns)
        if 2 <= len(DistinctTexts(nodes.frame[name]).list_non_missing()) <= limit
    ]


def _read_classes(
    nodes: JoinedNodes, label: str, columns: list[str], schema: Schema
) -> labels.EncodedLabels:
    classes = labels.encode_labels(nodes.frame[label], schema)
    is_regression_target = labels.is_regression_target(classes.names, classes.y)
    if not schema.label_type and not is_regression_target and labels.are_mostly_unique(classes.y):
        problem = f"The column {label} contains names, not classes: nearly all are unique."
        candidates = _list_class_columns(nodes, [name for name in columns if name != label])
        if not candidates:
            raise DataError(problem)
        raise AmbiguityError(
            f"{problem} Try --label-column {candidates[0]!r}.", label=candidates[0]
        )
    labels.validate_classes(classes, f"The column {label}", schema)
    return classes


def _infer_node_column(
    nodes: JoinedNodes, name: str, schema: Schema
) -> FeatureColumn | DroppedColumn:
    table = nodes.sources[name].table
    if name in table.unnamed and name not in (*schema.numeric, *schema.categorical):
        # An empty column, from a trailing separator on each line, is not reported.
        return DroppedColumn(name, "" if nodes.frame[name].isna().all() else "no name")
    return infer_column(nodes.frame[name], table.decimal_mark, schema)


def _select_unknown_endpoint_policy(
    edge_source: Table, has_features: bool
) -> UnknownEndpointPolicy:
    if not has_features:
        return "add"  # A table of labels lists only the nodes that have one.
    # The published LINQS files cite papers that they do not contain.
    return "drop" if ".cites" in edge_source.name.lower() else "error"


def _check_edge_coverage(edges: Edges, listed_count: int, table_name: str) -> None:
    """Raise DataError if the edges add nodes but omit most of the first `listed_count` nodes.

    That indicates different id formats in the tables, not unlabelled nodes.
    """
    if len(edges.ids) <= listed_count:
        return
    degrees = np.bincount(edges.edge_index.ravel(), minlength=listed_count)[:listed_count]
    is_connected = degrees > 0
    if is_connected.mean() < 0.5:
        unknown_id, isolated_id = edges.ids[listed_count], edges.ids[int(np.argmin(is_connected))]
        raise DataError(
            f"{table_name} contains nodes such as {unknown_id!r}, which are not among the ids, and "
            f"omits most of the ids, such as {isolated_id!r}."
        )


def _check_id_spellings(listed_ids: pd.Index, added_ids: pd.Index, table_name: str) -> None:
    """Raise DataError if `added_ids` are variants of `listed_ids`, like 012 or 12.0 for 12."""
    if added_ids.empty:
        return
    listed, added = (
        ids.astype("str").str.lower().str.replace(r"^0+|\.0+$", "", regex=True)
        for ids in (listed_ids, added_ids)
    )
    is_variant = added.isin(listed)
    # Among many case-sensitive ids, a few match by chance.
    if is_variant.sum() > MAX_ID_VARIANT_FRACTION * min(len(listed), len(added)):
        first = int(is_variant.argmax())
        raise DataError(
            f"{table_name} contains the node {added_ids[first]!r}, and the id is "
            f"{listed_ids[listed == added[first]][0]!r}. Use one spelling."
        )


def _summarize_roles(column_roles: dict[str, dict[str, str]], label: str) -> list[str]:
    notes = [] if label == "label" else [f"label: {label}"]
    all_roles = [(name, role) for roles in column_roles.values() for name, role in roles.items()]
    for prefix, marker in [("made one-hot", "category"), ("imputed gaps in", "gaps imputed")]:
        if names := [name for name, role in all_roles if marker in role]:
            notes.append(f"{prefix}: {format_truncated_list(names)}")
    for table_name, roles in column_roles.items():
        dropped = [
            f"{name} ({role.removeprefix('dropped: ')})"
            for name, role in roles.items()
            if role.startswith("dropped")
        ]
        if dropped:
            notes.append(f"dropped from {table_name}: {format_truncated_list(dropped)}")
    return notes
