"""Every private name of torch that hdsbench uses. Check these first after an upgrade of torch.

The functorch calls suspend and resume the engine's `vmap`, to operate on all replicas at once. The
public alternative, a `vmap` rule on an autograd function, costs several times as much as a whole
sparse product on a small graph.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import torch
from torch import Tensor
from torch._C import _functorch
from torch.utils._python_dispatch import TorchDispatchMode as TorchDispatchMode
from torch.utils._pytree import tree_leaves as tree_leaves

INDEX_PUT_IMPL = torch.ops.aten._index_put_impl_
TO_COPY = torch.ops.aten._to_copy
EMBEDDING_BAG_OPERATORS = (
    torch.ops.aten._embedding_bag,
    torch.ops.aten._embedding_bag_forward_only,
)


def import_lazy_modules() -> None:
    """Import what the first optimiser and the deterministic mode would import in each worker."""
    import_module("torch._dynamo")
    import_module("torch._inductor.config")


def get_tensor_version(tensor: Tensor) -> int:
    """Return the counter that each in-place operation on `tensor` increments."""
    return tensor._version


def get_stored_values(sparse_tensor: Tensor) -> Tensor:
    """Return the values of a sparse tensor, without coalescing it."""
    return sparse_tensor._values() if sparse_tensor.is_sparse else sparse_tensor.values()


def count_stored_values(sparse_tensor: Tensor) -> int:
    return sparse_tensor._nnz()


def multiply_with_onednn(left: Tensor, right: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")


def clear_cublas_workspaces() -> None:
    torch._C._cuda_clearCublasWorkspaces()


def unwrap_batched(tensor: Tensor) -> tuple[Tensor, bool]:
    """Return the underlying tensor and whether it is batched. The batch dimension comes first."""
    if not _functorch.is_batchedtensor(tensor):
        return tensor, False
    unwrapped, dim = _functorch.get_unwrapped(tensor), _functorch.maybe_get_bdim(tensor)
    return unwrapped.movedim(dim, 0) if dim else unwrapped, True


def wrap_batched(tensor: Tensor) -> Tensor:
    """Turn the first dimension of `tensor` into the batch dimension of the current `vmap`."""
    return _functorch._add_batch_dim(tensor, 0, _functorch.current_level())


def can_suspend_vmap() -> bool:
    """Whether at most one `vmap` is active. Suspending `torch.func.grad` would lose gradients."""
    layer = _functorch.peek_interpreter_stack()
    return layer is None or (layer.level() == 1 and layer.key() == _functorch.TransformType.Vmap)


@contextmanager
def suspend_vmap() -> Iterator[None]:
    """Disable the active `vmap` in this block, where operations take only unwrapped tensors."""
    if _functorch.peek_interpreter_stack() is None:
        yield
        return
    layer = _functorch.pop_dynamic_layer_stack()
    try:
        yield
    finally:
        _functorch.push_dynamic_layer_stack(layer)
