"""Tracks the parameters that a model lists in `reported`, at each replica's best epoch."""

from typing import Any

import torch

from hdsbench.training.early_stopping import EarlyStopping
from hdsbench.training.replicas import Replicas

MAX_REPORTED_ELEMENTS = 10_000


class BestParameterTracker:
    def __init__(self, replicas: Replicas, stopping: EarlyStopping) -> None:
        self._stopping, self._current = stopping, {}
        for name in getattr(replicas.module, "reported", ()):
            parameter = replicas.module.get_parameter(name)
            if parameter.numel() > MAX_REPORTED_ELEMENTS:
                raise ValueError(
                    f"The parameter {name} is too large for `reported`: it has more than "
                    f"{MAX_REPORTED_ELEMENTS:,} elements."
                )
            stacked = replicas.parameters[replicas.parameter_names[parameter]].detach()
            self._current[name] = stacked.view(replicas.count, *parameter.shape)
        self._best = {name: tensor.clone() for name, tensor in self._current.items()}

    def update(self) -> None:
        for name, best in self._best.items():
            is_best = self._stopping.best_epoch == self._stopping.epoch
            mask = is_best.view(-1, *[1] * (best.dim() - 1))
            torch.where(mask, self._current[name], best, out=best)

    def get_best_values(self, replica: int) -> dict[str, Any]:
        return {name: best[replica].tolist() for name, best in self._best.items()}
