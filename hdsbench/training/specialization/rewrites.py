"""Rewrites of a recorded forward pass into the sparse operators of the built-in models."""

import operator
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn import functional

from hdsbench.graph.graph import MAX_SPARSE_DENSITY
from hdsbench.graph.kernels import SparsityPattern
from hdsbench.graph.sparse import SparseMatrix
from hdsbench.nn.dropout import Dropout
from hdsbench.nn.layers import matmul
from hdsbench.training.randomness import apply_substituted_dropout
from hdsbench.training.specialization.program import Program, get_constant

_PRODUCT_TARGETS = (
    *("matmul", "mm", "__matmul__"),
    *(torch.matmul, torch.mm, torch.spmm, torch.sparse.mm),
)


def optimize(program: Program) -> None:
    """Apply each rewrite to every node. A rewrite matches the results of the earlier ones."""
    for rewrite in (
        _substitute_dropout,
        _substitute_product,
        _fuse_aggregation,
        _fuse_mean,
        _project_before_aggregation,
        _sparsify_dropout,
        _sparsify_product,
    ):
        for node in list(program.graph.nodes):
            rewrite(program, node)
        program.remove_unused_nodes()


def _substitute_dropout(program: Program, node: fx.Node) -> None:
    """torch's dropout becomes `nn.Dropout`, which draws its masks several times faster."""
    if node.target is functional.dropout and node.kwargs["training"]:
        rate: Any = node.kwargs["p"]
        if isinstance(rate, float) and rate < 1:
            index = len(program.dropout_rates)
            layer = program.add_call(node, operator.getitem, program.dropout_layers, index)
            program.dropout_rates.append(rate)
            program.replace(node, apply_substituted_dropout, node.args[0], layer)


def _substitute_product(program: Program, node: fx.Node) -> None:
    """Every product of two matrices becomes `_apply_linear`."""
    if node.target is functional.linear:
        x, weight, bias = _bind_arguments(node, "input", "weight", "bias")
        if _is_matrix(x) and _is_matrix(weight):
            program.replace(node, _apply_linear, x, program.add_call(node, torch.t, weight), bias)
    elif node.target in _PRODUCT_TARGETS and len(node.args) == 2 and not node.kwargs:
        left, right = node.args
        if _is_matrix(left) and _is_matrix(right):
            program.replace(node, _apply_linear, left, right, None)


def _fuse_aggregation(program: Program, node: fx.Node) -> None:
    """Gathering rows, weighting them and summing them by target becomes one sparse product."""
    if not (scatter := _match_scatter(node)):
        return
    targets, messages = scatter
    is_weighted = messages.target in ("mul", "__mul__", torch.mul)
    operand_orders: Any = (
        [messages.args, messages.args[::-1]] if is_weighted else [(messages, None)]
    )
    for gathered, weights in operand_orders:
        gather = _match_gather(gathered)
        weight_shape = (*_get_shape(messages)[:-1], 1)
        if not gather or (is_weighted and _get_shape(weights) != weight_shape):
            continue
        h, sources = gather
        shape = (_get_shape(node)[0], _get_shape(h)[0])
        if _is_matrix(h) and (weights is None or get_constant(weights) is not None):
            ones = torch.ones_like(sources, dtype=h.meta["value"].dtype)
            values = ones if weights is None else ones * get_constant(weights)[:, 0]
            matrix = SparseMatrix.from_entries(targets, sources, values, shape)
            program.replace(node, operator.matmul, program.add_constant(matrix), h)
        elif is_weighted and len(_get_shape(h)) == len(weight_shape):
            positions, entry_indices = (targets * shape[1] + sources).unique(return_inverse=True)
            pattern = SparsityPattern(positions // shape[1], positions % shape[1], shape)
            constants = map(program.add_constant, (pattern, entry_indices))
            program.replace(node, _aggregate_weighted, *constants, weights, h)
        return


def _fuse_mean(program: Program, node: fx.Node) -> None:
    """The division of a sparse product by a constant for each row moves into the matrix."""
    if node.target not in ("div", "__truediv__", torch.div) or node.kwargs:
        return
    aggregation, divisors = _match_aggregation(node.args[0]), get_constant(node.args[1])
    if aggregation and divisors is not None and _get_shape(node) == _get_shape(node.args[0]):
        matrix, h = aggregation
        divisors = _get_first_column(divisors.expand(_get_shape(node)))
        if divisors is not None and divisors.all():
            matrix = matrix.with_values(matrix.values / divisors[matrix.rows])
            program.replace(node, operator.matmul, program.add_constant(matrix), h)


def _project_before_aggregation(program: Program, node: fx.Node) -> None:
    """(A H) W becomes A (H W) if W narrows H."""
    if node.target is not _apply_linear:
        return
    x, weight, bias = _bind_arguments(node, "x", "weight", "bias")
    aggregation = _match_aggregation(x)
    if aggregation and len(x.users) == 1 and _get_shape(node)[1] < _get_shape(x)[1]:
        matrix, h = aggregation
        projected = program.add_call(node, _apply_linear, h, weight, None)
        program.replace(node, _apply_linear, program.add_constant(matrix), projected, bias)


def _sparsify_dropout(program: Program, node: fx.Node) -> None:
    """Dropout of sparse constant features skips their zeros, if only products use the result."""
    if node.target is not apply_substituted_dropout:
        return
    has_dense_user = any(
        user.target is not _apply_linear or node in user.args[1:] for user in node.users
    )
    if not has_dense_user and (matrix := _to_sparse_matrix(get_constant(node.args[0]))):
        program.replace(node, _drop_entries, program.add_constant(matrix), node.args[1])


def _sparsify_product(program: Program, node: fx.Node) -> None:
    if node.target is _apply_linear and (matrix := _to_sparse_matrix(get_constant(node.args[0]))):
        node.update_arg(0, program.add_constant(matrix))


def _apply_linear(x: Tensor | SparseMatrix, weight: Tensor, bias: Tensor | None) -> Tensor:
    product = matmul(x, weight)
    return product if bias is None else product + bias


def _drop_entries(matrix: SparseMatrix, layer: Dropout) -> SparseMatrix:
    return matrix.with_values(apply_substituted_dropout(matrix.values, layer))


def _aggregate_weighted(
    pattern: SparsityPattern, entry_indices: Tensor, weights: Tensor, h: Tensor
) -> Tensor:
    """`weights` is [edges, 1] for `h` [nodes, width], or [edges, heads, 1] with heads in `h`."""
    weights = weights[..., 0].movedim(0, -1)
    zeros = weights.new_zeros(*weights.shape[:-1], len(pattern.rows))
    values = zeros.scatter_add(-1, entry_indices.expand(weights.shape), weights)
    return (SparseMatrix(pattern, values) @ h.movedim(0, -2)).movedim(-2, 0).contiguous()


def _match_scatter(node: fx.Node) -> tuple[Tensor, fx.Node] | None:
    """Return the target of each row and the rows, if `node` sums rows into zeros."""
    is_scatter = node.target in ("scatter_add", "index_add", torch.scatter_add, torch.index_add)
    if not is_scatter or "alpha" in node.kwargs:
        return None
    initial, dim, index, messages = _bind_arguments(node, "input", "dim", "index", "src")
    initial, index, shape = get_constant(initial), get_constant(index), _get_shape(messages)
    if initial is None or index is None or initial.any() or len(shape) not in (2, 3):
        return None
    is_whole = index.shape in (shape, shape[:1]) and initial.shape[1:] == shape[1:]
    targets = _get_first_column(index) if is_whole and dim % len(shape) == 0 else None
    return None if targets is None else (targets.long(), messages)


def _match_gather(node: Any) -> tuple[fx.Node, Tensor] | None:
    """Return the input and the row indices, if `node` selects constant rows."""
    if getattr(node, "target", None) in ("index_select", torch.index_select):
        h, dim, index = _bind_arguments(node, "input", "dim", "index")
    elif getattr(node, "target", None) == "__getitem__":
        (h, index), dim = node.args, 0
    else:
        return None
    index, shape = get_constant(index), _get_shape(h)
    if index is None or index.dim() != 1 or index.dtype not in (torch.int32, torch.int64):
        return None
    return (h, index.long() % shape[0]) if dim % len(shape) == 0 else None


def _match_aggregation(node: Any) -> tuple[SparseMatrix, fx.Node] | None:
    is_aggregation = getattr(node, "target", None) is operator.matmul
    return (get_constant(node.args[0]), node.args[1]) if is_aggregation else None


def _get_first_column(tensor: Tensor) -> Tensor | None:
    """Return the value of each row of `tensor`, if it is broadcast along all other dimensions."""
    other_dims = zip(tensor.shape[1:], tensor.stride()[1:], strict=True)
    is_broadcast = all(size == 1 or stride == 0 for size, stride in other_dims)
    return tensor.as_strided(tensor.shape[:1], tensor.stride()[:1]) if is_broadcast else None


def _to_sparse_matrix(matrix: Any) -> SparseMatrix | None:
    if not isinstance(matrix, Tensor):
        return None
    is_dense = matrix.layout == torch.strided
    if is_dense and matrix.count_nonzero() >= MAX_SPARSE_DENSITY * matrix.numel():
        return None
    entries = matrix.to_sparse_coo().coalesce()
    rows, cols = entries.indices()
    return SparseMatrix.from_entries(rows, cols, entries.values(), (len(matrix), matrix.shape[1]))


def _bind_arguments(node: fx.Node, *names: str) -> list[Any]:
    """Return the arguments of `node` in the order of `names`, with None for an omitted one."""
    return [*node.args, *(node.kwargs.get(name) for name in names[len(node.args) :])]


def _get_shape(argument: Any) -> tuple[int, ...]:
    return tuple(argument.meta["value"].shape) if isinstance(argument, fx.Node) else ()


def _is_matrix(argument: Any) -> bool:
    return len(_get_shape(argument)) == 2 and argument.meta["value"].is_floating_point()
