"""The worker's end of the protocol that `worker.rs` describes."""

from __future__ import annotations

import enum
import os
import struct
import threading
from collections.abc import Iterator
from typing import Any

HEADER = struct.Struct("<BQ")
# Results are gathered into batches of about this size, and larger ones are cut down to it.
BATCH_ROWS = 8192
BATCH_BYTES = 4 << 20
# Each piece of a batch takes memory of its own, however few rows it has.
MOST_PIECES = 1024


class Kind(enum.IntEnum):
    LOAD = 0
    CODE = 1
    RUN = 2
    BATCH = 3
    LAST_BATCH = 4
    END = 5
    ABORT = 6
    NEED = 7
    DONE = 8
    ERROR = 9


class Aborted(BaseException):
    """The query needs no more rows. As with GeneratorExit, `except Exception` lets it pass."""


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._reader = os.fdopen(descriptor, "rb")
        self._writer = os.fdopen(descriptor, "wb", buffering=1 << 16, closefd=False)

    def receive(self) -> tuple[int, bytes]:
        header = self._reader.read(HEADER.size)
        if len(header) < HEADER.size:
            raise SystemExit
        kind, length = HEADER.unpack(header)
        return kind, self._reader.read(length)

    def send(self, kind: Kind, payload: Any = b"", *, flush: bool = True) -> None:
        self._writer.write(HEADER.pack(kind, len(payload)))
        self._writer.write(payload)
        if flush:
            self._writer.flush()


class Run:
    """One partition's way through a function."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._first = channel.receive()
        self._pieces: list[Any] = []
        self._rows = 0
        self._bytes = 0
        # A function may read its input on one thread while it gives results on another.
        self._sending = threading.RLock()

    def batches(self) -> Iterator[Any]:
        import pyarrow as pa

        kind, payload = self._first
        while kind in (Kind.BATCH, Kind.LAST_BATCH):
            yield pa.ipc.open_stream(payload).read_next_batch()
            if kind == Kind.LAST_BATCH:
                return
            self.reply(Kind.NEED)
            kind, payload = self._channel.receive()
        if kind == Kind.ABORT:
            raise Aborted

    def emit(self, batch: Any) -> None:
        with self._sending:
            self._pieces.append(batch)
            self._rows += batch.num_rows
            self._bytes += batch.get_total_buffer_size()
            is_full = self._rows > BATCH_ROWS or self._bytes >= BATCH_BYTES
            if is_full or len(self._pieces) >= MOST_PIECES:
                self._send_results(flush=True)

    def reply(self, kind: Kind) -> None:
        """Sends the results so far, and then the frame that gives the server its turn."""
        with self._sending:
            self._send_results(flush=False)
            self._channel.send(kind)

    def _send_results(self, *, flush: bool) -> None:
        import pyarrow as pa

        pieces, rows = self._pieces, self._rows
        self._pieces, self._rows, self._bytes = [], 0, 0
        if rows == 0:
            return
        if len(pieces) > 1:
            pieces = pa.Table.from_batches(pieces).combine_chunks().to_batches()
        for batch in pieces:
            step = max(1, batch.num_rows * BATCH_BYTES // max(batch.nbytes, BATCH_BYTES))
            for start in range(0, batch.num_rows, step):
                stream = pa.BufferOutputStream()
                with pa.ipc.new_stream(stream, batch.schema) as writer:
                    writer.write_batch(batch.slice(start, step))
                self._channel.send(Kind.BATCH, stream.getvalue(), flush=flush)
