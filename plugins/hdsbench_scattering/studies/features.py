"""The features of the PCA and class-exchange studies."""

from __future__ import annotations

from typing import Any

from torch import Tensor

import hdsbench
from hdsbench_scattering.moments import compute_scattering_moments


def get_study_settings(experiment: hdsbench.Experiment) -> dict[str, Any]:
    """Return GS-SVM's settings under their `--set` names. The paper's studies are unnormalised."""
    settings = experiment.settings("gs-svm", {"moments": "unnormalized"})
    return {f"gs-svm.{name}": value for name, value in settings.items()}


def compute_study_moments(graph: hdsbench.Graph, experiment: hdsbench.Experiment) -> Tensor:
    settings = get_study_settings(experiment)
    arguments = (settings[f"gs-svm.{name}"] for name in ("scales", "moments", "signals"))
    return compute_scattering_moments(graph, *arguments)
