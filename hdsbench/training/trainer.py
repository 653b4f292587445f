"""The training epoch of every task: a step on each batch, a validation pass, early stopping."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

from hdsbench.graph.graph import Graph
from hdsbench.graph.projection_cache import ProjectionCache
from hdsbench.messages import RunResult
from hdsbench.training.best_parameters import BestParameterTracker
from hdsbench.training.early_stopping import EarlyStopping
from hdsbench.training.heads import HEADS
from hdsbench.training.loaders import Batch
from hdsbench.training.optimizer import StackedAdam
from hdsbench.training.problem import TrainingProblem
from hdsbench.training.replicas import Replicas
from hdsbench.training.validation_scores import ValidationScorer


class Trainer:
    """Trains `runs` of a problem together, one replica for each."""

    def __init__(self, problem: TrainingProblem, runs: Sequence[int]) -> None:
        self.problem, self.runs = problem, runs
        per_replica_rates = problem.find_varying_settings(runs)
        self.replicas = Replicas([problem.build_replica(run, per_replica_rates) for run in runs])
        settings = [problem.get_training_settings(run) for run in runs]
        self.optimizer = StackedAdam(self.replicas, settings, problem.adam_eps)
        self.loader = loader = problem.create_loader(runs)
        x, output_count = problem.graph.x, problem.output_count
        val_shape = (len(runs), loader.val_row_count, output_count)
        self.stopping = EarlyStopping(problem.protocol, val_shape, x)
        self._test_logits = x.new_zeros(len(runs), loader.test_row_count, output_count)
        self._best_parameters = BestParameterTracker(self.replicas, self.stopping)
        self._projection_cache = ProjectionCache()
        self._head = HEADS[problem.task.level]
        self._scorer = None
        if problem.protocol.early_stopping == "metric":
            supervision = [problem.supervision[run] for run in runs]
            self._scorer = ValidationScorer(problem.task.target, supervision, loader.val_rows)

    def run_epoch(self) -> None:
        """Train and validate once. With a static loader, this never reads from the device."""
        loader = self.loader
        # Only a full batch has the same features in a validation pass and in the next step.
        with self._projection_cache.activate() if loader.is_full_batch else nullcontext():
            self.optimizer.update_lr_factor(self.stopping.epoch, self.stopping.best_epoch)
            losses = [self._run_step(batch) for batch in loader.get_train_batches()]
            self._projection_cache.expire()
            logits = self.predict(loader.val_graphs)
        train_loss = losses[0] if len(losses) == 1 else torch.stack(losses).mean(0)
        val_loss = loader.val_loss(logits).detach()
        score = self._scorer(logits) if self._scorer else -val_loss.double()
        self.stopping.update(train_loss, val_loss, score, logits)
        self._best_parameters.update()

    def _run_step(self, batch: Batch) -> Tensor:
        logits, *extra_loss = self._forward(batch.graph, training=True)
        loss = sum(extra_loss, start=batch.loss(logits))
        self.optimizer.step(loss.sum())
        return loss.detach()

    def _forward(self, graph: Graph, training: bool) -> list[Tensor]:
        outputs, *extra_loss = self.replicas(graph, training)
        return [self._head(outputs, graph, self.problem.settings), *extra_loss]

    @torch.no_grad()
    def predict(self, graphs: Sequence[Graph]) -> Tensor:
        """Return the logits [replicas, items, outputs] of `graphs` in evaluation mode."""
        logits = [self._forward(graph, training=False)[0] for graph in graphs]
        return logits[0].detach() if len(logits) == 1 else torch.cat(logits, 1)

    def update_test_logits(self) -> None:
        """Predict the loader's test batches, if it has any and the last epoch was the best."""
        if not self.loader.test_graphs:
            return
        is_best = self.stopping.best_epoch == self.stopping.epoch
        if is_best.any():
            self._test_logits[is_best] = self.predict(self.loader.test_graphs)[is_best]

    @contextmanager
    def rollback_on_exit(self) -> Iterator[None]:
        """Undo in place the epochs that a new trainer runs inside this block."""
        weights = self.replicas.parameters | self.replicas.buffers
        state = [tensor.detach() for tensor in (*weights.values(), *self.stopping.state)]
        saved_state = [tensor.clone() for tensor in state]
        yield
        for tensor, saved in zip(state, saved_state, strict=True):
            tensor.copy_(saved)
        self.optimizer.reset_state()
        self._projection_cache.refresh()

    def get_run_results(self) -> list[RunResult]:
        """Return each run's outputs at its best epoch."""
        results = []
        for replica in range(len(self.runs)):
            logits = self.loader.gather_logits(
                replica, self.stopping.best_logits[replica], self._test_logits[replica]
            )
            history = self.stopping.get_history(replica)
            details = self._best_parameters.get_best_values(replica)
            results.append(RunResult(logits.cpu().numpy(), history, details))
        return results
