"""Builds and calls a model on synthetic data, for the contract checks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from hdsbench.config import create_protocol
from hdsbench.graph.graph import Graph
from hdsbench.messages import Job, RunLabels
from hdsbench.registry.specs import Metric, Model
from hdsbench.testing.contract.synthetic_data import ITEM_COUNT, SyntheticDataSpec
from hdsbench.training.forward_call import call_model
from hdsbench.training.problem import TrainingProblem
from hdsbench.training.strategies import EAGER

EPOCHS = 3
_METRIC = Metric(
    "accuracy", lambda labels, probabilities: float(np.mean(probabilities.argmax(1) == labels))
)


@dataclass(frozen=True)
class ModelHarness:
    """One model on one synthetic dataset. Each method creates a new graph and model instance."""

    model: Model
    data_spec: SyntheticDataSpec
    device: torch.device
    settings: Mapping[str, Any] | None = None

    def replace_data(self, **changes: Any) -> Self:
        return replace(self, data_spec=replace(self.data_spec, **changes))

    def create_problem(self) -> TrainingProblem:
        data = self.data_spec.create_data()
        job = Job.from_data(
            data,
            model=self.model.name,
            settings=self.model.resolve(self.settings, data.level),
            runs=[RunLabels.from_split(seed, data.splits[0], data.y) for seed in (1, 2)],
            metric=_METRIC.name,
            protocol=create_protocol(runs=2, epochs=EPOCHS, patience=EPOCHS),
        )
        return TrainingProblem.from_job(job, self.model, _METRIC, self.device)

    @property
    def uses_fit_predict(self) -> bool:
        return self.model.for_level(self.data_spec.level).uses_fit_predict

    def compute_outputs(self) -> Tensor:
        """Return the logits after `fit`, or those of an untrained module in evaluation mode."""
        problem = self.create_problem()
        model, supervision = problem.build(0), problem.supervision[0]
        if not self.uses_fit_predict:
            with torch.no_grad():
                return self._drop_added_nodes(
                    call_model(model.eval(), problem.graph), problem.graph
                )
        model.fit(problem.graph, supervision)
        logits = torch.as_tensor(model.predict(problem.graph, supervision.nodes))
        problem.check_logits(logits, ITEM_COUNT, "predict", f"{self.data_spec.level}s")
        problem.isolation.check_arrays()
        return logits

    def _drop_added_nodes(self, logits: Tensor, graph: Graph) -> Tensor:
        """Return a row per item if a transform has changed the number of nodes."""
        if len(logits) in (len(self.data_spec.node_order), graph.num_graphs):
            return logits
        return logits[:ITEM_COUNT] if graph.batch is None else graph.pool(logits, "mean")

    def compute_trained_outputs(self) -> Tensor:
        if self.uses_fit_predict:
            return self.compute_outputs()
        return torch.from_numpy(EAGER.train(self.create_problem(), [0])[0].logits)
