"""What `_jvm` stands for. Programs reach into it mostly for Log4j, which is all that it has."""

from __future__ import annotations

import enum
import functools
import sys
import time
from typing import Any

from .rdd import unsupported

Level = enum.IntEnum("Level", "ALL TRACE DEBUG INFO WARN ERROR FATAL OFF")


class Logger:
    """Writes to standard error, in the layout that Spark gives Log4j."""

    def __init__(self, name: str, level: Level | None = None) -> None:
        self.name, self.level = name, level

    @staticmethod
    @functools.cache
    def getLogger(name: str) -> Logger:
        return Logger(name)

    @staticmethod
    def getRootLogger() -> Logger:
        return root

    def setLevel(self, level: Level) -> None:
        self.level = level

    def log(self, level: Level, message: object) -> None:
        if level >= (self.level or root.level or Level.ALL):
            moment = time.strftime("%y/%m/%d %H:%M:%S")
            print(f"{moment} {level.name} {self.name}: {message}", file=sys.stderr)

    trace = functools.partialmethod(log, Level.TRACE)
    debug = functools.partialmethod(log, Level.DEBUG)
    info = functools.partialmethod(log, Level.INFO)
    warn = functools.partialmethod(log, Level.WARN)
    error = functools.partialmethod(log, Level.ERROR)
    fatal = functools.partialmethod(log, Level.FATAL)


root = Logger("root", Level.INFO)

CLASSES = {
    "org.apache.log4j.Level": Level,
    "org.apache.log4j.Logger": Logger,
    "org.apache.log4j.LogManager": Logger,
}


class Package:
    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        path = self._prefix + name
        if path in CLASSES:
            return CLASSES[path]
        if any(known.startswith(f"{path}.") for known in CLASSES):
            return Package(f"{path}.")
        raise unsupported(f"`_jvm.{path}`", "there is no JVM")
