"""PyG's own models, which are named `pyg:CLASS`. Only creating one of them imports PyG."""

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from importlib.metadata import version
from typing import Any

from hdsbench.errors import create_unknown_name_error
from hdsbench.formatting import normalize_name
from hdsbench.introspection.source_digest import compute_digest
from hdsbench.registry.specs import Model

PYG_PREFIX = "pyg:"
PYG_MODULE = "torch_geometric.nn.models"
# The classes that map features and edges to class logits, with their arguments for `Model`.
_OPTIONS_BY_CLASS: dict[str, dict[str, Any]] = {
    "AttentiveFP": {"tasks": ["graph"], "defaults": {"num_timesteps": 2}},
    "EdgeCNN": {},
    "GAT": {},
    "GCN": {},
    "GIN": {},
    "GraphSAGE": {},
    # Its top-k pooling breaks ties by node order.
    "GraphUNet": {"equivariant": False},
    "LINKX": {},
    "MLP": {"uses_graph": False},
    "NeuralFingerprint": {"tasks": ["graph"]},
    "PMLP": {},
    "PNA": {},
    "Polynormer": {},
    "SGFormer": {},
}
PYG_MODEL_NAMES = [PYG_PREFIX + class_name for class_name in _OPTIONS_BY_CLASS]


def is_pyg_name(name: str) -> bool:
    return normalize_name(name).startswith(PYG_PREFIX)


def list_required_modules(models: Iterable[Any]) -> list[str]:
    """Return the modules that the names in `models` need, which workers should import early."""
    names = (name for text in models if isinstance(text, str) for name in text.split(","))
    return [PYG_MODULE] if any(map(is_pyg_name, names)) else []


def get_pyg_model(name: str) -> Model:
    """Return the model for a name in any case. Raises UsageError for an unknown name."""
    for valid_name in PYG_MODEL_NAMES:
        if normalize_name(valid_name) == normalize_name(name):
            return _create_model(valid_name.removeprefix(PYG_PREFIX))
    raise create_unknown_name_error("PyG model", name, PYG_MODEL_NAMES)


def find_pyg_model(build: object) -> Model | None:
    """Return the model whose class is `build`, if PyG defines it."""
    class_name = getattr(build, "__name__", "")
    is_in_pyg = isinstance(build, type) and build.__module__.startswith(PYG_MODULE)
    return _create_model(class_name) if is_in_pyg and class_name in _OPTIONS_BY_CLASS else None


@cache
def compute_pyg_digest() -> str:
    return compute_digest([b"torch_geometric", version("torch_geometric").encode()])


@cache
def _create_model(class_name: str) -> Model:
    return Model(
        PYG_PREFIX + class_name,
        getattr(import_module(PYG_MODULE), class_name),
        description=f"{PYG_MODULE}.{class_name}, unchanged",
        **_OPTIONS_BY_CLASS[class_name],
    )
