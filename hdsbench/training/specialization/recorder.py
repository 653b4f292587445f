"""Partial evaluation of a forward pass, with the graph as a constant.

A tensor is a variable if it depends on a parameter, a buffer or a random draw. Calls on constants
alone run once and leave no node. Calls are recorded at torch's Python API, not with `make_fx`,
whose tracing takes longer than the training of a small model.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from hdsbench.introspection.tracebacks import format_current_location
from hdsbench.torch_compat import TorchDispatchMode, get_tensor_version
from hdsbench.training.replicas import UnsupportedStrategyError
from hdsbench.training.specialization.program import Program, set_shape
from hdsbench.training.trace import HOST_READ_TAGS

# These read the shape, dtype or device of the argument at the given index, and not its values.
_TEMPLATE_INDICES = dict.fromkeys(
    [
        *("size", "dim", "numel", "__len__", "is_floating_point", "is_contiguous", "requires_grad"),
        *("shape", "ndim", "dtype", "device", "layout", "is_cuda", "is_sparse", "is_nested"),
        *("new_zeros", "new_ones", "new_full", "new_empty", "new_tensor"),
        *("zeros_like", "ones_like", "full_like", "empty_like"),
    ],
    0,
) | dict.fromkeys(["expand_as", "view_as", "reshape_as", "type_as", "to"], 1)
_TRANSPOSE_PROPERTIES = ("T", "mT")
_OUT_OF_PLACE_METHODS = {
    f"{name}_": name
    for name in ("add", "sub", "mul", "div", "relu", "index_add", "scatter_add", "scatter_reduce")
}


class _OperatorLog(TorchDispatchMode):
    """Collects the ATen operators that run, whose tags tell random and data-dependent calls."""

    def __init__(self) -> None:
        super().__init__()
        self.operators: list[Any] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.operators.append(func)
        return func(*args, **(kwargs or {}))


class Recorder(TorchFunctionMode):
    """Records forward passes of one model, whose parameters and buffers are `state`.

    In-place calls are recorded out of place, except on `state`, so rewrites may move any other
    node. Whatever a replay would not reproduce raises UnsupportedStrategyError.
    """

    def __init__(self, state: Sequence[Tensor]) -> None:
        super().__init__()
        self._state, self._log = state, _OperatorLog()
        # Weak keys, so that intermediate results are freed as in the model itself.
        self._variables, self._constants, self._stale = (WeakIdKeyDictionary() for _ in range(3))

    def record(self, forward: Callable[[], list[Tensor]]) -> Program:
        # A variable of an earlier pass can only be reached through the model's attributes.
        self._stale.update((tensor, None) for tensor in self._variables)
        self._variables.clear()
        self._program = Program()
        self._expected_versions = [(t, get_tensor_version(t)) for t in self._constants]
        self._is_grad_enabled = torch.is_grad_enabled()
        for tensor in self._state:
            self._stale.pop(tensor, None)
            self._variables[tensor] = self._program.add_input(tensor)
        with self._log, self:
            outputs = forward()
        self._check_inputs(outputs)
        self._program.graph.output([self._to_node(output) for output in outputs])
        for tensor, version in self._expected_versions:
            if get_tensor_version(tensor) != version:
                raise UnsupportedStrategyError("it changes a tensor in place that is not a buffer")
        return self._program

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return self._run_and_record(func, args, kwargs or {})
        except UnsupportedStrategyError as error:
            raise UnsupportedStrategyError(f"{error}{format_current_location()}") from None

    def _run_and_record(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = _get_name(func)
        self._check_inputs(_find_tensors((args, kwargs)))
        value_args = [arg for index, arg in enumerate(args) if index != _TEMPLATE_INDICES.get(name)]
        variables = [t for t in _find_tensors((value_args, kwargs)) if t in self._variables]
        is_in_place = kwargs.get("inplace") or name == "__setitem__" or _is_in_place_name(name)
        # The call may turn a constant into a variable, so the node needs its earlier value.
        is_constant_target = is_in_place and args and args[0] not in self._variables
        first_args = (args[0].clone(),) if is_constant_target else args[:1]
        self._log.operators.clear()
        result = func(*args, **kwargs)
        tags = {tag for operator in self._log.operators for tag in operator.tags}
        if variables or torch.Tag.nondeterministic_seeded in tags:
            self._check_replayable(name, variables, kwargs, result)
            if is_in_place:
                node = self._add_in_place_call(func, (*first_args, *args[1:]), kwargs)
                self._invalidate_aliases(args[0])
                self._bind(args[0], node)
            elif not (args and result is args[0]):
                self._bind(result, self._add_call(func, args, kwargs))
        else:
            self._constants.update((tensor, None) for tensor in _find_tensors(result))
        self._log.operators.clear()
        return result

    def _check_inputs(self, tensors: Sequence[Tensor]) -> None:
        if self._log.operators:
            raise UnsupportedStrategyError(
                f"{self._log.operators[0]} runs outside torch's Python functions"
            )
        for tensor in tensors:
            if tensor in self._stale:
                raise UnsupportedStrategyError(
                    "it reads a result of an earlier call, or a view that was overwritten"
                )
            if tensor not in self._variables and tensor not in self._constants:
                if tensor.requires_grad:
                    raise UnsupportedStrategyError(
                        "it uses a tensor that has gradients but is not a parameter"
                    )
                self._constants[tensor] = None
                self._expected_versions.append((tensor, get_tensor_version(tensor)))

    def _check_replayable(
        self, name: str, variables: Sequence[Tensor], kwargs: dict[str, Any], result: Any
    ) -> None:
        if torch.is_grad_enabled() != self._is_grad_enabled:
            raise UnsupportedStrategyError("it uses torch.no_grad or a custom autograd function")
        has_variable_mask = any(tensor.dtype == torch.bool for tensor in variables)
        reads_values = any(
            not HOST_READ_TAGS.isdisjoint(operator.tags)
            and (operator.overloadpacket is not torch.ops.aten.index or has_variable_mask)
            for operator in self._log.operators
        )
        if reads_values or not (_find_tensors(result) or name == "__setitem__"):
            raise UnsupportedStrategyError(
                f"{name} makes a shape or a Python value depend on weights or random draws"
            )
        if name in ("data", "grad", "register_hook") or kwargs.get("out") is not None:
            raise UnsupportedStrategyError(f"it uses {'out=' if 'out' in kwargs else name}")

    def _add_call(self, func: Any, args: Any, kwargs: dict[str, Any]) -> fx.Node:
        graph, name = self._program.graph, _get_name(func)
        args, kwargs = self._to_nodes((args, kwargs))
        if name in _TRANSPOSE_PROPERTIES:
            return graph.call_function(getattr, (args[0], name))
        if getattr(Tensor, name, None) is func:
            return graph.call_method(name, args, kwargs)
        return graph.call_function(func, args, kwargs)

    def _add_in_place_call(self, func: Any, args: Any, kwargs: dict[str, Any]) -> fx.Node:
        graph, name = self._program.graph, _get_name(func)
        if any(args[0] is tensor for tensor in self._state):
            node = self._add_call(func, args, kwargs)
            node.meta["has_side_effect"] = True
            return node
        if kwargs.get("inplace"):
            return self._add_call(func, args, kwargs | {"inplace": False})
        if name in _OUT_OF_PLACE_METHODS:
            return self._add_call(getattr(Tensor, _OUT_OF_PLACE_METHODS[name]), args, kwargs)
        function = self._program.add_constant(func)
        args, kwargs = self._to_nodes((args, kwargs))
        return graph.call_function(_call_on_copy, (function, *args), kwargs)

    def _invalidate_aliases(self, target: Tensor) -> None:
        """A replay writes to a copy of `target`, so its views and its base miss the write."""
        for tensor in (*self._variables, *self._constants):
            if tensor is not target and _share_storage(tensor, target):
                if any(tensor is state_tensor for state_tensor in self._state):
                    raise UnsupportedStrategyError("it changes a buffer through a view")
                self._stale[tensor] = None

    def _bind(self, result: Any, node: fx.Node) -> None:
        if isinstance(result, Tensor):
            set_shape(node, result)
            self._variables[result] = node
            self._constants.pop(result, None)
        elif isinstance(result, tuple | list):
            for index, item in enumerate(result):
                self._bind(item, self._program.graph.call_function(operator.getitem, (node, index)))

    def _to_nodes(self, arguments: Any) -> Any:
        return fx.node.map_aggregate(
            arguments, lambda value: self._to_node(value) if isinstance(value, Tensor) else value
        )

    def _to_node(self, tensor: Tensor) -> fx.Node:
        if tensor in self._variables:
            return self._variables[tensor]
        self._expected_versions.append((tensor, get_tensor_version(tensor)))
        return self._program.add_constant(tensor)


def _call_on_copy(
    function: Callable[..., Any], target: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    function(target := target.clone(), *args, **kwargs)
    return target


def _get_name(func: Any) -> str:
    """Return the name of a function or method, or of the property that `func` reads."""
    return (func.__self__ if func.__name__ == "__get__" else func).__name__


def _is_in_place_name(name: str) -> bool:
    operators = (
        "add",
        "sub",
        "mul",
        "div",
        "truediv",
        "floordiv",
        "pow",
        "mod",
        "and",
        "or",
        "xor",
    )
    is_augmented_assignment = name in [f"__i{operator}__" for operator in operators]
    return is_augmented_assignment or (name.endswith("_") and not name.endswith("__"))


def _find_tensors(arguments: Any) -> list[Tensor]:
    leaves: list[Any] = []
    fx.node.map_aggregate(arguments, leaves.append)
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


def _share_storage(left: Tensor, right: Tensor) -> bool:
    are_dense = left.layout == right.layout == torch.strided
    return are_dense and left.untyped_storage() is right.untyped_storage()
