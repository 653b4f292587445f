"""LanczosNet: Liao et al., Multi-Scale Deep Graph Convolutional Networks (2019).

With Ritz pairs (r, V) of Â, short scales s and long scales t, a layer is

    Φ = MLP(r^t₁ … r^tₑ),   H' = (‖ₛ Âˢ H  ‖ₑ V diag(Φₑ) Vᵀ H) W + b

There are two layers, with drop(ReLU(·)) between them. The authors released no code for node
classification, so this follows the paper. Exact eigenvectors are unsuitable: Â has the eigenvalue
1 once for each connected component, which on Cora accounts for the top twenty.

The sizes are the paper's. The learning rate, weight decay and normalisation were selected on
validation data: with GCN's, the model overfits Cora within 30 epochs.

In a batch, the Ritz pairs are computed separately for each graph.
"""

from typing import Annotated, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hdsbench import Count, Graph, Model, Rate, SparseMatrix, nn, precomputed

Scales = Annotated[tuple[Count, ...], Field(min_length=1)]


class Spectrum(NamedTuple):
    """Ritz values [graphs × k], and their vectors V [nodes, graphs × k] with Vᵀ."""

    values: Tensor
    vectors: Tensor | SparseMatrix
    transposed: Tensor | SparseMatrix


def compute_ritz_pairs(graph: Graph, steps: int) -> tuple[Tensor, Tensor]:
    """Return values [graphs, k] and vectors [nodes, k] from k ≤ `steps` float64 Lanczos steps.

    If a graph's Krylov space is exhausted early, its remaining vectors are zero.
    """

    def broadcast_to_nodes(h: Tensor) -> Tensor:
        return h.repeat_interleave(graph.sizes, 0, output_size=graph.num_nodes)

    matrix = graph.adjacency("symmetric", True)
    matrix = matrix.with_values(matrix.values.double())
    start = np.random.RandomState(0).standard_normal((int(graph.sizes.max()), 1))
    vector = torch.from_numpy(start).to(graph.x.device)[graph.positions]
    basis, columns = vector.new_empty(graph.num_nodes, 0), []
    while basis.shape[1] < steps:
        norms = graph.pool(vector**2).sqrt()
        is_active = norms > 1e-6
        if not is_active.any():
            break
        inverse_norms = torch.where(is_active, 1 / norms, 0)
        basis = torch.cat([basis, vector * broadcast_to_nodes(inverse_norms)], 1)
        vector = matrix @ basis[:, -1:]
        overlaps = []
        # Orthogonalise twice: one pass leaves rounding errors that later steps amplify.
        for _ in range(2):
            overlaps.append(graph.pool(basis * vector))
            vector = vector - (basis * broadcast_to_nodes(overlaps[-1])).sum(1, keepdim=True)
        columns.append(overlaps[0].T)
    projected = pad_sequence(columns).permute(2, 0, 1)
    values, rotations = torch.linalg.eigh(projected.cpu(), UPLO="U")
    graph_bases = zip(basis.split(graph.sizes.tolist()), rotations.to(basis), strict=True)
    vectors = torch.cat([graph_basis @ rotation for graph_basis, rotation in graph_bases])
    return values.to(graph.x), vectors.to(graph.x)


@precomputed
def compute_spectrum(graph: Graph, steps: int) -> Spectrum:
    values, vectors = compute_ritz_pairs(graph, steps)
    if graph.batch is None:
        return Spectrum(values[0], vectors, vectors.T)
    node_count, k = vectors.shape
    rows = torch.arange(node_count, device=vectors.device).repeat_interleave(k)
    cols = (k * graph.batch[:, None] + torch.arange(k, device=vectors.device)).flatten()
    return Spectrum(
        values.flatten(),
        SparseMatrix.from_entries(rows, cols, vectors.flatten(), (node_count, values.numel())),
        SparseMatrix.from_entries(cols, rows, vectors.flatten(), (values.numel(), node_count)),
    )


class LanczosLayer(torch.nn.Module):
    def __init__(self, in_features: int, out_features: int, short: Scales, long: Scales) -> None:
        super().__init__()
        self.short, self.long = short, long
        scale_count = len(short) + len(long)
        # W's blocks are concatenated by column, so that H is multiplied once, before propagation.
        bound = (6 / (scale_count * in_features + out_features)) ** 0.5
        self.weight = nn.uniform(in_features, scale_count * out_features, bound=bound)
        self.bias = torch.nn.Parameter(torch.zeros(out_features))
        self.filter = torch.nn.Sequential(
            nn.Linear(len(long), 128), torch.nn.ReLU(), nn.Linear(128, len(long))
        )

    def forward(self, graph: Graph, h: Tensor | SparseMatrix, spectrum: Spectrum) -> Tensor:
        width = len(self.bias)
        widths = [width] * len(self.short) + [width * len(self.long)]
        *short_blocks, long_block = nn.matmul(h, self.weight).split(widths, 1)
        # With Horner's rule, all short scales together take max(short) sparse products.
        short_scale_output = torch.zeros_like(short_blocks[0])
        for power in range(max(self.short), 0, -1):
            scale_blocks = zip(self.short, short_blocks, strict=True)
            blocks = (block for scale, block in scale_blocks if scale == power)
            short_scale_output = graph.propagate(sum(blocks, start=short_scale_output))
        response = self.filter(torch.stack([spectrum.values**t for t in self.long], 1))
        coefficients = (spectrum.transposed @ long_block).unflatten(1, (-1, width))
        filtered = coefficients * response[:, :, None]
        return short_scale_output + spectrum.vectors @ filtered.sum(1) + self.bias


class LanczosNet(torch.nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: Count = 64,
        steps: Count = 20,
        short: Scales = (1, 2, 5, 7),
        long: Scales = (10, 20, 30),
        dropout: Rate = 0.5,
    ) -> None:
        super().__init__()
        self.steps = steps
        self.conv1 = LanczosLayer(in_features, hidden, short, long)
        self.conv2 = LanczosLayer(hidden, out_features, short, long)
        self.dropout = nn.Dropout(dropout)

    def forward(self, graph: Graph) -> Tensor:
        spectrum = compute_spectrum(graph, self.steps)
        h = self.dropout(self.conv1(graph, graph.features, spectrum).relu())
        return self.conv2(graph, h, spectrum)


MODEL = Model(
    "lanczosnet",
    LanczosNet,
    description="Short and long scales through the Lanczos algorithm (Liao et al. 2019)",
    groups=["baselines"],
    defaults={"lr": 0.005, "weight_decay": 0.01, "row_normalize": "l2"},
    equivariant=False,  # The random start vector depends on the node order.
    space={
        "steps": [20, 50, 100],
        "short": [(1, 2), (1, 2, 5, 7)],
        "long": [(10, 20, 30), (5, 10, 20)],
        "hidden": [16, 32, 64],
        "dropout": (0.2, 0.8),
    },
)
