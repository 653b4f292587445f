"""Infers the feature type of each node column that is not an id, a label or a split."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hdsbench.data.user import cell_parsing, dates
from hdsbench.data.user.cell_parsing import Cells, DistinctTexts
from hdsbench.data.user.identifiers import find_identifier_type
from hdsbench.data.user.schema import Schema

# "NA" and "None" may be real categories. In both cases they get their own one-hot column.
_MISSING_CATEGORY = re.compile(r"|nan|null|<na>|n/a|#n/a")


@dataclass(frozen=True)
class FeatureColumn:
    """The parser of one column, which also applies to new data."""

    name: str
    feature_type: Literal["number", "date", "vector", "category"]
    decimal_mark: str = "."
    day_first: bool = True
    width: int = 1

    def parse(self, values: Cells) -> NDArray[Any]:
        """Return [rows, width]: numbers with NaN for a missing value, or case-folded categories."""
        if self.feature_type == "vector":
            return cell_parsing.parse_vectors(values, self.width)
        if self.feature_type == "number":
            return cell_parsing.parse_numbers(values, self.decimal_mark)[:, None]
        if self.feature_type == "date":
            return dates.parse_dates(values, self.day_first)[:, None]
        distinct = DistinctTexts(values)
        folded = (unicodedata.normalize("NFC", text).casefold() for text in distinct.texts)
        categories = ["" if _MISSING_CATEGORY.fullmatch(text) else text for text in folded]
        return distinct.expand(np.array(categories, object))[:, None]


@dataclass(frozen=True)
class DroppedColumn:
    name: str
    reason: str


def infer_column(values: Cells, decimal_mark: str, schema: Schema) -> FeatureColumn | DroppedColumn:
    """Infer how to parse `values`. Raises CellError for an invalid cell among numbers or dates."""
    name = str(values.name)
    if name in schema.ignore:
        return DroppedColumn(name, "ignored")
    if name in schema.categorical:
        return FeatureColumn(name, "category")
    if values.isna().all():
        return DroppedColumn(name, "empty")
    if pd.api.types.is_datetime64_any_dtype(values.dtype):
        return FeatureColumn(name, "date")
    is_integer_categorical = values.dtype == "category" and values.cat.categories.dtype.kind in "iu"
    if is_integer_categorical and name not in schema.numeric:
        return FeatureColumn(name, "category")
    if not cell_parsing.is_numeric(values):
        distinct = DistinctTexts(values)
        if not (present_texts := distinct.list_non_missing()):
            return DroppedColumn(name, "empty")
        if dates.is_mostly_dates(distinct):
            return FeatureColumn(name, "date", day_first=dates.is_day_first(distinct))
        if width := cell_parsing.find_vector_width(distinct):
            return FeatureColumn(name, "vector", width=width)
        if name not in schema.numeric and not cell_parsing.is_mostly_numbers(distinct):
            is_present = distinct.expand([text != "" for text in distinct.texts])
            distinct_count = len({text.casefold() for text in present_texts})
            if distinct_count == is_present.sum() > len(values) / 2:
                return DroppedColumn(name, "a different text for every node")
            return FeatureColumn(name, "category")
    column = FeatureColumn(name, "number", decimal_mark)
    if name in schema.numeric:
        return column
    identifier_type = find_identifier_type(name, column.parse(values)[:, 0])
    return DroppedColumn(name, identifier_type) if identifier_type else column
