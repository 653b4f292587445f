"""The specifications that plugins register: models, datasets, metrics and studies."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hdsbench.data.datasets import Counts
from hdsbench.data.download import RemoteFile
from hdsbench.errors import UsageError, create_unknown_name_error
from hdsbench.registry.constructor import Constructor
from hdsbench.registry.forward_parameters import list_class_forward_parameters
from hdsbench.registry.settings import (
    LEVEL_SETTINGS,
    OPTIONAL_TRAINING_SETTINGS,
    TRAINING_SETTINGS,
    TRAINING_SPACE,
    Setting,
    is_json,
)
from hdsbench.tasks import LEVELS, Labels, infer_target

if TYPE_CHECKING:
    from torch import Tensor

    from hdsbench.graph.graph import Graph
    from hdsbench.results.record import Published
    from hdsbench.studies.experiment import Experiment
    from hdsbench.studies.result import Findings


@dataclass(frozen=True)
class Spec:
    """Base class of registered items, which users select by `name` or by one of `groups`."""

    name: str
    _: KW_ONLY
    description: str = ""
    groups: Sequence[str] = ()

    def __post_init__(self) -> None:
        if isinstance(self.groups, str):
            object.__setattr__(self, "groups", (self.groups,))
        for name in (self.name, *self.groups):
            if not name or name != name.strip() or re.search(r"[,\n]", name) or name == "all":
                raise ValueError(
                    f"{name!r} cannot be a name: it is empty or 'all', or has a comma or "
                    "outer spaces."
                )


@dataclass(frozen=True)
class Model(Spec):
    """A model that a plugin registers, built as `build(in_features, out_features, **settings)`.

    The two sizes are passed to the parameters whose names indicate them, such as `in_channels` and
    `num_classes`, or else to the first two. The other keyword arguments are the model's settings.

    Attributes:
        name: The name for `--models`.
        build: A torch module class, which is trained by gradient descent, or a class with `fit` and
            `predict`.
        description: One line for `hdsbench list` and the leaderboard.
        groups: Names of groups that include the model.
        space: The search space for `--tune`, by setting: a list of choices, a `(low, high)` range,
            or an optuna distribution.
        defaults: Default values that override those of the constructor and of the training
            settings, such as `lr`.
        tasks: The supported levels, of "node" and "graph". By default both for a torch module or
            with `for_graphs`, and otherwise, or if `build` requires `num_nodes`, "node".
        for_graphs: The model to use instead of this one on graph-level datasets.
        equivariant: False declares that the outputs depend on the node order by design.
        developed_on: Names of the datasets that the model was developed on. Leaderboards mark them.
        uses_graph: False declares that the model ignores the edges. Leaderboards compare the other
            models with those that do.
        loss: Replaces the cross-entropy in training and validation. It is called as
            `loss(logits, labels)` on the items of one run, and returns a scalar.
        transform: A PyG transform, which is applied to a copy of each graph, without labels or
            masks, before the model is built. Its cost counts as precomputation.

    Raises:
        UsageError: `tasks` has an unknown level, or `space` or `defaults` an unknown setting.
        ValueError: A name is invalid, `defaults` is not JSON-serialisable, or a constructor
            parameter has the name of a training setting.
    """

    build: Callable[..., Any]
    _: KW_ONLY
    space: Mapping[str, Any] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    tasks: Sequence[str] = ()
    for_graphs: Model | None = None
    equivariant: bool = True
    developed_on: Sequence[str] = ()
    uses_graph: bool = True
    loss: Callable[[Tensor, Tensor], Tensor] | None = None
    transform: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.developed_on, str):
            object.__setattr__(self, "developed_on", (self.developed_on,))
        levels = [self.tasks] if isinstance(self.tasks, str) else self.tasks
        is_node_only = (self.uses_fit_predict or self.is_transductive) and not self.for_graphs
        default_levels = ["node"] if is_node_only else LEVELS
        if self.transform is not None and (
            isinstance(self.transform, type) or not callable(self.transform)
        ):
            raise UsageError(
                f"The transform of {self.name} must be a function or an instance of a transform, "
                "such as T.GCNNorm() or T.Compose([...])."
            )
        object.__setattr__(self, "tasks", tuple(levels or default_levels))
        if unknown_levels := set(self.tasks) - set(LEVELS):
            raise create_unknown_name_error("task", unknown_levels.pop(), LEVELS)
        settings = self.settings
        for name in (*self.space, *self.defaults):
            if name not in settings:
                raise create_unknown_name_error(f"setting of {self.name}", name, settings)
        if not is_json(dict(self.defaults)):
            raise ValueError(f"The defaults of {self.name} must be numbers, text or lists of them.")

    @property
    def uses_fit_predict(self) -> bool:
        model_class = getattr(self.build, "func", self.build)
        return hasattr(model_class, "fit") and not hasattr(model_class, "forward")

    def for_level(self, level: str) -> Model:
        return self.for_graphs if self.for_graphs and level == "graph" else self

    @property
    def settings(self) -> dict[str, Setting]:
        """The default and the type of each setting, by name, over all levels in `tasks`."""
        return {
            name: setting
            for level in self.tasks
            for name, setting in self.for_level(level)._get_settings(level).items()
        }

    def resolve(
        self, changes: Mapping[str, Any] | None = None, level: str = "node"
    ) -> dict[str, Any]:
        """Return the value of every setting: the defaults, with `changes` validated and applied.

        Args:
            changes: New values by setting name. Strings are parsed as on the command line. A
                setting that exists only at another level is ignored.
            level: "node" or "graph".

        Raises:
            UsageError: A name in `changes` is not a setting, or its value is invalid.
        """
        model = self.for_level(level)
        settings = model._get_settings(level)
        values = model._get_defaults(settings)
        for name, value in (changes or {}).items():
            if name in settings:
                values[name] = settings[name].parse(value, f"{self.name}.{name}")
            elif name not in self.settings:
                raise create_unknown_name_error(f"setting of {self.name}", name, self.settings)
        return values

    def get_search_space(self, level: str) -> dict[str, Any]:
        model = self.for_level(level)
        space = {
            **({} if model.uses_fit_predict else TRAINING_SPACE),
            **model._constructor.space,
            **model.space,
        }
        return {name: entry for name, entry in space.items() if name in model._get_settings(level)}

    def _get_settings(self, level: str) -> dict[str, Setting]:
        settings = self._constructor.settings
        if self.uses_fit_predict:
            return settings
        if conflicts := ", ".join(settings.keys() & TRAINING_SETTINGS.keys()):
            raise ValueError(
                f"{self.name} has an argument named as a training setting: {conflicts}."
            )
        optional = dict(OPTIONAL_TRAINING_SETTINGS)
        if self.loss:
            del optional["class_weight"]
        return TRAINING_SETTINGS | optional | LEVEL_SETTINGS[level] | settings

    def select_training_values(self, values: Mapping[str, Any]) -> dict[str, Any]:
        # An optional setting that the constructor declares, or that is absent, has its default.
        defaults = {
            name: setting.default
            for name, setting in OPTIONAL_TRAINING_SETTINGS.items()
            if name in self._constructor.settings or name not in values
        }
        return {**values, **defaults}

    @property
    def constructor_defaults(self) -> dict[str, Any]:
        return self._get_defaults(self._constructor.settings)

    def _get_defaults(self, settings: Mapping[str, Setting]) -> dict[str, Any]:
        return {
            name: self.defaults.get(name, setting.default) for name, setting in settings.items()
        }

    def instantiate(
        self,
        in_features: int,
        out_features: int,
        values: Mapping[str, Any],
        graph: Graph | None = None,
    ) -> Any:
        """Call `build` and return the new model.

        Args:
            in_features: The number of node features.
            out_features: The number of classes or binary tasks.
            values: The value of each setting, as returned by `resolve`.
            graph: The dataset, which gives the values of parameters such as `num_nodes`.

        Raises:
            TypeError: A required parameter of `build` has no value.
            Unsupported: `build` requires a property that `graph` does not have.
        """
        return self._constructor(in_features, out_features, values, graph)

    @property
    def is_transductive(self) -> bool:
        return "num_nodes" in self._constructor.required_properties

    @property
    def requires_edge_features(self) -> bool:
        # A transform may add them, and a model may also need them without declaring it.
        return not self.transform and (
            "edge_dim" in self._constructor.required_properties
            or any(
                parameter.is_required and parameter.input_name == "edge_attr"
                for parameter in list_class_forward_parameters(self.build) or ()
            )
        )

    @property
    def definition(self) -> object:
        # The code that determines the results, for a digest that `build` alone keeps unchanged.
        return (
            (self.build, self.transform, self.loss) if self.transform or self.loss else self.build
        )

    @cached_property
    def _constructor(self) -> Constructor:
        return Constructor(self.name, self.build, self.defaults)


@dataclass(frozen=True)
class Dataset(Spec):
    """A dataset that a plugin registers.

    Attributes:
        name: The name for `--datasets`.
        load: Receives the local path of each of `files`, in order. Returns `NodeData`, `GraphData`,
            PyG data, or an object that `read_graph` accepts.
        description: One line for `hdsbench list` and the leaderboard.
        groups: Names of groups that include the dataset.
        files: The raw files to download.
        counts: The sizes of the authors' data. They verify any file that has no checksum.
        metric: The name of the main metric.
        credit: The source and authors of the data.
        evaluator: The authors' implementation of the main metric, called as
            `evaluator(labels, probabilities)`. If set, it computes the recorded scores.
        unranked: A reason to exclude the dataset from a leaderboard's ranks.
        published: Published scores, which leaderboards show beside the measured ones.
        is_user_data: If true, the main metric is chosen from the labels, random splits keep
            duplicates of a node in one part, and `load` receives the keyword `label_column` if the
            user sets that option.
    """

    load: Callable[..., Any]
    _: KW_ONLY
    files: Sequence[RemoteFile] = ()
    counts: Counts | None = None
    metric: str = "accuracy"
    credit: str = ""
    evaluator: Callable[[Labels, NDArray[np.float64]], float] | None = None
    unranked: str = ""
    published: Sequence[Published] = ()
    is_user_data: bool = False


@dataclass(frozen=True)
class DatasetFamily(Spec):
    """Parameterised datasets named `name:ARGUMENT`. They are in no group, not even in `all`.

    Attributes:
        name: The prefix of the dataset names.
        make: Receives the text after the separator and returns a `Dataset`. It raises `UsageError`
            if the text identifies no dataset.
        description: One line for `hdsbench list`.
        argument: The placeholder for that text in listings.
        separator: The string between `name` and the argument.

    Raises:
        ValueError: `groups` is not empty.
    """

    make: Callable[[str], Dataset]
    _: KW_ONLY
    argument: str = "NAME"
    separator: str = ":"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.groups:
            raise ValueError(f"The family {self.pattern} cannot be in a group.")

    @property
    def pattern(self) -> str:
        return f"{self.name}{self.separator}{self.argument}"


@dataclass(frozen=True)
class Metric(Spec):
    """A metric that a plugin registers.

    Attributes:
        name: The name for `--metric`.
        compute: Called as `compute(labels, probabilities)`, with shapes [items] and
            [items, classes]. It raises `ValueError` if the score is undefined.
        description: One line for `hdsbench list`.
        higher_is_better: False for an error or a loss.
        unit: The unit of the value that `compute` returns, such as "%".
        compute_stacked: The metric in torch, for many runs at once and without host reads. It lets
            `--early-stopping metric` run in a CUDA graph. It maps labels [runs, items], padded with
            -1, and probabilities [runs, items, classes] to scores [runs], with NaN if undefined.
    """

    compute: Callable[[NDArray[np.int64], NDArray[np.float64]], float]
    _: KW_ONLY
    higher_is_better: bool = True
    unit: str = ""
    compute_stacked: Callable[[Tensor, Tensor], Tensor] | None = None

    @property
    def sign(self) -> int:
        """1 if `higher_is_better`, and otherwise -1."""
        return 1 if self.higher_is_better else -1

    def score(self, labels: Labels, logits: NDArray[np.floating]) -> float:
        """Return the score of a model's outputs. With several binary tasks, it is their mean.

        Args:
            labels: Class indices [items], or binary labels [items, tasks].
            logits: The model's outputs [items, outputs].

        Raises:
            ValueError: The score is undefined or not finite.
        """
        target = infer_target(labels)
        return target.score(self._compute_finite, labels, target.to_probabilities(logits))

    def _compute_finite(self, labels: Labels, probabilities: NDArray[np.float64]) -> float:
        value = float(self.compute(labels, probabilities))
        if not np.isfinite(value):
            raise ValueError(f"its value is {value}")
        return value


@dataclass(frozen=True)
class Study(Spec):
    """A study that a plugin registers for `hdsbench study`.

    Attributes:
        name: The name on the command line, and the stem of the output files.
        conduct: Receives an `Experiment` and returns `Findings`.
        description: One line for `hdsbench list`.
        datasets: The default datasets, separated by commas.
        models: The default models, separated by commas. With None, the study selects its models
            itself and rejects `--models`.
    """

    conduct: Callable[[Experiment], Findings]
    _: KW_ONLY
    datasets: str
    models: str | None = None
