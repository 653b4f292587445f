"""Reads official splits from a column of part names, or from mask columns."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hdsbench.data.splits import (
    PARTS,
    Indices,
    Masks,
    Split,
    create_splits_from_masks,
    has_evaluation_part,
)
from hdsbench.data.user.cell_parsing import Cells, DistinctTexts, is_numeric
from hdsbench.data.user.column_names import MISSING_PATTERN
from hdsbench.data.user.schema import AmbiguityError, Schema
from hdsbench.errors import DataError

MAX_PART_NAMES = 5
_PART_BY_ALIAS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_MASK_NAME = re.compile(
    rf"(?:is[ _]?|in[ _]|mask[ _])?({'|'.join(_PART_BY_ALIAS)})([ _]?(?:masks?|set))?[ _]?(\d*)"
)
_BOOLEAN_BY_TEXT = {
    **dict.fromkeys(("true", "1", "1.0", "yes", "y", "t"), True),
    **dict.fromkeys(("false", "0", "0.0", "no", "n", "f", ""), False),
}


def find_split_masks(frame: pd.DataFrame, schema: Schema) -> tuple[list[Masks], list[str]]:
    """Return the masks of each official split, and the columns that define them."""
    names = [
        name
        for name in frame.columns
        if name not in {*schema.ignore, *schema.categorical, *schema.numeric}
    ]
    if schema.split:
        return [_read_part_names(frame[schema.split])], [schema.split]
    part_columns = [name for name in names if name == "split" or _contains_part_names(frame[name])]
    part_masks = [masks for name in part_columns if (masks := _read_part_names(frame[name]))]
    column_masks, mask_columns = _read_mask_columns(frame[names])
    if part_masks and column_masks:
        raise AmbiguityError(
            f"Both {part_columns[0]} and {mask_columns[0]} could define the split.",
            split=part_columns[0],
            ignore=mask_columns,
        )
    return part_masks or column_masks, [*part_columns, *mask_columns]


def _contains_part_names(cells: Cells) -> bool:
    if is_numeric(cells):
        return False
    texts = [text.lower() for text in DistinctTexts(cells).list_non_missing()]
    parts = {_PART_BY_ALIAS.get(text, text) for text in texts}
    # Any other value is then an error, so that a split never becomes a feature.
    return "train" in parts and bool({"test", "holdout"} & parts) and len(parts) <= MAX_PART_NAMES


def _read_part_names(cells: Cells) -> Masks:
    distinct = DistinctTexts(cells)
    for text in distinct.texts:
        if text.lower() not in (*_PART_BY_ALIAS, "unused") and not MISSING_PATTERN.fullmatch(text):
            distinct.raise_cell_error(text, "not train, val or test")
    parts = distinct.expand([_PART_BY_ALIAS.get(text.lower(), "") for text in distinct.texts])
    return {part: mask for part in PARTS if (mask := parts == part).any()}


def _read_mask_columns(frame: pd.DataFrame) -> tuple[list[Masks], list[str]]:
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for name in map(str, frame):
        if match := _MASK_NAME.fullmatch(name):
            texts = DistinctTexts(frame[name]).texts
            if match[2] or all(text.lower() in _BOOLEAN_BY_TEXT for text in texts):
                groups[match[3]][_PART_BY_ALIAS[match[1]]] = name
    if groups.get("") == {"train": "is_train"} and len(groups) == 1:
        is_train = _read_mask(frame["is_train"])
        is_test = ~is_train & frame["is_train"].notna().to_numpy()
        return [{"train": is_train, "test": is_test}], ["is_train"]
    # A lone column such as "valid" or "test" is a feature, unless its name says "mask".
    splits = [
        group
        for group in groups.values()
        if ("train" in group and len(group) > 1) or any("mask" in name for name in group.values())
    ]
    masks = [{part: _read_mask(frame[name]) for part, name in group.items()} for group in splits]
    return masks, [name for group in splits for name in group.values()]


def _read_mask(cells: Cells) -> NDArray[np.bool_]:
    distinct = DistinctTexts(cells)
    for text in distinct.texts:
        if text.lower() not in _BOOLEAN_BY_TEXT:
            distinct.raise_cell_error(text, "not true or false")
    return distinct.expand([_BOOLEAN_BY_TEXT[text.lower()] for text in distinct.texts])


def create_splits(masks_by_split: list[Masks], y: Indices, notes: list[str]) -> list[Split]:
    """Create the official splits. Raises DataError if one has no labelled training or test node."""
    if not has_evaluation_part((part for masks in masks_by_split for part in masks), notes):
        return []
    is_labelled = y >= 0
    labelled_masks = [_restrict_to_labelled(masks, is_labelled) for masks in masks_by_split]
    splits = create_splits_from_masks(labelled_masks, y, notes)
    if unused_count := int(is_labelled.sum()) - len(splits[0].nodes):
        notes.append(f"labelled nodes in no split: {unused_count:,}")
    return splits


def _restrict_to_labelled(masks: Masks, is_labelled: NDArray[np.bool_]) -> Masks:
    """Return the masks without unlabelled nodes, omitting an empty validation mask."""
    restricted = {part: mask & is_labelled for part, mask in masks.items()}
    non_empty = {part: mask for part, mask in restricted.items() if mask.any()}
    if missing := [part for part in ("train", "test") if part not in non_empty]:
        raise DataError(
            f"No labelled node has the split {missing[0]}. Assign some, or remove the split "
            "columns for random splits."
        )
    return non_empty
