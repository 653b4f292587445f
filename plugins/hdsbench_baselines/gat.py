"""GAT: Veličković et al., Graph Attention Networks (2018).

    Z = Attention(drop(ELU(Attention(drop(X)))))

The last layer's heads are averaged, and those of the other layers are concatenated. The defaults
are the authors' for Cora. As in PyG, and unlike their code, all heads share one input dropout mask
and no dropout is applied to messages.
"""

import torch

from hdsbench import Count, Graph, Model, Rate, nn


class GAT(torch.nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Count = 8,
        heads: Count = 8,
        output_heads: Count = 1,
        dropout: Rate = 0.6,
        attention_dropout: Rate = 0.6,
        layers: Count = 2,
    ) -> None:
        super().__init__()
        *widths, last_width = [in_features] + [heads * hidden] * (layers - 1)
        self.hidden_layers = torch.nn.ModuleList(
            nn.GraphAttention(width, hidden, heads, attention_dropout) for width in widths
        )
        self.output_layer = nn.GraphAttention(
            last_width, out_features, output_heads, attention_dropout, concat=False
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, graph: Graph) -> torch.Tensor:
        h = graph.features
        for layer in self.hidden_layers:
            h = torch.nn.functional.elu(layer(graph, self.dropout(h)))
        return self.output_layer(graph, self.dropout(h))


MODEL = Model(
    "gat",
    GAT,
    description="Graph attention network (Veličković et al. 2018)",
    groups=["baselines"],
    defaults={"lr": 0.005, "row_normalize": "scaled"},
    space={
        "heads": [1, 4, 8],
        "hidden": [8, 16, 32, 64],
        "output_heads": [1, 8],
        "dropout": (0.2, 0.8),
        "attention_dropout": (0.0, 0.8),
    },
)
