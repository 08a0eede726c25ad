"""Tells the server which line of the program made each step of a plan."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from types import FrameType
from typing import Any

import pyspark
from pyspark.sql.connect import proto
from pyspark.sql.connect.plan import LogicalPlan

LIBRARY_FOLDERS = tuple(
    os.path.join(folder, "")
    for folder in [*pyspark.__path__, *map(sysconfig.get_path, ["stdlib", "purelib", "platlib"])]
)


def install() -> None:
    if "origin" not in proto.RelationCommon.DESCRIPTOR.fields_by_name:
        return
    initialize, create_relation = LogicalPlan.__init__, LogicalPlan._create_proto_relation

    def initialize_with_site(self: Any, *args: Any, **kwargs: Any) -> None:
        initialize(self, *args, **kwargs)
        self._call_site = call_site()

    def create_relation_with_site(self: Any) -> Any:
        relation = create_relation(self)
        if site := getattr(self, "_call_site", None):
            relation.common.origin.python_origin.call_site = site
        return relation

    LogicalPlan.__init__ = initialize_with_site
    LogicalPlan._create_proto_relation = create_relation_with_site


def call_site() -> str | None:
    frame: FrameType | None = sys._getframe(2)
    while frame:
        if path := own_file(frame.f_code.co_filename):
            return f"{path}:{frame.f_lineno}"
        frame = frame.f_back
    return None


@functools.cache
def own_file(name: str) -> str | None:
    """The absolute path of a file of the program's own, as opposed to one of a library."""
    path = os.path.abspath(name)
    is_library = path.startswith(LIBRARY_FOLDERS) and path != sys.modules["__main__"].__file__
    if name.startswith("<") or is_library:
        return None
    return path.encode(errors="replace").decode()
