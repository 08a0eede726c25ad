"""Runs a program as `python JOB.py` would, with its Spark sessions on the server that is given."""

from __future__ import annotations

import builtins
import json
import os
import signal
import sys
import threading
import time
import types
from typing import Any

# Ctrl-C reaches this process twice: from the terminal, and as `etl` passes on what it got.
ECHO_SECONDS = 0.5


def main() -> None:
    launch = json.loads(os.environ.pop("TRIBUTARY_LAUNCH"))
    del sys.argv[0]
    path = os.path.abspath(sys.argv[0])
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        interrupt_once_for_each_key_press()
    threading.Thread(target=end_with_parent, args=[os.getppid()], daemon=True).start()
    try:
        prepare(launch, path)
        run(path)
    except SystemExit:
        raise
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename.startswith("<_tributary.launcher"):
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1)


def interrupt_once_for_each_key_press() -> None:
    latest = -ECHO_SECONDS

    def interrupt(*_: object) -> None:
        nonlocal latest
        if time.monotonic() - latest >= ECHO_SECONDS:
            latest = time.monotonic()
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)


def end_with_parent(parent: int) -> None:
    """If `etl` is killed, the client would go on trying to reach it for minutes."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGKILL)


def import_client(*, is_remote: bool) -> None:
    os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"
    if not is_remote:
        # gRPC would send even a call to this machine, and its token, through a configured proxy.
        exempt = os.environ.get("no_grpc_proxy", os.environ.get("no_proxy"))
        os.environ["no_grpc_proxy"] = ",".join(filter(None, [exempt, "localhost,127.0.0.1"]))
    try:
        import pyspark.sql.connect.session  # noqa: F401
    except ImportError as error:
        sys.exit(
            f"error: a Python program needs PySpark's Connect client, which {sys.executable} "
            f"cannot import: {error}\n"
            f'help: run `{sys.executable} -m pip install "pyspark[connect]"`, or name another '
            "Python in PYSPARK_PYTHON"
        )


def prepare(launch: dict[str, Any], path: str) -> None:
    import_client(is_remote=launch["is_remote"])
    from . import call_sites, classic, eager, sessions

    sessions.configure(launch, path)
    classic.install()
    call_sites.install()
    eager.install()


def run(path: str) -> None:
    module = types.ModuleType("__main__")
    vars(module).update(__file__=path, __builtins__=builtins, __cached__=None)
    # The importer of this package lives in the old main module, which must not be collected.
    sys.modules["_tributary.bootstrap"] = sys.modules["__main__"]
    sys.modules["__main__"] = module
    with open(path, "rb") as file:
        source = file.read()
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
