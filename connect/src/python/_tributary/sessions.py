"""Opens the program's sessions on the one server that it has been given."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

from pyspark.sql.connect.session import SparkSession

# These say where a program runs and what holds its tables, which is for `etl` to say.
PLACEMENT_KEYS = {
    "spark.master",
    "spark.remote",
    "spark.api.mode",
    "spark.sql.catalogImplementation",
}

launch: dict[str, Any] = {}
# All that has been configured: by `etl`, by the program's builders, and by its SparkConf.
conf: dict[str, str] = {}
# Each file that has been added, with the keyword that `addArtifacts` takes for its kind.
artifacts: list[tuple[str, str]] = []
# The folders and archives that the program imports its own modules from.
module_paths: list[str] = []


def configure(given: dict[str, Any], program: str) -> None:
    launch.update(given)
    conf.update({"spark.app.name": Path(program).stem, **dict(launch["conf"])})
    for path in map(os.path.abspath, launch["py_files"]):
        module_paths.append(os.path.dirname(path) if path.endswith(".py") else path)
        if launch["is_remote"]:
            artifacts.append((path, "pyfile"))
    module_paths.insert(0, os.path.dirname(os.path.realpath(program)))
    sys.path[:0] = module_paths


def get_or_create(options: dict[str, Any] | None = None) -> Any:
    with SparkSession._lock:
        session = SparkSession.getActiveSession() or SparkSession._default_session
        if session is None or session.is_stopped:
            return create(options)
        apply(session, remember(options))
        return session


def create(options: dict[str, Any] | None = None) -> Any:
    remember(options)
    session = SparkSession.builder.remote(launch["url"]).create()
    wanted = dict(conf)
    if not launch["is_remote"]:
        # Functions run on this machine, so they import the program's modules from where those are.
        key = "spark.executorEnv.PYTHONPATH"
        wanted[key] = os.pathsep.join(filter(None, [*module_paths, conf.get(key)]))
        # The server has been started with these.
        wanted = {key: value for key, value in wanted.items() if [key, value] not in launch["conf"]}
    apply(session, wanted)
    for path, kind in artifacts:
        session.addArtifacts(path, **{kind: True})
    return session


def remember(options: dict[str, Any] | None) -> dict[str, str]:
    given = {key: str(value) for key, value in (options or {}).items() if value is not None}
    conf.update(given)
    return given


def apply(session: Any, options: dict[str, str]) -> None:
    for key, value in options.items():
        if key in PLACEMENT_KEYS:
            continue
        try:
            session.conf.set(key, value)
        except Exception as error:
            # A running cluster cannot change its size, and Spark only warns of such keys too.
            if not launch["is_remote"] or "CANNOT_MODIFY" not in str(error):
                raise
            if key != "spark.app.name":
                print(f"warning: the cluster keeps its own value of {key}", file=sys.stderr)


def add_artifact(path: str, kind: str) -> None:
    if (path, kind) not in artifacts:
        get_or_create().addArtifacts(path, **{kind: True})
        artifacts.append((path, kind))


def stop() -> None:
    if session := SparkSession.getActiveSession() or SparkSession._default_session:
        session.stop()
