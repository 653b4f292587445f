"""Heads: from a model's outputs to the logits of a task's items."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from hdsbench.graph.graph import Graph
from hdsbench.tasks import Level

Head = Callable[[Tensor, Graph, Mapping[str, Any]], Tensor]
"""Maps outputs [replicas, rows, outputs], their input and the settings to the items' logits."""


def _keep_node_logits(outputs: Tensor, graph: Graph, settings: Mapping[str, Any]) -> Tensor:
    return outputs


def _pool_node_logits(outputs: Tensor, graph: Graph, settings: Mapping[str, Any]) -> Tensor:
    if outputs.shape[1] == graph.num_graphs:  # The model has its own readout.
        return outputs
    return graph.pool(outputs[0], settings["readout"])[None]


HEADS: dict[Level, Head] = {"node": _keep_node_logits, "graph": _pool_node_logits}
