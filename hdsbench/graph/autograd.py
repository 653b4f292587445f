"""Autograd functions for sparse products.

They take unwrapped tensors, whose leading batch dimensions are replicas and attention heads.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from hdsbench.graph import kernels
from hdsbench.graph.kernels import SparsityPattern


class SparseMatmul(torch.autograd.Function):
    """Multiplies `values` [..., entries] in `pattern` by `dense` [..., columns, width]."""

    @staticmethod
    def forward(ctx: Any, pattern: SparsityPattern, values: Tensor, dense: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(values, dense if values.requires_grad else None)
        return multiply_blockwise(pattern, values, dense)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        # autograd sums each gradient over the dimensions that were broadcast.
        values, dense = ctx.saved_tensors
        grad, batch_shape = grad.contiguous(), grad.shape[:-2]
        grad_values = grad_dense = None
        if ctx.needs_input_grad[1]:
            block_pattern = kernels.get_block_diagonal(ctx.pattern, batch_shape.numel())
            right = dense.expand(*batch_shape, -1, -1).flatten(0, -2)
            grad_values = kernels.compute_sampled_product(block_pattern, grad.flatten(0, -2), right)
            grad_values = grad_values.view(*batch_shape, values.shape[-1])
        if ctx.needs_input_grad[2]:
            grad_dense = multiply_blockwise(*_transpose_matrix(ctx.pattern, values), grad)
        return None, grad_values, grad_dense


class SparsePolynomial(torch.autograd.Function):
    """Computes Σₖ coefficients[k] Mᵏ dense. Its gradient is the same polynomial in Mᵀ."""

    @staticmethod
    def forward(
        ctx: Any,
        coefficients: Sequence[float],
        pattern: SparsityPattern,
        values: Tensor,
        dense: Tensor,
    ) -> Tensor:
        ctx.coefficients, ctx.pattern = coefficients, pattern
        ctx.save_for_backward(values)
        return _evaluate_polynomial(coefficients, pattern, values, dense)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, None, Tensor]:
        transposed = _transpose_matrix(ctx.pattern, *ctx.saved_tensors)
        return None, None, None, _evaluate_polynomial(ctx.coefficients, *transposed, grad)


def _transpose_matrix(pattern: SparsityPattern, values: Tensor) -> tuple[SparsityPattern, Tensor]:
    transposed, order = pattern.transposed
    return transposed, values.gather(-1, order.expand(values.shape))


def _evaluate_polynomial(
    coefficients: Sequence[float], pattern: SparsityPattern, values: Tensor, dense: Tensor
) -> Tensor:
    """Evaluate the polynomial with Horner's rule."""
    dense = dense.contiguous()
    result = dense * coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = multiply_blockwise(pattern, values, result)
        if coefficient:
            result.add_(dense, alpha=coefficient)
    return result


def multiply_blockwise(pattern: SparsityPattern, values: Tensor, dense: Tensor) -> Tensor:
    """Multiply all batch elements in a single block-diagonal product."""
    batch_shape = max(values.shape[:-1], dense.shape[:-2], key=len)
    if not batch_shape:
        return kernels.multiply_sparse(pattern, values, dense)
    product = kernels.multiply_sparse(
        kernels.get_block_diagonal(pattern, batch_shape.numel()),
        values.expand(*batch_shape, -1).flatten(),
        dense.expand(*batch_shape, -1, -1).flatten(0, -2),
    )
    # Detached, since autograd forbids in-place changes to a view created in a custom Function.
    return product.view(*batch_shape, pattern.shape[0], dense.shape[-1]).detach()
