"""Loaders: the batches that a trainer steps on, validates on and tests on."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from hdsbench.graph.graph import Graph
from hdsbench.tasks import Level
from hdsbench.training.losses import Loss, Objective
from hdsbench.training.supervision import Supervision


class Batch(NamedTuple):
    """The input of one optimiser step, and the loss of the resulting logits."""

    graph: Graph
    loss: Loss


class Loader(ABC):
    """The batches of a group of runs. Replica i of the group has `supervision[i]`.

    Class attributes:
        is_full_batch: Every pass gets the whole graph, and so predicts every item.
        is_stackable: The group may have several runs.
        has_static_shape: Every epoch runs the same operations, so a CUDA graph can replay it.
        eager_engine_name: The engine that a record names if runs are neither stacked nor captured.

    Attributes:
        graphs: The graphs of all batches, the training batches first.
        val_graphs: The inputs of the validation pass, whose logits are concatenated.
        val_rows: For each replica, the rows of those logits that are its validation items.
        val_loss: The loss of those logits.
        test_graphs: The inputs for the test items that the validation pass does not predict.
        val_row_count, test_row_count: The number of rows of logits that each pass gives.
    """

    is_full_batch: ClassVar[bool]
    is_stackable: ClassVar[bool]
    has_static_shape: ClassVar[bool]
    eager_engine_name: ClassVar[str]

    graphs: Sequence[Graph]
    val_graphs: Sequence[Graph]
    val_rows: Sequence[Tensor]
    val_loss: Loss
    val_row_count: int
    test_graphs: Sequence[Graph] = ()
    test_row_count = 0

    @abstractmethod
    def __init__(
        self,
        graph: Graph,
        supervision: Sequence[Supervision],
        objective: Objective,
        settings: Mapping[str, Any],
        seed: int,
    ) -> None: ...

    @staticmethod
    @abstractmethod
    def select_probe_graph(graph: Graph, supervision: Supervision) -> Graph:
        """Return a valid model input that is as cheap to evaluate as possible."""

    @abstractmethod
    def get_train_batches(self) -> Sequence[Batch]:
        """Return the batches of the next epoch, in order."""

    @abstractmethod
    def gather_logits(self, replica: int, val_logits: Tensor, test_logits: Tensor) -> Tensor:
        """From one replica's logits of both passes, return those of its `supervision.nodes`."""


class FullBatchLoader(Loader):
    """One batch: the whole graph. Each replica's loss selects its own rows of the logits."""

    is_full_batch = is_stackable = has_static_shape = True
    eager_engine_name = "eager"

    def __init__(
        self,
        graph: Graph,
        supervision: Sequence[Supervision],
        objective: Objective,
        settings: Mapping[str, Any],
        seed: int,
    ) -> None:
        self._supervision = supervision
        train_loss = objective.build_loss(
            [run.train_labels for run in supervision], [run.train for run in supervision]
        )
        self._train_batches = [Batch(graph, train_loss)]
        self.val_rows = [run.val for run in supervision]
        self.val_loss = objective.build_loss([run.val_labels for run in supervision], self.val_rows)
        self.graphs = self.val_graphs = [graph]
        self.val_row_count = graph.num_nodes

    @staticmethod
    def select_probe_graph(graph: Graph, supervision: Supervision) -> Graph:
        return graph

    def get_train_batches(self) -> Sequence[Batch]:
        return self._train_batches

    def gather_logits(self, replica: int, val_logits: Tensor, test_logits: Tensor) -> Tensor:
        return val_logits[self._supervision[replica].nodes]


class GraphBatchLoader(Loader):
    """Mini-batches of `batch_size` graphs, for one run.

    The batches are drawn once and only their order is shuffled in each epoch, so a model's
    precomputations for a batch stay valid throughout the run.
    """

    is_full_batch = is_stackable = has_static_shape = False
    eager_engine_name = "mini-batches"

    def __init__(
        self,
        graph: Graph,
        supervision: Sequence[Supervision],
        objective: Objective,
        settings: Mapping[str, Any],
        seed: int,
    ) -> None:
        (run,) = supervision
        self._graph, self._run, self._batch_size = graph, run, settings["batch_size"]
        self._generator = torch.Generator().manual_seed(seed)
        order = torch.randperm(len(run.train), generator=self._generator).to(graph.x.device)
        train_graphs = self._select_batches(run.train[order])
        losses = [objective.build_loss([labels]) for labels in self._split(run.train_labels[order])]
        self._train_batches = list(map(Batch, train_graphs, losses))
        self.val_graphs, self.val_row_count = self._select_batches(run.val), len(run.val)
        self.val_rows = [torch.arange(len(run.val), device=graph.x.device)]
        self.val_loss = objective.build_loss([run.val_labels], self.val_rows)
        self._test = run.nodes[~torch.isin(run.nodes, torch.cat([run.train, run.val]))]
        self.test_graphs, self.test_row_count = self._select_batches(self._test), len(self._test)
        self.graphs = [*train_graphs, *self.val_graphs, *self.test_graphs]

    @staticmethod
    def select_probe_graph(graph: Graph, supervision: Supervision) -> Graph:
        return graph.select(supervision.train[:3])

    def get_train_batches(self) -> Sequence[Batch]:
        order = torch.randperm(len(self._train_batches), generator=self._generator)
        return [self._train_batches[index] for index in order.tolist()]

    def gather_logits(self, replica: int, val_logits: Tensor, test_logits: Tensor) -> Tensor:
        # The training graphs are never scored, and keep zeros.
        logits = val_logits.new_zeros(self._graph.num_graphs, val_logits.shape[1])
        logits[self._run.val], logits[self._test] = val_logits, test_logits
        return logits[self._run.nodes]

    def _select_batches(self, graph_indices: Tensor) -> list[Graph]:
        return [self._graph.select(indices) for indices in self._split(graph_indices)]

    def _split(self, items: Tensor) -> Sequence[Tensor]:
        # Equal sizes, since a last batch of one graph would give a high-variance step.
        return items.tensor_split(math.ceil(len(items) / self._batch_size))


LOADERS: dict[Level, type[Loader]] = {"node": FullBatchLoader, "graph": GraphBatchLoader}
