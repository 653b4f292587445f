"""Turns parsed columns into float32 features, with scikit-learn's preprocessing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, RobustScaler, StandardScaler

from hdsbench.data.user.feature_columns import FeatureColumn
from hdsbench.data.user.table import check_element_count

MAX_CATEGORIES = 500
# A category is pooled if its count is below node_count // divisor, clipped to the bounds.
RARE_CATEGORY_DIVISOR, RARE_COUNT_BOUNDS = 200, (2, 10)
# The thresholds on column count, density and value that identify a bag of words.
MIN_WORD_COLUMNS, MAX_WORD_DENSITY, MAX_WORD_COUNT = 10, 0.2, 1000


class FeatureEncoder:
    """Encodes feature columns. It is fitted on all nodes and does not use their labels.

    The output has the numeric columns, then an indicator for each of them that has missing values,
    then the one-hot categories.
    """

    def __init__(self, columns: Sequence[FeatureColumn]) -> None:
        self.columns = list(columns)
        self.is_bag_of_words = False
        self._is_scaled = np.zeros(0, bool)
        self._missing_indicator: MissingIndicator | None = None
        self._scaler: Pipeline | None = None
        self._one_hot: OneHotEncoder | None = None

    def fit_transform(self, frame: pd.DataFrame) -> NDArray[np.float32]:
        numbers, categories = self._parse_frame(frame)
        if np.isnan(numbers).any():
            self._missing_indicator = MissingIndicator(error_on_new=False).fit(numbers)
        self.is_bag_of_words = _is_bag_of_words(numbers)
        is_binary = ((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all(0)
        self._is_scaled = ~is_binary & (not self.is_bag_of_words)
        if self._is_scaled.any():
            # arcsinh is linear near the median and logarithmic in the tails.
            self._scaler = make_pipeline(
                RobustScaler(),
                SimpleImputer(strategy="constant", fill_value=0, keep_empty_features=True),
                FunctionTransformer(np.arcsinh),
                StandardScaler(),
            ).fit(numbers[:, self._is_scaled])
        if categories.shape[1]:
            rare_count = int(np.clip(len(frame) // RARE_CATEGORY_DIVISOR, *RARE_COUNT_BOUNDS))
            self._one_hot = OneHotEncoder(
                dtype=np.float32,
                handle_unknown="infrequent_if_exist",
                min_frequency=rare_count,
                max_categories=MAX_CATEGORIES,
            ).fit(categories)
        return self._encode_features(numbers, categories)

    def transform(self, frame: pd.DataFrame) -> NDArray[np.float32]:
        """Encode a frame with the same columns. An unseen category counts as a rare one."""
        return self._encode_features(*self._parse_frame(frame))

    def describe_columns(self) -> dict[str, str]:
        """Return each column's role, as `hdsbench describe` shows it."""
        roles, start = {}, 0
        imputed = set(self._missing_indicator.features_) if self._missing_indicator else set()
        for column in self._select_columns(is_category=False):
            indices, start = range(start, start + column.width), start + column.width
            is_vector = column.feature_type == "vector"
            role = f"vector of {column.width:,}" if is_vector else column.feature_type
            if self._is_scaled[indices].any():
                role += ", scaled"
            if not imputed.isdisjoint(indices):
                role += ", gaps imputed"
            roles[column.name] = role
        if self._one_hot:
            columns = self._select_columns(is_category=True)
            infrequent_by_column = self._one_hot.infrequent_categories_
            for column, infrequent in zip(columns, infrequent_by_column, strict=True):
                is_pooled = infrequent is not None and len(infrequent) > 1
                roles[column.name] = "category" + (", rare values pooled" if is_pooled else "")
        return roles

    def _select_columns(self, is_category: bool) -> list[FeatureColumn]:
        return [
            column for column in self.columns if (column.feature_type == "category") == is_category
        ]

    def _parse_frame(self, frame: pd.DataFrame) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the numeric columns and the categorical columns."""
        check_element_count(len(frame), sum(column.width for column in self.columns))
        numbers = _parse_columns(frame, self._select_columns(is_category=False))
        categories = _parse_columns(frame, self._select_columns(is_category=True))
        return numbers, categories

    def _encode_features(
        self, numbers: NDArray[Any], categories: NDArray[Any]
    ) -> NDArray[np.float32]:
        indicators = [self._missing_indicator.transform(numbers)] if self._missing_indicator else []
        one_hot = self._one_hot.transform(categories).tocoo() if self._one_hot else None
        start = numbers.shape[1] + sum(indicator.shape[1] for indicator in indicators)
        width = start + (0 if one_hot is None else one_hot.shape[1])
        check_element_count(len(numbers), width)
        x = np.zeros((len(numbers), width), np.float32)
        x[:, : numbers.shape[1]] = numbers
        np.nan_to_num(x, copy=False)
        if self._scaler:
            scaled_indices = np.flatnonzero(self._is_scaled)
            x[:, scaled_indices] = self._scaler.transform(numbers[:, self._is_scaled])
        for indicator in indicators:
            x[:, numbers.shape[1] : start] = indicator
        if one_hot is not None:
            x[one_hot.row, start + one_hot.col] = 1
        return x


def _parse_columns(frame: pd.DataFrame, columns: Sequence[FeatureColumn]) -> NDArray[Any]:
    parsed = [column.parse(frame[column.name]) for column in columns]
    return np.hstack([np.empty((len(frame), 0), np.float32), *parsed])


def _is_bag_of_words(numbers: NDArray[Any]) -> bool:
    if numbers.shape[1] < MIN_WORD_COLUMNS or ((numbers < 0) | (numbers > MAX_WORD_COUNT)).any():
        return False
    is_present = numbers > 0
    # A measurement such as an age, unlike an indicator, is non-zero in most rows and not binary.
    is_measurement = (is_present.mean(0) > 0.9) & (numbers > 1).any(0)
    return bool(is_present.mean() < MAX_WORD_DENSITY and is_measurement.mean() < 0.005)
