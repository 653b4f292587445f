"""Contract checks of a model."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hdsbench.errors import Unsupported, format_exception_summary
from hdsbench.introspection.tracebacks import format_current_location, format_user_location
from hdsbench.registry.settings import get_boundary_values
from hdsbench.registry.specs import Model
from hdsbench.testing.contract.check_result import (
    CheckResult,
    CheckSkipped,
    ContractViolationError,
    run_check,
)
from hdsbench.testing.contract.engine_check import describe_engine
from hdsbench.testing.contract.harness import ModelHarness
from hdsbench.testing.contract.synthetic_data import SyntheticDataSpec
from hdsbench.torch_compat import TorchDispatchMode
from hdsbench.training.forward_call import call_model
from hdsbench.training.output_checks import ROUNDING_TOLERANCE, check_logits_are_raw, outputs_differ
from hdsbench.training.warm_up import create_warm_trainer

# Relative to the largest output. It allows for the stopping tolerance of an SVM's solver.
SOLVER_TOLERANCE = 2e-2


def check_output_shape(harness: ModelHarness) -> None:
    harness.compute_outputs()
    if not harness.uses_fit_predict:
        problem = harness.create_problem()
        check_logits_are_raw(problem.build(0), problem.graph)
        problem.check_forward(problem.build(0).train())


def check_finite_values(harness: ModelHarness) -> None:
    _require_finite(harness.compute_outputs, "An output")
    if harness.uses_fit_predict:
        return
    problem = harness.create_problem()
    model = problem.build(0).train()
    logits = _require_finite(partial(call_model, model, problem.graph), "An output in training")
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    if not weights or not logits.requires_grad:
        raise ContractViolationError(
            "No gradient reaches a weight. Look for detach(), no_grad(), or layers that are kept "
            "in a Python list rather than a ModuleList."
        )
    loss = (logits * torch.randn_like(logits)).sum() + getattr(model, "extra_loss", int)()
    gradients = torch.autograd.grad(loss, list(weights.values()), materialize_grads=True)
    named_gradients = zip(weights, gradients, strict=True)
    if names := [name for name, gradient in named_gradients if not gradient.isfinite().all()]:
        raise ContractViolationError(
            f"The gradient of {', '.join(names[:3])} is not finite, although the outputs are. The "
            "typical cause is sqrt, log, a norm or a division at zero, even under torch.where: "
            "clamp its input."
        )


def check_training(harness: ModelHarness) -> str | None:
    problem = harness.create_problem()
    model = problem.build(0).train()
    registered_parameters = set(model.parameters())
    for name, value in vars(model).items():
        if name.startswith("_") or not isinstance(value, list | tuple | dict):
            continue
        items = value.values() if isinstance(value, dict) else value
        layers = [item for item in items if isinstance(item, torch.nn.Module)]
        if any(set(layer.parameters()) - registered_parameters for layer in layers):
            raise ContractViolationError(
                f"The layers in self.{name} are never trained. Use a ModuleList or ModuleDict."
            )
    replicas = create_warm_trainer(problem).replicas
    weights = replicas.module.named_parameters()
    unused = [name for name, weight in weights if weight.requires_grad and weight.grad is None]
    return f"no gradient reaches {', '.join(unused[:5])}" if unused else None


def check_determinism(harness: ModelHarness) -> None:
    if outputs_differ(harness.compute_trained_outputs(), harness.compute_trained_outputs()):
        raise ContractViolationError(
            "Two runs from one seed differ. Draw from the global generators of torch, NumPy or "
            "Python, which are seeded for you, and keep no state in the class or the module."
        )


def check_equivariance(harness: ModelHarness) -> None:
    if not harness.model.equivariant:
        raise CheckSkipped("it declares equivariant=False")
    if harness.model.for_level(harness.data_spec.level).is_transductive:
        raise CheckSkipped("it takes num_nodes, so it may have weights for each node")
    shuffled = harness.replace_data(shuffled=True)
    expected, actual = harness.compute_outputs(), shuffled.compute_outputs()
    order = shuffled.data_spec.node_order
    expected = expected[order] if len(expected) == len(order) else expected
    tolerance = SOLVER_TOLERANCE if harness.uses_fit_predict else ROUNDING_TOLERANCE
    if outputs_differ(actual, expected, tolerance):
        raise ContractViolationError(
            f"Numbering the nodes in another order changes an output by "
            f"{float((actual - expected).abs().max()):.2g}. Look for a view or reshape that mixes "
            "nodes, or a weight for each node. If that is the design, declare it with "
            "Model(..., equivariant=False)."
        )


def check_isolated_nodes(harness: ModelHarness) -> None:
    for fraction, condition in [(0.7, "With isolated nodes"), (0, "With no edge at all")]:
        _run_with_condition(
            condition,
            partial(check_finite_values, harness.replace_data(connected_fraction=fraction)),
        )


def check_sparse_features(harness: ModelHarness) -> None:
    condition = "With rows of zeros in x, and graph.features a SparseMatrix"
    _run_with_condition(condition, partial(check_finite_values, harness.replace_data(sparse=True)))


def check_search_space(harness: ModelHarness) -> None:
    for name, entry in harness.model.for_level(harness.data_spec.level).space.items():
        for value in get_boundary_values(name, entry):
            _run_with_condition(
                f"With {name}={value!r}", replace(harness, settings={name: value}).compute_outputs
            )


# A model that fails one of these would fail the remaining checks for the same reason.
_PREREQUISITE_CHECKS: dict[str, Callable[[ModelHarness], str | None]] = {
    "output shape": check_output_shape,
    "finite outputs and gradients": check_finite_values,
    "training": check_training,
    "same result from the same seed": check_determinism,
}
_ADDITIONAL_CHECKS: dict[str, Callable[[ModelHarness], str | None]] = {
    "permutation equivariance": check_equivariance,
    "isolated nodes": check_isolated_nodes,
    "sparse features": check_sparse_features,
    "search space": check_search_space,
    "engine": describe_engine,
}


def check_model(model: Model, device: torch.device) -> Iterator[CheckResult]:
    for level in model.tasks:
        harness = _add_inputs_if_needed(ModelHarness(model, SyntheticDataSpec(level), device))
        subject = f"{model.name} on {level}s"
        for name, check in (_PREREQUISITE_CHECKS | _ADDITIONAL_CHECKS).items():
            if check is check_training and harness.uses_fit_predict:
                continue
            result = run_check(subject, name, partial(check, harness))
            yield result
            if name in _PREREQUISITE_CHECKS and result.outcome in ("failed", "skipped"):
                break


def _add_inputs_if_needed(harness: ModelHarness) -> ModelHarness:
    """Use data with edge features and positions for a model that is unsupported without them."""
    if not harness.uses_fit_predict:
        try:
            harness.create_problem().build(0)
        except Unsupported:
            return harness.replace_data(has_optional_inputs=True)
        except (Exception, SystemExit):
            pass  # The first check reports it.
    return harness


def _run_with_condition(condition: str, check_function: Callable[[], object]) -> None:
    try:
        check_function()
    except Unsupported:
        raise
    except ContractViolationError as violation:
        raise ContractViolationError(f"{condition}: {violation}") from None
    except Exception as error:
        summary, location = format_exception_summary(error), format_user_location(error)
        raise ContractViolationError(f"{condition}: {summary}{location}") from None


def _require_finite(compute: Callable[[], Tensor], description: str) -> Tensor:
    if (result := compute()).isfinite().all():
        return result
    with _NonFiniteDetector() as detector:
        compute()
    raise ContractViolationError(f"{description} is not finite{detector.origin}.")


class _NonFiniteDetector(TorchDispatchMode):
    origin = ""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__
        # Skip tensors that are filled with a constant on purpose, or uninitialised.
        is_computed = not any(word in name for word in ("fill", "full", "empty", "scalar"))
        is_dense = isinstance(result, Tensor) and result.layout == torch.strided
        if is_dense and is_computed and not self.origin and not result.isfinite().all():
            location = format_current_location()
            self.origin = location and f": the first such value comes from {name}{location}"
        return result
