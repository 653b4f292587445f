"""The user's description of their data: the keys of `dataset.toml`."""

import json
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from hdsbench.data.user.column_names import normalize_column_name
from hdsbench.errors import DataError, create_unknown_name_error

SCHEMA_FILE = "dataset.toml"
MAX_SCHEMA_BYTES = 10**7


class Schema(BaseModel):
    """Every key is optional. Column names are normalised as a header's are."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    nodes: list[str] = []
    edges: str | None = None
    id: str | None = None
    label: str | None = None
    label_type: Literal["classification", "regression"] | None = None
    source: str | None = None
    target: str | None = None
    weight: str | None = None
    split: str | None = None
    ignore: list[str] = []
    categorical: list[str] = []
    numeric: list[str] = []
    unlabelled: list[str] | None = None
    metric: str | None = None

    @field_validator("nodes", "ignore", "categorical", "numeric", "unlabelled", mode="before")
    @classmethod
    def _wrap_single_value(cls, value: object) -> object:
        return [value] if isinstance(value, str | int) else value

    @field_validator("id", "label", "source", "target", "weight", "split")
    @classmethod
    def _normalize_name(cls, name: str | None) -> str | None:
        return name and normalize_column_name(name)

    @field_validator("ignore", "categorical", "numeric")
    @classmethod
    def _normalize_names(cls, names: list[str]) -> list[str]:
        return list(map(normalize_column_name, names))

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Self:
        """Raise DataError for an unknown key or a value of the wrong type."""
        if unknown_keys := [key for key in values if key not in cls.model_fields]:
            noun = f"key of {SCHEMA_FILE}"
            raise DataError(str(create_unknown_name_error(noun, unknown_keys[0], cls.model_fields)))
        try:
            return cls(**values)
        except ValidationError as error:
            first_error = error.errors()[0]
            raise DataError(
                f"{first_error['loc'][0]}={first_error['input']!r}: {first_error['msg']}."
            ) from None


def read_schema_values(directory: Path) -> dict[str, Any]:
    """Return the contents of the directory's `dataset.toml`, if it has one."""
    if not (path := directory / SCHEMA_FILE).is_file():
        return {}
    if path.stat().st_size > MAX_SCHEMA_BYTES:
        raise DataError(f"{SCHEMA_FILE} exceeds the limit of {MAX_SCHEMA_BYTES:,} bytes.")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise DataError(f"{SCHEMA_FILE} is not valid TOML in UTF-8: {error}.") from None


class AmbiguityError(DataError):
    """The data is ambiguous. `suggestion` has the schema values that select one interpretation."""

    def __init__(self, message: str, **suggestion: str | list[str]) -> None:
        super().__init__(message)
        self.suggestion = suggestion

    def format_with_schema(self, values: dict[str, Any], is_file: bool) -> str:
        """Return the message with a complete schema: the user's `values` and the suggestion."""
        merged = dict(values)
        for key, value in self.suggestion.items():
            existing = merged.get(key)
            is_extended = key != "nodes" and isinstance(value, list) and existing
            existing_items = existing if isinstance(existing, list) else [existing]
            merged[key] = [*existing_items, *value] if is_extended else value
        if not is_file:
            arguments = ", ".join(f"{key}={value!r}" for key, value in merged.items())
            return f"{self} To resolve this, pass hdsbench.read_graph(data, {arguments})."
        lines = (
            f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in merged.items()
        )
        body = "\n".join(f"    {line}" for line in lines).replace("\x7f", "\\u007f")
        return f"{self} To resolve this, put these lines in the data's {SCHEMA_FILE}:\n\n{body}"
