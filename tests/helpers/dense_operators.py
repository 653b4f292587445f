"""Graph operators computed directly from their definitions."""

import networkx as nx
import torch


class DenseOperators:
    """Reference implementation of a graph's operators, as dense matrices."""

    def __init__(self, graph):
        self.eye = torch.eye(graph.num_nodes, dtype=torch.float64)
        self.a = torch.zeros_like(self.eye)
        self.a[tuple(graph.edge_index)] = 1 if graph.edge_weight is None else graph.edge_weight
        self.degree = self.a.sum(1)
        inverse = torch.linalg.pinv(self.degree.diag())
        self.walk = self.a @ inverse
        self.symmetric = inverse.sqrt() @ self.a @ inverse.sqrt()
        root = (self.degree + 1).rsqrt().diag()
        self.gcn = root @ (self.a + self.eye) @ root

    def exact_hop(self, hops):
        """Return the symmetrically normalised matrix of the pairs at a distance of `hops`."""
        distances = nx.floyd_warshall_numpy(nx.from_numpy_array(self.a.numpy()), weight=None)
        pairs = torch.from_numpy(distances == hops).double()
        root = torch.linalg.pinv(pairs.sum(1).diag()).sqrt()
        return root @ pairs @ root

    def diffusion(self, operator="rw", loop_isolated=False):
        step = self.walk if operator == "rw" else self.symmetric
        return (self.eye + step + ((self.degree == 0) * loop_isolated).diag()) / 2

    def wavelet(self, j, *operator):
        t = self.diffusion(*operator)
        return self.eye - t if j == 0 else t.matrix_power(2 ** (j - 1)) - t.matrix_power(2**j)

    def scatter(self, x, path, *operator):
        for j in path:
            x = (self.wavelet(j, *operator) @ x).abs()
        return x
