"""`hdsbench.read_graph`."""

from os import PathLike
from pathlib import Path
from typing import Any

from hdsbench.data.datasets import NodeData
from hdsbench.data.user import layout
from hdsbench.data.user.column_names import format_truncated_list
from hdsbench.data.user.edge_table import SAMPLE_ROWS
from hdsbench.data.user.matrices import convert_matrices, read_mat_file
from hdsbench.data.user.networkx_graphs import convert_networkx_graph, read_graph_file
from hdsbench.data.user.node_data_builder import build_node_data
from hdsbench.data.user.node_tables import NodeTable, assign_id_index
from hdsbench.data.user.schema import SCHEMA_FILE, AmbiguityError, Schema, read_schema_values
from hdsbench.data.user.table import FrameTable
from hdsbench.data.user.type_checks import is_frame_pair, is_matrix_tuple, is_networkx_graph
from hdsbench.errors import DataError, InputError

_FORMAT_HINT = (
    "Pass a directory of node and edge tables; a GraphML, GML, GEXF, .mat or .npz file; or a "
    "directory or zip in the TU format."
)


def read_graph(data: Any, /, **schema: Any) -> NodeData:
    """Read a graph whose nodes are to be classified.

    Args:
        data: The path of a directory of tables, or of a GraphML, GML, GEXF or .mat file; a NetworkX
            graph; a pair of DataFrames `(nodes, edges)`; or `(adjacency, labels)` or
            `(adjacency, features, labels)` as SciPy or NumPy matrices.
        **schema: The keys of `dataset.toml`, such as `label="club"`. They override that file.

    Returns:
        The graph. If its features come from table columns, `feature_encoder.transform(frame)`
        encodes new rows in the same way.

    Raises:
        UsageError: If the data is invalid or ambiguous. For ambiguous data, the message shows the
            `schema` that resolves the ambiguity.
    """
    path = Path(data).expanduser() if isinstance(data, str | PathLike) else None
    values = {key: value for key, value in schema.items() if value is not None}
    try:
        if path:
            if not path.exists():
                raise DataError(f"There is no file or directory {path}.")
            values = read_schema_values(path if path.is_dir() else path.parent) | values
        validated = Schema.from_values(values)
        result = _read_path(path, validated) if path else _convert_object(data, validated)
    except AmbiguityError as error:
        raise InputError(error.format_with_schema(values, is_file=path is not None)) from None
    except DataError as error:
        raise InputError(str(error)) from None
    result.metric, result.has_validated_labels = validated.metric, True
    return result


def _read_path(path: Path, schema: Schema) -> NodeData:
    if path.name == SCHEMA_FILE:
        path = path.parent
    notes: list[str] = []
    if path.is_dir():
        files = layout.list_data_files(path)
        graph_files = [
            file for file in files if layout.get_data_suffix(file) in layout.GRAPH_SUFFIXES
        ]
        specified = [file for file in graph_files if file.name == schema.edges]
        table_count = sum(map(layout.is_table, files))
        if not specified and (schema.edges or table_count > 1 or (table_count and not graph_files)):
            return layout.read_tables(path, schema)
        if not graph_files:
            raise DataError(f"It contains no dataset. {_FORMAT_HINT}")
        if len(specified or graph_files) > 1:
            names = [file.name for file in graph_files]
            raise AmbiguityError(
                f"The graph could be in {format_truncated_list(names)}.", edges=names[0]
            )
        (path,) = specified or graph_files
        if unread_names := [file.name for file in files if file != path]:
            notes.append(f"not read: {format_truncated_list(unread_names)}")
    if layout.is_table(path):
        return layout.read_tables(path.parent, schema, selected=path)
    if (suffix := layout.get_data_suffix(path)) == ".mat":
        return read_mat_file(path, schema, notes)
    if suffix not in layout.GRAPH_SUFFIXES:
        raise DataError(f"It is in no known format. {_FORMAT_HINT}")
    return convert_networkx_graph(read_graph_file(path), schema, notes)


def _convert_object(data: Any, schema: Schema) -> NodeData:
    notes: list[str] = []
    if is_networkx_graph(data):
        return convert_networkx_graph(data, schema, notes)
    if is_frame_pair(data):
        nodes, edges = data
        nodes = assign_id_index(nodes, edges.head(SAMPLE_ROWS))
        node_table = NodeTable(FrameTable("nodes", nodes), schema, notes)
        return build_node_data([node_table], FrameTable("edges", edges), schema, notes)
    if is_matrix_tuple(data):
        adjacency, *features, labels = data
        return convert_matrices(adjacency, next(iter(features), None), labels, schema, notes)
    raise DataError(
        f"It is {type(data).__name__}, not a path, a NetworkX graph, a pair of DataFrames "
        "(nodes, edges), or (adjacency, features, labels)."
    )
