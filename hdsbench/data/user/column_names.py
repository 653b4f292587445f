"""The conventional column names of each role, in order of preference."""

import re
from collections.abc import Iterable, Sequence

ID_NAMES = ("id", "node_id", "nodeid", "node", "_id", "vertex", "vertex_id", "new_id")
LABEL_NAMES = ("label", "labels", "class", "target", "ml_target", "_labels", "y")
ENDPOINT_NAMES = (
    *(("source", "target"), ("src", "dst"), ("from", "to"), ("id_1", "id_2"), ("id1", "id2")),
    *(("src_id", "dst_id"), ("source_id", "target_id"), ("from_id", "to_id"), ("u", "v")),
    *(("node_1", "node_2"), ("node1", "node2"), ("start", "end"), ("_start", "_end")),
    *(("source", "destination"), ("src", "dest"), ("fromnodeid", "tonodeid")),
)
WEIGHT_NAMES = ("weight", "weights", "edge_weight")
MISSING_PATTERN = re.compile(r"|na|n/a|#n/a|<na>|nan|nat|null|none|\?|-|#\w+[!?]|#div/0!", re.I)

# Neo4j writes "name:ID(Space)", ":LABEL" and "age:int".
_NEO4J_ROLES = {"id": "id", "label": "label", "start_id": "source", "end_id": "target"}
_NEO4J_TYPES = r"int|long|float|double|boolean|byte|short|char|string|date|(?:local)?datetime"
_NEO4J_HEADER = re.compile(
    rf"(.*):(?:(id|label|start_id|end_id)(?:\(.*\))?|(?:{_NEO4J_TYPES})(?:\[\])?)"
)


def normalize_column_name(name: object) -> str:
    """Return the name in lower case, without outer spaces or a Neo4j annotation."""
    lowered = str(name).strip().lower()
    if match := _NEO4J_HEADER.fullmatch(lowered):
        return _NEO4J_ROLES[match[2]] if match[2] else match[1]
    return lowered


def find_names(expected_names: Iterable[str], columns: Sequence[str]) -> list[str]:
    """Return the `columns` that are in `expected_names`, in that order. A space matches `_`."""
    by_key = {column.replace(" ", "_"): column for column in reversed(columns)}
    return [by_key[name] for name in expected_names if name in by_key]


def format_truncated_list(names: Sequence[str], limit: int = 5) -> str:
    """Join up to `limit` names, and count the rest."""
    suffix = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + suffix
