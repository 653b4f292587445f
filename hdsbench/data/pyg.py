"""Converts PyG objects to `Data`. They are detected by their attributes, without importing PyG."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdsbench.data.attributes import Attribute, read_attributes
from hdsbench.data.datasets import Data, GraphData, NodeData
from hdsbench.data.edges import EdgeList
from hdsbench.data.splits import Indices, Split, create_splits_from_masks, has_evaluation_part
from hdsbench.data.user.type_checks import is_readable_object
from hdsbench.errors import DataError

_PART_BY_MASK_NAME = {
    "train_mask": "train",
    "valid_mask": "val",
    "val_mask": "val",
    "test_mask": "test",
}
_HANDLED_ATTRIBUTES = (
    *("x", "edge_index", "adj_t", "edge_attr", "name", "num_nodes", "num_classes"),
    *_PART_BY_MASK_NAME,
)


def is_convertible_to_data(value: Any) -> bool:
    """Return whether `convert_to_data` accepts the type of `value`."""
    if isinstance(value, Data) or _is_pyg_graph(value) or is_readable_object(value):
        return True
    is_sequence = hasattr(value, "__getitem__") and hasattr(value, "__len__")
    is_other_container = isinstance(value, dict) or hasattr(value, "ndim")
    return is_sequence and not is_other_container and len(value) > 0 and _is_pyg_graph(value[0])


def convert_to_data(value: Any, label_column: str | None = None) -> Data:
    """Convert one graph to `NodeData`, and several graphs or a `Batch` to `GraphData`.

    `label_column` names the attribute or column that contains the labels, instead of `y`.
    """
    if isinstance(value, Data):
        return value
    if is_readable_object(value):
        from hdsbench.data.user.api import read_graph

        return read_graph(value, label=label_column)
    if not is_convertible_to_data(value):
        raise DataError(
            f"It is {type(value).__name__}, not hdsbench.NodeData(x, edge_index, y), "
            "hdsbench.GraphData(x, edge_index, batch, y), PyG's Data, a NetworkX graph, a pair of "
            "DataFrames (nodes, edges), or matrices (adjacency, features, labels)."
        )
    if _is_pyg_graph(value):
        value = value.to_data_list() if hasattr(value, "to_data_list") else [value]
    graphs = list(value)
    if hasattr(graphs[0], "node_types"):
        raise DataError("Heterogeneous graphs are not supported. Use to_homogeneous().")
    label_name = label_column or "y"
    if any(getattr(graph, label_name, None) is None for graph in graphs):
        raise DataError(f"It has no {label_name}.")
    graphs = list(map(ensure_edge_index, graphs))
    edge_index = concatenate_edge_indices(graphs)
    x = _to_matrix(_concatenate_attribute(graphs, "x"))
    # from_networkx keeps NetworkX's name for the weights.
    uses_networkx_name = "edge_weight" not in graphs[0] and _has_edge_weights(graphs[0])
    weight_name = "weight" if uses_networkx_name else "edge_weight"
    edge_arguments: dict[str, Any] = {
        "edge_weight": _concatenate_attribute(graphs, weight_name),
        "edge_attr": _to_matrix(_concatenate_attribute(graphs, "edge_attr")),
    }
    notes: list[str] = []
    labels = [_to_numpy(getattr(graph, label_name)) for graph in graphs]
    data: Data
    if len(graphs) == 1:
        y = _convert_labels(labels[0])
        splits = _read_splits(graphs[0], y, notes)
        data = NodeData(x, edge_index, y, splits=splits, **edge_arguments)
    elif any(label.ndim and len(label) > 1 for label in labels):
        raise DataError("Several graphs imply graph classification, so each y must have one row.")
    else:
        y = _convert_labels(np.stack([label.ravel() for label in labels]))
        batch = np.repeat(np.arange(len(graphs)), [graph.num_nodes for graph in graphs])
        data = GraphData(x, edge_index, batch, y, **edge_arguments)
    if names := set(graphs[0].keys()) - {*_HANDLED_ATTRIBUTES, label_name, weight_name}:
        data.attributes = _read_extra_attributes(graphs, names, data, edge_index, notes)
    data.notes = notes
    return data


def concatenate_edge_indices(graphs: Sequence[Any]) -> Indices:
    offsets = np.cumsum([0, *(graph.num_nodes for graph in graphs[:-1])])
    edge_indices = [
        _to_numpy(graph.edge_index) + offset for graph, offset in zip(graphs, offsets, strict=True)
    ]
    return np.concatenate(edge_indices, 1)


def _read_extra_attributes(
    graphs: Sequence[Any], names: set[str], data: Data, edge_index: Indices, notes: list[str]
) -> dict[str, Attribute[NDArray[Any]]]:
    """Return the attributes that models may read. `edge_index` has the edges of `graphs`."""
    # Imported late, since it imports pandas.
    from hdsbench.data.user.attribute_leakage import LeakageDetector

    attributes = {
        name: attribute
        for name, attribute in read_attributes(graphs, names - {"batch", "ptr"}).items()
        # The one row of a single graph could hold anything, such as the indices of a split.
        if attribute.scope != "graph" or len(graphs) > 1
    }
    masks = [
        values.reshape(len(values), -1) != 0
        for _, values in read_attributes(graphs, _PART_BY_MASK_NAME).values()
        if len(values) == len(data.y)
    ]
    detector = LeakageDetector(data.y, masks, edge_index.astype(np.int64), data.batch)
    leaking_names = {name for name in attributes if detector.is_leak(name, attributes[name])}
    names_by_note = {
        "extra attributes": attributes.keys() - leaking_names,
        "withheld from models as labels or masks": leaking_names,
        "not read": names - attributes.keys(),
    }
    notes += [
        f"{note}: {', '.join(sorted(listed))}" for note, listed in names_by_note.items() if listed
    ]
    attributes = {name: attributes[name] for name in attributes if name not in leaking_names}
    if edge_names := [name for name, (scope, _) in attributes.items() if scope == "edge"]:
        rows = EdgeList(edge_index.astype(np.int64), len(data.x)).find_input_rows()
        attributes |= {
            name: Attribute("edge", attributes[name].values[rows]) for name in edge_names
        }
    return attributes


def _has_edge_weights(graph: Any) -> bool:
    return "weight" in graph and np.shape(graph.weight) == (graph.edge_index.shape[1],)


def ensure_edge_index(graph: Any) -> Any:
    """Return `graph`, or a copy with an `edge_index` computed from its `adj_t`."""
    if graph.edge_index is not None:
        return graph
    if "adj_t" not in graph:
        raise DataError("It has no edge_index or adj_t.")
    adjacency = graph.adj_t
    if hasattr(adjacency, "to_torch_sparse_coo_tensor"):  # torch_sparse's SparseTensor.
        adjacency = adjacency.to_torch_sparse_coo_tensor()
    entries, graph = adjacency.to_sparse_coo().coalesce(), copy(graph)
    graph.num_nodes, graph.edge_index = adjacency.shape[0], entries.indices().flip(0)
    if entries.values().dim() > 1:
        graph.edge_attr = entries.values()
    elif (entries.values() != 1).any():
        graph.edge_weight = entries.values()
    return graph


def _is_pyg_graph(value: object) -> bool:
    return hasattr(type(value), "edge_stores")


def _to_numpy(value: Any) -> NDArray[Any]:
    return value.to_dense().numpy(force=True) if hasattr(value, "to_dense") else np.asarray(value)


def _concatenate_attribute(graphs: Sequence[Any], name: str) -> NDArray[Any] | None:
    parts = [
        _to_numpy(value) for graph in graphs if (value := getattr(graph, name, None)) is not None
    ]
    if 0 < len(parts) < len(graphs):
        raise DataError(f"Only some of its graphs have {name}.")
    return np.concatenate(parts) if len(parts) > 1 else next(iter(parts), None)


def _to_matrix(values: NDArray[Any] | None) -> NDArray[Any] | None:
    return values[:, None] if values is not None and values.ndim == 1 else values


def _convert_labels(y: NDArray[Any]) -> NDArray[np.int64]:
    y = np.nan_to_num(y, nan=-1)
    if y.dtype.kind not in "biuf" or (y % 1).any():
        raise DataError("y must contain class indices from 0: regression is not supported.")
    return y.astype(np.int64)


def _read_splits(graph: Any, y: NDArray[np.int64], notes: list[str]) -> list[Split]:
    mask_by_part = {
        part: mask
        for name, part in _PART_BY_MASK_NAME.items()
        if (mask := getattr(graph, name, None)) is not None
    }
    if not has_evaluation_part(mask_by_part, notes):
        return []
    if missing := [f"{part}_mask" for part in ("train", "test") if part not in mask_by_part]:
        raise DataError(f"It has no {missing[0]}. Add it, or remove all masks for random splits.")
    masks = [_to_numpy(mask).reshape(len(mask), -1) for mask in mask_by_part.values()]
    if any(len(mask) != len(y) or not np.isin(mask, (0, 1)).all() for mask in masks):
        raise DataError("Each mask must be true or false for every node.")
    # WikiCS has one test mask for all its splits.
    columns = zip(*(mask.astype(bool).T for mask in np.broadcast_arrays(*masks)), strict=True)
    masks_by_split = [dict(zip(mask_by_part, column, strict=True)) for column in columns]
    return create_splits_from_masks(masks_by_split, y, notes)
