"""The devices of a Ray cluster, and the resources that give a task exclusive use of one."""

import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import ray
from ray._raylet import IMPLICIT_RESOURCE_PREFIX  # type: ignore[attr-defined]

from hdsbench.errors import UsageError

# The Ray resources that each value of --device may use, in order of preference.
RESOURCES_BY_DEVICE = {"auto": ("GPU", "CPU"), "cpu": ("CPU",), "cuda": ("GPU",)}
FIRST_NODE_TIMEOUT_SECONDS = 300
# The delay after the first node has joined, for the nodes that were started with it.
JOIN_GRACE_SECONDS = 5
# Every node has one unit of an implicit resource, so no two CPU tasks share a node.
EXCLUSIVE_NODE_RESOURCE = {f"{IMPLICIT_RESOURCE_PREFIX}hdsbench": 1}


@dataclass(frozen=True)
class ResourceSpec:
    """The "GPU" or "CPU" devices with at least `core_count` cores, outside `excluded_nodes`."""

    resource_name: str
    core_count: int = 0
    excluded_nodes: frozenset[str] = frozenset()

    @classmethod
    def from_cluster(cls, device: str) -> Self:
        """Select the preferred resource for `device`. Wait for a node if none has one."""
        resource_names = RESOURCES_BY_DEVICE[device]
        description = " or ".join(resource_names)

        def find_available() -> Self | None:
            return next((spec for spec in map(cls, resource_names) if spec.list_devices()), None)

        if not find_available():  # A batch script starts its nodes and its driver concurrently.
            log_status(f"Waiting for a node with a {description} to join the Ray cluster.")
            deadline = time.monotonic() + FIRST_NODE_TIMEOUT_SECONDS
            while not find_available() and time.monotonic() < deadline:
                time.sleep(1)
            time.sleep(JOIN_GRACE_SECONDS)
        if not (spec := find_available()):
            raise UsageError(f"--device {device}: no node of the Ray cluster has a {description}.")
        return spec.exclude_nodes(())

    def exclude_nodes(self, node_ids: Iterable[str]) -> Self:
        """Return a spec without `node_ids`, with the `core_count` of its smallest device."""
        spec = replace(self, core_count=0, excluded_nodes=self.excluded_nodes.union(node_ids))
        return replace(spec, core_count=min((count for _, count in spec.list_devices()), default=0))

    def list_devices(self) -> list[tuple[str, int]]:
        """Return the node id and the core count of each selected device that is alive now."""
        devices = []
        for node in ray.nodes():
            if not node["Alive"] or node["NodeID"] in self.excluded_nodes:
                continue
            if unit_count := int(node["Resources"].get(self.resource_name, 0)):
                device_count = unit_count if self.resource_name == "GPU" else 1
                cores_per_device = int(node["Resources"].get("CPU", 0)) // device_count
                if cores_per_device >= self.core_count:
                    devices += [(node["NodeID"], cores_per_device)] * device_count
        return devices

    def to_ray_options(self) -> dict[str, Any]:
        if self.resource_name == "GPU":
            return {"num_cpus": self.core_count, "num_gpus": 1}
        return {"num_cpus": self.core_count, "resources": EXCLUSIVE_NODE_RESOURCE}


def log_status(message: str) -> None:
    print(message, file=sys.stderr)
