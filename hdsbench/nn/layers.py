"""Linear, convolution and attention layers."""

import math

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.nn.functional import batch_norm

from hdsbench.graph.dense import multiply_dense, should_use_custom_matmul
from hdsbench.graph.graph import Graph
from hdsbench.graph.projection_cache import project_features
from hdsbench.graph.sparse import SparseMatrix
from hdsbench.nn.dropout import Dropout


def uniform(*shape: int, bound: float) -> Parameter:
    """Create a parameter drawn from U(-bound, bound).

    Args:
        *shape: The size of each dimension.
        bound: The half-width of the distribution.
    """
    return Parameter(torch.empty(shape).uniform_(-bound, bound))


def glorot(*shape: int, gain: float = 1.0) -> Parameter:
    """Create a parameter with Glorot uniform initialisation.

    Args:
        *shape: The size of each dimension. The last two are the fan-in and the fan-out.
        gain: A factor on the bound of the distribution.
    """
    return uniform(*shape, bound=gain * math.sqrt(6 / sum(shape[-2:])))


def matmul(x: Tensor | SparseMatrix, weight: Tensor) -> Tensor:
    """Compute `x @ weight`, with the fastest available CPU kernel if the product is large.

    Args:
        x: A dense or sparse matrix, [rows, in_features].
        weight: A dense matrix, [in_features, out_features].

    Returns:
        A dense matrix, [rows, out_features].
    """
    if isinstance(x, Tensor) and should_use_custom_matmul(x, weight):
        return multiply_dense(x, weight)
    return x @ weight


def _add_bias(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + bias


class Linear(Module):
    """The affine map xW + b, initialised like `torch.nn.Linear`, for dense or sparse input.

    Args:
        in_features: The width of the input.
        out_features: The width of the output.
        bias: Whether to add b.

    Attributes:
        weight: W, [in_features, out_features]. This is the transpose of torch's layout.
        bias: b, [out_features], or None.
    """

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = uniform(in_features, out_features, bound=in_features**-0.5)
        self.bias = uniform(out_features, bound=in_features**-0.5) if bias else None

    def forward(self, x: Tensor | SparseMatrix) -> Tensor:
        """Map `x` [rows, in_features] to [rows, out_features]."""
        return _add_bias(matmul(x, self.weight), self.bias)


class Projection(Module):
    """The linear map FWᵀ, for precomputed features F to which no dropout is applied.

    The product of a validation pass is reused in the next training pass, so it is computed once
    per epoch rather than twice. The cache does not detect a change that `forward` makes through
    `weight.data`: change the weight under `torch.no_grad()` instead.

    Args:
        in_features: The width of F.
        out_features: The width of the output.
        bound: W is drawn from U(-bound, bound). The default is that of `torch.nn.Linear`.

    Attributes:
        weight: W, [out_features, in_features].
    """

    def __init__(self, in_features: int, out_features: int, bound: float | None = None) -> None:
        super().__init__()
        bound = in_features**-0.5 if bound is None else bound
        self.weight = uniform(out_features, in_features, bound=bound)

    def forward(self, features: Tensor | SparseMatrix) -> Tensor:
        """Map `features` [rows, in_features] to [rows, out_features]."""
        if isinstance(features, SparseMatrix):
            return features @ self.weight.T
        return project_features(features, self.weight)


class BatchNorm(torch.nn.BatchNorm1d):
    """`torch.nn.BatchNorm1d(width)`, which also accepts a single row in training mode."""

    def forward(self, x: Tensor) -> Tensor:
        """Normalise `x` [rows, width]. One row has no variance, and uses the running statistics."""
        if len(x) > 1:
            return super().forward(x)
        statistics = self.running_mean, self.running_var
        return batch_norm(x, *statistics, self.weight, self.bias, eps=self.eps)


class GraphConv(Module):
    """The graph convolution ÂxW + b (Kipf and Welling 2017), with Â as in `Graph.propagate`.

    Args:
        in_features: The width of the input.
        out_features: The width of the output.
        bias: Whether to add b.

    Attributes:
        weight: W, [in_features, out_features], with Glorot initialisation.
        bias: b, [out_features], initially zero, or None.
    """

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = glorot(in_features, out_features)
        self.bias = Parameter(torch.zeros(out_features)) if bias else None

    def forward(self, graph: Graph, x: Tensor | SparseMatrix) -> Tensor:
        """Map `x` [nodes, in_features] to [nodes, out_features]."""
        return _add_bias(graph.propagate(matmul(x, self.weight)), self.bias)


class GraphAttention(Module):
    """Multi-head graph attention (Veličković et al. 2018).

        z_i = Wᵀx_i,   α_ij = softmax_j LeakyReLU(aᵀz_i + a'ᵀz_j),   y_i = Σ_j drop(α_ij) z_j + b

    j runs over i and its neighbours. As in PyG, dropout is applied to α and not to z.

    Args:
        in_features: The width of the input.
        out_features: The width of each head.
        heads: The number of attention heads.
        dropout: The dropout rate of the attention coefficients α.
        concat: Whether to concatenate the heads. Otherwise they are averaged.
        bias: Whether to add b.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        heads: int = 1,
        dropout: float = 0.0,
        concat: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.concat = concat
        self.weight = glorot(in_features, heads * out_features)
        self.attention = glorot(2, heads, out_features)  # a' for sources, a for targets
        width = heads * out_features if concat else out_features
        self.bias = Parameter(torch.zeros(width)) if bias else None
        self.dropout = Dropout(dropout)

    def forward(self, graph: Graph, x: Tensor | SparseMatrix) -> Tensor:
        """Map `x` [nodes, in_features] to [nodes, out_features], times `heads` if `concat`."""
        z = matmul(x, self.weight).unflatten(1, self.attention.shape[1:])
        z = z.transpose(0, 1).contiguous()
        sending, receiving = (self.attention.transpose(0, 1) @ z.mT).unbind(1)
        y = self.dropout(graph.attention(sending, receiving)) @ z
        return _add_bias(y.transpose(0, 1).flatten(1) if self.concat else y.mean(0), self.bias)
