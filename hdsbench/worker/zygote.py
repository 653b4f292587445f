"""The zygote: imports the libraries once per driver process, and forks each command's server.

It never imports a plugin, so every command or `hdsbench.run` call gets the plugins' current code.
Run as `python -m hdsbench.worker.zygote FD`.
"""

import gc
import os
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module

from hdsbench.worker.channel import DISCONNECT_ERRORS, Channel
from hdsbench.worker.fork_server import exit_on_disconnect, redirect_output, serve_fork_requests

# The libraries are the slowest of those that the built-in plugins import.
PRELOADED_MODULES = ("hdsbench.worker.main_loop", "networkx", "sklearn.ensemble")


def serve_driver(connection: socket.socket) -> None:
    """Fork a server for each pair of descriptors received: its socket and its standard error."""
    with exit_on_disconnect(connection):
        sys.path[:] = Channel(connection).receive()
        _import_libraries()
    # An open copy of the driver's standard error would keep a reader of that pipe waiting.
    redirect_output(os.open(os.devnull, os.O_WRONLY))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps the fork servers.
    while descriptors := socket.recv_fds(connection, 1, 2)[1]:
        if not os.fork():
            connection.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            _run_fork_server(*descriptors)
            return
        for descriptor in descriptors:
            os.close(descriptor)


def _import_libraries() -> None:
    gc.disable()  # Collections would take a third of the import time.
    import torch

    # A thread pool does not survive a fork, so no import may start one.
    torch.set_num_threads(1)
    from hdsbench.torch_compat import import_lazy_modules

    import_lazy_modules()
    for name in PRELOADED_MODULES:
        import_module(name)


def _run_fork_server(socket_descriptor: int, stderr_descriptor: int) -> None:
    os.setsid()  # It must outlive a killed zygote, to remove its temporary files.
    # What a plugin prints stays out of the table on standard output.
    redirect_output(stderr_descriptor)
    connection = socket.socket(fileno=socket_descriptor)
    connection.set_inheritable(False)
    serve_fork_requests(Channel(connection))


if __name__ == "__main__":
    with suppress(*DISCONNECT_ERRORS):
        serve_driver(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
