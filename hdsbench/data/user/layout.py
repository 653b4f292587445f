"""Finds the node tables and the edge table among the files of a directory."""

import re
from collections.abc import Container
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from hdsbench.data.datasets import NodeData
from hdsbench.data.user.column_names import ID_NAMES, find_names, format_truncated_list
from hdsbench.data.user.delimited import DelimitedTable
from hdsbench.data.user.edge_table import find_endpoint_columns
from hdsbench.data.user.header import RoleCounter
from hdsbench.data.user.node_data_builder import build_node_data
from hdsbench.data.user.node_tables import NodeTable, count_node_roles
from hdsbench.data.user.schema import AmbiguityError, Schema
from hdsbench.data.user.table import Table, read_parquet
from hdsbench.errors import DataError

Role = Literal["nodes", "edges"]

_TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".tab", ".txt", ".parquet"),
    *(".edges", ".edgelist", ".cites", ".nodes", ".labels", ".content"),
)
GRAPH_SUFFIXES = (".graphml", ".gml", ".gexf", ".mat")
_UNSUPPORTED_SUFFIXES = (".json", ".npy", ".npz", ".xlsx", ".xls", ".mtx", ".pkl", ".pt")
_DOCUMENT_NAME = re.compile(r"(read_?me|licen[cs]e|citing|citation|notes?|changelog)\b.*")
_EDGE_WORDS = {"edge", "edges", "edgelist", "links", "relationships", "rels", "cites"}
_NODE_WORDS = {"node", "nodes", "nodelist", "vertices", "content"}
_ATTRIBUTE_WORDS = {
    *("label", "labels", "class", "classes", "target", "targets"),
    *("feature", "features", "feat", "feats", "attributes", "attrs"),
}


class Layout(NamedTuple):
    nodes: list[Path]
    edges: Path


def get_data_suffix(path: Path) -> str:
    """Return the suffix in lower case, ignoring a final ".gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def list_data_files(directory: Path) -> list[Path]:
    return [
        path
        for path in sorted(directory.iterdir())
        if path.is_file()
        and get_data_suffix(path) in (*_TABLE_SUFFIXES, *GRAPH_SUFFIXES, *_UNSUPPORTED_SUFFIXES)
        and not path.name.startswith((".", "~$"))
        and not _DOCUMENT_NAME.fullmatch(path.name.lower())
    ]


def is_table(path: Path) -> bool:
    return get_data_suffix(path) in _TABLE_SUFFIXES


def read_tables(directory: Path, schema: Schema, selected: Path | None = None) -> NodeData:
    """Read the tables in `directory`. `selected` takes precedence over others with its role."""
    files = list_data_files(directory)
    layout = _find_layout(directory, [path for path in files if is_table(path)], schema, selected)
    unread_names = [path.name for path in files if path not in (*layout.nodes, layout.edges)]
    notes = [f"not read: {format_truncated_list(unread_names)}"] if unread_names else []
    count_roles = partial(count_node_roles, schema=schema)
    node_tables = [
        NodeTable(_open_table(path, count_roles), schema, notes) for path in layout.nodes
    ]
    edges = _open_table(layout.edges, partial(_count_edge_roles, schema=schema), node_tables[0])
    return build_node_data(node_tables, edges, schema, notes)


def _count_edge_roles(names: list[str], schema: Schema) -> int:
    return len(find_endpoint_columns(names, schema))


def _open_table(path: Path, count_roles: RoleCounter, node_ids: Container[str] = ()) -> Table:
    if path.suffix.lower() == ".parquet":
        return read_parquet(path)
    return DelimitedTable(path, count_roles, node_ids)


def _find_layout(
    directory: Path, tables: list[Path], schema: Schema, selected: Path | None
) -> Layout:
    nodes = [_require_file(directory, name) for name in schema.nodes]
    edges = [_require_file(directory, schema.edges)] if schema.edges else []
    roles = {path: _infer_role_from_name(path) for path in tables if path not in (*nodes, *edges)}
    for role, specified in [("edges", edges), ("nodes", nodes)]:
        if not specified and role not in roles.values():
            for path in roles:
                header_role = None if roles[path] else _infer_role_from_header(path, schema)
                if header_role == role:
                    roles[path] = header_role
    edges = edges or [path for path in roles if roles[path] == "edges"]
    nodes = nodes or [path for path in roles if roles[path] == "nodes"]
    unassigned = [path for path in roles if not roles[path]]
    # A single unassigned table gets the single unfilled role.
    if len(unassigned) == 1 and bool(nodes) != bool(edges):
        nodes, edges = nodes or unassigned, edges or unassigned
    if selected and selected in edges:
        edges = [selected]
    elif selected and selected in nodes and not schema.nodes:
        words = _get_role_words(selected)
        nodes = [path for path in nodes if path == selected or _get_role_words(path) != words]
    if len(edges) == 1 and nodes:
        # The first table determines the node order, so the label table precedes feature tables.
        return Layout(nodes if schema.nodes else sorted(nodes, key=_is_feature_table), edges[0])
    if len(edges) > 1:
        names = format_truncated_list([path.name for path in edges])
        raise AmbiguityError(f"The edges could be in {names}.", edges=edges[0].name)
    if len(tables) < 2 or not unassigned:
        missing = "edges" if not edges else "nodes"
        names = format_truncated_list([path.name for path in tables]) or "no table"
        raise DataError(f"A table of {missing}, such as {missing}.csv, is missing. It has {names}.")
    by_size = sorted(unassigned, key=lambda path: path.stat().st_size)
    edge_path = edges[0] if edges else by_size.pop()
    raise AmbiguityError(
        f"The names of {format_truncated_list([path.name for path in unassigned])} do not "
        "indicate which is the node table and which is the edge table.",
        nodes=[path.name for path in nodes or by_size[:1]],
        edges=edge_path.name,
    )


def _require_file(directory: Path, name: str) -> Path:
    if "\0" in name or not (path := directory / name).is_file():
        raise DataError(f"dataset.toml names {name!r}, which is not a file in {directory}.")
    return path


def _get_role_words(path: Path) -> set[str]:
    """Return the words of a file's name that indicate its role."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path.name).lower())
    return set(words) & (_EDGE_WORDS | _NODE_WORDS | _ATTRIBUTE_WORDS)


def _is_feature_table(path: Path) -> bool:
    return any(word.startswith(("feat", "attr")) for word in _get_role_words(path))


def _infer_role_from_name(path: Path) -> Role | None:
    words = _get_role_words(path)
    if words & _EDGE_WORDS:
        return None if words & (_ATTRIBUTE_WORDS | _NODE_WORDS) else "edges"
    return "nodes" if words else None


def _infer_role_from_header(path: Path, schema: Schema) -> Role | None:
    def count_roles(names: list[str]) -> int:
        return max(_count_edge_roles(names, schema), count_node_roles(names, schema))

    try:
        columns = _open_table(path, count_roles).columns
    except DataError:
        return None
    if find_endpoint_columns(columns, schema):
        return "edges"
    return "nodes" if find_names([schema.id or "id", *ID_NAMES], columns) else None
