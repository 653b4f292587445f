"""The Weisfeiler-Lehman subtree kernel (Shervashidze et al. 2011), with an SVM.

A node's initial colour is its label, and each round relabels it by its colour and the multiset of
its neighbours' colours. With φₕ counting a graph's colours in rounds 0 … h,

    k(G, G') = ⟨φₕ(G), φₕ(G')⟩ / (‖φₕ(G)‖ ‖φₕ(G')‖)

h is selected together with C, from 1 to `rounds`. Edge labels and weights are ignored.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from hdsbench import Graph, KernelSVM, Model, Supervision, Unsupported, precomputed

Rounds = Annotated[int, Field(ge=1, le=20)]

ROW_CHUNK_SIZE = 1024


def refine_colors(graph: Graph, rounds: int) -> Iterator[Tensor]:
    """Yield the node colours of rounds 0 … `rounds`, each numbered from 0.

    A multiset is hashed as the sum, modulo 2⁶⁴, of its members' random 64-bit codes. Two
    multisets collide with a probability of about 2⁻⁶⁴.
    """
    generator = torch.Generator().manual_seed(0)

    def draw_codes(indices: Tensor, code_count: int) -> Tensor:
        table = torch.randint(-(2**63), 2**63 - 1, (code_count,), generator=generator)
        return table.to(indices.device).index_select(0, indices)

    sums = graph.edge_index.new_zeros(graph.num_nodes)
    if graph.has_features:
        nodes, columns = graph.x.nonzero(as_tuple=True)
        values = graph.x[nodes, columns]
        if not torch.equal(values, values.round()):
            raise Unsupported("the WL kernel needs discrete node labels, not real-valued features")
        sums.index_add_(0, nodes, values.long() * draw_codes(columns, graph.x.shape[1]))
    sources, targets = graph.edge_index
    for _ in range(rounds + 1):
        unique_sums, colors = sums.unique(return_inverse=True)
        yield colors
        self_codes, neighbor_codes = (draw_codes(colors, len(unique_sums)) for _ in range(2))
        sums = self_codes.index_add_(0, sources, neighbor_codes.index_select(0, targets))


def compute_color_kernels(graph: Graph, colorings: Iterable[Tensor], rounds: int) -> Tensor:
    """Return k for h = 1 … `rounds`, [rounds, graphs, graphs], from the colours of each round.

    An entry depends only on its two graphs, so none leaks.
    """
    graph_indices = np.repeat(np.arange(graph.num_graphs), graph.sizes.tolist())
    kernels = np.zeros((rounds, graph.num_graphs, graph.num_graphs), np.float32)
    for h, colors in enumerate(colorings):
        counts = csr_array((np.ones(len(graph_indices)), (graph_indices, colors.cpu().numpy())))
        transposed = counts.T.tocsr()
        for start in range(0, graph.num_graphs, ROW_CHUNK_SIZE):
            rows = slice(start, start + ROW_CHUNK_SIZE)
            kernels[max(h - 1, 0) :, rows] += (counts[rows] @ transposed).toarray()
    for kernel in kernels:
        norms = np.sqrt(kernel.diagonal())
        kernel /= np.outer(norms, norms)
    return torch.from_numpy(kernels).to(graph.x.device)


@precomputed
def compute_subtree_kernels(graph: Graph, rounds: int) -> Tensor:
    return compute_color_kernels(graph, refine_colors(graph, rounds), rounds)


class SubtreeSVM(KernelSVM):
    def __init__(self, in_features: int, out_features: int, rounds: Rounds = 5) -> None:
        super().__init__(out_features, rounds)
        self.rounds = rounds

    def kernels(self, graph: Graph, supervision: Supervision) -> "RoundKernels":
        return RoundKernels(compute_subtree_kernels(graph, self.rounds), supervision.train)


class RoundKernels:
    def __init__(self, kernels: Tensor, train: Tensor) -> None:
        self.kernels, self.train = kernels, train
        self.choices = [{"rounds": h + 1} for h in range(len(kernels))]

    def to_train(self, items: Tensor, choices: Sequence[dict[str, Any]]) -> Iterator[Tensor]:
        for choice in choices:
            rows = self.kernels[choice["rounds"] - 1].index_select(0, items)
            yield rows.gather(1, self.train.expand(len(items), -1))


MODEL = Model(
    "wl",
    SubtreeSVM,
    description="Weisfeiler-Lehman subtree kernel and an SVM (Shervashidze et al. 2011)",
    groups=["baselines"],
    tasks=["graph"],
    space={"rounds": [3, 5, 8]},
)
