"""Times a pair's fit alternately with a reference implementation, in one process."""

import time
from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import Mock

import torch

from hdsbench.messages import PrecomputeCacheConfig
from hdsbench.registry.dataset_loading import load_dataset
from hdsbench.registry.registry import Registry
from hdsbench.registry.user_objects import Datasets, ModelLike
from hdsbench.runner.plan import Plan
from hdsbench.runner.request import RunRequest
from hdsbench.worker.job_monitor import JobMonitor
from hdsbench.worker.memory import CpuMeter
from hdsbench.worker.run_job import run_job


class PairedTimer:
    """`candidate` returns the seconds that it took. `reference` is timed from outside."""

    def __init__(self, candidate: Callable[[], float], reference: Callable[[], object]) -> None:
        self._candidate, self._reference = candidate, reference
        self.candidate_seconds: list[float] = []
        self.reference_seconds: list[float] = []
        # Warm up: the first calls include import time.
        candidate()
        reference()

    def time_candidate(self) -> None:
        self.candidate_seconds.append(self._candidate())

    def time_reference(self) -> None:
        self.reference_seconds.append(_measure_seconds(self._reference))

    @property
    def ratio(self) -> float:
        """The median ratio of consecutive timings, which a change in load affects equally."""
        timings = zip(self.candidate_seconds, self.reference_seconds, strict=True)
        return median(candidate / reference for candidate, reference in timings)


def create_timed_fit(
    model: ModelLike, dataset: Datasets, options: Mapping[str, Any]
) -> tuple[str, Callable[[], float]]:
    """Return the pair's name, and a function that runs its job here and returns `fit_seconds`."""
    request = RunRequest.from_options(models=model, datasets=dataset, device="cpu", **options)
    registry = Registry(request.plugin_files, request.user_models)
    plan = Plan(request, registry)
    (spec,) = plan.datasets
    loaded = load_dataset(spec, request.config.data_dir, request.config.label_column)
    prepared = plan.prepare_dataset(spec, loaded)
    (model_config,) = plan.model_configs[prepared.data.level]
    job = plan.create_job(model_config, prepared)

    def run_fit() -> float:
        # The channel is a mock because there is no driver process.
        monitor = JobMonitor(torch.device("cpu"), CpuMeter(None), channel=Mock())
        with TemporaryDirectory() as cache_directory:
            cache_config = PrecomputeCacheConfig(Path(cache_directory), False)
            return run_job(deepcopy(job), cache_config, registry, monitor).seconds

    return f"{job.model} on {spec.name}", run_fit


def _measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start
