"""H2GCN: Zhu et al., Beyond Homophily in Graph Neural Networks (2020).

    R⁰ = ReLU(X W₀),      Rᵏ = Ā₁ Rᵏ⁻¹ ‖ Ā₂ Rᵏ⁻¹,      Z = drop(R⁰ ‖ … ‖ R^rounds) W

Āᵢ joins the nodes that are exactly i hops apart, and is symmetrically normalised. Ā₂ ignores edge
weights. It has up to Σ degree² entries, so it may exhaust the memory on a graph with hubs.
The defaults are the authors', with GCN's row normalisation.
"""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array, eye_array
from torch import Tensor

from hdsbench import Count, Graph, Model, Rate, SparseMatrix, nn, precomputed


@precomputed
def compute_two_hop_adjacency(graph: Graph) -> SparseMatrix:
    sources, targets = graph.edge_index.cpu().numpy()
    shape = (graph.num_nodes, graph.num_nodes)
    one_hop = csr_array((np.ones(len(sources), bool), (sources, targets)), shape)
    two_hop = (one_hop @ one_hop).sorted_indices() > one_hop + eye_array(*shape, dtype=bool)
    edge_index = torch.from_numpy(np.stack(two_hop.nonzero())).to(graph.edge_index)
    return Graph(graph.x, edge_index).adjacency("symmetric")


class H2GCN(torch.nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Count = 64,
        rounds: Annotated[int, Field(ge=1, le=5)] = 2,
        relu: bool = True,
        dropout: Rate = 0.5,
    ) -> None:
        super().__init__()
        self.rounds, self.relu = rounds, relu
        self.embed_weight = nn.glorot(in_features, hidden)
        self.head_weight = nn.glorot((2 ** (rounds + 1) - 1) * hidden, out_features)
        self.dropout = nn.Dropout(dropout)

    def forward(self, graph: Graph) -> Tensor:
        adjacencies = graph.adjacency("symmetric"), compute_two_hop_adjacency(graph)
        h = nn.matmul(graph.features, self.embed_weight)
        # Each Rᵏ stays a list of column blocks, so that only the final concatenation copies them.
        blocks = [h.relu() if self.relu else h]
        all_blocks = list(blocks)
        for _ in range(self.rounds):
            blocks = [adjacency @ block for adjacency in adjacencies for block in blocks]
            all_blocks += blocks
        return nn.matmul(self.dropout(torch.cat(all_blocks, 1)), self.head_weight)


MODEL = Model(
    "h2gcn",
    H2GCN,
    description="Separate one-hop and two-hop neighbourhoods (Zhu et al. 2020)",
    groups=["baselines"],
    tasks=["node"],
    defaults={"row_normalize": "scaled"},
    space={"rounds": [1, 2], "relu": [False, True], "dropout": (0.0, 0.8)},
)
