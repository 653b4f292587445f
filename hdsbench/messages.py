"""The messages that the driver and its workers exchange."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from hdsbench.data.datasets import GraphArrays
from hdsbench.registry.serialization import SerializedModels, serialize_models

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from hdsbench.data.datasets import Data
    from hdsbench.data.splits import Indices, Split
    from hdsbench.introspection.file_access import Accesses
    from hdsbench.registry.plugin_files import PluginFile
    from hdsbench.results.record import Cost, Engine, Hardware, TrainingHistory, TrainingProtocol
    from hdsbench.tasks import Labels, Task


class CodeBundle(NamedTuple):
    """The code that workers load in addition to the installed plugins.

    `user_module_files` is set only for remote workers. It maps each user module that the code
    imports to the contents of its files, by relative path. `preloaded_modules` are imported
    before workers are forked, so that no job is charged for them.
    """

    plugin_files: Sequence[PluginFile] = ()
    user_models: SerializedModels = serialize_models([])
    user_module_files: Mapping[str, Mapping[str, bytes]] | None = None
    preloaded_modules: Sequence[str] = ()


class RunLabels(NamedTuple):
    """One run's labels. They omit its test labels, which another run of the job may hold."""

    seed: int
    train: Indices
    train_labels: Labels
    val: Indices
    val_labels: Labels
    nodes: Indices
    train_folds: Sequence[Indices]

    @classmethod
    def from_split(
        cls, seed: int, split: Split, y: Labels, train_folds: Sequence[Indices] = ()
    ) -> Self:
        train, val = split.train, split.val
        return cls(seed, train, y[train], val, y[val], split.nodes, train_folds)


@dataclass(frozen=True)
class Job:
    """The runs of one model on one dataset, which one worker executes.

    Attributes:
        model, metric: Names, which the worker looks up in its registry.
        run_overrides: Set for the trials of a search, whose cost is not measured. Run i uses
            `settings` updated with `run_overrides[i]`.
        has_parallel_jobs: The search submits enough jobs at a time to use all cores.
        sources: The driver's source digests of the model and the metric, by name.
    """

    model: str
    settings: dict[str, Any]
    fingerprint: str
    task: Task
    graph_arrays: GraphArrays
    output_count: int
    runs: Sequence[RunLabels]
    metric: str
    protocol: TrainingProtocol
    run_overrides: Sequence[dict[str, Any]] = ()
    has_job_for_each_core: bool = False
    sources: Mapping[str, str | None] = field(default_factory=dict)

    @classmethod
    def from_data(cls, data: Data, **fields: Any) -> Self:
        """Fill the fields that describe the dataset from `data`. No label is among them."""
        return cls(
            fingerprint=data.fingerprint,
            task=data.task,
            graph_arrays=GraphArrays.from_data(data),
            output_count=data.output_count,
            **fields,
        )

    @property
    def trial_count(self) -> int:
        """The number of trials, or 1 outside a search. The timeout applies to each."""
        return max(len(list(groupby(self.run_overrides))), 1)


@dataclass(frozen=True)
class WorkerSetup:
    """A worker's device and limits. `visible_gpus`, if set, becomes its CUDA_VISIBLE_DEVICES."""

    device: str
    thread_count: int
    memory_limit_bytes: int | None
    visible_gpus: str | None = None


@dataclass(frozen=True)
class Environment:
    """The hardware and software of a device, as records store them.

    `libraries` has the version of Python and of each installed top-level module.
    """

    hardware: Hardware
    versions: dict[str, str]
    libraries: dict[str, str]


@dataclass(frozen=True)
class HostInfoRequest:
    """Requests a worker's `HostInfo`."""

    setup: WorkerSetup


@dataclass(frozen=True)
class HostInfo:
    """`sources` has the name and source digest of each model and metric in a worker's registry."""

    environment: Environment
    sources: set[tuple[str, str | None]]
    load_errors: list[str]


@dataclass(frozen=True)
class PrecomputeCacheConfig:
    """A job loads precomputed values from `directory`, and stores new ones if `is_writable`."""

    directory: Path
    is_writable: bool


@dataclass(frozen=True)
class Progress:
    """`phase` is load, precompute, profile (one replica, for its cost) or fit (all runs).

    `accesses`, if set, has modules and files to add to the job's dependencies.
    """

    phase: str
    finished_runs: int = 0
    epoch: int = 0
    accesses: Accesses | None = None


@dataclass(frozen=True)
class ResourceRequest:
    """Sent after the profile. The fit starts when the scheduler grants the request.

    `core_count` is None for the whole device. `estimated_cost` orders the fits of a job group.
    """

    core_count: int | None = None
    estimated_cost: float = 0.0


@dataclass(frozen=True)
class ResourceGrant:
    """The scheduler's response to a `ResourceRequest`."""


@dataclass(frozen=True, eq=False)
class RunResult:
    """One run's logits for the items of its split, its loss history, and the model's details."""

    logits: NDArray[np.float32]
    training: TrainingHistory | None = None
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class FitResult:
    """If `has_read_files`, the worker may have cached their contents, and is not reused."""

    run_results: Sequence[RunResult]
    cost: Cost | None
    engine: Engine
    seconds: float
    has_read_files: bool = False
