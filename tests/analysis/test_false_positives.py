"""The false-positive rate of the per-dataset test, simulated with equally good models."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from hdsbench.analysis.margins import fit_mean_difference_test
from hdsbench.analysis.step_down import fit_step_down_test

pytestmark = pytest.mark.slow

SIMULATION_COUNT = 4000
MODEL_COUNTS, SAMPLE_COUNTS = (3, 6, 15), (3, 5, 10, 20)
# The first model has the largest variance and the last the smallest.
BASELINE_INDICES = (None, 0, -1)
STANDARD_DEVIATIONS = {
    "equal": np.ones,
    "graded": lambda count: np.linspace(1, 0, count),
    "one noisy": lambda count: np.where(np.arange(count) < 1, 1, 0.25),
    "two noisy": lambda count: np.where(np.arange(count) < 2, 1, 0.1),
    "one noisy, others deterministic": lambda count: np.arange(count) < 1,
    "half deterministic": lambda count: np.arange(count) < count / 2,
}


def measure_false_positive_rate(
    scores, test_train_ratio=0.0, baseline_index=None, equal_count=None
):
    """Return the fraction of simulations that reject any of the first `equal_count` models."""
    means = scores.mean(-1)
    reference = means.max(-1) if baseline_index is None else means[:, baseline_index]
    margin = fit_step_down_test(scores, test_train_ratio, baseline_index).margin
    return np.mean(abs(means - reference[:, None])[:, :equal_count].max(-1) > margin)


def measure_max_false_positive_rate(batches, test_train_ratio=0.0):
    return max(
        measure_false_positive_rate(scores, test_train_ratio, baseline_index)
        for scores in batches
        for baseline_index in BASELINE_INDICES
    )


def generate_noise():
    rng = np.random.default_rng(0)
    for shape in product(MODEL_COUNTS, SAMPLE_COUNTS):
        yield rng.normal(size=(SIMULATION_COUNT, *shape))


def scale_noise(noise, case):
    return noise * STANDARD_DEVIATIONS[case](noise.shape[1])[:, None]


@pytest.mark.parametrize("case", STANDARD_DEVIATIONS)
def test_seeds_on_one_split(case):
    assert (
        measure_max_false_positive_rate(scale_noise(noise, case) for noise in generate_noise())
        <= 0.05
    )


def test_two_clusters_of_correlated_models():
    rng = np.random.default_rng(1)

    def add_cluster_effects(noise):
        effects = rng.normal(size=(SIMULATION_COUNT, 2, noise.shape[2]))
        return 0.2 * noise + effects[:, np.arange(noise.shape[1]) % 2]

    assert measure_max_false_positive_rate(map(add_cluster_effects, generate_noise())) <= 0.05


# The inferior models' standard deviation, and their score deficit times sqrt(sample_count).
INFERIOR_MODELS = {
    "noisy and far": (4, 1000),
    "noisy and near": (3, 12),
    "deterministic and far": (0, 1000),
    "low-variance and near": (0.1, 4),
}


def generate_partial_nulls(inferior_case):
    """Yield scores and `equal_count`. The first `equal_count` models have the same, best mean."""
    rng, (deviation, deficit) = np.random.default_rng(0), INFERIOR_MODELS[inferior_case]
    for equal_count, inferior_count, sample_count in product((2, 3, 6), (1, 6), (3, 10, 20)):
        noise = rng.normal(size=(SIMULATION_COUNT, equal_count + inferior_count, sample_count))
        inferior = deviation * noise[:, equal_count:] - deficit / sample_count**0.5
        for case in ("equal", "graded", "two noisy"):
            yield np.hstack([scale_noise(noise[:, :equal_count], case), inferior]), equal_count


@pytest.mark.parametrize("has_baseline", [False, True])
@pytest.mark.parametrize("inferior_case", INFERIOR_MODELS)
def test_equal_models_above_inferior_ones(inferior_case, has_baseline):
    rates = (
        measure_false_positive_rate(scores, 0, index, equal_count)
        for scores, equal_count in generate_partial_nulls(inferior_case)
        for index in ((0, equal_count - 1) if has_baseline else (None,))
    )
    assert max(rates) <= 0.05


def test_one_noisy_model_among_100():
    scores = np.random.default_rng(0).normal(size=(1000, 100, 30))
    scores[:, 1:] *= 0.35
    assert measure_max_false_positive_rate([scores]) <= 0.05


def test_unadjusted_tukey_fails_the_same_simulation():
    noise = np.random.default_rng(0).normal(size=(SIMULATION_COUNT, 15, 10))
    scores = scale_noise(noise, "two noisy")
    mean_square = (scores - scores.mean(1, keepdims=True)).var(2).sum(1) * 10 / 126
    margin = stats.studentized_range.ppf(0.95, 15, 126) * np.sqrt(mean_square / 10)
    assert np.mean(np.ptp(scores.mean(2), axis=1) > margin) > 0.2


def simulate_classifiers(model_count, split_count, simulation_count=2000, item_count=100):
    """Return the accuracies of centroid classifiers on 60/20/20 splits of one dataset.

    The classifiers use disjoint features, and all features are equally informative.
    """
    rng = np.random.default_rng(0)
    # Features are multiplied by the label, so a prediction is correct where the product is > 0.
    features = rng.normal(0.3, size=(simulation_count, model_count, item_count, 5))
    accuracies = []
    for _ in range(split_count):
        positions = rng.random((simulation_count, 1, item_count)).argsort() / item_count
        centroids = (positions < 0.6)[:, :, None] @ features
        is_correct = (features @ centroids.swapaxes(-1, -2))[..., 0] > 0
        accuracies.append(100 * is_correct.mean(-1, where=positions >= 0.8))
    return np.stack(accuracies, -1)


@pytest.fixture(scope="module")
def accuracies():
    return simulate_classifiers(model_count=8, split_count=10)


@pytest.mark.parametrize("noisy_count", [0, 1, 2])
def test_overlapping_splits(accuracies, noisy_count):
    scores = accuracies.copy()
    scores[:, :noisy_count] += np.random.default_rng(1).normal(0, 30, scores[:, :noisy_count].shape)
    batches = (scores[:, :models, :splits] for models, splits in product((3, 8), (3, 5, 10)))
    assert measure_max_false_positive_rate(batches, test_train_ratio=20 / 80) <= 0.05


@pytest.mark.parametrize("baseline_index", [None, 0])
def test_overlapping_splits_above_inferior_models(accuracies, baseline_index):
    rng = np.random.default_rng(1)
    for equal_count, split_count, deviation in product((2, 3, 6), (3, 5, 10), (0, 30)):
        scores = accuracies[:, : equal_count + 2, :split_count].copy()
        scores[:, equal_count:] += rng.normal(-60, deviation, scores[:, equal_count:].shape)
        assert measure_false_positive_rate(scores, 20 / 80, baseline_index, equal_count) <= 0.05


@pytest.mark.parametrize("split_count", [3, 5, 10])
def test_two_models_on_overlapping_splits(split_count):
    scores = simulate_classifiers(2, split_count, SIMULATION_COUNT)
    # The paired t-test is not conservative, so its rate may exceed 5% by the sampling error.
    standard_error = (0.05 * 0.95 / SIMULATION_COUNT) ** 0.5
    assert (
        measure_false_positive_rate(scores, test_train_ratio=20 / 80) <= 0.05 + 2 * standard_error
    )


def test_overlapping_splits_need_the_correction(accuracies):
    assert measure_false_positive_rate(accuracies, test_train_ratio=0) > 0.2


@pytest.mark.parametrize("baseline_index", [None, 0])
def test_a_gap_of_three_standard_deviations_is_detected(baseline_index):
    scores = np.random.default_rng(0).normal(size=(SIMULATION_COUNT, 15, 10))
    scores[:, 0] += 3
    margin = fit_step_down_test(scores, 0, baseline_index).margin
    assert np.mean(scores[:, 0].mean(1) - scores[:, 1].mean(1) > margin) > 0.95


@pytest.mark.parametrize("baseline_index", [None, 0])
def test_elimination_restores_power_with_a_noisy_inferior_model(baseline_index):
    scores = np.random.default_rng(0).normal(size=(SIMULATION_COUNT, 15, 10))
    scores[:, 0] += 3
    scores[:, -1] = 4 * scores[:, -1] - 20
    gaps = scores[:, 0].mean(1) - scores[:, 1].mean(1)
    assert np.mean(gaps > fit_mean_difference_test(scores, 0, baseline_index).margin) < 0.5
    assert np.mean(gaps > fit_step_down_test(scores, 0, baseline_index).margin) > 0.95
