"""NetworkX graphs, and the GraphML, GML and GEXF files that NetworkX reads."""

import gzip
import re
from pathlib import Path
from typing import Any

import networkx
import pandas as pd

from hdsbench.data.datasets import NodeData
from hdsbench.data.user.column_names import normalize_column_name
from hdsbench.data.user.layout import get_data_suffix
from hdsbench.data.user.node_data_builder import build_node_data
from hdsbench.data.user.node_tables import NodeTable
from hdsbench.data.user.schema import Schema
from hdsbench.data.user.table import FrameTable
from hdsbench.errors import DataError, format_exception_summary

# NetworkX takes about thirty times a file's size in memory.
MAX_GRAPH_FILE_BYTES = 5 * 10**8
_ID, _SOURCE, _TARGET = "(node)", "(source)", "(target)"


class _NodeAttributeTable(FrameTable):
    def format_row_location(self, row: int) -> str:
        return f"node {self._frame[_ID].iloc[row]!r}" if row >= 0 else "attributes"


def read_graph_file(path: Path) -> Any:
    """Return the NetworkX graph in a GraphML, GML or GEXF file, which may be gzipped."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            if file.seek(MAX_GRAPH_FILE_BYTES) and file.read(1):
                raise DataError(f"{path.name} exceeds the limit of {MAX_GRAPH_FILE_BYTES:,} bytes.")
            file.seek(0)
            if (suffix := get_data_suffix(path)) != ".gml":
                return (networkx.read_graphml if suffix == ".graphml" else networkx.read_gexf)(file)
            text = file.read().decode("utf-8-sig")
        # Published files repeat edges without declaring a multigraph.
        if not re.search(r"\bmultigraph\s+1", text):
            text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
        return networkx.parse_gml(text, label="id")
    except DataError:
        raise
    except Exception as error:  # NetworkX's parsers raise arbitrary exceptions for a corrupt file.
        raise DataError(
            f"{path.name} could not be read. {format_exception_summary(error)}"
        ) from None


def convert_networkx_graph(graph: Any, schema: Schema, notes: list[str]) -> NodeData:
    """Treat the nodes' and the edges' attributes as two tables."""
    ids = {node: str(node) for node in graph}
    rows = [{_ID: ids[node], **_drop_nested(values)} for node, values in graph.nodes(data=True)]
    if not rows:
        raise DataError("The graph has no node.")
    # NetworkX's GEXF and GML writers repeat the id as the label.
    if all(str(row.get("label")) == row[_ID] for row in rows):
        rows = [{key: value for key, value in row.items() if key != "label"} for row in rows]
    edge_rows = [
        {_SOURCE: ids[source], _TARGET: ids[target], **_drop_nested(values)}
        for source, target, values in graph.edges(data=True)
    ]
    edges = pd.DataFrame(edge_rows or {_SOURCE: [], _TARGET: []})
    weight_name = schema.weight or "weight"
    weight_column = next(
        (name for name in edges if normalize_column_name(name) == weight_name), None
    )
    if weight_column is not None:
        edges[weight_column] = edges[weight_column].fillna(1)  # As NetworkX's own algorithms do.
    nested_names = {
        str(key)
        for _, values in graph.nodes(data=True)
        for key in values.keys() - _drop_nested(values).keys()
    }
    if nested_names:
        notes.append(f"dropped the nested attributes {', '.join(sorted(nested_names))}")
    schema = schema.model_copy(update={"id": _ID, "source": _SOURCE, "target": _TARGET})
    nodes = NodeTable(_NodeAttributeTable("nodes", pd.DataFrame(rows)), schema, notes)
    data = build_node_data([nodes], FrameTable("edges", edges), schema, notes)
    data.is_declared_undirected = not graph.is_directed()
    return data


def _drop_nested(attributes: dict[Any, Any]) -> dict[Any, Any]:
    """Omit dictionary values, such as the layout that Gephi saves."""
    return {key: value for key, value in attributes.items() if not isinstance(value, dict)}
