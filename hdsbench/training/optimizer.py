"""Adam or AdamW for a stack of replicas, with the model's parameter groups and schedule."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from hdsbench.registry.settings import OPTIMIZER_SETTINGS
from hdsbench.training.replicas import Replicas

# As in torch.nn.utils.clip_grad_norm_.
CLIP_EPS = 1e-6


@dataclass(frozen=True, eq=False)
class Schedule:
    """The argument of a model's `lr_factor` method, which is called before each epoch.

    Attributes:
        epoch: The number of finished epochs, [runs].
        stale: The number of epochs since the best validation epoch, [runs].
        factor: The learning rate factor of the previous epoch, [runs]. It is initially 1.
    """

    epoch: Tensor
    stale: Tensor
    factor: Tensor


class StackedAdam:
    """Adam over stacked weights. It is elementwise, so it equals one optimiser per replica.

    Replica i has `settings[i]`. If their `lr`, `weight_decay` or `optimizer` differ, the parameter
    groups hold slices of the stacked weights.
    """

    def __init__(
        self, replicas: Replicas, settings: Sequence[Mapping[str, Any]], eps: float
    ) -> None:
        self.parameters = [p for p in replicas.parameters.values() if p.requires_grad]
        if not self.parameters:
            raise ValueError(
                "The model has no trainable parameters. Implement `fit` and `predict` instead."
            )
        first_parameter = self.parameters[0]
        self._slices: list[tuple[Tensor, Tensor, slice]] = []
        groups = []
        for hyperparameters, replica_slice in _group_by_hyperparameters(settings):
            for group in _build_parameter_groups(replicas):
                parameters = [self._slice_parameter(p, replica_slice) for p in group["params"]]
                groups.append(hyperparameters | group | {"params": parameters})
        self.adam = torch.optim.Adam(
            groups, eps=eps, fused=True, capturable=first_parameter.is_cuda
        )
        self.lr_factor = getattr(replicas.module, "lr_factor", None)
        self.factor = first_parameter.new_ones(replicas.count)
        max_norms = [run_settings["clip_grad_norm"] or torch.inf for run_settings in settings]
        is_clipped = min(max_norms) < torch.inf
        self._max_norms = first_parameter.new_tensor(max_norms) if is_clipped else None

    def _slice_parameter(self, parameter: Tensor, replica_slice: slice | None) -> Tensor:
        if replica_slice is None:
            return parameter
        parameter_slice = parameter.detach()[replica_slice]
        self._slices.append((parameter_slice, parameter, replica_slice))
        return parameter_slice

    def update_lr_factor(self, epoch: Tensor, best_epoch: Tensor) -> None:
        if self.lr_factor is not None:
            with torch.no_grad():
                schedule = Schedule(epoch.expand_as(best_epoch), epoch - best_epoch, self.factor)
                self.factor.copy_(self.lr_factor(schedule))

    def step(self, loss: Tensor) -> None:
        for tensor in (
            *self.parameters,
            *(parameter_slice for parameter_slice, *_ in self._slices),
        ):
            tensor.grad = None
        loss.backward()
        if self._max_norms is not None:
            _clip_gradients(self.parameters, self._max_norms)
        for parameter_slice, parameter, replica_slice in self._slices:
            if parameter.grad is not None:
                parameter_slice.grad = parameter.grad[replica_slice]
        if self.lr_factor is None:
            self.adam.step()
            return
        with torch.no_grad():
            # A step is proportional to the learning rate, so scaling it applies each run's factor.
            previous_values = [parameter.clone() for parameter in self.parameters]
            self.adam.step()
            for parameter, previous in zip(self.parameters, previous_values, strict=True):
                parameter.lerp_(previous, 1 - _align_replicas(self.factor, parameter))

    def reset_state(self) -> None:
        """Reset the state in place to that before the first step."""
        self.factor.fill_(1)
        for state in self.adam.state.values():
            for tensor in state.values():
                tensor.zero_()


def _align_replicas(values: Tensor, stacked: Tensor) -> Tensor:
    """View `values` [replicas] so that it broadcasts over a parameter or its gradient."""
    return values.view((-1, *[1] * (stacked.dim() - 1)) if stacked.dim() else ())


def _clip_gradients(parameters: Sequence[Tensor], max_norms: Tensor) -> None:
    """Apply `torch.nn.utils.clip_grad_norm_` to each replica, with its entry of `max_norms`."""
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    norms = torch.cat([gradient.reshape(len(max_norms), -1) for gradient in gradients], 1).norm(
        dim=1
    )
    scales = (max_norms / (norms + CLIP_EPS)).clamp(max=1)
    for gradient in gradients:
        gradient.mul_(_align_replicas(scales, gradient))


def _group_by_hyperparameters(
    settings: Sequence[Mapping[str, Any]],
) -> Iterator[tuple[dict[str, Any], slice | None]]:
    """Yield the hyperparameters and slice of consecutive equal replicas. None is the full stack."""
    start = 0
    hyperparameters_by_replica = (
        {name: run_settings[name] for name in OPTIMIZER_SETTINGS}
        | {"decoupled_weight_decay": run_settings["optimizer"] == "adamw"}
        for run_settings in settings
    )
    for hyperparameters, group in groupby(hyperparameters_by_replica):
        end = start + len(list(group))
        yield hyperparameters, None if end - start == len(settings) else slice(start, end)
        start = end


def _build_parameter_groups(replicas: Replicas) -> list[dict[str, Any]]:
    """Return the model's `parameter_groups` on the stacked weights, and a group for the rest."""
    remaining = dict(replicas.parameters)
    model_groups: list[dict[str, Any]] = getattr(replicas.module, "parameter_groups", list)()
    groups = [
        group | {"params": [remaining.pop(replicas.parameter_names[p]) for p in group["params"]]}
        for group in model_groups
    ]
    return [*groups, {"params": list(remaining.values())}]
