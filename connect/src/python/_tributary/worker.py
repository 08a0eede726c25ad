"""A process that runs users' functions for the server, one partition at a time."""

from __future__ import annotations

import fcntl
import json
import os
import signal
import sys
import traceback
from typing import Any

from .channel import Aborted, Channel, Kind, Run


def main() -> None:
    channel = connect_to_server()
    sent: dict[int, tuple[dict[str, Any], bytes]] = {}
    loaded: dict[int, Any] = {}
    while True:
        kind, payload = channel.receive()
        message = json.loads(payload)
        if kind == Kind.LOAD:
            sent[message["id"]] = message["call"], channel.receive()[1]
            continue
        for key in message["forget"]:
            sent.pop(key, None)
            loaded.pop(key, None)
        run = Run(channel)
        try:
            if (key := message["id"]) not in loaded:
                loaded[key] = load(*sent[key])
            set_task_context(message["partition"])
            for batch in loaded[key](run.batches()):
                run.emit(batch)
            flush_what_was_printed()
            run.reply(Kind.DONE)
        except Aborted:
            channel.send(Kind.DONE)
        except BaseException as error:
            flush_what_was_printed()
            channel.send(Kind.ERROR, report(error))


def connect_to_server() -> Channel:
    channel = Channel(os.dup(1))
    os.dup2(2, 1)
    end_with_server(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return channel


def end_with_server(pipe: int) -> None:
    """Has the system end this process group when the server's end of the pipe closes.

    A thread that watched the pipe could not run while a function holds the interpreter's lock.
    """
    if sys.platform != "linux":
        # Only on Linux does this signal end a process by default.
        signal.signal(signal.SIGIO, lambda *_: os.killpg(0, signal.SIGKILL))
    fcntl.fcntl(pipe, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
    os.set_blocking(pipe, False)
    try:
        os.read(pipe, 1)
    except BlockingIOError:
        return
    sys.exit("the server has ended")


def check_version(call: dict[str, Any]) -> None:
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    if call["python_version"] != version:
        raise RuntimeError(
            f"[PYTHON_VERSION_MISMATCH] The client runs Python {call['python_version']}, but the "
            f"server runs functions in Python {version} ({sys.executable}). Start the server with "
            "PYSPARK_PYTHON set to the client's version."
        )


def load(call: dict[str, Any], code: bytes) -> Any:
    check_version(call)
    # These import PySpark and PyArrow, whose absence is to be reported like any other error.
    from . import artifacts, functions

    artifacts.install(call["artifacts"], call["environment"])
    return functions.load(call, code)


def set_task_context(partition: int) -> None:
    from pyspark import TaskContext

    context = TaskContext._getOrCreate()
    context._partitionId = context._taskAttemptId = partition
    context._stageId = context._attemptNumber = 0
    context._cpus, context._localProperties, context._resources = 1, {}, {}


def flush_what_was_printed() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except (OSError, ValueError):
            pass


def report(error: BaseException) -> bytes:
    """The exception's type on a line of its own, and then its traceback without our own frames."""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [it for it in summary.stack if not it.filename.startswith("<_tributary")]
    text = f"{type(error).__name__}\n{''.join(summary.format())}"
    return text.encode(errors="backslashreplace")
