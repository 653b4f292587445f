"""A cache of `features @ weight.T`, from a validation pass to the next training pass.

There is no optimiser step between the two passes, so both compute the same product.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import torch
from torch import Tensor

from hdsbench.graph.dense import is_supported_matmul, multiply_dense
from hdsbench.torch_compat import get_tensor_version, suspend_vmap, unwrap_batched


@dataclass(eq=False)
class _CacheEntry:
    features: Tensor
    product: Tensor
    versions: tuple[int, int] | None = None


class ProjectionCache:
    """One trainer's cached products. Each has a fixed address, as a captured CUDA graph needs."""

    def __init__(self) -> None:
        # None marks a weight that was used with different features, and is no longer cached.
        self._entries: dict[Tensor, _CacheEntry | None] = {}

    @contextmanager
    def activate(self) -> Iterator[None]:
        token = _active_cache.set(self)
        try:
            yield
        finally:
            _active_cache.reset(token)

    @torch.no_grad()
    def refresh(self) -> None:
        """Recompute the products after a weight update that no validation pass follows."""
        for weight, entry in self._entries.items():
            if entry:
                entry.product.copy_(multiply_dense(entry.features, weight.mT))

    def expire(self) -> None:
        """Invalidate all entries. A fused optimiser step does not increment tensor versions."""
        for entry in filter(None, self._entries.values()):
            entry.versions = None

    def project_features(self, features: Tensor, weight: Tensor) -> Tensor:
        unwrapped_features, _ = unwrap_batched(features)
        unwrapped_weight, _ = unwrap_batched(weight)
        versions = (get_tensor_version(unwrapped_features), get_tensor_version(unwrapped_weight))
        entry = self._entries.get(unwrapped_weight)
        if entry and entry.features is not unwrapped_features:
            entry = self._entries[unwrapped_weight] = None
        if torch.is_grad_enabled():
            if not entry or entry.versions != versions:
                return multiply_dense(features, weight.T)
            # The model may change the product in place, so it is valid for one use only.
            entry.versions = None
            return multiply_dense(features, weight.T, cached_product=entry.product)
        product = multiply_dense(features, weight.T)
        unwrapped_product, _ = unwrap_batched(product)
        with suspend_vmap():
            if entry:
                entry.product.copy_(unwrapped_product)
                entry.versions = versions
            elif unwrapped_weight not in self._entries and unwrapped_weight.requires_grad:
                self._entries[unwrapped_weight] = _CacheEntry(
                    unwrapped_features, unwrapped_product.clone(), versions
                )
        return product


_active_cache: ContextVar[ProjectionCache | None] = ContextVar("projection_cache", default=None)


def project_features(features: Tensor, weight: Tensor) -> Tensor:
    """Return `features @ weight.T`, through the active cache if there is one."""
    if (cache := _active_cache.get()) and is_supported_matmul(features, weight.T):
        return cache.project_features(features, weight)
    return multiply_dense(features, weight.T)
