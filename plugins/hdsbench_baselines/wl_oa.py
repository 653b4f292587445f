"""WL-OA: Kriege, Giscard and Wilson, On Valid Optimal Assignment Kernels (2016), with an SVM.

Two nodes' similarity is the number of rounds 0 … h in which they have the same WL colour. The best
one-to-one assignment between two graphs' nodes has the total similarity

    k(G, G') = Σ_c min(φₕ(G)_c, φₕ(G')_c)

with the colour counts φₕ of `wl`. As there, k is normalised to a unit diagonal, h is selected from
1 to `rounds`, and edge labels and weights are ignored. The authors also allow h = 0.
"""

import torch
from torch import Tensor

from hdsbench import Graph, KernelSVM, Model, Supervision, precomputed
from hdsbench_baselines.wl import RoundKernels, Rounds, compute_color_kernels, refine_colors


def split_repeated_colors(graph: Graph, colors: Tensor) -> Tensor:
    """Give the i-th node of colour c in each graph a new colour for the pair (c, i).

    Graphs with a and b nodes of colour c then share min(a, b) of the new colours, so the inner
    product of the new counts is the intersection of the old.
    """
    keys, order = (colors * graph.num_graphs + torch.repeat_interleave(graph.sizes)).sort()
    occurrences = torch.empty_like(colors)
    first_indices = torch.searchsorted(keys, keys)
    occurrences[order] = torch.arange(len(keys), device=keys.device) - first_indices
    return (colors * graph.num_nodes + occurrences).unique(return_inverse=True)[1]


@precomputed
def compute_assignment_kernels(graph: Graph, rounds: int) -> Tensor:
    """Return [rounds, graphs, graphs]."""
    colorings = (split_repeated_colors(graph, colors) for colors in refine_colors(graph, rounds))
    return compute_color_kernels(graph, colorings, rounds)


class AssignmentSVM(KernelSVM):
    def __init__(self, in_features: int, out_features: int, rounds: Rounds = 7) -> None:
        super().__init__(out_features, rounds)
        self.rounds = rounds

    def kernels(self, graph: Graph, supervision: Supervision) -> RoundKernels:
        return RoundKernels(compute_assignment_kernels(graph, self.rounds), supervision.train)


MODEL = Model(
    "wl-oa",
    AssignmentSVM,
    description="Weisfeiler-Lehman optimal assignment kernel and an SVM (Kriege et al. 2016)",
    groups=["baselines", "strong"],
    tasks=["graph"],
    space={"rounds": [3, 5, 7]},
)
