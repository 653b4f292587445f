"""Connects to a Ray cluster, or starts one that listens only on loopback."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
import torch
from ray.job_config import JobConfig

from hdsbench.errors import UsageError, format_exception_summary

LOOPBACK = "127.0.0.1"
CONNECT_TIMEOUT_SECONDS = 10


class _NoDriverPathJobConfig(JobConfig):
    """Stops Ray from putting the driver's directory, which may shadow libraries, on `sys.path`."""

    def _runtime_env_has_working_dir(self) -> bool:
        return True


@contextmanager
def connect_to_cluster(address: str | None) -> Iterator[None]:
    """Connect to `address`, or start a local cluster. An existing connection is left open."""
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # Ray sets its own handler.
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.callback(ray.shutdown)
        if address := address or os.environ.get("RAY_ADDRESS"):
            _join_cluster(address.strip())
        else:
            stack.enter_context(restrict_to_loopback())
            ray.init(
                "local",
                num_cpus=torch.get_num_threads(),
                include_dashboard=False,
                job_config=_NoDriverPathJobConfig(),
                logging_level=logging.ERROR,
                _node_ip_address=LOOPBACK,
            )
        yield


@contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Keep Ray on loopback, and disable its usage reports and its requests to other hosts."""
    variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        patch.dict(os.environ, variables),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even without a dashboard or reports, this server queries the clouds' metadata addresses.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def _join_cluster(address: str) -> None:
    if "://" in address:
        raise UsageError(
            f"--address {address}: give the head's HOST:PORT, and run hdsbench on a node of the "
            "cluster. Ray Client cannot stream results."
        )
    try:
        if address != "auto":  # Ray would retry an unreachable address for many minutes.
            head = urlsplit(f"//{address}")
            if not head.port:
                raise ValueError("expected HOST:PORT or auto")
            socket.create_connection((head.hostname, head.port), CONNECT_TIMEOUT_SECONDS).close()
        ray.init(address, job_config=_NoDriverPathJobConfig(), logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError) as error:
        raise UsageError(
            f"--address {address}: no Ray cluster to join. {format_exception_summary(error)}"
        ) from None
