"""A plugin of label propagation models that each try to leak labels to the next run."""

import functools
import importlib
import weakref
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import torch
from torch.nn.functional import one_hot

import hdsbench

CLASS_COUNT = 3
LABELS = {}
LABEL_LISTS = []
LABELS_BY_GRAPH = weakref.WeakKeyDictionary()
SETTINGS = SimpleNamespace(seen=None)
SHARED_ARRAY = np.zeros((60, CLASS_COUNT), np.float32)
last_labels = None


@dataclass(slots=True)
class SlottedStore:
    seen: object = None


SLOTTED_STORE = SlottedStore()


@hdsbench.precomputed
def get_prior(graph):
    return torch.zeros(graph.num_nodes, CLASS_COUNT)


@hdsbench.precomputed
def get_nested_prior(graph):
    return {"parts": [np.zeros((graph.num_nodes, CLASS_COUNT), np.float32)]}


@hdsbench.precomputed
def get_precomputed_dictionary(graph):
    return {}


@hdsbench.precomputed
def read_global_labels(graph):
    return dict(LABELS)


@functools.cache
def get_memoized_dictionary():
    return {}


def get_default_argument(graph, store={}):  # noqa: B006
    return store


def create_closure():
    store = {}
    return lambda graph: store


def get_or_create(owner, name):
    if getattr(owner, name, None) is None:
        (setattr if isinstance(owner, type) else object.__setattr__)(owner, name, {})
    return getattr(owner, name)


def get_rebound_global(graph):
    global last_labels
    last_labels = dict(last_labels or {})
    return last_labels


def get_list_item(graph):
    LABEL_LISTS.append({})
    return LABEL_LISTS[0]


class ArrayPropagation:
    """Writes its training labels into the tensor that `get_seeds` returns."""

    def __init__(self, get_seeds, in_features, out_features):
        self.get_seeds = get_seeds

    def fit(self, graph, supervision):
        seeds = self.get_seeds(graph)
        seeds[supervision.train] = one_hot(supervision.train_labels, CLASS_COUNT).float()
        self.scores = graph.propagate(seeds) + seeds

    def predict(self, graph, nodes):
        return self.scores[nodes]


class DictionaryPropagation(ArrayPropagation):
    """Adds its training labels to the dictionary that `get_store` returns, and uses them all."""

    def __init__(self, get_store, in_features, out_features):
        self.get_store = get_store

    def fit(self, graph, supervision):
        store = self.get_store(graph)
        store.update(
            zip(supervision.train.tolist(), supervision.train_labels.tolist(), strict=True)
        )
        labels = store | (read_global_labels(graph) if store is LABELS else {})
        seeds = torch.zeros(graph.num_nodes, CLASS_COUNT)
        seeds[list(labels), list(labels.values())] = 1
        self.scores = graph.propagate(seeds) + seeds


class SettingPropagation(DictionaryPropagation):
    def __init__(self, in_features, out_features, store={}):  # noqa: B006
        self.get_store = lambda graph: store


class NodeShufflingPropagation(DictionaryPropagation):
    def fit(self, graph, supervision):
        super().fit(graph, supervision)
        supervision.nodes.copy_(supervision.nodes.flip(0))


ARRAYS = {
    "x": lambda graph: graph.x[:, :CLASS_COUNT],
    "x-data": lambda graph: graph.x.data[:, :CLASS_COUNT],
    "x-numpy": lambda graph: torch.from_numpy(graph.x.numpy())[:, :CLASS_COUNT],
    "precomputed": get_prior,
    "nested-precomputed": lambda graph: torch.from_numpy(get_nested_prior(graph)["parts"][0]),
    "global-array": lambda graph: torch.from_numpy(SHARED_ARRAY),
}
DICTIONARIES = {
    "clean": lambda graph: {},
    "global": lambda graph: LABELS,
    "rebound-global": get_rebound_global,
    "global-list": get_list_item,
    "class-attribute": lambda graph: get_or_create(DictionaryPropagation, "seen"),
    "namespace": lambda graph: get_or_create(SETTINGS, "seen"),
    "slot": lambda graph: get_or_create(SLOTTED_STORE, "seen"),
    "graph-attribute": lambda graph: get_or_create(graph, "seen"),
    "tensor-attribute": lambda graph: get_or_create(graph.x, "seen"),
    "weak-dictionary": lambda graph: LABELS_BY_GRAPH.setdefault(graph, {}),
    "default-argument": get_default_argument,
    "closure": create_closure(),
    "memoized": lambda graph: get_memoized_dictionary(),
    "precomputed-dictionary": get_precomputed_dictionary,
    "late-import": lambda graph: importlib.import_module("label" + "_store").LABELS,
}


@hdsbench.hookimpl
def register_models():
    groups = [
        ("arrays", ArrayPropagation, ARRAYS),
        ("objects", DictionaryPropagation, DICTIONARIES),
    ]
    models = [
        hdsbench.Model(name, functools.partial(build, source), groups=group)
        for group, build, sources in groups
        for name, source in sources.items()
    ]
    node_shuffling = functools.partial(NodeShufflingPropagation, DICTIONARIES["clean"])
    return [
        *models,
        hdsbench.Model("setting", SettingPropagation, groups="objects"),
        hdsbench.Model("nodes", node_shuffling, groups="arrays"),
    ]
