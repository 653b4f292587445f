"""Sends pickled objects over a socket between hdsbench's processes."""

import pickle
import socket
from typing import Any

# The errors that `send` and `receive` raise after the peer has closed the connection.
DISCONNECT_ERRORS = (EOFError, ConnectionError, pickle.UnpicklingError)


class Channel:
    """Streams its pickles, so that no copy of a large array inflates the peak memory.

    It never reads ahead, so `select` reports whether a message is pending.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection

    def send(self, message: object) -> None:
        pickle.dump(message, self, protocol=5)

    def receive(self) -> Any:
        return pickle.load(self)

    # The file interface that pickle uses.

    def write(self, chunk: bytes) -> None:
        self.socket.sendall(pickle.PickleBuffer(chunk).raw())

    def readinto(self, buffer: bytearray) -> int:
        unfilled = memoryview(buffer)
        while unfilled:
            if not (received_bytes := self.socket.recv_into(unfilled)):
                raise EOFError
            unfilled = unfilled[received_bytes:]
        return len(buffer)

    def read(self, size: int) -> bytes:
        self.readinto(buffer := bytearray(size))
        return bytes(buffer)

    def readline(self) -> bytes:
        raise pickle.UnpicklingError("pickle protocol 5 has no line-based opcodes")
