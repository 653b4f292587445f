"""GPS: Rampášek et al., Recipe for a General, Powerful, Scalable Graph Transformer (2022).

    M = BN(H + drop(GINE(H))) + BN(H + drop(Attention(H))),   H' = BN(M + FFN(M))

Attention is multi-head softmax attention among the nodes of each graph. The embeddings, GINE, the
FFN and the head are those of `gine`.

The authors' `attention_dropout` is 0.5. The default is 0, because with dropout torch's CPU kernel
stores the attention matrices, whose size is quadratic in a graph's nodes.
"""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from hdsbench import Count, Graph, Model, Rate, nn, precomputed
from hdsbench_baselines.gine import (
    SEARCH_SPACE,
    TRAINING_DEFAULTS,
    BlockNetwork,
    FeedForward,
    GINEConv,
    Readout,
    WalkSteps,
)
from hdsbench_baselines.padding import bucket_by_size, pad_node_indices


@precomputed
def build_attention_layout(graph: Graph) -> tuple[Tensor, list[Tensor], Tensor]:
    """Pad each bucket of graphs to its own largest, and concatenate the buckets' rows.

    Returns the node of each row, each bucket's mask [graphs, length], and the row of each node.
    """
    buckets = [
        pad_node_indices(graph, graph_indices, int(graph.sizes[graph_indices].max()))
        for graph_indices in bucket_by_size(graph)
    ]
    masks = [mask for _, mask in buckets]
    row_nodes = torch.cat([nodes.flatten() for nodes, _ in buckets])
    rows = torch.cat([mask.flatten() for mask in masks]).nonzero()[:, 0]
    return row_nodes, masks, rows[row_nodes[rows].argsort()]


class SelfAttention(torch.nn.Module):
    def __init__(self, hidden: int, heads: int, dropout: float) -> None:
        super().__init__()
        if hidden % heads:
            raise ValueError(f"hidden={hidden} must be a multiple of heads={heads}.")
        self.heads, self.dropout_rate = heads, dropout
        self.input, self.output = nn.Linear(hidden, 3 * hidden), nn.Linear(hidden, hidden)

    def forward(self, graph: Graph, h: Tensor) -> Tensor:
        row_nodes, masks, node_rows = build_attention_layout(graph)
        buckets = self.input(h).index_select(0, row_nodes).split([mask.numel() for mask in masks])
        outputs = list(map(self._attend_bucket, buckets, masks))
        return self.output(torch.cat(outputs).index_select(0, node_rows))

    def _attend_bucket(self, rows: Tensor, mask: Tensor) -> Tensor:
        # Each is [graphs, heads, length, hidden / heads].
        query, key, value = rows.view(*mask.shape, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        dropout_rate = self.dropout_rate if self.training else 0.0
        output = scaled_dot_product_attention(query, key, value, mask[:, None, None], dropout_rate)
        return output.transpose(1, 2).reshape(len(rows), -1)


class GPSBlock(torch.nn.Module):
    def __init__(self, hidden: int, heads: int, dropout: float, attention_dropout: float) -> None:
        super().__init__()
        self.conv = GINEConv(hidden)
        self.attention = SelfAttention(hidden, heads, attention_dropout)
        self.conv_norm, self.attention_norm = nn.BatchNorm(hidden), nn.BatchNorm(hidden)
        self.feed_forward, self.dropout = FeedForward(hidden, dropout), nn.Dropout(dropout)

    def forward(self, graph: Graph, h: Tensor, edge_embeddings: Tensor | None) -> Tensor:
        local = self.conv_norm(h + self.dropout(self.conv(graph, h, edge_embeddings)))
        attended = self.attention_norm(h + self.dropout(self.attention(graph, h)))
        return self.feed_forward(local + attended)


class GPS(BlockNetwork):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        edge_dim: int | None = None,
        hidden: Count = 64,
        layers: Count = 2,
        heads: Count = 4,
        dropout: Rate = 0.05,
        attention_dropout: Rate = 0.0,
        walk_steps: WalkSteps = 16,
        readout: Readout = "mean",
    ) -> None:
        blocks = [GPSBlock(hidden, heads, dropout, attention_dropout) for _ in range(layers)]
        super().__init__(in_features, out_features, edge_dim, hidden, walk_steps, readout, blocks)


MODEL = Model(
    "gps",
    GPS,
    description="Graph transformer of GINE and self-attention (Rampášek et al. 2022)",
    groups=["baselines", "strong"],
    tasks=["graph"],
    defaults=TRAINING_DEFAULTS,
    space=SEARCH_SPACE | {"heads": [2, 4, 8], "attention_dropout": [0.0, 0.5]},
)
