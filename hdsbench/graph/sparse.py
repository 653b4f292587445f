"""A sparse matrix whose products support autograd, `vmap` and CUDA graph capture."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hdsbench.graph import kernels
from hdsbench.graph.autograd import SparseMatmul, SparsePolynomial, multiply_blockwise
from hdsbench.graph.kernels import SparsityPattern
from hdsbench.torch_compat import can_suspend_vmap, suspend_vmap, unwrap_batched, wrap_batched

_PRODUCT_FUNCTIONS = (torch.spmm, torch.sparse.mm, torch.mm, torch.matmul)


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A sparse matrix with `values[k]` at `(rows[k], cols[k])`.

    Get one from `Graph.adjacency`, `Graph.attention`, `Graph.features` or `from_entries`.

    `matrix @ dense` multiplies by a tensor of shape [columns, width], and raises ValueError for
    another shape. The product has first derivatives in `values` and in `dense`, through autograd
    but not `torch.func`. `matrix * factor` multiplies `values` by a number or a tensor.
    `torch.spmm`, `torch.sparse.mm`, `torch.mm` and `torch.matmul` are equivalent to `@`.

    Attributes:
        values: The entries, [entries], sorted by row and then by column. With the shape
            [heads, entries] there is one matrix per head, and `dense` is [heads, columns, width].
    """

    pattern: SparsityPattern
    values: Tensor

    @classmethod
    def from_entries(
        cls, rows: Tensor, cols: Tensor, values: Tensor, shape: tuple[int, int]
    ) -> SparseMatrix:
        """Create a matrix from entries in any order. Entries at the same position are summed.

        Args:
            rows: The row index of each entry, [entries].
            cols: The column index of each entry, [entries].
            values: The value of each entry, [entries].
            shape: The number of rows and of columns.
        """
        flat_indices = rows * shape[1] + cols
        if (flat_indices[1:] > flat_indices[:-1]).all():
            return cls(SparsityPattern(rows, cols, shape), values)
        flat_indices, entry_indices = flat_indices.unique(return_inverse=True)
        summed = values.new_zeros(len(flat_indices)).index_add(0, entry_indices, values)
        pattern = SparsityPattern(flat_indices // shape[1], flat_indices % shape[1], shape)
        return cls(pattern, summed)

    @property
    def rows(self) -> Tensor:
        """The row index of each entry, [entries]."""
        return self.pattern.rows

    @property
    def cols(self) -> Tensor:
        """The column index of each entry, [entries]."""
        return self.pattern.cols

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of columns."""
        return self.pattern.shape

    def with_values(self, values: Tensor) -> SparseMatrix:
        """Return a matrix with the same positions and new values.

        Args:
            values: The new entries, [entries] or [heads, entries], in the order of `rows`.
        """
        return SparseMatrix(self.pattern, values)

    def add_diagonal(self, diagonal: Tensor | float) -> SparseMatrix:
        """Return the sum of this square matrix and a diagonal matrix.

        Args:
            diagonal: One number for the whole diagonal, or a tensor of shape [rows].
        """
        pattern, entry_indices, diagonal_indices = self.pattern.add_diagonal()
        values = self.values.new_zeros(len(pattern.rows)).index_copy(0, entry_indices, self.values)
        diagonal_values = self.values.new_ones(self.shape[0]) * diagonal
        return SparseMatrix(pattern, values.index_add(0, diagonal_indices, diagonal_values))

    def softmax(self) -> SparseMatrix:
        """Return the matrix with a softmax applied to the stored entries of each row."""
        scores = self.values
        rows = self.rows.expand(scores.shape)
        zeros = scores.new_zeros(*scores.shape[:-1], self.shape[0])
        weights = (scores - self._compute_row_maxima().gather(-1, rows)).exp()
        return self.with_values(weights / zeros.scatter_add(-1, rows, weights).gather(-1, rows))

    def _compute_row_maxima(self) -> Tensor:
        _check_transform_supported()
        values, is_batched = unwrap_batched(self.values.detach())
        with suspend_vmap():
            maxima = kernels.compute_row_maxima(self.pattern, values)
        return wrap_batched(maxima) if is_batched else maxima

    def __mul__(self, factor: Tensor | float) -> SparseMatrix:
        return self.with_values(self.values * factor)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return self._apply_product(
            SparseMatmul.apply if torch.is_grad_enabled() else multiply_blockwise, dense
        )

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (
            func in _PRODUCT_FUNCTIONS
            and len(args) == 2
            and not kwargs
            and torch.is_tensor(args[1])
        ):
            return args[0] @ args[1]
        return NotImplemented

    def polynomial(self, coefficients: Sequence[float], dense: Tensor) -> Tensor:
        """Compute Σₖ coefficients[k] Mᵏ dense, without storing the intermediate products.

        Args:
            coefficients: The coefficient of each power of this matrix M, starting with M⁰.
            dense: A tensor of shape [columns, width].

        Returns:
            A tensor of the shape of `dense`, differentiable with respect to `dense`.

        Raises:
            ValueError: M is not square, its values require gradients, or `dense` has a wrong shape.
        """
        if self.shape[0] != self.shape[1] or unwrap_batched(self.values)[0].requires_grad:
            raise ValueError("A polynomial needs a square matrix whose values are not trained.")
        return self._apply_product(partial(SparsePolynomial.apply, coefficients), dense)

    def _apply_product(self, multiply: Callable[..., Tensor], dense: Tensor) -> Tensor:
        expected_shape = (*self.values.shape[:-1], self.shape[1])
        if dense.shape[:-1] != expected_shape:
            raise ValueError(
                f"A sparse matrix of shape {self.shape} multiplies a tensor of shape "
                f"[{', '.join(map(str, expected_shape))}, width], not {list(dense.shape)}."
            )
        _check_transform_supported()
        values, are_values_batched = unwrap_batched(self.values)
        dense, is_dense_batched = unwrap_batched(dense)
        with suspend_vmap():
            if is_dense_batched and not are_values_batched and kernels.should_merge_replicas(dense):
                # Replicas that share the matrix become extra columns.
                dense = dense.movedim(0, -2)
                product = multiply(self.pattern, values, dense.flatten(-2))
                product = product.unflatten(-1, dense.shape[-2:]).movedim(-2, 0)
            else:
                product = multiply(self.pattern, values, dense)
        return wrap_batched(product) if are_values_batched or is_dense_batched else product


def _check_transform_supported() -> None:
    if not can_suspend_vmap():
        raise NotImplementedError("SparseMatrix supports gradients from autograd, not torch.func.")
