"""`RunConfig`: the one definition of each option of a run, with its default, bounds and help."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from hdsbench.errors import UsageError, create_unknown_name_error
from hdsbench.results.record import Limits, Record, TrainingProtocol

MAX_RUNS = 1_000
MAX_EPOCHS = 100_000
MAX_TRIALS = 2_000
MAX_TIMEOUT_SECONDS = 2_000_000
SPLIT_CHOICES = ("official", "random")
STOPPING_CRITERIA = ("loss", "metric")
EXECUTORS = ("local", "ray")
_PROTOCOL_PANEL, _LIMITS_PANEL, _CLUSTER_PANEL = "Protocol", "Limits", "Cluster"

# Records store these options under another name. All others have the name of their field.
_OPTION_BY_STORED_NAME = {
    "trials": "tune",
    "memory_bytes": "memory_limit",
    "timeout_seconds": "timeout",
}
_FLAG_BY_OPTION = {"settings": "--set", "plugins": "--plugin"}


@dataclass(frozen=True)
class Help:
    """An option's entry in `--help`. `panel` is the title of its group."""

    text: str
    metavar: str | None = None
    panel: str | None = None


def get_flag(option: str) -> str:
    """Return an option's name on the command line, such as `--min-epochs`."""
    return _FLAG_BY_OPTION.get(option, f"--{option.replace('_', '-')}")


def parse_fold_counts(splits: str) -> tuple[int, int] | None:
    """Return the validation and test folds, out of ten, of percentages such as 70/10/20."""
    match = re.fullmatch(r"([1-8])0/([1-8])0/([1-8])0", splits)
    train, val, test = map(int, match.groups()) if match else (0, 0, 0)
    return (val, test) if train + val + test == 10 else None


def resolve_data_directory(data_dir: str | Path | None) -> Path | None:
    """Return the directory of raw dataset files: `data_dir`, or else HDSBENCH_DATA, if set."""
    if not (value := data_dir or os.environ.get("HDSBENCH_DATA")):
        return None
    directory = Path(value).expanduser()
    if not directory.is_dir():
        origin = "--data-dir" if data_dir else "HDSBENCH_DATA"
        raise UsageError(f"{origin} names {directory}, which is not a directory.")
    return directory


def _require_integer(minimum: int, maximum: int) -> BeforeValidator:
    def validate(value: Any, info: ValidationInfo) -> int:
        if not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
            raise UsageError(
                f"{get_flag(str(info.field_name))} must be an integer from {minimum} to "
                f"{maximum:,}, not {value!r}."
            )
        return int(value)

    return BeforeValidator(validate)


def _validate_splits(splits: str) -> str:
    if splits.lower() not in SPLIT_CHOICES and not parse_fold_counts(splits):
        valid = [*SPLIT_CHOICES, "or three multiples of 10 that add up to 100, such as 70/10/20"]
        raise create_unknown_name_error("choice of --splits", splits, valid)
    return splits.lower()


def _require_choice(noun: str, choices: Sequence[str]) -> BeforeValidator:
    def validate(value: object) -> str:
        if (name := str(value).strip().lower()) not in choices:
            raise create_unknown_name_error(noun, str(value), choices)
        return name

    return BeforeValidator(validate)


def _validate_timeout(timeout: float | None) -> float | None:
    if timeout is not None and not 0 < timeout <= MAX_TIMEOUT_SECONDS:
        raise UsageError(
            f"--timeout must be above 0 and at most {MAX_TIMEOUT_SECONDS:,} seconds, not {timeout}."
        )
    return timeout


def _parse_memory_limit(value: str | int | None) -> int | None:
    if value is None:
        return None
    error = UsageError(
        f"--memory-limit must be a size such as 24GB, 1.5GiB or 500MB, not {value!r}."
    )
    # pydantic alone would read "24" as bytes, "1,5GB" as one byte and "1Gbit" as bits.
    if isinstance(value, str) and not re.fullmatch(r"(?i)[\d.]+ *[kmgt](i?b)?", value.strip()):
        raise error
    try:
        size = TypeAdapter(ByteSize).validate_python(value)
    except ValidationError:
        raise error from None
    if not 0 < size < 2**62:
        raise error
    return int(size)


class RunConfig(BaseModel):
    """The validated options of a run. `hdsbench.run` and the commands have a parameter for each.

    `models` and `datasets` hold names or Python objects, which `RunRequest` resolves.
    """

    model_config = ConfigDict(frozen=True, validate_default=True, defer_build=True)

    models: Annotated[Any, Help("Models or groups, separated by commas.", "NAMES")] = "all"
    datasets: Annotated[Any, Help("Datasets, paths or groups, separated by commas.", "NAMES")] = (
        "demo"
    )
    out: Annotated[
        Path, AfterValidator(Path.expanduser), Help("The leaderboard's directory.", "DIR")
    ] = Path("leaderboard/local")
    device: Annotated[
        str, BeforeValidator(str), Help("auto uses every GPU, or else the CPU.", "auto|cpu|cuda:N")
    ] = "auto"
    runs: Annotated[
        int, _require_integer(1, MAX_RUNS), Help("Runs of each pair.", panel=_PROTOCOL_PANEL)
    ] = 10
    seed: Annotated[
        int,
        _require_integer(0, 2**32 - 1),
        Help("The seed of the weights and of random splits.", panel=_PROTOCOL_PANEL),
    ] = 0
    splits: Annotated[
        str,
        AfterValidator(_validate_splits),
        Help(
            "Or percentages, such as 70/10/20. A dataset without official splits gets random ones.",
            "official|random",
            _PROTOCOL_PANEL,
        ),
    ] = "official"
    # The next three defaults were selected on validation scores: see docs/protocol.md.
    epochs: Annotated[
        int,
        _require_integer(1, MAX_EPOCHS),
        Help("The maximum number of epochs of a run.", panel=_PROTOCOL_PANEL),
    ] = 2000
    patience: Annotated[
        int,
        _require_integer(1, MAX_EPOCHS),
        Help("Stop this many epochs after the best one.", panel=_PROTOCOL_PANEL),
    ] = 50
    min_epochs: Annotated[
        int,
        _require_integer(0, MAX_EPOCHS),
        Help("The minimum number of epochs of a run.", panel=_PROTOCOL_PANEL),
    ] = 75
    early_stopping: Annotated[
        str,
        _require_choice("choice of --early-stopping", STOPPING_CRITERIA),
        Help(
            "The validation loss or the main metric selects the best epoch.",
            "|".join(STOPPING_CRITERIA),
            _PROTOCOL_PANEL,
        ),
    ] = "loss"
    settings: Annotated[
        Mapping[str, Any],
        BeforeValidator(lambda value: value or {}),
        Help("Change a model's setting. Can be repeated.", "gcn.hidden=64"),
    ] = Field(default_factory=dict)
    tune: Annotated[
        int,
        _require_integer(0, MAX_TRIALS),
        Help("Trials of each model's hyperparameter search.", "TRIALS", _PROTOCOL_PANEL),
    ] = 0
    metric: Annotated[
        str | None,
        Help("The metric that ranks and tunes. By default the dataset's.", "NAME", _PROTOCOL_PANEL),
    ] = None
    label_column: Annotated[str | None, Help("The label column of your own data.", "NAME")] = None
    memory_limit: Annotated[
        int | None,
        BeforeValidator(_parse_memory_limit),
        Help("The memory that a pair may use on its device.", "24GB", _LIMITS_PANEL),
    ] = None
    timeout: Annotated[
        float | None,
        AfterValidator(_validate_timeout),
        Help("The time that a pair may take.", "SECONDS", _LIMITS_PANEL),
    ] = None
    plugins: Annotated[
        tuple[Path, ...],
        BeforeValidator(lambda value: [value] if isinstance(value, str | Path) else value),
        Help("Load a plugin file. Can be repeated.", "FILE.py"),
    ] = ()
    data_dir: Annotated[
        Path | None,
        BeforeValidator(resolve_data_directory),
        Help("A read-only directory of raw dataset files. By default HDSBENCH_DATA.", "DIR"),
    ] = None
    force: Annotated[bool, Help("Recompute pairs that have a stored result.")] = False
    save_predictions: Annotated[bool, Help("Write each run's predictions as CSV.")] = False
    executor: Annotated[
        str,
        _require_choice("executor", EXECUTORS),
        Help("Run on this machine, or on Ray.", "|".join(EXECUTORS), _CLUSTER_PANEL),
    ] = "local"
    address: Annotated[
        str | None,
        Help("A running Ray cluster. By default Ray starts locally.", "HOST:PORT", _CLUSTER_PANEL),
    ] = None
    quiet: Annotated[bool, Help("Show no progress.")] = False

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Validate `options`. Raises UsageError."""
        if unknown_names := sorted(options.keys() - cls.model_fields.keys()):
            raise create_unknown_name_error("option", unknown_names[0], cls.model_fields)
        try:
            return cls(**options)
        except ValidationError as error:
            details = error.errors()[0]
        if isinstance(cause := details.get("ctx", {}).get("error"), UsageError):
            raise cause
        flag = get_flag(str(details["loc"][0]))
        raise UsageError(f"{flag} {details['input']!r}: {details['msg']}.")

    @model_validator(mode="after")
    def _check_address(self) -> Self:
        if self.address and self.executor != "ray":
            raise UsageError("--address names a Ray cluster, so it needs --executor ray.")
        return self

    @classmethod
    def get_help(cls, option: str) -> Help:
        return next(item for item in cls.model_fields[option].metadata if isinstance(item, Help))

    @property
    def protocol(self) -> TrainingProtocol:
        values = self._select_stored_values(TrainingProtocol)
        values["min_epochs"] = min(self.min_epochs, self.epochs)
        return TrainingProtocol(**values)

    @property
    def limits(self) -> Limits:
        return Limits(**self._select_stored_values(Limits))

    def _select_stored_values(self, record_model: type[BaseModel]) -> dict[str, Any]:
        names = record_model.model_fields
        return {name: getattr(self, _OPTION_BY_STORED_NAME.get(name, name)) for name in names}


DEFAULTS = RunConfig.model_construct()


def create_protocol(**options: Any) -> TrainingProtocol:
    """Return the default protocol with `options` applied, without validating them."""
    return DEFAULTS.model_copy(update=options).protocol


def get_recorded_options(record: Record) -> dict[str, Any]:
    """Return the values of the protocol and limit options that produced `record`."""
    return {
        _OPTION_BY_STORED_NAME.get(name, name): getattr(part, name)
        for part in (record.protocol, record.limits)
        for name in type(part).model_fields
    }
