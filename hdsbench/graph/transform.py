"""Applies a model's PyG transform to each graph of a dataset."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hdsbench.data.attributes import Attribute, Scope, read_attributes, to_numeric_array
from hdsbench.data.pyg import concatenate_edge_indices, ensure_edge_index
from hdsbench.errors import ModelContractError
from hdsbench.graph.graph import Graph, Normalization
from hdsbench.graph.sparse import SparseMatrix

# The node attribute that shows whether a transform has removed or reordered nodes.
_NODE_ID = "hdsbench_node_id"
_STRUCTURAL_NAMES = {"edge_index", "adj_t", "num_nodes", "batch", "ptr", _NODE_ID}


@dataclass(frozen=True, eq=False)
class TransformedGraph(Graph):
    """A graph whose edges are sorted by source, but may be directed, repeated or self-loops.

    Attributes:
        has_only_adj_t: The transform replaced `edge_index` by `adj_t`, as `ToSparseTensor` does.
    """

    has_only_adj_t: bool = False

    def adjacency(
        self, normalization: Normalization = "none", self_loops: bool = False
    ) -> SparseMatrix:
        if not self._is_simple_and_undirected:
            raise ModelContractError(
                "The transform returns directed edges, repeated edges or self-loops, which "
                "adjacency, propagate, attention and degree do not support. Use edge_index or "
                "adj_t."
            )
        return super().adjacency(normalization, self_loops)

    @cached_property
    def _is_simple_and_undirected(self) -> bool:
        sources, targets = self.edge_index
        keys, order = (sources * self.num_nodes + targets).sort()
        reverse_keys, reverse_order = (targets * self.num_nodes + sources).sort()
        if (sources == targets).any() or (keys.diff() == 0).any() or (keys != reverse_keys).any():
            return False
        weights = self.edge_weight
        return weights is None or torch.allclose(weights[order], weights[reverse_order], rtol=1e-4)


def apply_transform(graph: Graph, transform: Callable[[Any], Any]) -> TransformedGraph:
    """Call `transform` on a copy of each graph in `graph`, on the CPU, and join the results.

    Raises ModelContractError if a result is invalid.
    """
    is_batch = graph.batch is not None
    edge_names = [name for name, (scope, _) in graph.attributes.items() if scope == "edge"]
    results = [
        _transform_graph(data, transform, edge_names, is_batch) for data in _split_into_pyg(graph)
    ]
    if any("edge_weight" in result for result in results):
        for result in results:
            result.edge_weight = result.get("edge_weight", torch.ones(result.edge_index.shape[1]))
    edge_index, order = _sort_by_source(torch.from_numpy(concatenate_edge_indices(results)))
    attributes = {
        name: Attribute(scope, values[order] if scope == "edge" else values)
        for name, (scope, values) in _read_tensors(results, is_batch).items()
    }
    x, edge_weight, edge_attr = (
        _pop_tensor(attributes, name) for name in ("x", "edge_weight", "edge_attr")
    )
    node_counts = torch.tensor([result.num_nodes for result in results])
    if x is None or len(x) != node_counts.sum() or not node_counts.all():
        raise ModelContractError(
            "The transform must return at least one node, and x with a row for each node and the "
            "same width for all graphs."
        )
    x = x.reshape(len(x), -1)
    return TransformedGraph(
        x=x,
        edge_index=edge_index,
        edge_weight=edge_weight,
        edge_attr=edge_attr,
        batch=torch.repeat_interleave(node_counts) if is_batch else None,
        has_features=graph.has_features or not torch.equal(x, graph.x),
        attributes=attributes,
        has_only_adj_t="adj_t" in results[0],
    )


def _split_into_pyg(graph: Graph) -> Iterator[Any]:
    """Yield a copy of each graph as PyG's `Data`."""
    from torch_geometric.data import Data  # type: ignore[import-untyped]

    row_counts = {
        "node": graph.sizes,
        "edge": graph.edge_counts,
        "graph": torch.ones_like(graph.sizes),
    }
    attributes: dict[str, tuple[Scope, Tensor | None]] = {
        "x": ("node", graph.x),
        "edge_weight": ("edge", graph.edge_weight),
        "edge_attr": ("edge", graph.edge_attr),
        **graph.attributes,
    }
    parts = {
        name: values.split(row_counts[scope].tolist())
        for name, (scope, values) in attributes.items()
        if values is not None
    }
    edge_indices = graph.positions[graph.edge_index].split(graph.edge_counts.tolist(), dim=1)
    for index, edge_index in enumerate(edge_indices):
        data = Data(edge_index=edge_index.contiguous())
        data.update({name: values[index].clone() for name, values in parts.items()})
        yield data


def _transform_graph(
    data: Any, transform: Callable[[Any], Any], edge_names: Sequence[str], is_batch: bool
) -> Any:
    if not is_batch:
        data[_NODE_ID] = torch.arange(data.num_nodes)
    original_edges = data.edge_index.clone()
    result = transform(copy(data))
    if not hasattr(result, "edge_stores") or hasattr(result, "node_types"):
        raise ModelContractError(
            f"The transform must return PyG's Data, not {type(result).__name__}."
        )
    if not is_batch:
        _check_nodes_are_kept(result, data.num_nodes)
    if ("edge_index" in result) == ("adj_t" in result):
        raise ModelContractError(
            "The transform must return either edge_index or adj_t. A model can read both."
        )
    result = ensure_edge_index(result)
    edges = result.edge_index
    if edges.numel() and not 0 <= edges.min() <= edges.max() < result.num_nodes:
        raise ModelContractError("The transform returns an edge to a node that does not exist.")
    # A transform that changes the edges, such as TwoHop, leaves the attributes of the old ones.
    has_new_edges = not torch.equal(edges, original_edges)
    for name in {"edge_weight", "edge_attr", *edge_names} & set(result.keys()):
        is_stale = has_new_edges and result[name] is data.get(name)
        if is_stale or len(result[name]) != edges.shape[1]:
            del result[name]
    # GDC stores its weights in edge_attr.
    features, weights = result.edge_attr, result.edge_weight
    has_new_weights = weights is not None and weights is not data.edge_weight
    is_vector = features is not None and features.dim() == 1 and features.is_floating_point()
    if is_vector and not has_new_weights:
        result.edge_weight = features
    return result


def _check_nodes_are_kept(result: Any, node_count: int) -> None:
    """Labels refer to node indices, so a node task permits only appending nodes."""
    node_ids = result.get(_NODE_ID, torch.arange(result.num_nodes))
    if result.num_nodes < node_count or not torch.equal(
        node_ids[:node_count], torch.arange(node_count)
    ):
        raise ModelContractError(
            "The transform removes or reorders nodes, but all models must classify the same nodes. "
            "Apply it to the dataset instead."
        )


def _sort_by_source(edge_index: Tensor) -> tuple[Tensor, Tensor]:
    order = edge_index[0].argsort(stable=True)
    return edge_index[:, order], order


def _read_tensors(results: Sequence[Any], is_batch: bool) -> dict[str, Attribute[Tensor]]:
    names = set(results[0].keys()) - _STRUCTURAL_NAMES
    attributes = read_attributes(results, names)
    if not is_batch:
        # One graph is never split into batches, so its attributes may have any shape.
        for name in sorted(names - attributes.keys()):
            if (values := to_numeric_array(results[0][name])) is not None:
                attributes[name] = Attribute("graph", np.array(values))
    return {
        name: Attribute(scope, torch.from_numpy(values))
        for name, (scope, values) in attributes.items()
    }


def _pop_tensor(attributes: dict[str, Attribute[Tensor]], name: str) -> Tensor | None:
    if name not in attributes:
        return None
    values = attributes.pop(name).values
    # Integer edge features may be indices for an embedding.
    return values if name == "edge_attr" and not values.is_floating_point() else values.float()
