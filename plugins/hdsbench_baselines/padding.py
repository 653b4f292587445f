"""Dense [graphs, length] layouts of a batch's nodes, with bounded padding."""

import torch
from torch import Tensor

from hdsbench import Graph

# Graphs up to this size share a bucket, since padding them costs less than another kernel call.
MIN_BUCKET_SIZE = 32


def bucket_by_size(graph: Graph) -> list[Tensor]:
    """Group the graph indices, so that the sizes in a group differ by less than a factor of two."""
    exponents = graph.sizes.clamp(min=MIN_BUCKET_SIZE).double().log2().ceil()
    return [(exponents == exponent).nonzero()[:, 0] for exponent in exponents.unique()]


def pad_node_indices(graph: Graph, graph_indices: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Return the indices of each graph's first `length` nodes, and a mask that is False on padding.

    Both have the shape [len(graph_indices), length]. Padding repeats the graph's first node.
    """
    offsets = graph.sizes.cumsum(0) - graph.sizes
    positions = torch.arange(length, device=offsets.device)
    mask = positions < graph.sizes[graph_indices, None]
    return offsets[graph_indices, None] + positions * mask, mask
