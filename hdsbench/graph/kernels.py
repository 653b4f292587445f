"""Sparsity patterns and their low-level products, without autograd support."""

from __future__ import annotations

from functools import cached_property
from weakref import WeakKeyDictionary

import torch
from torch import Tensor


class SparsityPattern:
    """The positions of a matrix's entries, sorted by row and then by column, with CSR indices."""

    def __init__(self, rows: Tensor, cols: Tensor, shape: tuple[int, int]) -> None:
        self.rows, self.cols, self.shape = rows.contiguous(), cols.contiguous(), shape
        index_dtype = _select_index_dtype(len(rows), *shape)
        row_indices = torch.arange(shape[0] + 1, device=rows.device, dtype=rows.dtype)
        self.offsets = torch.searchsorted(self.rows, row_indices).to(index_dtype)
        self.indices = self.cols.to(index_dtype)

    @cached_property
    def transposed(self) -> tuple[SparsityPattern, Tensor]:
        """The pattern of the transpose, and the permutation that sorts the entries for it."""
        order = self.cols.argsort(stable=True)
        return SparsityPattern(self.cols[order], self.rows[order], self.shape[::-1]), order

    def add_diagonal(self) -> tuple[SparsityPattern, Tensor, Tensor]:
        """Return the pattern with a full diagonal, and the old and diagonal entries' indices."""
        rows, cols, size = self.rows, self.cols, self.shape[0]
        nodes = torch.arange(size, device=rows.device)
        is_missing = torch.ones_like(nodes).index_fill_(0, rows[rows == cols], 0)
        # Shifting each entry by the number of insertions before it avoids a sort.
        shifts = torch.cat([is_missing.new_zeros(1), is_missing.cumsum(0)])
        entry_indices = torch.arange(len(rows), device=rows.device) + shifts[rows + (cols > rows)]
        diagonal_indices = torch.searchsorted(rows * size + cols, nodes * (size + 1)) + shifts[:-1]
        coordinates = rows.new_empty(2, len(rows) + int(shifts[-1]))
        for new, old in zip(coordinates, (rows, cols), strict=True):
            new.index_copy_(0, entry_indices, old).index_copy_(0, diagonal_indices, nodes)
        pattern = SparsityPattern(coordinates[0], coordinates[1], self.shape)
        return pattern, entry_indices, diagonal_indices

    def to_csr_tensor(self, values: Tensor) -> Tensor:
        return torch.sparse_csr_tensor(
            self.offsets, self.indices, values, self.shape, check_invariants=False
        )


def _select_index_dtype(*sizes: int) -> torch.dtype:
    """Prefer int32, since sparse products are bound by memory bandwidth."""
    return torch.int32 if max(sizes) < 2**31 else torch.int64


# An entry lives as long as its pattern, since a captured CUDA graph holds only tensor addresses.
_block_cache: WeakKeyDictionary[SparsityPattern, dict[int, SparsityPattern]] = WeakKeyDictionary()


def get_block_diagonal(pattern: SparsityPattern, block_count: int) -> SparsityPattern:
    """Repeat `pattern` along a diagonal, so that one product covers all heads and replicas."""
    if block_count == 1:
        return pattern
    patterns = _block_cache.setdefault(pattern, {})
    if block_count not in patterns:
        height, width = pattern.shape
        shape = (block_count * height, block_count * width)
        index_dtype = _select_index_dtype(block_count * len(pattern.rows), *shape)
        block_indices = torch.arange(block_count, device=pattern.rows.device, dtype=index_dtype)[
            :, None
        ]
        rows = pattern.rows.to(index_dtype) + block_indices * height
        cols = pattern.indices + block_indices * width
        patterns[block_count] = SparsityPattern(rows.flatten(), cols.flatten(), shape)
    return patterns[block_count]


def clear_block_cache() -> None:
    _block_cache.clear()


def uses_cuda_kernels(tensor: Tensor) -> bool:
    return tensor.is_cuda


def should_merge_replicas(stacked: Tensor) -> bool:
    """Whether to reshape replicas into columns. On a CPU this is faster only for narrow tensors."""
    return uses_cuda_kernels(stacked) or stacked.shape[-1] <= 16


def multiply_sparse(pattern: SparsityPattern, values: Tensor, dense: Tensor) -> Tensor:
    """Return the product of the sparse matrix (`pattern`, `values`) and `dense`."""
    values, dense = _to_detached_contiguous(values), _to_detached_contiguous(dense)
    if uses_cuda_kernels(dense) or dense.dtype == torch.float64:
        return pattern.to_csr_tensor(values) @ dense
    # A weighted embedding bag computes the same product, in float32 up to three times as fast.
    indices, offsets = pattern.indices, pattern.offsets
    return torch.embedding_bag(dense, indices, offsets, False, 0, False, values, True)[0]


def _to_detached_contiguous(tensor: Tensor) -> Tensor:
    return (tensor.detach() if tensor.requires_grad else tensor).contiguous()


def compute_sampled_product(pattern: SparsityPattern, left: Tensor, right: Tensor) -> Tensor:
    """Return the entries of `left @ right.T` at the positions in `pattern`."""
    entries = pattern.to_csr_tensor(left.new_zeros(len(pattern.cols)))
    return torch.sparse.sampled_addmm(entries, left, right.T, beta=0).values()


def compute_row_maxima(pattern: SparsityPattern, values: Tensor) -> Tensor:
    """Return the maximum of `values` [..., entries] in each row, and -inf for an empty row."""
    batch_shape = values.shape[:-1]
    if uses_cuda_kernels(values):  # The atomic operations of a scatter would contend on a GPU.
        offsets = pattern.offsets.expand(*batch_shape, -1)
        return torch.segment_reduce(
            values, "max", offsets=offsets, axis=len(batch_shape), unsafe=True
        )
    maxima = values.new_full((*batch_shape, pattern.shape[0]), -torch.inf)
    return maxima.scatter_reduce_(-1, pattern.rows.expand(values.shape), values, "amax")
