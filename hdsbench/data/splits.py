"""Splits of the nodes or graphs, and the rules that sample them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hdsbench.errors import DataError
from hdsbench.tasks import Labels, infer_target

Indices = NDArray[np.int64]
Masks = dict[str, NDArray[np.bool_]]
"""The boolean masks of one split, by part name."""

PARTS = ("train", "val", "test")
FOLD_COUNT = 10
HELD_OUT_FRACTION = 0.2


@dataclass(frozen=True, eq=False, init=False)
class Split:
    """A partition of nodes or graphs into training, validation and test parts.

    Each argument is a sequence of indices or a boolean mask. Items may be in no part.

    Attributes:
        train: The sorted indices of the training items.
        val: The sorted indices of the validation items.
        test: The sorted indices of the test items.

    Raises:
        DataError: If a part is empty or is neither indices nor a mask, or if the parts overlap.
    """

    train: Indices
    val: Indices
    test: Indices

    def __init__(self, train: ArrayLike, val: ArrayLike, test: ArrayLike) -> None:
        for name, values in zip(PARTS, (train, val, test), strict=True):
            nodes = np.asarray(values)
            if nodes.ndim != 1 or (nodes.size and nodes.dtype.kind not in "biu"):
                raise DataError(f"A split's {name} part must be a list of nodes or a boolean mask.")
            nodes = np.flatnonzero(nodes) if nodes.dtype == bool else np.sort(nodes)
            if not len(nodes):
                raise DataError(f"A split's {name} part has no labelled node.")
            object.__setattr__(self, name, nodes.astype(np.int64))
        nodes = self.nodes
        if len(duplicates := nodes[1:][nodes[1:] == nodes[:-1]]):
            raise DataError(
                f"A split contains node {duplicates[0]} twice: its parts must not overlap, and "
                "masks must be boolean."
            )

    @classmethod
    def hold_out_validation(cls, train: ArrayLike, test: ArrayLike, labels: ArrayLike) -> Self:
        """Return a split whose validation part is a fixed, stratified 20% of `train`.

        Args:
            train: The boolean mask of the training items, [items].
            test: The boolean mask of the test items, [items].
            labels: The labels, [items] or [items, tasks], with -1 for a missing label.

        Raises:
            DataError: If no class has two training items.
        """
        y = np.asarray(labels)
        strata = np.where(train, infer_target(y).get_strata(y), -1).astype(np.int64)
        is_val = np.zeros(len(strata), bool)
        for indices in _shuffle_by_class(strata, np.random.default_rng(0)).values():
            count = max(round(HELD_OUT_FRACTION * len(indices)), 1) if len(indices) > 1 else 0
            is_val[indices[:count]] = True
        if not is_val.any():
            raise DataError(
                "There are no validation nodes, and too few training nodes to hold any out."
            )
        return cls((strata >= 0) & ~is_val, is_val, test)

    @property
    def parts(self) -> tuple[Indices, Indices, Indices]:
        """The tuple `(train, val, test)`."""
        return self.train, self.val, self.test

    @property
    def nodes(self) -> Indices:
        """The sorted indices of the items in all three parts."""
        return np.sort(np.concatenate(self.parts))

    @property
    def sizes(self) -> dict[str, int]:
        """The number of items in each part, by part name."""
        return {name: len(part) for name, part in zip(PARTS, self.parts, strict=True)}

    def drop_unlabelled(self, labels: Indices) -> Self:
        """Return this split without the items whose entry in `labels`, [items], is -1.

        Raises:
            DataError: If an index is out of range, or if a part has no labelled item.
        """
        nodes = self.nodes
        if nodes[0] < 0 or nodes[-1] >= len(labels):
            raise DataError(f"A split contains a node index outside 0 to {len(labels) - 1}.")
        return type(self)(*(part[labels[part] >= 0] for part in self.parts))


@dataclass(frozen=True)
class Stratified:
    """A split rule that samples the same fractions from each class, rounded to whole items.

    The remaining items are for training.

    Attributes:
        val: The fraction of each class for validation.
        test: The fraction of each class for testing.
    """

    val: float = 0.2
    test: float = 0.2

    def sample_split(self, labels: Indices, rng: np.random.Generator) -> Split:
        train, val, test = [], [], []
        for indices in _shuffle_by_class(labels, rng).values():
            # A small class fills the training part first, then validation, then test.
            rounded_count = round(len(indices) * (self.val + self.test))
            held_out_count = min(max(rounded_count, 2), len(indices) - 1)
            test_count = round(held_out_count * self.test / (self.val + self.test))
            test.append(indices[:test_count])
            val.append(indices[test_count:held_out_count])
            train.append(indices[held_out_count:])
        if not any(map(len, test)):
            raise DataError(
                f"Cannot split {self}: no class has three labelled nodes. Are the labels names "
                "or measurements, rather than classes?"
            )
        return Split(*map(np.concatenate, (train, val, test)))

    def __str__(self) -> str:
        fractions = (1 - self.val - self.test, self.val, self.test)
        return "stratified " + "/".join(f"{100 * fraction:.0f}" for fraction in fractions)


@dataclass(frozen=True)
class PerClass:
    """A split rule with a fixed number of training nodes in each class, as in Planetoid.

    Attributes:
        train: The number of training nodes in each class.
        val: The number of validation nodes, sampled from the remaining nodes of all classes.
        test: The number of test nodes, sampled likewise.
    """

    train: int = 20
    val: int = 500
    test: int = 1000

    def sample_split(self, labels: Indices, rng: np.random.Generator) -> Split:
        indices_by_class = _shuffle_by_class(labels, rng)
        for label, indices in indices_by_class.items():
            if len(indices) < self.train:
                raise DataError(
                    f"Cannot split {self}: class {label} has only {len(indices)} nodes."
                )
        train = np.concatenate([indices[: self.train] for indices in indices_by_class.values()])
        remaining = np.concatenate([indices[self.train :] for indices in indices_by_class.values()])
        if len(remaining) < self.val + self.test:
            raise DataError(
                f"Cannot split {self}: only {len(remaining)} nodes are outside the training set."
            )
        remaining = rng.permutation(remaining)
        return Split(train, remaining[: self.val], remaining[self.val : self.val + self.test])

    def __str__(self) -> str:
        return f"{self.train} per class / {self.val} / {self.test}"


@dataclass(frozen=True)
class KFoldRule:
    """Stratified 10-fold cross-validation, with `val` validation folds and `test` test folds.

    Successive runs test on successive folds. When fewer than `test` folds remain, the items are
    reshuffled for a new repetition.
    """

    val: int = 1
    test: int = 1

    def get_split(self, labels: Indices, seed: int, run: int) -> tuple[Split, Sequence[Indices]]:
        """Return the split of run number `run`, and the folds of its training part."""
        if (labelled_count := (labels >= 0).sum()) < FOLD_COUNT:
            raise DataError(f"Cannot make {FOLD_COUNT} folds of {labelled_count} labelled items.")
        repetition, rotation = divmod(run, FOLD_COUNT // self.test)
        rng = np.random.default_rng([seed, repetition, FOLD_COUNT])
        shuffled_indices = np.concatenate(list(_shuffle_by_class(labels, rng).values()))
        folds = [
            shuffled_indices[(rotation * self.test + offset) % FOLD_COUNT :: FOLD_COUNT]
            for offset in range(FOLD_COUNT)
        ]
        val_end = self.test + self.val
        test, val, train = folds[: self.test], folds[self.test : val_end], folds[val_end:]
        return Split(*map(np.concatenate, (train, val, test))), train

    def __str__(self) -> str:
        fold_counts = (FOLD_COUNT - self.val - self.test, self.val, self.test)
        percentages = (str(100 * count // FOLD_COUNT) for count in fold_counts)
        return "stratified folds, " + "/".join(percentages)


SplitRule = Stratified | PerClass | KFoldRule

# These strings are hashed into dataset fingerprints: changing one invalidates stored records.
_FINGERPRINT_TEMPLATES = {
    Stratified: "Stratified(val={rule.val!r}, test={rule.test!r})",
    PerClass: "PerClass(train={rule.train!r}, val={rule.val!r}, test={rule.test!r})",
    KFoldRule: "Folds(val={rule.val!r}, test={rule.test!r})",
}


def format_fingerprint_key(rule: SplitRule) -> str:
    """Return the string that identifies `rule` in a fingerprint. A subclass uses its `repr`."""
    return _FINGERPRINT_TEMPLATES.get(type(rule), "{rule!r}").format(rule=rule)


def has_evaluation_part(part_names: Iterable[str], notes: list[str]) -> bool:
    """Return whether `part_names` go beyond "train". A lone training set is reported in `notes`."""
    names = set(part_names)
    if names == {"train"}:
        notes.append("splits are drawn, since only a training set is defined")
    return bool(names - {"train"})


def create_splits_from_masks(
    masks_by_split: Sequence[Masks], y: Labels, notes: list[str]
) -> list[Split]:
    """Create the splits, holding out validation nodes from those that have no "val" mask."""
    if any("val" not in masks for masks in masks_by_split):
        notes.append("validation nodes are taken from the training nodes")
    return [
        Split(**masks)
        if "val" in masks
        else Split.hold_out_validation(masks["train"], masks["test"], y)
        for masks in masks_by_split
    ]


def draw_split(
    rule: SplitRule, labels: Indices, canonical_indices: Indices | None, seed: int, run: int
) -> tuple[Split, Sequence[Indices]]:
    """Return a run's split, and its training folds if `rule` has folds.

    `canonical_indices` maps each item to the first of its duplicates, whose part it is assigned to.
    """
    if canonical_indices is not None:
        labels = np.where(canonical_indices == np.arange(len(labels)), labels, -1)
    if isinstance(rule, KFoldRule):
        split, folds = rule.get_split(labels, seed, run)
    else:
        split_seed = np.random.SeedSequence([seed, run]).generate_state(2)[1]
        split, folds = rule.sample_split(labels, np.random.default_rng(split_seed)), ()
    if canonical_indices is None:
        return split, folds
    parts = [np.flatnonzero(np.isin(canonical_indices, part)) for part in (*split.parts, *folds)]
    return Split(*parts[:3]), parts[3:]


def _shuffle_by_class(labels: Indices, rng: np.random.Generator) -> dict[int, Indices]:
    return {
        int(label): rng.permutation(np.flatnonzero(labels == label))
        for label in np.unique(labels[labels >= 0])
    }
