"""The schema of a record: the result of one pair, that is, one model on one dataset.

docs/leaderboards.md describes the format. Every later release must be able to read these records,
so a new field needs a default, and any other change needs a new FORMAT and a migration.
"""

import re
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from hdsbench.formatting import pluralize

FORMAT = 1

Status = Literal["ok", "oom", "timeout", "diverged", "unsupported", "error"]


class RecordModel(BaseModel):
    # Preserve fields added by a later release when this release reads and rewrites a record.
    model_config = ConfigDict(frozen=True, extra="allow")


class TrainingProtocol(RecordModel):
    """Training options shared by all models of a table. `trials` is 0 without tuning."""

    runs: int
    seed: int
    splits: str
    epochs: int
    patience: int
    min_epochs: int
    trials: int = 0
    early_stopping: str = "loss"


class Limits(RecordModel):
    memory_bytes: int | None = None
    timeout_seconds: float | None = None


class Hardware(RecordModel):
    device: str
    name: str
    threads: int
    memory_bytes: int

    @property
    def identity(self) -> str:
        """The hardware label. Costs are comparable only between records with the same label."""
        threads = pluralize(self.threads, "thread")
        return f"{self.name}, {threads}" if self.device == "cpu" else self.name


class ModelInfo(RecordModel):
    """The model of a record.

    Attributes:
        variant: The settings that differ from the defaults.
        source: A digest of the model's source code. None for a model passed from a script.
        definition: A digest that distinguishes models of the same name passed from a script.
        uses_graph: None in a record that predates this field.
    """

    name: str
    description: str
    settings: dict[str, Any]
    variant: dict[str, Any]
    source: str | None
    developed_on: list[str] = []
    definition: str | None = None
    uses_graph: bool | None = None


class DatasetInfo(RecordModel):
    """The dataset of a record.

    Attributes:
        altered: Whether a raw file differed from the one that the authors published.
        unranked: The reason to exclude the dataset from rankings. Empty if it is ranked.
        options: The values of `metric` and `label_column` that the user specified.
    """

    name: str
    task: str
    description: str
    credit: str
    fingerprint: str
    altered: bool
    metric: str
    statistics: dict[str, Any]
    unranked: str = ""
    options: dict[str, str] = {}


class Published(RecordModel):
    """A score from the literature, shown next to the measured score and never ranked.

    Attributes:
        model: The name of the model that the score belongs to.
        mean: The reported mean test score, in the dataset's main metric.
        std: The reported standard deviation, if any.
        source: The publication that reports the score.
        protocol: The evaluation protocol of that publication, such as its splits.
        note: A remark that is shown after `protocol`.
    """

    model: str
    mean: float
    std: float | None = None
    source: str
    protocol: str = ""
    note: str = ""


class MetricInfo(RecordModel):
    higher_is_better: bool
    unit: str
    source: str | None

    @property
    def sign(self) -> int:
        """The factor, 1 or -1, that converts a score so that higher is better."""
        return 1 if self.higher_is_better else -1


class TrainingHistory(RecordModel):
    """The loss history of one run. Epochs are numbered from 1; a curve has one value per epoch."""

    best_epoch: int
    epochs: int
    curves: dict[str, list[float]]

    @property
    def never_improved(self) -> bool:
        return self.best_epoch == 1 < self.epochs

    @property
    def selected_val_loss(self) -> float:
        """The validation loss at `best_epoch`."""
        return self.curves["val_loss"][self.best_epoch - 1]


class Run(RecordModel):
    """The result of one run: one seed on one split.

    Attributes:
        undefined: The reason for each missing score.
        details: Values that the model selected or learned.
        trial: In a tuned pair, the index of the trial whose settings the run used.
        hardware: In a tuned pair, the hardware of this run if it differs from the record's.
        predicts_one_class: Whether the same class was predicted for all test items, although
            their labels differ.
    """

    seed: int
    split: str
    split_sizes: dict[str, int]
    settings: dict[str, Any]
    val: dict[str, float]
    test: dict[str, float]
    undefined: dict[str, str] = {}
    training: TrainingHistory | None = None
    details: dict[str, Any] = {}
    trial: int | None = None
    hardware: str | None = None
    predicts_one_class: bool = False


class Trial(RecordModel):
    """One candidate of a hyperparameter search. `val` maps each scored split to its score."""

    settings: dict[str, Any]
    status: Status
    val: dict[str, float] = {}
    val_loss: dict[str, float] = {}
    reason: str = ""
    traceback: str = ""
    seconds: float = 0.0


class Cost(RecordModel):
    """The cost of one replica. Each timing is a list of repeated measurements.

    Attributes:
        yardstick_seconds: By timing name, the duration of a fixed calibration workload that ran
            around the measurement. It shows changes in the speed of the machine.
        waiting_shares: By timing name, the fraction of the measurement spent waiting for a CPU
            core that other processes occupied.
    """

    precompute_seconds: list[float]
    inference_seconds: list[float]
    epoch_seconds: list[float] = []
    run_seconds: list[float] = []
    yardstick_seconds: dict[str, float] = {}
    waiting_shares: dict[str, float] = {}
    peak_memory_bytes: int
    parameters: int | None = None
    epoch_flops: int | None = None
    features: str


class Engine(RecordModel):
    """The execution strategy, its number of concurrent runs, and why no faster one was used.

    `specialized` tells whether the runs replayed a recording of the model, rewritten for the graph.
    """

    name: str
    group_size: int = 1
    fallbacks: list[str] = []
    specialized: bool = False


class Failure(RecordModel):
    status: Status
    reason: str
    phase: str
    traceback: str = ""
    requested_bytes: int | None = None
    used_bytes: int | None = None
    limit_bytes: int | None = None


class Dependencies(RecordModel):
    """The imports and files of a pair: versions by top-level module, and digests by path.

    A path starts with "./", with a plugin's name in braces or with "/". The value is None for a
    missing module or file.
    """

    libraries: dict[str, str | None]
    files: dict[str, str | None]


class Record(RecordModel):
    """The result of one model on one dataset.

    Attributes:
        asked_at: When the result was last requested, whether it was computed or loaded from the
            cache. Among equivalent records, a leaderboard shows the last requested.
        trials_from: For a rerun, the key of the record whose search results it reused.
    """

    format: int = FORMAT
    key: str = Field(pattern=r"^\w{1,64}$")  # Restricted because it is part of a file name.
    created_at: AwareDatetime
    asked_at: AwareDatetime
    model: ModelInfo
    dataset: DatasetInfo
    metrics: dict[str, MetricInfo]
    protocol: TrainingProtocol
    limits: Limits
    hardware: Hardware
    versions: dict[str, str]
    plugin_files: list[str] = []
    dependencies: Dependencies | None = None
    published: list[Published] = []
    failure: Failure | None = None
    runs: list[Run] = []
    trials: list[Trial] = []
    trials_from: str | None = None
    cost: Cost | None = None
    engine: Engine | None = None
    fit_seconds: float | None = None

    @property
    def table_key(self) -> tuple[str, str]:
        """The protocol and limits, which must be equal for records to be in the same table."""
        return self.protocol.model_dump_json(), self.limits.model_dump_json()

    @property
    def file_stem(self) -> str:
        names = (re.sub(r"[^\w-]", "_", part.name)[:40] for part in (self.dataset, self.model))
        return f"{'.'.join(names)}.{self.key}"

    @property
    def failed_trials(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.status != "ok"]

    @property
    def search_seconds(self) -> float | None:
        """The total time of the finished trials, some of which may have run concurrently."""
        return sum(trial.seconds for trial in self.trials) if self.trials else None

    @property
    def status(self) -> Status:
        return self.failure.status if self.failure else "ok"
