"""DGCNN: Zhang et al., An End-to-End Deep Learning Architecture for Graph Classification (2018).

    H⁰ = X,   Hˡ = tanh(D̃⁻¹(A + I) Hˡ⁻¹ Wˡ),   S = SortPool_k(H¹ ‖ … ‖ Hᴸ⁺¹)
    Z = MLP(ReLU(Conv1d(MaxPool(ReLU(S V + b)))))

The last layer has one channel. SortPool keeps a graph's k nodes with the largest values in it, in
descending order, and pads with zeros. The training defaults are those of the authors' PyTorch code,
which also sorts by that channel alone. They set k to a quantile of the dataset's graph sizes: 0.6,
or 0.9 on social graphs. Here it is a setting.
"""

from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import Conv1d, Flatten, MaxPool1d, ReLU, Sequential

from hdsbench import Count, Graph, Model, Rate, nn, precomputed
from hdsbench_baselines.padding import pad_node_indices

NODE_CHANNELS, CONV_CHANNELS, KERNEL_SIZE, HEAD_WIDTH = 16, 32, 5, 128


@precomputed
def build_sort_layout(graph: Graph, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return each node's graph index, and the indices and mask of each graph's first `k` nodes."""
    graph_indices = torch.arange(graph.num_graphs, device=graph.x.device)
    return graph_indices.repeat_interleave(graph.sizes), *pad_node_indices(graph, graph_indices, k)


def sort_pool(graph: Graph, h: Tensor, k: int) -> Tensor:
    """Map `h` [nodes, width] to [graphs, k, width]."""
    batch, indices, mask = build_sort_layout(graph, k)
    order = h[:, -1].argsort(descending=True, stable=True)
    order = order[batch[order].argsort(stable=True)]
    return h.index_select(0, order[indices.flatten()]).unflatten(0, mask.shape) * mask[..., None]


class DGCNN(torch.nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Count = 32,
        layers: Count = 3,
        k: Annotated[int, Field(ge=2 * KERNEL_SIZE)] = 30,
        dropout: Rate = 0.5,
    ) -> None:
        super().__init__()
        self.k = k
        widths = [in_features, *[hidden] * layers, 1]
        self.weights = torch.nn.ParameterList(nn.glorot(*shape) for shape in pairwise(widths))
        # The paper's first convolution has a stride of one node, so it is a linear map of each.
        self.project = torch.nn.Linear(sum(widths[1:]), NODE_CHANNELS)
        self.head = Sequential(
            ReLU(),
            MaxPool1d(2),
            Conv1d(NODE_CHANNELS, CONV_CHANNELS, KERNEL_SIZE),
            ReLU(),
            Flatten(),
            nn.Linear((k // 2 - KERNEL_SIZE + 1) * CONV_CHANNELS, HEAD_WIDTH),
            ReLU(),
            nn.Dropout(dropout),
            nn.Linear(HEAD_WIDTH, out_features),
        )

    def forward(self, graph: Graph) -> Tensor:
        h, outputs = graph.features, []
        for weight in self.weights:
            outputs.append(h := (graph.adjacency("rows", True) @ nn.matmul(h, weight)).tanh())
        return self.head(self.project(sort_pool(graph, torch.cat(outputs, 1), self.k)).mT)


MODEL = Model(
    "dgcnn",
    DGCNN,
    description="Deep graph convolutional network with sort pooling (Zhang et al. 2018)",
    groups=["baselines"],
    tasks=["graph"],
    defaults={"lr": 1e-4, "weight_decay": 0.0, "batch_size": 50},
    space={"layers": [2, 3, 4], "hidden": [32, 64], "k": [10, 30, 100, 300], "lr": (1e-5, 3e-3)},
)
