import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics

from helpers.built_ins import REGISTRY


def compute_score(name, labels, logits):
    return REGISTRY.metrics.get(name).score(np.array(labels), np.array(logits, np.float32))


@st.composite
def draw_labels_and_logits(draw, has_every_class):
    class_count, rng = draw(st.integers(2, 5)), np.random.default_rng(draw(st.integers(0, 1000)))
    labels = rng.integers(class_count, size=draw(st.integers(1, 20)))
    labels = np.r_[labels, np.arange(class_count)] if has_every_class else labels
    # Rows are sampled from six distinct ones, so that scores tie.
    return labels, rng.normal(size=(6, class_count)).round(1)[rng.integers(6, size=len(labels))]


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@given(draw_labels_and_logits(has_every_class=False))
def test_accuracy_and_macro_f1_equal_scikit_learn(case):
    labels, logits = case
    predicted = logits.argmax(1)
    expected = metrics.accuracy_score(labels, predicted)
    assert compute_score("accuracy", *case) == pytest.approx(100 * expected)
    expected = metrics.f1_score(labels, predicted, average="macro", zero_division=0)
    assert compute_score("macro-f1", *case) == pytest.approx(100 * expected)


@given(draw_labels_and_logits(has_every_class=True))
def test_roc_auc_equals_scikit_learn(case):
    labels, logits = case
    probabilities = softmax(logits.astype(np.float32).astype(np.float64), 1)
    y_score = probabilities[:, 1] if logits.shape[1] == 2 else probabilities
    expected = metrics.roc_auc_score(labels, y_score, multi_class="ovr")
    assert compute_score("roc-auc", *case) == pytest.approx(100 * expected)


def test_roc_auc_skips_absent_class_and_requires_two_classes():
    assert compute_score("roc-auc", [0, 2], [[1, 5, 0], [0, 5, 1]]) == 100
    with pytest.raises(ValueError, match="two classes"):
        compute_score("roc-auc", [1, 1], [[0, 1], [1, 0]])


@given(draw_labels_and_logits(has_every_class=True))
def test_average_precision_equals_scikit_learn(case):
    labels, logits = case
    probabilities = softmax(logits.astype(np.float32).astype(np.float64), 1)
    y_score = probabilities[:, 1] if logits.shape[1] == 2 else probabilities
    expected = metrics.average_precision_score(labels, y_score)
    assert compute_score("average-precision", *case) == pytest.approx(100 * expected)


def test_tasks_are_averaged_without_missing_labels_and_undefined_tasks():
    labels = [[0, 1, 1, -1], [1, -1, 1, -1], [-1, 0, 1, -1]]
    logits = [[-2, -1, 1, 0], [-1, 9, 1, 0], [9, 1, -1, 0]]
    assert compute_score("roc-auc", labels, logits) == (100 + 0) / 2
    assert compute_score("accuracy", labels, logits) == pytest.approx((50 + 0 + 200 / 3) / 3)
    with pytest.raises(ValueError, match="none of the tasks"):
        compute_score("roc-auc", [[1, 0]], [[0, 0]])
