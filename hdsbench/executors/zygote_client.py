"""The driver's zygote, which spares all but the first `hdsbench.run` call the imports."""

import atexit
import os
import resource
import socket
import subprocess
import sys
import threading
from pathlib import Path

from hdsbench.introspection.source_digest import is_installed
from hdsbench.worker.channel import Channel

# A change to any other environment variable needs a new zygote, since libraries read theirs on
# import. scikit-learn and torch set the last three themselves, in the driver as in the zygote.
_IGNORED_VARIABLE_PREFIXES = (
    *("HDSBENCH_", "PYTEST_"),
    *("KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK", "TORCHINDUCTOR_CACHE_DIR"),
)
_INHERITED_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE)

_lock = threading.Lock()
_zygote: "_Zygote | None" = None


def get_worker_environment() -> dict[str, str]:
    # glibc reads this only at process start; see worker/libc.py.
    defaults = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    # A plugin can then call torch.cuda.is_available() on import without breaking later forks.
    return {**defaults, **os.environ, "PYTORCH_NVML_BASED_CUDA_CHECK": "1"}


def start_fork_server() -> socket.socket:
    """Return the socket of a new fork server, without waiting for it to start."""
    global _zygote
    driver_socket, server_socket = socket.socketpair()
    with _lock, server_socket:
        state = _get_inherited_state()
        if _zygote is None or not _zygote.is_reusable(state):
            _stop_zygote()
            _zygote = _Zygote(state)
        socket.send_fds(_zygote.socket, [b"."], [server_socket.fileno(), 2])
    return driver_socket


def _get_inherited_state() -> list[object]:
    """Return the state of this process that a zygote fixes for all its descendants."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_IGNORED_VARIABLE_PREFIXES)
    }
    # Installing or upgrading a library changes the modification time of its parent directory.
    library_directories = [path for path in map(Path, sys.path) if is_installed(path)]
    return [
        variables,
        [(path, path.stat().st_mtime_ns) for path in library_directories if path.exists()],
        [resource.getrlimit(limit) for limit in _INHERITED_LIMITS],
        os.sched_getaffinity(0) if sys.platform == "linux" else None,
    ]


class _Zygote:
    def __init__(self, inherited_state: list[object]) -> None:
        self._inherited_state, self._driver_pid = inherited_state, os.getpid()
        self.socket, zygote_socket = socket.socketpair()
        with zygote_socket:
            descriptor = zygote_socket.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "hdsbench.worker.zygote", str(descriptor)],
                pass_fds=[descriptor],
                stdin=subprocess.DEVNULL,
                stdout=2,
                env=get_worker_environment(),
                start_new_session=True,  # Ctrl-C goes only to the driver, which then cleans up.
            )
        Channel(self.socket).send(sys.path)

    def is_reusable(self, inherited_state: list[object]) -> bool:
        return (
            self._driver_pid == os.getpid()
            and self._inherited_state == inherited_state
            and self._process.poll() is None
        )

    def stop(self) -> None:
        """Fork servers that are already running are not affected."""
        self.socket.close()
        if self._driver_pid == os.getpid():  # A forked driver must leave its parent's zygote.
            self._process.kill()
            self._process.wait()


@atexit.register
def _stop_zygote() -> None:
    global _zygote
    if _zygote:
        _zygote.stop()
    _zygote = None
