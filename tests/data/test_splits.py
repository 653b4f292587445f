import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdsbench import DataError, NodeData, PerClass, Split, Stratified
from hdsbench.config import create_protocol
from hdsbench.data.splits import KFoldRule, format_fingerprint_key
from hdsbench.runner.plan import plan_runs


def create_labels(sizes):
    return np.r_[np.repeat(np.arange(len(sizes)), sizes), -1, -1]


@given(st.lists(st.integers(1, 40), max_size=5), st.integers(0, 100))
def test_stratified_split_partitions_every_class(sizes, seed):
    sizes = [10, *sizes]
    labels = create_labels(sizes)
    split = Stratified().sample_split(labels, np.random.default_rng(seed))
    assert split.nodes.tolist() == np.flatnonzero(labels >= 0).tolist()
    assert set(labels[split.train]) == set(range(len(sizes)))
    for part, fraction in zip(split.parts, (0.6, 0.2, 0.2), strict=True):
        counts = np.bincount(labels[part], minlength=len(sizes))
        assert np.abs(counts - fraction * np.array(sizes)).max() < 1


def test_per_class_split_has_the_default_sizes():
    labels = create_labels([1000, 600, 20])
    split = PerClass().sample_split(labels, np.random.default_rng(0))
    assert np.bincount(labels[split.train]).tolist() == [20, 20, 20]
    assert split.sizes == {"train": 60, "val": 500, "test": 1000}
    assert labels[split.nodes].min() == 0


@pytest.mark.parametrize(
    ("sizes", "message"), [([100, 100, 1], "class 2 has only 1"), ([100, 100], "only 160 nodes")]
)
def test_per_class_raises_for_too_few_nodes(sizes, message):
    with pytest.raises(DataError, match=message):
        PerClass().sample_split(create_labels(sizes), np.random.default_rng(0))


def test_masks_may_omit_nodes_but_not_overlap_or_be_empty():
    masks = np.eye(4, dtype=bool)
    assert Split(*masks[:3]).test.tolist() == [2]
    with pytest.raises(DataError, match="node 1 twice"):
        Split(masks[0], masks[1], masks[1] | masks[2])
    with pytest.raises(DataError, match="val part has no"):
        Split([0], [], [1])


def plan_three_runs(official_count, split_mode="official", seed=0):
    splits = [Split([index], [10], [11]) for index in range(official_count)]
    data = NodeData(np.eye(30), [], np.arange(30) % 2, splits=splits)
    protocol = create_protocol(
        runs=3, seed=seed, splits=split_mode, epochs=10, patience=5, min_epochs=0
    )
    return plan_runs(data, protocol)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (Stratified(0.1, 0.3), "Stratified(val=0.1, test=0.3)"),
        (PerClass(), "PerClass(train=20, val=500, test=1000)"),
        (KFoldRule(test=2), "Folds(val=1, test=2)"),
    ],
)
def test_fingerprint_keys_are_stable(rule, expected):
    assert format_fingerprint_key(rule) == expected


@pytest.mark.parametrize(
    ("official_count", "expected"), [(1, [0, 0, 0]), (2, [0, 1, 0]), (5, [0, 1, 2])]
)
def test_runs_cycle_through_official_splits(official_count, expected):
    assert [run.split.train[0] for run in plan_three_runs(official_count)] == expected


def test_random_splits_are_reproducible_and_differ_by_run_and_seed():
    runs = plan_three_runs(0) + plan_three_runs(5, "random", seed=1)
    assert len({run.split.test.tobytes() for run in runs}) == len({run.seed for run in runs}) == 6
    assert np.array_equal(plan_three_runs(0)[2].split.test, runs[2].split.test)
