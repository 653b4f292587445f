"""The driver's handles on a command's fork server and its workers."""

import os
import selectors
import shutil
import signal
import socket
import sys
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil

from hdsbench.data.download import get_cache_directory
from hdsbench.executors.output_forwarder import OutputForwarder
from hdsbench.executors.zygote_client import get_worker_environment, start_fork_server
from hdsbench.messages import CodeBundle
from hdsbench.worker.channel import DISCONNECT_ERRORS, Channel
from hdsbench.worker.fork_server import ForkServerSetup, kill_worker

STALE_CACHE_SECONDS = 24 * 3600
SERVER_EXIT_POLL_SECONDS = 0.005


@dataclass(frozen=True)
class Worker:
    pid: int
    channel: Channel
    output: OutputForwarder
    server: "ForkServer"

    @property
    def has_exited_while_idle(self) -> bool:
        return _has_idle_peer_exited(self.channel)


def _has_idle_peer_exited(channel: Channel) -> bool:
    """An idle process sends nothing, so its socket is readable only at the end of the stream."""
    with selectors.DefaultSelector() as selector:
        selector.register(channel.socket, selectors.EVENT_READ)
        return bool(selector.select(0))


class WorkerPool:
    """Forks workers for any number of threads, and replaces a fork server that was killed."""

    def __init__(self, code: CodeBundle) -> None:
        self._code, self.cache_directory = code, _choose_cache_directory()
        self._servers = [ForkServer(code, self.cache_directory)]
        self._lock, self._is_interrupted = threading.Lock(), False

    def fork(self) -> Worker:
        with self._lock:
            if self._is_interrupted:
                raise InterruptedError
            if not self._servers[-1].is_alive:
                self._servers.append(ForkServer(self._code, self.cache_directory))
            return self._servers[-1].fork()

    def reap(self, worker: Worker) -> int:
        """Kill `worker` if it is running, and return its exit code."""
        with self._lock:
            return worker.server.reap(worker)

    def interrupt(self) -> None:
        """Kill all workers, which wakes any thread that waits for one."""
        self._is_interrupted = True
        for server in self._servers:
            server.disconnect()

    def stop(self) -> None:
        """Stop all processes. No other thread may be using the pool."""
        for server in self._servers:
            server.stop()


def _choose_cache_directory() -> Path:
    """Return a new path for the precomputation cache, which the fork server removes on exit."""
    # A fork server that was killed leaves its directory behind.
    for directory in get_cache_directory().glob("precomputed-*"):
        with suppress(OSError):
            if time.time() - directory.stat().st_mtime > STALE_CACHE_SECONDS:
                shutil.rmtree(directory)
    return get_cache_directory() / f"precomputed-{uuid.uuid4().hex}"


class ForkServer:
    """Starts in the background, while the driver does its own imports."""

    def __init__(self, code: CodeBundle, cache_directory: Path) -> None:
        self._channel = Channel(start_fork_server())
        self._channel.send(
            ForkServerSetup(code, cache_directory, sys.path, Path.cwd(), get_worker_environment())
        )
        self._workers: set[Worker] = set()
        self._has_forked = self._is_disconnected = False

    @cached_property
    def process(self) -> psutil.Process:
        """Blocks until the server has sent its pid, which is its first message."""
        return psutil.Process(self._channel.receive())

    @property
    def is_alive(self) -> bool:
        has_exited = self._is_disconnected or (
            self._has_forked and _has_idle_peer_exited(self._channel)
        )
        return not has_exited

    def fork(self) -> Worker:
        driver_socket, worker_socket = socket.socketpair()
        read_descriptor, write_descriptor = os.pipe()
        try:
            pid = self._request(("fork",), worker_socket.fileno(), write_descriptor)
            worker = Worker(pid, Channel(driver_socket), OutputForwarder(read_descriptor), self)
        except (*DISCONNECT_ERRORS, psutil.NoSuchProcess):
            driver_socket.close()
            os.close(read_descriptor)
            raise ChildProcessError("A worker process could not start; see above.") from None
        finally:
            worker_socket.close()
            os.close(write_descriptor)
        self._workers.add(worker)
        self._has_forked = True
        return worker

    def reap(self, worker: Worker) -> int:
        self._workers.remove(worker)
        try:
            return self._request(("reap", worker.pid))
        except (
            DISCONNECT_ERRORS
        ):  # The server was killed, and cannot kill the worker's process group.
            kill_worker(worker.pid)
            return -signal.SIGKILL
        finally:
            worker.channel.socket.close()
            worker.output.close()

    def _request(self, request: tuple[object, ...], *descriptors: int) -> int:
        try:
            _ = self.process
            self._channel.send(request)
            if descriptors:
                socket.send_fds(self._channel.socket, [b"."], descriptors)
            return self._channel.receive()
        except BaseException:  # A late response must not be read as that of the next request.
            self.disconnect()
            raise

    def disconnect(self) -> None:
        """The server then reaps its workers and exits."""
        self._is_disconnected = True
        with suppress(OSError):
            self._channel.socket.shutdown(socket.SHUT_RDWR)
        for worker in list(self._workers):
            kill_worker(worker.pid)

    def stop(self) -> None:
        self.disconnect()
        for worker in list(self._workers):
            self.reap(worker)
        # A server that has not sent its pid exits as soon as it starts.
        with self._channel.socket, suppress(*DISCONNECT_ERRORS, psutil.NoSuchProcess):
            if not self._has_forked and self.process.is_running():  # It may still be importing.
                kill_worker(self.process.pid)
            # Process.wait would also wait for its parent, which may not be the zygote, to reap it.
            while self.process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(SERVER_EXIT_POLL_SECONDS)
