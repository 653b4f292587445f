"""The extra attributes of PyG graphs, such as `pos`, and what their rows belong to."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Scope = Literal["node", "edge", "graph"]


class Attribute[Values](NamedTuple):
    """An array or tensor with one row for each node, edge or graph."""

    scope: Scope
    values: Values


def read_attributes(
    graphs: Sequence[Any], names: Iterable[str]
) -> dict[str, Attribute[NDArray[Any]]]:
    """Concatenate the attributes `names` of PyG graphs, as `Batch` does.

    An attribute is omitted unless all graphs have it, as numbers with a consistent scope and shape.
    """
    row_counts: dict[Scope, list[int]] = {
        "node": [graph.num_nodes for graph in graphs],
        "edge": [graph.edge_index.shape[1] for graph in graphs],
        "graph": [1] * len(graphs),
    }
    attributes = {}
    for name in sorted(names):
        values = (to_numeric_array(graph[name]) if name in graph else None for graph in graphs)
        parts = [part for part in values if part is not None]
        if len(parts) < len(graphs) or len({part.shape[1:] for part in parts}) > 1:
            continue
        # PyG offsets the values of these attributes in each batch, and `Graph.select` does not.
        if len(graphs) > 1 and ("index" in name or "batch" in name or name == "face"):
            continue
        lengths = list(map(len, parts))
        scopes = [scope for scope, counts in row_counts.items() if counts == lengths]
        if scopes:
            # PyG also decides by the name if there are as many nodes as edges.
            scope = "edge" if "edge" in scopes and "edge" in name else scopes[0]
            attributes[name] = Attribute(scope, np.concatenate(parts))
    return attributes


def to_numeric_array(value: Any) -> NDArray[Any] | None:
    """Return `value` with at least one dimension, or None unless it is dense and numeric."""
    try:
        array = np.atleast_1d(value.detach().cpu() if hasattr(value, "detach") else value)
    except (TypeError, ValueError, RuntimeError):  # It is sparse, or a ragged list.
        return None
    if array.dtype.kind not in "biuf":
        return None
    # Models have float32 weights.
    return array.astype(np.float32) if array.dtype == np.float64 else array
