"""The random-walk structural encoding (Dwivedi et al. 2022): diag((D⁻¹A)ᵏ) for k = 1 … K.

S = D^-½ A D^-½ has the same diagonals, and is symmetric. So (Sᵃ⁺ᵇ)ᵢᵢ = ⟨Sᵃeᵢ, Sᵇeᵢ⟩, which takes
K/2 sparse products and no dense power.
"""

import torch
from torch import Tensor

from hdsbench import Graph, precomputed
from hdsbench_baselines.padding import bucket_by_size, pad_node_indices

# The number of walks per graph that run together, which bounds the working memory.
WALK_CHUNK_SIZE = 128


@precomputed
def compute_return_probabilities(graph: Graph, steps: int) -> Tensor:
    """Return [nodes, steps]: the probability that a walk is at its start after each step."""
    result = graph.x.new_empty(graph.num_nodes, steps)
    for graph_indices in bucket_by_size(graph):
        bucket = graph.select(graph_indices)
        max_size = int(bucket.sizes.max())
        chunks = torch.arange(max_size, device=graph.x.device).split(WALK_CHUNK_SIZE)
        padded = torch.cat([_compute_diagonals(bucket, starts, steps) for starts in chunks], 1)
        nodes, mask = pad_node_indices(graph, graph_indices, max_size)
        result[nodes[mask]] = padded[mask]
    return result


def _compute_diagonals(graph: Graph, starts: Tensor, steps: int) -> Tensor:
    """Return [graphs, starts, steps]. Column c is a walk from node `starts[c]` of every graph."""
    left = right = (graph.positions[:, None] == starts).to(graph.x.dtype)
    diagonals = []
    for step in range(steps):
        left, right = right, (right if step % 2 else graph.adjacency("symmetric") @ right)
        diagonals.append(graph.pool(left * right))
    return torch.stack(diagonals, 2)
