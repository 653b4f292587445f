import torch

import hdsbench
from hdsbench import nn


class Hops(torch.nn.Module):
    """Classify nodes from their concatenated 0-hop to `hops`-hop embeddings."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: hdsbench.Count = 32,
        hops: hdsbench.Count = 2,
        dropout: hdsbench.Rate = 0.5,
    ) -> None:
        super().__init__()
        self.hops = hops
        self.embed = nn.Linear(in_features, hidden)
        self.head = nn.Linear((hops + 1) * hidden, out_features)
        self.dropout = nn.Dropout(dropout)

    def forward(self, graph: hdsbench.Graph) -> torch.Tensor:
        embeddings = [self.embed(self.dropout(graph.features)).relu()]
        for _ in range(self.hops):
            embeddings.append(graph.propagate(embeddings[-1]))
        return self.head(self.dropout(torch.cat(embeddings, 1)))
