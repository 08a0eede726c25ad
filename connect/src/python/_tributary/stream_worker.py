"""A process that runs a stream's `foreachBatch` or `foreach` function, as a client of its session."""

from __future__ import annotations

import json
import os
import signal
import sys
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from .channel import Channel, Kind
from .worker import (
    check_version,
    connect_to_server,
    flush_what_was_printed,
    report,
    set_task_context,
)


def main() -> None:
    channel = connect_to_server()
    call, code = json.loads(channel.receive()[1]), channel.receive()[1]
    # Unlike a column's function, this one prints where the server does, as a driver would.
    os.dup2(call["stdout"], 1)
    os.close(call["stdout"])
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    try:
        serve(channel, load(call, code))
    except BaseException as error:
        flush_what_was_printed()
        channel.send(Kind.ERROR, report(error))
        # An exit would run PySpark's handlers, which may end the session. The server kills us.
        signal.pause()


def serve(channel: Channel, run: Callable[[str, int], None]) -> None:
    while True:
        batch = json.loads(channel.receive()[1])
        run(batch["frame"], batch["number"])
        flush_what_was_printed()
        channel.send(Kind.DONE)


def load(call: dict[str, Any], code: bytes) -> Callable[[str, int], None]:
    check_version(call)
    session = join_session(call)
    from pyspark import TaskContext
    from pyspark.serializers import CloudPickleSerializer

    # The session must be active by now, since the function may refer to it or to its frames.
    function = CloudPickleSerializer().loads(code)

    def run(frame_id: str, number: int) -> None:
        frame = session._create_remote_dataframe(frame_id)
        if not call["takes_rows"]:
            function(frame, number)
            return
        set_task_context(0)
        TaskContext._getOrCreate()._localProperties["streaming.sql.batchId"] = str(number)
        # As in Spark, each batch gets a new copy of the writer.
        CloudPickleSerializer().loads(code)[0](0, frame.toLocalIterator())

    return run


def join_session(call: dict[str, Any]) -> Any:
    from . import launcher

    for name in ("SPARK_REMOTE", "SPARK_CONNECT_AUTHENTICATE_TOKEN"):
        os.environ.pop(name, None)
    launcher.import_client(is_remote=False)
    from pyspark.sql.connect.session import SparkSession

    from . import artifacts, call_sites, classic, sessions

    artifacts.install(call["artifacts"], call["environment"])
    user = f";user_id={quote(call['user'], safe='')}" if call["user"] else ""
    url = f"{call['url']}{user};session_id={call['session']}"
    session = SparkSession.builder.remote(url).create()
    # Without a user in its address, the client would take this process's.
    session.client._user_id = call["user"]
    session.release_session_on_close = False
    session.addTag(call["tag"])
    sessions.launch.update(url=call["url"], is_remote=False, conf=[], threads=os.cpu_count())
    sessions.conf["spark.app.name"] = call["application"]
    classic.install()
    call_sites.install()
    return session
