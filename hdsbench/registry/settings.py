"""A model's settings, read from its constructor and validated against its annotations."""

import ast
import inspect
import json
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from hdsbench.errors import UsageError

Count = Annotated[int, Field(ge=1)]
"""Annotation for a model setting that is an integer of at least 1, such as a layer's width."""
Rate = Annotated[float, Field(ge=0, lt=1)]
"""Annotation for a model setting that is a float in [0, 1), such as a dropout probability."""
RowNormalization = bool | Literal["scaled", "l2"]
_Positive = Annotated[float, Field(gt=0)]

_VALIDATION_CONFIG = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)


@dataclass(frozen=True)
class Setting:
    default: Any
    annotation: Any

    def parse(self, raw_value: Any, label: str) -> Any:
        """Convert a value, or its text from the command line, to this setting's type."""
        value = raw_value
        if isinstance(raw_value, str) and self.annotation is not str:
            with suppress(ValueError, SyntaxError):
                value = ast.literal_eval(raw_value)
        if isinstance(self.default, tuple | list) and isinstance(value, int | float):
            value = [value]
        try:
            value = TypeAdapter(self.annotation, config=_VALIDATION_CONFIG).validate_python(value)
        except ValidationError as error:
            raise UsageError(f"{label}={raw_value}: {error.errors()[-1]['msg']}.") from None
        if not is_json(value):
            raise UsageError(f"{label}={raw_value}: a setting must be a number, text or a list.")
        return value


def _to_lower(value: Any) -> Any:
    """Fold the case of text, and read "none" as None."""
    if not isinstance(value, str):
        return value
    return None if value.lower() == "none" else value.lower()


TRAINING_SETTINGS = {
    "lr": Setting(0.01, _Positive),
    "weight_decay": Setting(5e-4, Annotated[float, Field(ge=0)]),
    "row_normalize": Setting(False, RowNormalization),
}
# A constructor may declare these names. It then receives the value, and hdsbench does not apply it.
OPTIONAL_TRAINING_SETTINGS = {
    "optimizer": Setting("adam", Annotated[Literal["adam", "adamw"], BeforeValidator(_to_lower)]),
    "class_weight": Setting(
        None, Annotated[list[_Positive] | Literal["balanced"] | None, BeforeValidator(_to_lower)]
    ),
    "clip_grad_norm": Setting(None, Annotated[_Positive | None, BeforeValidator(_to_lower)]),
}
OPTIMIZER_SETTINGS = ("lr", "weight_decay")
# Searched for every gradient-trained model. Entries of `Model.space` override these.
TRAINING_SPACE = {
    "lr": (1e-3, 5e-2),
    "weight_decay": (1e-5, 5e-2),
    "row_normalize": [False, "scaled", "l2"],
}
# Additional training settings, by task level.
LEVEL_SETTINGS: dict[str, dict[str, Setting]] = {
    "node": {},
    "graph": {
        "batch_size": Setting(64, Count),
        "readout": Setting("mean", Literal["mean", "sum", "max"]),
    },
}


class UsualSetting(NamedTuple):
    """The default of a required constructor parameter, and the values that a search tries."""

    default: Any
    choices: list[Any]


_USUAL_SETTINGS = {
    r"(n|num_|n_)?hid(den)?(_?(channels|dim|size|features|feats|units))?|h_(dim|feats)|dim|channels"
    r"|emb(ed|edding)?_(dim|size)": UsualSetting(64, [16, 32, 64, 128]),
    r"(n|num)_?layers?|depth": UsualSetting(2, [2, 3, 4]),
    r"((n|num)_?)?heads": UsualSetting(4, []),
    r"drop(out)?(_(rate|ratio|prob|p))?": UsualSetting(0.5, [0.0, 0.2, 0.5, 0.8]),
}


def find_usual_setting(name: str) -> UsualSetting | None:
    matches = (usual for pattern, usual in _USUAL_SETTINGS.items() if re.fullmatch(pattern, name))
    return next(matches, None)


def get_constructor_settings(
    parameters: Iterable[inspect.Parameter], declared_names: Collection[str]
) -> dict[str, Setting]:
    """Return a setting for each parameter, except those with a default that JSON cannot store.

    A required parameter has the usual default for its name, or else None.
    """
    settings = {}
    for parameter in parameters:
        name = parameter.name
        if parameter.default is parameter.empty and name not in declared_names:
            usual = find_usual_setting(name)
            parameter = parameter.replace(default=usual.default if usual else None)
        if name in declared_names or is_json(parameter.default):
            settings[name] = Setting(parameter.default, _infer_annotation(parameter))
    return settings


def _infer_annotation(parameter: inspect.Parameter) -> Any:
    if parameter.annotation is not parameter.empty and not isinstance(parameter.annotation, str):
        return parameter.annotation
    if parameter.default is None or parameter.default is parameter.empty:
        return Any
    # An unannotated `alpha=1` should also accept 0.5.
    return int | float if type(parameter.default) is int else type(parameter.default)


def get_boundary_values(name: str, entry: Any) -> list[Any]:
    """Return the choices of a search space entry, or the bounds of its range."""
    choices = entry if isinstance(entry, list) else getattr(entry, "choices", None)
    if choices:
        return list(choices)
    bounds = (entry.low, entry.high) if hasattr(entry, "low") else entry
    is_pair = isinstance(bounds, tuple) and len(bounds) == 2
    if is_pair and all(isinstance(bound, Real) for bound in bounds):
        if bounds[0] < bounds[1]:
            return list(bounds)
        raise ValueError(f"The range {bounds} of {name} must have low < high.")
    raise ValueError(
        f"The space of {name} is {entry!r}. It must be a list of choices, a pair (low, high) of "
        "numbers, or an optuna distribution."
    )


def normalize_json(settings: dict[str, Any]) -> dict[str, Any]:
    """Round-trip `settings` through JSON, so that they equal those of a stored record."""
    return json.loads(json.dumps(settings))


def is_json(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True
