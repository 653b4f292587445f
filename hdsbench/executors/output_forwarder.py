"""Forwards a worker's output to standard error, up to a limit for each job."""

import codecs
import os
import sys
from contextlib import suppress

from hdsbench.formatting import MB, format_bytes

LIMIT_BYTES = MB
# The tail of truncated output is forwarded too, since it holds the report of a crash.
TAIL_BYTES = 8_000
_CHUNK_BYTES = 2**20


class OutputForwarder:
    """The read end of the pipe that is a worker's standard output and standard error."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor, self.is_open = descriptor, True
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._received_bytes, self._tail = 0, b""

    def fileno(self) -> int:
        return self._descriptor

    def forward_chunk(self) -> None:
        """Forward the output that is available, without blocking."""
        with suppress(BlockingIOError):
            chunk = os.read(self._descriptor, _CHUNK_BYTES)
            remaining_bytes = max(LIMIT_BYTES - self._received_bytes, 0)
            self._write_chunk(chunk[:remaining_bytes])
            self._tail = (self._tail + chunk[remaining_bytes:])[-TAIL_BYTES:]
            self._received_bytes += len(chunk)
            self.is_open = bool(chunk)

    def flush_job_output(self) -> None:
        """Forward the tail of the current job's output, and reset the limit for the next job."""
        self.forward_chunk()
        if (dropped_bytes := self._received_bytes - LIMIT_BYTES - len(self._tail)) > 0:
            notice = f"\n[{format_bytes(dropped_bytes)} of this pair's output omitted]\n"
            self._write_chunk(notice.encode())
        self._write_chunk(self._tail)
        self._received_bytes, self._tail = 0, b""
        sys.stderr.flush()

    def close(self) -> None:
        self.flush_job_output()
        os.close(self._descriptor)

    def _write_chunk(self, chunk: bytes) -> None:
        if chunk:
            sys.stderr.write(self._decoder.decode(chunk))
