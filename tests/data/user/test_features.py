"""The encoding of each column type."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdsbench import UsageError
from hdsbench.data.user.encoder import FeatureEncoder
from hdsbench.data.user.feature_columns import FeatureColumn
from helpers.user_files import extract_schema, load_columns

RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=60).round(3)


def scale_reference(values):
    """A reference implementation of the documented scaling."""
    low, median, high = np.nanpercentile(values, [25, 50, 75])
    compressed = np.arcsinh(np.nan_to_num((values - median) / (high - low)))
    return (compressed - compressed.mean()) / compressed.std()


def test_numbers_are_scaled_with_a_missing_value_indicator(tmp_path):
    income = np.where(np.arange(60) % 7 == 0, np.nan, np.exp(10 + NOISE))
    data = load_columns(tmp_path, income=income, binary=(NOISE > 0) * 1)
    np.testing.assert_allclose(data.x[:, 0], scale_reference(income), atol=1e-5)
    assert data.x[:, 1].tolist() == (NOISE > 0).tolist()
    assert data.x[:, 2].tolist() == np.isnan(income).tolist()


def test_scaling_is_robust_to_an_outlier(tmp_path):
    x = load_columns(tmp_path, amount=[*NOISE[:-1], 1e9]).x[:, 0]
    assert x[:-1].std() > 0.2


@given(st.floats(1e-3, 1e6), st.floats(-1e6, 1e6))
def test_features_do_not_depend_on_the_unit(factor, offset):
    def encode_column(values):
        return FeatureEncoder([FeatureColumn("v", "number")]).fit_transform(
            pd.DataFrame({"v": values})
        )

    np.testing.assert_allclose(
        encode_column(NOISE * factor + offset), encode_column(NOISE), atol=1e-4
    )


def test_bag_of_words_is_not_scaled(tmp_path):
    counts = RNG.integers(1, 5, (60, 30)) * (RNG.random((60, 30)) < 0.1)
    assert np.array_equal(
        load_columns(tmp_path, **{f"w{n}": counts[:, n] for n in range(30)}).x, counts
    )


DAYS = pd.Timestamp("2019-01-13") + pd.to_timedelta(RNG.integers(2000, size=60), "D")


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d-%b-%Y",
        "%B %d, %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y-%m-%dT%H:%M:%SZ",
        "%m/%d/%Y %I:%M %p",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%Y-%m-%dT%H:%M:%S.000000000+01:00[Africa/Algiers]",
    ],
)
def test_date_formats_are_parsed_to_scaled_time(date_format, tmp_path):
    expected = scale_reference((DAYS - DAYS.min()).days.to_numpy())
    np.testing.assert_allclose(
        load_columns(tmp_path, day=DAYS.strftime(date_format)).x[:, 0], expected, atol=1e-5
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "line 2: v is '01/02/2024', where the day could come first"),
        (["13/02/2024", "02/13/2024"], "line 3: v is '02/13/2024', not a date"),
        (["2024-01-01", "2024-01-02", "soon"], "line 4: v is 'soon', not a date"),
        (["[1, 2]", "[1, 2, 3]"], "line 3: v is '.1, 2, 3.', not a list of 2 numbers"),
        (["1,250,000", "2,000,000"], "thousands separators"),
        (["12%", "5%"], "without units"),
    ],
)
def test_invalid_cell_raises(cells, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        load_columns(tmp_path, v=cells * 2)


@pytest.mark.parametrize("template", ["{}, {}", "[{},{}]", "{} {}", "({}; {})"])
def test_list_cells_are_parsed_as_vectors(template, tmp_path):
    expected = load_columns(tmp_path, a=NOISE, b=NOISE[::-1]).x
    assert np.array_equal(
        load_columns(tmp_path, v=list(map(template.format, NOISE, NOISE[::-1]))).x, expected
    )


def test_categories_ignore_case_and_rare_ones_are_pooled(tmp_path):
    data = load_columns(tmp_path, town=["Oslo", "OSLO ", "Rome", "rome", "Bern", "Pisa", "", ""])
    assert data.x.argmax(1).tolist() == [1, 1, 2, 2, 3, 3, 0, 0]
    assert load_columns(tmp_path, rank=["1st", "2nd", "18-25"] * 4).x.shape == (12, 3)


def test_unpickled_encoder_transforms_new_rows(tmp_path):
    columns = {"size": NOISE, "town": ["Oslo", "Rome", "Pisa"] * 19 + ["a", "b", "c"]}
    data = load_columns(tmp_path, **columns)
    encoder = pickle.loads(pickle.dumps(data.feature_encoder))
    new = pd.DataFrame({"town": ["ROME", "unseen"], "size": NOISE[[1, 59]]})
    assert np.array_equal(encoder.transform(new), data.x[[1, 59]])


@pytest.mark.parametrize(
    "values",
    [
        np.arange(60) + 1,
        np.sort(RNG.choice(500, 60, replace=False)),
        RNG.permutation(60) + 1000,
        RNG.integers(10**7, 10**8, 60),
        [f"u{n}" for n in range(60)],
    ],
    ids=["row numbers", "filtered rows", "shuffled", "account numbers", "text"],
)
def test_identifiers_are_dropped_regardless_of_name(values, tmp_path):
    data = load_columns(tmp_path, score=NOISE, other=values)
    assert data.counts.features == 1
    assert "dropped from nodes.csv: other" in data.notes[0]


@pytest.mark.parametrize(
    "values",
    [
        np.sort(RNG.integers(1.6e9, 1.7e9, 60)),
        np.exp(11 + 1.5 * NOISE).astype(int),
        RNG.integers(18, 80, 60),
        np.sort(NOISE),
    ],
    ids=["timestamps", "incomes", "ages", "sorted fractions"],
)
def test_measurements_are_not_dropped_as_identifiers(values, tmp_path):
    assert load_columns(tmp_path, other=values).counts.features == 1


def test_schema_overrides_inferred_column_types(tmp_path):
    columns = {"year": np.arange(1960, 2020), "postcode": [10, 20, 30] * 20, "size": NOISE}
    schema = 'numeric = ["year"]\ncategorical = ["Postcode"]\nignore = "size"'
    assert load_columns(tmp_path, schema, **columns).counts.features == 1 + 3


@pytest.mark.parametrize(
    ("values", "key"),
    [
        (["p", "q", "r", "q"] * 15, "categorical"),
        ([7, 3] * 30, "numeric"),
        (np.where(np.arange(60) % 2, NOISE, np.nan), "numeric"),
    ],
    ids=["text", "number", "missing values"],
)
def test_label_leakage_raises_unless_the_schema_lists_the_column(values, key, tmp_path):
    with pytest.raises(UsageError, match=f"code.* determines the label.*under {key}") as error:
        load_columns(tmp_path, size=NOISE, code=values)
    data = load_columns(tmp_path, extract_schema(error), size=NOISE, code=values)
    assert data.counts.features == 1
    assert load_columns(tmp_path, f'{key} = ["code"]', size=NOISE, code=values).counts.features > 1


def test_predictive_feature_is_not_leakage(tmp_path):
    is_flipped = np.arange(60) < 3
    columns = {"flag": np.arange(60) % 2 ^ is_flipped, "score": np.arange(60) % 2 + NOISE / 100}
    assert load_columns(tmp_path, **columns).counts.features == 2
