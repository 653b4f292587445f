"""The per-dataset margin, checked against independent calculations."""

from itertools import combinations

import numpy as np
import pytest
from scipy import linalg, stats

from hdsbench.analysis.margins import fit_mean_difference_test
from hdsbench.analysis.result_table import create_result_tables
from hdsbench.analysis.step_down import fit_step_down_test
from hdsbench.results.store import Store, select_latest_records
from helpers.commands import ROOT


def fit_anova(scores):
    """Fit score ~ model + split by least squares. Return the residuals and degrees of freedom."""
    model_count, split_count = scores.shape
    design = np.hstack(
        [np.eye(model_count).repeat(split_count, 0), np.tile(np.eye(split_count), (model_count, 1))]
    )
    coefficients, _, rank, _ = np.linalg.lstsq(design, scores.ravel())
    return scores - (design @ coefficients).reshape(scores.shape), scores.size - rank


def create_equal_variance_scores(model_count, split_count):
    """Orthonormal residuals give every model exactly the same sample variance."""
    means = np.linspace(0, 0.8, model_count)[:, None]
    return means + linalg.helmert(split_count)[:model_count]


@pytest.mark.parametrize("baseline_index", [None, 0])
def test_two_models_get_the_paired_t_test(baseline_index):
    scores = np.random.default_rng(0).normal(size=(2, 10))
    expected, test = stats.ttest_rel(*scores), fit_mean_difference_test(scores, 0, baseline_index)
    assert test.compute_p_value(np.ptp(scores.mean(1))) == pytest.approx(expected.pvalue)
    assert 2 * test.margin == pytest.approx(np.ptp(expected.confidence_interval()))


def test_ten_fold_correction_divides_t_by_sqrt_19_over_9():
    scores = np.random.default_rng(0).normal([[1], [0]], size=(2, 10))
    t = stats.ttest_rel(*scores).statistic / (19 / 9) ** 0.5
    p = fit_mean_difference_test(scores, 1 / 9).compute_p_value(np.ptp(scores.mean(1)))
    assert p == pytest.approx(2 * stats.t.sf(t, 9))


def test_equal_variances_give_tukeys_test_on_the_anova_residuals():
    scores = create_equal_variance_scores(6, 12) + np.random.default_rng(0).normal(0, 9, 12)
    residuals, degrees = fit_anova(scores)
    error = np.sqrt((residuals**2).sum() / degrees * (1 / 12 + 0.25))
    test = fit_mean_difference_test(scores, 0.25)
    assert test.margin == pytest.approx(stats.studentized_range.ppf(0.95, 6, degrees) * error)
    expected_p_value = stats.studentized_range.sf(0.6 / error, 6, degrees)
    assert test.compute_p_value(0.6) == pytest.approx(expected_p_value)


def test_without_split_effects_the_margin_equals_scipys_tukey_hsd():
    scores = create_equal_variance_scores(4, 200)
    interval = stats.tukey_hsd(*scores).confidence_interval()
    expected = (interval.high - interval.low)[0, 1] / 2
    # The one-way test has 796 degrees of freedom, and the two-way test has 597.
    assert fit_mean_difference_test(scores, 0).margin == pytest.approx(expected, rel=1e-3)


def test_a_baseline_gets_bonferronis_margin_which_is_narrower():
    scores = create_equal_variance_scores(6, 12)
    residuals, degrees = fit_anova(scores)
    error = np.sqrt(2 * (residuals**2).sum() / degrees / 12)
    margin = fit_mean_difference_test(scores, 0, 2).margin
    assert margin == pytest.approx(stats.t.isf(0.025 / 5, degrees) * error)
    assert margin < fit_mean_difference_test(scores, 0).margin


def test_deterministic_models_do_not_shrink_the_margin_of_a_noisy_one():
    scores = np.zeros((10, 3))
    scores[0] = [1, 5, 3]
    interval = stats.ttest_rel(scores[0], scores[1]).confidence_interval(0.96)
    assert 2 * fit_mean_difference_test(scores, 0).margin == pytest.approx(np.ptp(interval))


@pytest.mark.parametrize("baseline_index", [None, 0, 1])
@pytest.mark.parametrize("shape", [(2, 3), (5, 3), (5, 20)])
def test_the_p_value_at_the_margin_is_alpha(shape, baseline_index):
    scores = np.random.default_rng(0).normal(size=shape)
    scores[0] *= 3
    test = fit_mean_difference_test(scores, 0.25, baseline_index)
    assert test.compute_p_value(test.margin) == pytest.approx(0.05)


def compute_dense_margin(scores, test_train_ratio, model_count):
    """Return one step's margin for `scores`, with the quantile for `model_count` models."""
    residuals, degrees = fit_anova(scores)
    split_count = scores.shape[1]
    model_variances = (residuals**2).sum(1) * len(scores) / degrees
    pair_variances = np.array([np.var(a - b, ddof=1) for a, b in combinations(scores, 2)])
    variance = max(np.average(v, weights=v) for v in (model_variances, pair_variances / 2))
    variance = max(variance, pair_variances.max() / 4)
    quantile = stats.studentized_range.ppf(0.95, model_count, (model_count - 1) * (split_count - 1))
    return np.sqrt(1 / split_count + test_train_ratio) * max(
        quantile * np.sqrt(variance),
        stats.t.ppf(0.98, split_count - 1) * np.sqrt(pair_variances.max()),
    )


def create_scores_with_noisy_last_model():
    means, deviations = [[80], [79.9], [75], [45]], [[1], [1], [1], [15]]
    return np.random.default_rng(0).normal(means, deviations, (4, 10))


@pytest.mark.parametrize("baseline_index", [None, 0])
def test_an_eliminated_noisy_model_does_not_hide_a_gap(baseline_index):
    scores = create_scores_with_noisy_last_model()
    test = fit_step_down_test(scores, 0, baseline_index)
    assert (test.gaps > fit_mean_difference_test(scores, 0, baseline_index).margin).tolist() == [
        0,
        0,
        0,
        1,
    ]
    assert (test.gaps > test.margin).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("baseline_index", [None, 0])
def test_step_down_p_values_are_monotone(baseline_index):
    scores = create_scores_with_noisy_last_model()
    test = fit_step_down_test(scores, 0, baseline_index)
    first_p = fit_mean_difference_test(scores, 0, baseline_index).compute_p_value(test.gaps[3])
    assert test.steps[1].compute_p_value(test.gaps[2]) < first_p
    assert [test.compute_p_value(gap) for gap in test.gaps[2:]] == pytest.approx([first_p] * 2)
    assert test.compute_p_value(test.margin) == pytest.approx(0.05)


def test_deterministic_remaining_models_keep_the_previous_margin():
    scores = np.array([[80.1] * 3, [80] * 3, [10, 12, 14]])
    interval = stats.ttest_rel(scores[0], scores[2]).confidence_interval(0.96)
    assert 2 * fit_step_down_test(scores, 0).margin == pytest.approx(np.ptp(interval))


@pytest.mark.parametrize("baseline_index", [None, 2])
def test_batched_margins_equal_individual_margins(baseline_index):
    rng = np.random.default_rng(0)
    batch = rng.normal(rng.normal(0, 5, (50, 6, 1)), rng.lognormal(size=(50, 6, 1)), (50, 6, 10))
    tests = [fit_step_down_test(scores, 0, baseline_index) for scores in batch]
    assert len({len(test.steps) for test in tests}) >= 3
    expected = np.array([test.margin for test in tests])
    assert fit_step_down_test(batch, 0, baseline_index).margin == pytest.approx(expected)


@pytest.fixture(scope="module")
def webkb_results():
    records = select_latest_records(Store(ROOT / "leaderboard/nodes").records.values())
    tuned_table, *_ = create_result_tables(records)
    return {results.label: results for results in tuned_table.dataset_results}


@pytest.mark.parametrize(
    ("dataset", "test_train_ratio"),
    [("cornell", 37 / 146), ("texas", 37 / 146), ("wisconsin", 51 / 200)],
)
def test_stored_webkb_marks_equal_a_dense_calculation(webkb_results, dataset, test_train_ratio):
    results = webkb_results[dataset]
    comparison = results.compare_models()
    records = [results.records[model] for model in comparison.signed_means]
    scores = np.array([[run.test["accuracy"] for run in record.runs] for record in records])
    expected, remaining, previous_count = np.inf, scores, 0
    while len(remaining) not in (1, previous_count):
        previous_count = len(remaining)
        expected = min(expected, compute_dense_margin(remaining, test_train_ratio, len(scores)))
        remaining = scores[scores[0].mean() - scores.mean(1) <= expected]
    assert comparison.margin == pytest.approx(expected)
    gaps = scores[0].mean() - scores[1:].mean(1)
    assert [comparison.get_relation(model) for model in comparison.gaps] == [
        "tied" if gap <= expected else "worse" for gap in gaps
    ]
