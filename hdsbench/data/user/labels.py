"""Encodes user labels as class indices, and rejects labels that are not categorical."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hdsbench.data.splits import Indices
from hdsbench.data.user.cell_parsing import NUMBER_PATTERN, Cells, DistinctTexts, to_number
from hdsbench.data.user.column_names import MISSING_PATTERN, format_truncated_list
from hdsbench.data.user.schema import AmbiguityError, Schema
from hdsbench.errors import DataError

MAX_CLASSES = 5_000
# Up to this many distinct integers are classes if most occur repeatedly. A larger set must also be
# nearly consecutive from 0 or 1.
MAX_ARBITRARY_INTEGERS = 20
_UNLABELLED_PATTERN = re.compile(r"unknown|unlabell?ed|missing|undefined|not known|\?+")


class EncodedLabels(NamedTuple):
    """Encoded labels. `y` indexes `names`, with -1 for an unlabelled item."""

    y: Indices
    names: list[str]
    notes: list[str]


def encode_labels(cells: Cells, schema: Schema) -> EncodedLabels:
    """Encode `cells` as class indices. Raises CellError for two spellings of one label."""
    distinct = DistinctTexts(cells)
    spellings: dict[str, str] = {}
    for text in distinct.texts:
        first = spellings.setdefault(_normalize_label(text), text)
        if first != text and not _is_placeholder(text):
            problem = f"which differs from {first!r} only in formatting. Use one spelling"
            distinct.raise_cell_error(text, problem)
    unlabelled = _find_unlabelled([text for text in distinct.texts if text], schema)
    names = sorted(set(distinct.texts) - {"", *unlabelled}, key=_get_sort_key)
    class_indices = {name: index for index, name in enumerate(names)}
    y = distinct.expand([class_indices.get(text, -1) for text in distinct.texts]).astype(np.int64)
    notes = (
        [f"no label: {format_truncated_list(list(map(repr, unlabelled)))}"] if unlabelled else []
    )
    return EncodedLabels(y, names, notes)


def _normalize_label(text: str) -> str:
    normalized = re.sub(r"\b\.$", "", unicodedata.normalize("NFKC", text).casefold())
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", normalized)


def _is_placeholder(text: str) -> bool:
    return bool(
        MISSING_PATTERN.fullmatch(text) or _UNLABELLED_PATTERN.fullmatch(_normalize_label(text))
    )


def _get_sort_key(name: str) -> tuple[float, str]:
    """Sort numbers by value, so that 10 follows 9."""
    return to_number(name) if NUMBER_PATTERN.fullmatch(name) else np.inf, name


def _find_unlabelled(texts: Sequence[str], schema: Schema) -> list[str]:
    texts = list(dict.fromkeys(texts))
    if schema.unlabelled is not None:
        specified = set(map(_normalize_label, schema.unlabelled))
        return [text for text in texts if _normalize_label(text) in specified]
    placeholders = [text for text in texts if _is_placeholder(text)]
    other_texts = [text for text in texts if text not in placeholders]
    # Among codes such as EU and AS, NA may be North America.
    has_two_letter_codes = any(re.fullmatch("[A-Z]{2}", text) for text in other_texts)
    for text in placeholders:
        if _normalize_label(text) == "none" or (text == "NA" and has_two_letter_codes):
            raise AmbiguityError(
                f"The label {text!r} could be a class or a missing label. For a class, leave it "
                "out of the list below.",
                unlabelled=placeholders,
            )
    minus_one_texts = [text for text in other_texts if _normalize_label(text) == "-1"]
    remaining = [_normalize_label(text) for text in other_texts if text not in minus_one_texts]
    if minus_one_texts and len(remaining) > 1 and all(text.isdecimal() for text in remaining):
        if set(remaining) == {"0", "1"}:
            raise AmbiguityError(
                "The label -1 could be a class beside 0 and 1, or a missing label. For a class, "
                "leave it out of the list below.",
                unlabelled=[*placeholders, *minus_one_texts],
            )
        return [*placeholders, *minus_one_texts]
    return placeholders


def validate_classes(classes: EncodedLabels, subject: str, schema: Schema) -> None:
    """Raise DataError for a regression target, or for too few or too many classes."""
    names = classes.names
    if schema.label_type == "regression":
        raise DataError('label_type is "regression", and only classification is supported.')
    if not schema.label_type and is_regression_target(names, classes.y):
        raise AmbiguityError(
            f"{subject} looks like a quantity: it has {len(names):,} values from {names[0]} to "
            f"{names[-1]}, and regression is not supported. Choose another with --label-column, or "
            "state that each value is a class.",
            label_type="classification",
        )
    if not 2 <= len(names) <= MAX_CLASSES:
        raise DataError(
            f"Classification needs 2 to {MAX_CLASSES:,} different labels, not {len(names):,}."
        )


def is_regression_target(names: Sequence[str], y: Indices) -> bool:
    """Whether numeric labels look like measurements or counts instead of class indices."""
    sizes = np.bincount(y[y >= 0], minlength=len(names))
    present = [name for name, size in zip(names, sizes, strict=True) if size]
    if not present or not all(map(NUMBER_PATTERN.fullmatch, present)):
        return False
    values, median_size = np.array(list(map(to_number, present))), np.median(sizes[sizes > 0])
    if not np.isfinite(values).all() or (values % 1).any():
        return True
    if len(values) <= MAX_ARBITRARY_INTEGERS:
        return bool(len(values) > 10 and median_size < 2)
    is_class_range = values.min() in (0, 1) and values.max() < 1.1 * len(values)
    return bool(not is_class_range or median_size < 3)


def are_mostly_unique(y: Indices) -> bool:
    """Whether nearly every item has a unique label."""
    labels = y[y >= 0]
    return len(labels) > 3 and len(np.unique(labels)) > 0.8 * len(labels)
