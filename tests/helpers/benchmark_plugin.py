"""A plugin with the models that the benchmarks run in addition to the built-in ones."""

from itertools import product

import pyg_baseline  # The plugin's directory is on sys.path, and `helpers` may not be.
import torch

import hdsbench
from hdsbench_scattering.transform import build_diffusion_operator, compute_scattering

PATHS = [path for length in range(3) for path in product(range(3), repeat=length)]


@hdsbench.precomputed
def scatter_with_sparse_products(graph):
    return compute_scattering(build_diffusion_operator(graph, "rw", True), graph.x, [PATHS])[
        0
    ].unbind(1)


@hdsbench.precomputed
def scatter_with_dense_powers(graph):
    t = pyg_baseline.create_lazy_walk_matrix(graph.edge_index, graph.num_nodes).to_dense()
    squared = t @ t
    wavelets = [torch.eye(len(t), device=t.device) - t, t - squared, squared - squared @ squared]
    signals = {(): graph.x}
    for path in PATHS[1:]:
        signals[path] = (wavelets[path[-1]] @ signals[path[:-1]]).abs()
    return list(signals.values())


class ScatteringOnlyModel:
    """Does not train, so that its costs are those of the transform at J = L = 3."""

    def __init__(self, in_features, out_features, dense=False):
        self.class_count = out_features
        self.transform = scatter_with_dense_powers if dense else scatter_with_sparse_products

    def fit(self, graph, supervision):
        signals = self.transform(graph)
        return {
            "megabytes": sum(signal.nbytes for signal in signals) / 1e6,
            "sample": [signal[:50].sum(1).tolist() for signal in signals],
        }

    def predict(self, graph, nodes):
        return torch.zeros(len(nodes), self.class_count)


@hdsbench.hookimpl
def register_models():
    pyg_models = [
        hdsbench.Model(name, model_class, defaults={"lr": model_class.lr, "row_normalize": True})
        for name, model_class in pyg_baseline.PYG_MODELS.items()
    ]
    return [
        *pyg_models,
        hdsbench.Model("sparse-products", ScatteringOnlyModel),
        hdsbench.Model("dense-powers", ScatteringOnlyModel, defaults={"dense": True}),
    ]
