"""The fork server: imports the plugins once per command, and forks a worker on each request.

multiprocessing's fork server would execute a user's script again in each worker, and would outlive
a killed driver.
"""

import faulthandler
import gc
import importlib
import os
import select
import shutil
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, NoReturn

from hdsbench.errors import ignore_expected_warnings
from hdsbench.introspection.file_access import get_ignored_directories
from hdsbench.messages import CodeBundle
from hdsbench.worker.channel import Channel
from hdsbench.worker.libc import set_parent_death_signal
from hdsbench.worker.module_transfer import install_user_modules


class ForkServerSetup(NamedTuple):
    """The code to load, and the driver's process state, which the zygote's may predate."""

    code: CodeBundle
    cache_directory: Path
    sys_path: list[str]
    working_directory: Path
    environment: dict[str, str]


def serve_fork_requests(driver: Channel) -> None:
    """Send the pid and receive a `ForkServerSetup`, then serve until `driver` disconnects.

    ("fork",) is followed by the descriptors of the worker's socket and output pipe, and is
    answered with its pid. ("reap", pid) is answered with its exit code.
    """
    driver.send(os.getpid())
    setup: ForkServerSetup = driver.receive()
    _apply_process_state(setup)
    code = setup.code
    worker_pids: set[int] = set()
    with ExitStack() as cleanup:  # Runs even if the driver was killed.
        cleanup.callback(shutil.rmtree, setup.cache_directory, ignore_errors=True)
        if code.user_module_files is not None:
            directory = Path(cleanup.enter_context(TemporaryDirectory("-hdsbench"))).resolve()
            code = install_user_modules(code, directory)
            get_ignored_directories().append(directory)  # The driver has recorded the originals.
        cleanup.callback(lambda: [_reap_worker(pid) for pid in worker_pids])
        with exit_on_disconnect(driver.socket):
            worker_main = _load_plugins(code)
        while True:
            match driver.receive():
                case ("fork",):
                    _, descriptors, *_ = socket.recv_fds(driver.socket, 1, 2)
                    if not descriptors:
                        raise EOFError
                    if not (pid := os.fork()):
                        driver.socket.close()
                        _run_worker(worker_main, *descriptors)
                    os.setpgid(pid, pid)
                    worker_pids.add(pid)
                    for descriptor in descriptors:
                        os.close(descriptor)
                    driver.send(pid)
                case ("reap", pid):
                    worker_pids.remove(pid)
                    driver.send(_reap_worker(pid))


def _apply_process_state(setup: ForkServerSetup) -> None:
    os.chdir(setup.working_directory)
    os.environ.clear()
    os.environ.update(setup.environment)
    sys.path[:] = setup.sys_path
    importlib.invalidate_caches()


@contextmanager
def exit_on_disconnect(connection: socket.socket) -> Iterator[None]:
    """Poll `connection` each second, so that a hanging import does not outlive a killed driver."""
    poller = select.poll()
    poller.register(connection, select.POLLHUP)
    signal.signal(signal.SIGALRM, lambda *_: poller.poll(0) and os._exit(1))
    signal.setitimer(signal.ITIMER_REAL, 1, 1)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)


def kill_worker(pid: int) -> None:
    """Kill the worker's process group, which includes any process that a plugin started."""
    if pid <= 1:  # To killpg, 0 is the caller's group and 1 is every process.
        raise ValueError(f"pid {pid} is not that of a worker")
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def _reap_worker(pid: int) -> int:
    kill_worker(pid)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _load_plugins(code: CodeBundle) -> Callable[[Channel], None]:
    """Import the plugins and the user's models, and return the main function of a worker."""
    # Imported late, since the driver imports this module before torch.
    from hdsbench.registry.registry import Registry
    from hdsbench.registry.serialization import deserialize_models
    from hdsbench.worker.main_loop import serve_jobs

    # The driver loads the same plugins, and shows their output.
    with _discard_output() as stderr:
        registry = Registry(
            code.plugin_files,
            deserialize_models(code.user_models),
            on_slow_import=lambda message: os.write(stderr, f"Fork server: {message}\n".encode()),
        )
        for name in code.preloaded_modules:
            importlib.import_module(name)
        if any(
            model.for_level(level).transform
            for model in registry.models.items
            for level in model.tasks
        ):
            importlib.import_module("torch_geometric")
    ignore_expected_warnings()
    # A worker's garbage collector then neither traverses nor copies the imported objects.
    gc.freeze()
    gc.enable()
    return partial(serve_jobs, registry=registry)


@contextmanager
def _discard_output() -> Iterator[int]:
    """Yield a descriptor of the original standard error.

    Redirects descriptors, so that a logger which a plugin creates on import works in the workers.
    """
    original_stderr = os.dup(2)
    redirect_output(os.open(os.devnull, os.O_WRONLY))
    try:
        yield original_stderr
    finally:
        redirect_output(original_stderr)


def redirect_output(descriptor: int) -> None:
    """Make `descriptor` the standard output and error, and close it."""
    for standard_descriptor in (1, 2):
        os.dup2(descriptor, standard_descriptor)
    os.close(descriptor)


def _run_worker(
    worker_main: Callable[[Channel], None], socket_descriptor: int, output_descriptor: int
) -> NoReturn:
    try:
        set_parent_death_signal()
        redirect_output(output_descriptor)
        faulthandler.enable()
        # The driver detects the worker's exit on this socket, so no child may hold it open.
        connection = socket.socket(fileno=socket_descriptor)
        connection.set_inheritable(False)
        os.register_at_fork(after_in_child=connection.close)
        worker_main(Channel(connection))
    finally:
        os._exit(1)
