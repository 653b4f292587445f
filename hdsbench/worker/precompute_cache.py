"""A disk cache of precomputed values, which later jobs on the same graph reuse."""

import pickle
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from hdsbench.graph.precompute import IMPORTABLE_FUNCTIONS, Key, get_qualified_name
from hdsbench.introspection.source_digest import compute_digest
from hdsbench.registry.settings import is_json
from hdsbench.training.memory_errors import is_out_of_memory

# The error that a memory measurement may have.
MEMORY_TOLERANCE_BYTES = 2**22
_COST_SUFFIX = ".cost"


class CorruptCacheEntryError(Exception):
    """An entry's file is missing or truncated, or has a class that this process cannot import."""


class CacheEntryCost(NamedTuple):
    """The cost of computing a value, excluding the cost of its `dependencies`."""

    seconds: float
    peak_bytes: int
    dependencies: list[Key]


@dataclass(frozen=True)
class PrecomputeCache:
    """Disk cache of precomputed values, shared by the jobs of one command.

    `directory` is deleted when the command exits, so cache keys omit the code version and the
    hardware. An entry is valid only after `store_cost` has written its metadata. A value that
    cannot be stored is not cached.
    """

    directory: Path
    graph_key: str
    is_writable: bool

    def store_value(self, key: Key, value: Any, peak_bytes: int) -> None:
        if not self.is_writable or not _is_shareable(key):
            return
        path, is_stored = self._get_path(key), False
        with suppress(OSError, RuntimeError, pickle.PicklingError, AttributeError, TypeError):
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            if 2 * peak_bytes < shutil.disk_usage(self.directory).free:
                torch.save(value, path)
                # A larger value refers to existing tensors, such as x, which a load would copy.
                is_stored = path.stat().st_size < peak_bytes + MEMORY_TOLERANCE_BYTES
        if not is_stored:
            with suppress(OSError):
                path.unlink()

    def store_cost(self, key: Key, cost: CacheEntryCost) -> None:
        if self.is_writable and all(map(_is_shareable, [key, *cost.dependencies])):
            with suppress(OSError):
                if (path := self._get_path(key)).exists():
                    encoded_keys = list(map(_encode_key, cost.dependencies))
                    metadata = pickle.dumps((cost.seconds, cost.peak_bytes, encoded_keys))
                    path.with_suffix(_COST_SUFFIX).write_bytes(metadata)

    def load_cost(self, key: Key) -> CacheEntryCost | None:
        if _is_shareable(key):
            with suppress(OSError, EOFError, pickle.UnpicklingError, KeyError):
                metadata = self._get_path(key).with_suffix(_COST_SUFFIX).read_bytes()
                seconds, peak_bytes, encoded_keys = pickle.loads(metadata)
                return CacheEntryCost(seconds, peak_bytes, list(map(_decode_key, encoded_keys)))
        return None

    def load_value(self, key: Key) -> Any:
        try:
            return torch.load(self._get_path(key), weights_only=False)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise CorruptCacheEntryError from error

    def _get_path(self, key: Key) -> Path:
        return self.directory / compute_digest(
            [self.graph_key.encode(), repr(_encode_key(key)).encode()]
        )


def _encode_key(key: Key) -> tuple[Any, ...]:
    return get_qualified_name(key[0]), *key[1:]


def _decode_key(encoded_key: tuple[Any, ...]) -> Key:
    name, args, kwargs = encoded_key
    return IMPORTABLE_FUNCTIONS[name], args, kwargs


def _is_shareable(key: Key) -> bool:
    """Whether `key` identifies the same computation in another process."""
    return IMPORTABLE_FUNCTIONS.get(get_qualified_name(key[0])) is key[0] and is_json(key[1:])
