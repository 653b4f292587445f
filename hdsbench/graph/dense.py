"""Dense matrix products, optimised for stacked replicas and for the available CPU kernels."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from hdsbench.graph import kernels
from hdsbench.torch_compat import (
    can_suspend_vmap,
    multiply_with_onednn,
    suspend_vmap,
    unwrap_batched,
    wrap_batched,
)

# With fewer multiplications per replica, the dispatch overhead exceeds the saving.
MIN_CUSTOM_MULTIPLICATIONS = 500_000
# A gradient with a smaller fraction of non-zeros is multiplied as a sparse matrix.
MAX_SPARSE_GRADIENT_DENSITY = 0.1
# If the right operand has fewer columns, converting the gradient costs more than it saves.
MIN_WIDE_COLUMNS = 256

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and (
    torch.backends.cpu.get_cpu_capability().startswith("AVX")
)


def multiply_dense(x: Tensor, weight: Tensor, cached_product: Tensor | None = None) -> Tensor:
    """Return `x @ weight`. With its value as `cached_product`, only the backward pass computes."""
    if not is_supported_matmul(x, weight):
        return x @ weight
    x, is_x_batched = unwrap_batched(x)
    weight, is_weight_batched = unwrap_batched(weight)
    with suspend_vmap():
        product = _DenseMatmul.apply(x, weight, cached_product)
    return wrap_batched(product) if is_x_batched or is_weight_batched else product


def should_use_custom_matmul(x: Tensor, weight: Tensor) -> bool:
    """Whether `multiply_dense` is faster than `torch.matmul` for these operands."""
    multiplication_count = x.numel() * weight.shape[-1]
    return multiplication_count >= MIN_CUSTOM_MULTIPLICATIONS and not kernels.uses_cuda_kernels(x)


def is_supported_matmul(x: Tensor, weight: Tensor) -> bool:
    """Whether the custom kernels apply. Invalid operands go to torch, whose errors are clearer."""
    return (
        x.dim() == weight.dim() == 2
        and x.layout == weight.layout == torch.strided
        and (x.shape[1], x.dtype) == (len(weight), weight.dtype)
        and not torch.is_autocast_enabled(x.device.type)
        and can_suspend_vmap()
    )


class _DenseMatmul(torch.autograd.Function):
    """`x @ weight`, where either operand may have replicas as its first dimension."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, cached_product: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        if cached_product is not None:
            return cached_product.detach()
        if x.dim() < weight.dim():
            # Replicas that share x become extra columns.
            product = _matmul(x, weight.mT.flatten(0, 1).T)
            return product.unflatten(1, (len(weight), -1)).movedim(1, 0).contiguous().detach()
        return _matmul(x, weight).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        x, weight = ctx.saved_tensors
        grad_x = grad @ weight.mT if ctx.needs_input_grad[0] else None
        grad_weight = None
        if ctx.needs_input_grad[1] and x.dim() < weight.dim():
            grad_weight = _matmul(grad.mT.flatten(0, 1), x).unflatten(0, (len(weight), -1)).mT
        elif ctx.needs_input_grad[1]:
            # No zero skipping in a stack: one run's zeros would change another run's rounding.
            grad_weight = _matmul(grad.mT, x, skip_zeros=grad.dim() == 2).mT
        return grad_x, grad_weight, None


def _matmul(left: Tensor, right: Tensor, skip_zeros: bool = False) -> Tensor:
    # Grad mode is enabled here only in a backward pass with create_graph=True.
    if kernels.uses_cuda_kernels(left) or torch.is_grad_enabled():
        return left @ right
    return torch.ops.hdsbench.cpu_matmul(left, right, skip_zeros)


def _cpu_matmul(left: Tensor, right: Tensor, skip_zeros: bool) -> Tensor:
    if left.dim() > 2:
        # A batched product with few columns is several times faster transposed.
        return (right.mT @ left.mT).mT.contiguous() if right.shape[-1] < 16 else left @ right
    is_wide = right.shape[1] >= MIN_WIDE_COLUMNS
    # Only the nodes near a training node have a gradient, and ReLU and dropout zero part of it.
    if skip_zeros and is_wide and left.bool().sum() < MAX_SPARSE_GRADIENT_DENSITY * left.numel():
        rows, cols = left.nonzero(as_tuple=True)
        pattern = kernels.SparsityPattern(rows, cols, (len(left), len(right)))
        return kernels.multiply_sparse(pattern, left[rows, cols], right)
    # torch.matmul calls MKL, which has half of oneDNN's speed on AMD processors.
    if _can_use_onednn(right) and (is_wide or left.is_contiguous()):
        return multiply_with_onednn(left, right)
    return left @ right


def _can_use_onednn(right: Tensor) -> bool:
    # For a matrix with gaps between its rows, oneDNN selects a kernel that is 1000 times slower.
    is_packed = right.stride() in ((right.shape[1], 1), (1, right.shape[0]))
    return _HAS_ONEDNN and right.dtype == torch.float32 and is_packed


# A single operator has the same FLOP count whichever kernel it dispatches to.
torch.library.define("hdsbench::cpu_matmul", "(Tensor left, Tensor right, bool skip) -> Tensor")
torch.library.impl("hdsbench::cpu_matmul", "cpu", _cpu_matmul)


@register_flop_formula(torch.ops.hdsbench.cpu_matmul)
def _count_matmul_flops(left: torch.Size, *_: object, out_shape: torch.Size) -> int:
    return 2 * left[-1] * out_shape.numel()
