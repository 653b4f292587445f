"""`TrainingProblem`: the runs of one model on one dataset, on a device."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.parameter import is_lazy

from hdsbench.errors import Unsupported
from hdsbench.graph.graph import Graph
from hdsbench.graph.transform import apply_transform
from hdsbench.messages import Job
from hdsbench.nn.dropout import PerReplicaRate
from hdsbench.registry.settings import RowNormalization
from hdsbench.registry.specs import Metric, Model
from hdsbench.results.record import TrainingProtocol
from hdsbench.tasks import Task
from hdsbench.training.forward_call import call_model, raise_if_input_is_missing
from hdsbench.training.isolation import RunIsolation
from hdsbench.training.loaders import LOADERS, Loader
from hdsbench.training.losses import Objective
from hdsbench.training.normalization import normalize_rows
from hdsbench.training.randomness import seed_all_generators, seed_everything
from hdsbench.training.replicas import Replica
from hdsbench.training.supervision import Supervision


@dataclass(frozen=True, eq=False)
class TrainingProblem:
    """Run i has `seeds[i]` and `supervision[i]`. In a search, `run_overrides[i]` sets its trial."""

    model: Model
    settings: Mapping[str, Any]
    task: Task
    graph: Graph
    output_count: int
    protocol: TrainingProtocol
    seeds: Sequence[int]
    supervision: Sequence[Supervision]
    isolation: RunIsolation
    run_overrides: Sequence[Mapping[str, Any]] = ()
    row_normalization: RowNormalization = False
    adam_eps: float = 1e-8
    wrap_model: Callable[[Module], Replica] = Replica

    @classmethod
    def from_job(
        cls,
        job: Job,
        model: Model,
        metric: Metric,
        device: torch.device,
        track_transform: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> Self:
        """Move `job` to `device`. On a CPU, this normalises the job's features in place.

        The model's transform, if any, runs on the CPU inside `track_transform()`.
        """

        def to_device(array: Any) -> Tensor:
            return torch.from_numpy(array).to(device)

        model = model.for_level(job.task.level)
        graph = Graph.from_data(job.graph_arrays, "cpu" if model.transform else device)
        row_normalization = not model.uses_fit_predict and job.settings["row_normalize"]
        # In place, since a copy would count in the model's peak memory.
        normalize_rows(graph.x, row_normalization)
        if model.transform:
            with track_transform(), seed_all_generators(job.protocol.seed):
                graph = apply_transform(graph, model.transform).to(device)
        # Runs on the same nodes get the same tensor, and so share what is precomputed for it.
        node_sets = {run.nodes.tobytes(): to_device(run.nodes) for run in job.runs}
        supervision = [
            Supervision(
                train=to_device(run.train),
                train_labels=to_device(run.train_labels),
                val=to_device(run.val),
                val_labels=to_device(run.val_labels),
                nodes=node_sets[run.nodes.tobytes()],
                metric=metric,
                train_folds=[to_device(fold) for fold in run.train_folds],
            )
            for run in job.runs
        ]
        return cls(
            model=model,
            settings=job.settings,
            task=job.task,
            graph=graph,
            output_count=job.output_count,
            protocol=job.protocol,
            seeds=[run.seed for run in job.runs],
            supervision=supervision,
            isolation=RunIsolation(graph),
            run_overrides=job.run_overrides,
            row_normalization=row_normalization,
        )

    def get_run_settings(self, run: int) -> Mapping[str, Any]:
        return {**self.settings, **self.run_overrides[run]} if self.run_overrides else self.settings

    def get_training_settings(self, run: int) -> Mapping[str, Any]:
        return self.model.select_training_values(self.get_run_settings(run))

    def find_varying_settings(self, runs: Sequence[int]) -> set[str]:
        """Return the constructor arguments in which `runs` differ."""
        first, *others = map(self.get_run_settings, runs)
        names = self.model.constructor_defaults
        return {name for name in names for other in others if other[name] != first[name]}

    @property
    def loader_class(self) -> type[Loader]:
        return LOADERS[self.task.level]

    def create_loader(self, runs: Sequence[int]) -> Loader:
        supervision = [self.supervision[run] for run in runs]
        settings = [self.get_training_settings(run) for run in runs]
        class_weights = [run_settings["class_weight"] for run_settings in settings]
        objective = Objective.create(
            self.task.target, self.output_count, supervision, class_weights, self.model.loss
        )
        return self.loader_class(
            self.graph, supervision, objective, settings[0], self.seeds[runs[0]]
        )

    @cached_property
    def probe_graph(self) -> Graph:
        """The input of a model's first forward pass."""
        return self.loader_class.select_probe_graph(self.graph, self.supervision[0])

    def build(self, run: int, per_replica_rates: Collection[str] = ()) -> Any:
        """Return a new, seeded model for `run`, with its lazy parameters initialised.

        `per_replica_rates` are the settings that differ within its stack.
        """
        if self.model.uses_fit_predict or not self.has_lazy_parameters:
            return self.instantiate(run, per_replica_rates)
        model = self.instantiate(run, per_replica_rates)
        self.check_forward(model.eval())
        return model

    def build_replica(self, run: int, per_replica_rates: Collection[str]) -> Replica:
        return self.wrap_model(self.build(run, per_replica_rates)).to(self.graph.x.device)

    def instantiate(self, run: int, per_replica_rates: Collection[str] = ()) -> Any:
        seed_everything(self.seeds[run])
        settings = self.get_run_settings(run)
        rates = {name: PerReplicaRate(settings[name]) for name in per_replica_rates}
        feature_count = self.graph.x.shape[1]
        values = {**settings, **rates}
        model = self.model.instantiate(feature_count, self.output_count, values, self.graph)
        if torch.initial_seed() != self.seeds[run]:
            raise ValueError(
                "The model sets torch's seed, so all its runs would be identical. Remove the call "
                "to torch.manual_seed."
            )
        if not isinstance(model, Module):
            return model
        if not self.loader_class.is_full_batch:
            for layer in model.modules():
                # A PyG layer with cached=True would apply the first batch's edges to all batches.
                if getattr(layer, "cached", None) is True:
                    layer.cached = False  # type: ignore[assignment]
        return model.to(self.graph.x.device)

    @cached_property
    def has_lazy_parameters(self) -> bool:
        """Whether the first forward pass initialises or creates parameters."""
        model = self.instantiate(0)
        initialized_count = sum(not is_lazy(parameter) for parameter in model.parameters())
        self.check_forward(model.eval())
        return len(list(model.parameters())) > initialized_count

    def check_forward(self, model: Module) -> None:
        """Raise Unsupported for a missing input, and ValueError for a wrong output shape."""
        graph = self.probe_graph
        try:
            with torch.no_grad():
                logits = call_model(model, graph)
        except (TypeError, AttributeError, AssertionError, RuntimeError) as error:
            raise_if_input_is_missing(model, graph, error)
            raise
        if getattr(logits, "shape", None) != (graph.num_graphs, self.output_count):
            self.check_logits(logits, graph.num_nodes, "forward", "nodes")
        elif graph.batch is None and graph.num_nodes > 1:
            if "graph" in self.model.tasks:
                raise Unsupported("it returns one row for each graph, so it classifies no nodes")
            raise ValueError(
                "forward returns one row for the whole graph. If the model classifies only graphs, "
                'declare that with hdsbench.Model(..., tasks=["graph"]).'
            )

    def check_logits(self, logits: object, row_count: int, method: str, row_noun: str) -> None:
        if not isinstance(logits, Tensor) or logits.shape != (row_count, self.output_count):
            actual = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise ValueError(
                f"{method} must return a tensor of shape [{row_count} {row_noun}, "
                f"{self.output_count} classes], not {actual}."
            )
