"""An SVM on precomputed kernels, with nested cross-validation and majority voting."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np
import torch
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.svm import SVC
from torch import Tensor

from hdsbench.errors import Unsupported
from hdsbench.graph.graph import Graph
from hdsbench.training.supervision import Supervision

Choice = dict[str, Any]
Matrix = NDArray[np.float64]
# C, and an index into `KernelFamily.choices`.
GridPoint = tuple[float, int]
# The decision values of the held-out items, [items, classes], for each grid point.
DecisionValues = dict[GridPoint, Matrix]

# The memory of a kernel matrix is quadratic in the number of training items.
MAX_TRAINING_ITEMS = 15_000
# Kernels are fitted in parallel up to this total number of matrix elements.
MAX_PARALLEL_ELEMENTS = 2**28
PREDICTION_CHUNK_SIZE = 4096

# Testing on fold i and validating on fold j uses the same training set as the reverse, so half of
# all grid searches are cache hits. The key includes the training labels.
_search_cache: WeakKeyDictionary[Graph, dict[Hashable, DecisionValues]] = WeakKeyDictionary()


class KernelFamily(Protocol):
    """A family of kernels, fitted on one training set. Ties go to the earliest of `choices`."""

    @property
    def choices(self) -> Sequence[Choice]: ...

    def to_train(self, items: Tensor, choices: Sequence[Choice]) -> Iterator[Tensor]:
        """For each of `choices`, yield the kernel matrix [items, training items]."""


@dataclass(frozen=True)
class _FoldModel:
    kernels: KernelFamily
    choice: Choice
    svm: SVC
    fold: Tensor


class KernelSVM(ABC):
    """Base class of `fit`/`predict` models that are an SVM on a family of kernels.

    A subclass implements `kernels`. On a graph task, the best C and kernel of each of
    `Supervision.rotations` give one SVM, and the SVMs predict by majority vote. On a node task,
    one SVM is selected on the validation nodes.

    Args:
        classes: The number of classes.
        *settings: All values that the kernels depend on. They are part of the key under which
            runs share their grid searches.

    Attributes:
        c_grid: The values of C to search, in ascending order.
    """

    c_grid: Sequence[float] = (0.001, 0.01, 0.1, 1, 10, 25, 50, 100, 1000)

    def __init__(self, classes: int, *settings: Hashable) -> None:
        self.classes, self._settings = classes, settings

    @abstractmethod
    def kernels(self, graph: Graph, supervision: Supervision) -> KernelFamily:
        """Create the kernels for the training items `supervision.train`.

        Returns:
            An object with two members. `choices` is a sequence of dictionaries, one with the
            hyperparameters of each kernel; ties go to the earliest. `to_train(items, choices)`
            yields the kernel matrix [items, training items] for each of `choices`.
        """

    def fit(self, graph: Graph, supervision: Supervision) -> dict[str, Any]:
        """Select C and a kernel on the validation items, and fit the SVMs.

        Returns:
            The selected "C" and kernel hyperparameters. With several SVMs, each value is a list.

        Raises:
            Unsupported: There are over 15,000 training items, or fewer than two training classes.
        """
        is_graph_task = graph.batch is not None
        item_noun = "graphs" if is_graph_task else "nodes"
        if len(supervision.train) > MAX_TRAINING_ITEMS:
            raise Unsupported(
                f"the SVM takes at most {MAX_TRAINING_ITEMS:,} training {item_noun}, "
                f"not {len(supervision.train):,}"
            )
        rotations = list(supervision.rotations()) if is_graph_task else [supervision]
        if any(len(rotation.train_labels.unique()) < 2 for rotation in rotations):
            raise Unsupported(f"the SVM needs training {item_noun} of two classes")
        is_nested = len(rotations) > 1
        self._fold_models = [
            self._fit_fold_model(graph, rotation, is_nested) for rotation in rotations
        ]
        selections = [{"C": model.svm.C} | model.choice for model in self._fold_models]
        if not is_nested:
            return selections[0]
        return {name: [selection[name] for selection in selections] for name in selections[0]}

    def predict(self, graph: Graph, nodes: Tensor) -> Tensor:
        """Predict the items with the indices `nodes`.

        An item in a validation fold is predicted only by the SVM that was not trained on it.

        Returns:
            The votes for each class, [items, classes], plus a margin term that breaks ties.
        """
        fold_items = torch.cat([model.fold for model in self._fold_models])
        is_outside_folds = ~torch.isin(nodes, fold_items)
        logits = np.zeros((len(nodes), self.classes))
        for fold_model in self._fold_models:
            (row_indices,) = (is_outside_folds | torch.isin(nodes, fold_model.fold)).nonzero(
                as_tuple=True
            )
            for rows in row_indices.split(PREDICTION_CHUNK_SIZE):
                (kernel,) = fold_model.kernels.to_train(nodes[rows], [fold_model.choice])
                margins = self._compute_margins(fold_model.svm, _to_numpy(kernel))
                votes = _margins_to_votes(margins, len(self._fold_models))
                logits[rows.cpu().numpy()] += votes
        return torch.from_numpy(logits).float()

    def _fit_fold_model(
        self, graph: Graph, supervision: Supervision, is_nested: bool
    ) -> _FoldModel:
        kernels, labels = self.kernels(graph, supervision), supervision.train_labels.cpu().numpy()
        held_out = supervision.val
        if is_nested:
            held_out = supervision.nodes[~torch.isin(supervision.nodes, supervision.train)]
        cache = _search_cache.setdefault(graph, {}) if is_nested else {}
        items = torch.cat([supervision.train, held_out])
        key = (type(self), self._settings, items.cpu().numpy().tobytes(), labels.tobytes())
        svms: dict[GridPoint, SVC] = {}
        if not (margins := cache.pop(key, None)):
            margins = cache[key] = self._search_grid(kernels, items, labels, svms)
        val_rows = torch.searchsorted(held_out, supervision.val).cpu().numpy()

        def score_grid_point(point: GridPoint) -> float:
            votes = _margins_to_votes(margins[point][val_rows], 1)
            return supervision.validate(torch.from_numpy(votes).float())

        # Ties go to the smaller C, then the earlier choice.
        c, choice_index = max(sorted(margins), key=score_grid_point)
        choice = kernels.choices[choice_index]
        if not svms:
            (kernel,) = kernels.to_train(supervision.train, [choice])
            svms[c, choice_index] = _fit_svc(_to_numpy(kernel), labels, c)
        return _FoldModel(kernels, choice, svms[c, choice_index], supervision.val)

    def _search_grid(
        self,
        kernels: KernelFamily,
        items: Tensor,
        labels: NDArray[np.int64],
        svms: dict[GridPoint, SVC],
    ) -> DecisionValues:
        """Fit all grid points into `svms`. `items` are the training items, then the held-out."""

        def search_c_grid(choice_index: int, kernel: Matrix) -> DecisionValues:
            margins = {}
            for c in self.c_grid:
                svm = svms[c, choice_index] = _fit_svc(kernel[: len(labels)], labels, c)
                margins[c, choice_index] = self._compute_margins(svm, kernel[len(labels) :])
                if abs(svm.dual_coef_).max() < c:
                    break  # No dual coefficient reaches C, so a larger C gives the same SVM.
            return margins

        # libsvm releases the GIL.
        max_kernel_count = MAX_PARALLEL_ELEMENTS // len(items) ** 2
        thread_count = max(min(torch.get_num_threads(), max_kernel_count), 1)
        matrices = map(_to_numpy, kernels.to_train(items, kernels.choices))
        parallel = Parallel(thread_count, backend="threading", pre_dispatch="n_jobs", batch_size=1)
        results = parallel(
            delayed(search_c_grid)(index, kernel) for index, kernel in enumerate(matrices)
        )
        return {point: margins for result in results for point, margins in result.items()}

    def _compute_margins(self, svm: SVC, kernel: Matrix) -> Matrix:
        with config_context(assume_finite=True):
            decision_values = svm.decision_function(kernel)
        # A class that is absent from training is never predicted.
        margins = np.full((len(decision_values), self.classes), -1e4)
        if decision_values.ndim == 1:
            decision_values = np.stack([-decision_values, decision_values], 1)
        margins[:, svm.classes_] = decision_values
        return margins


def _fit_svc(kernel: Matrix, labels: NDArray[np.int64], c: float) -> SVC:
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return SVC(C=c, kernel="precomputed", random_state=0).fit(kernel, labels)


def _margins_to_votes(margins: Matrix, model_count: int) -> Matrix:
    """Return a one-hot vote plus the squashed margins, which break ties and rank for ROC-AUC.

    Over `model_count` models, the margins add up to less than one vote.
    """
    votes = np.arange(margins.shape[1]) == margins.argmax(1, keepdims=True)
    return votes + margins / (1 + abs(margins)) / (2 * model_count)


def _to_numpy(kernel: Tensor) -> Matrix:
    return kernel.double().cpu().contiguous().numpy()
