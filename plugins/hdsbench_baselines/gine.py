"""GINE (Hu et al. 2020) in the GNN+ block: Luo, Shi and Wu, Can Classic GNNs Be Strong Baselines
for Graph-level Tasks? (2025).

    H⁰ = Linear(X ‖ BN(R)),   e_ij = Linear(edge features), or 0 if the data has none
    GINE(H)_i = MLP(h_i + Σ_j A_ij ReLU(h_j + e_ij))
    M = BN(H + drop(ReLU(BN(GINE(H))))),   H' = BN(M + FFN(M)),   Z = MLP(readout(Hᴸ))

R holds the return probabilities of `walk_steps` random-walk steps, and the FFN has twice the width.
The authors embed X and R in separate columns, and use a cosine schedule, which needs a fixed number
of epochs. The training defaults are theirs. Their models are larger and sized for each dataset;
this one is sized for a CPU, and its dropout was selected on ESOL's validation molecules.
"""

from collections.abc import Iterable
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import Module, ReLU, Sequential

from hdsbench import Count, Graph, Model, Rate, SparseMatrix, nn, precomputed
from hdsbench_baselines.random_walk import compute_return_probabilities

Readout = Literal["mean", "sum", "max"]
WalkSteps = Annotated[int, Field(ge=0)]


@precomputed
def build_incidence_matrix(graph: Graph) -> SparseMatrix:
    """Return the matrix [nodes, edges] that sums each node's incoming edges, with their weights."""
    adjacency = graph.adjacency()
    edges = torch.arange(len(adjacency.cols), device=graph.x.device)
    shape = (graph.num_nodes, len(edges))
    return SparseMatrix.from_entries(adjacency.cols, edges, adjacency.values, shape)


class GINEConv(Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.mlp = Sequential(nn.Linear(hidden, hidden), ReLU(), nn.Linear(hidden, hidden))

    def forward(self, graph: Graph, h: Tensor, edge_embeddings: Tensor | None) -> Tensor:
        if edge_embeddings is None:  # Then no tensor needs a row for each edge.
            return self.mlp(h + graph.adjacency() @ h.relu())
        messages = (h.index_select(0, graph.edge_index[0]) + edge_embeddings).relu()
        return self.mlp(h + build_incidence_matrix(graph) @ messages)


class FeedForward(Module):
    """BN(H + FFN(H))."""

    def __init__(self, hidden: int, dropout: float) -> None:
        super().__init__()
        self.expand, self.contract = nn.Linear(hidden, 2 * hidden), nn.Linear(2 * hidden, hidden)
        self.norm, self.dropout = nn.BatchNorm(hidden), nn.Dropout(dropout)

    def forward(self, h: Tensor) -> Tensor:
        return self.norm(h + self.dropout(self.contract(self.dropout(self.expand(h).relu()))))


class GINEBlock(Module):
    def __init__(self, hidden: int, dropout: float) -> None:
        super().__init__()
        self.conv, self.dropout = GINEConv(hidden), nn.Dropout(dropout)
        self.conv_norm, self.residual_norm = nn.BatchNorm(hidden), nn.BatchNorm(hidden)
        self.feed_forward = FeedForward(hidden, dropout)

    def forward(self, graph: Graph, h: Tensor, edge_embeddings: Tensor | None) -> Tensor:
        update = self.conv_norm(self.conv(graph, h, edge_embeddings)).relu()
        return self.feed_forward(self.residual_norm(h + self.dropout(update)))


class BlockNetwork(Module):
    """The embeddings, `blocks` called as `block(graph, h, edge_embeddings)`, readout and head."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        edge_dim: int | None,
        hidden: int,
        walk_steps: int,
        readout: Readout,
        blocks: Iterable[Module],
    ) -> None:
        super().__init__()
        self.walk_steps, self.readout = walk_steps, readout
        self.walk_norm = nn.BatchNorm(walk_steps) if walk_steps else None
        self.embed_nodes = nn.Linear(in_features + walk_steps, hidden)
        self.embed_edges = nn.Linear(edge_dim, hidden) if edge_dim else None
        self.blocks = torch.nn.ModuleList(blocks)
        self.head = Sequential(nn.Linear(hidden, hidden), ReLU(), nn.Linear(hidden, out_features))

    def forward(self, graph: Graph) -> Tensor:
        x = graph.x
        if self.walk_norm:
            encoding = self.walk_norm(compute_return_probabilities(graph, self.walk_steps))
            x = torch.cat([x, encoding], 1)
        h = self.embed_nodes(x)
        edge_embeddings = self.embed_edges(graph.edge_attr) if self.embed_edges else None
        for block in self.blocks:
            h = block(graph, h, edge_embeddings)
        return self.head(graph.pool(h, self.readout))


class GINE(BlockNetwork):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        edge_dim: int | None = None,
        hidden: Count = 64,
        layers: Count = 3,
        dropout: Rate = 0.3,
        walk_steps: WalkSteps = 16,
        readout: Readout = "mean",
    ) -> None:
        blocks = [GINEBlock(hidden, dropout) for _ in range(layers)]
        super().__init__(in_features, out_features, edge_dim, hidden, walk_steps, readout, blocks)


TRAINING_DEFAULTS = {
    "optimizer": "adamw",
    "lr": 1e-3,
    "weight_decay": 1e-5,
    "clip_grad_norm": 1.0,
    "batch_size": 32,
}
SEARCH_SPACE = {
    "layers": [2, 3, 4, 6, 8],
    "hidden": [32, 64, 128],
    "dropout": (0.0, 0.5),
    "walk_steps": [0, 16, 32],
    "readout": ["mean", "sum"],
    "lr": (1e-4, 3e-3),
}

MODEL = Model(
    "gine",
    GINE,
    description="GIN with edge features, in the GNN+ block (Hu et al. 2020; Luo et al. 2025)",
    groups=["baselines", "strong"],
    tasks=["graph"],
    developed_on=["ogbg-molesol"],
    defaults=TRAINING_DEFAULTS,
    space=SEARCH_SPACE,
)
