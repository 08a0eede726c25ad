"""Resolves a frame when it is made, as classic Spark does, wherever a program could tell.

A Connect client resolves nothing until an action. That would break the usual `try: spark.read...`,
and a frame would not keep the files that were there when it was read. Each resolution sends the
frame's whole plan, so the other steps are resolved only where the program may expect their errors.
"""

from __future__ import annotations

import ast
import functools
import sys
from collections.abc import Callable
from typing import Any

from pyspark.errors import PySparkAttributeError
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.group import GroupedData
from pyspark.sql.connect.readwriter import DataFrameReader
from pyspark.sql.connect.session import SparkSession

from .call_sites import own_file

READS = "csv jdbc json load orc parquet table text xml"
STEPS = "agg filter join orderBy select selectExpr sort toDF union unionByName where withColumn"

# Is given the object whose method was called, the result, and the arguments.
Check = Callable[[Any, Any, tuple[Any, ...]], object]


def install() -> None:
    for name in READS.split():
        check_calls(DataFrameReader, name, resolve, everywhere=True)
    check_calls(SparkSession, "table", resolve, everywhere=True)
    for name in STEPS.split():
        check_calls(DataFrame, name, resolve)
    check_calls(GroupedData, "agg", resolve)
    check_calls(DataFrame, "__getitem__", resolve_item)
    check_calls(DataFrame, "__getattr__", check_attribute)


def check_calls(owner: type, name: str, check: Check, everywhere: bool = False) -> None:
    """PySpark's own calls of the method are left alone."""
    if not (method := getattr(owner, name, None)):
        return

    @functools.wraps(method)
    def checked(self: Any, *args: Any, **kwargs: Any) -> Any:
        result, caller = method(self, *args, **kwargs), sys._getframe(1)
        path = own_file(caller.f_code.co_filename)
        if path and (everywhere or caller.f_lineno in lines_that_expect_errors(path)):
            check(self, result, args)
        return result

    setattr(owner, name, checked)


def resolve(_owner: Any, frame: Any, _args: tuple[Any, ...]) -> object:
    return frame.schema


def resolve_item(frame: Any, item: Any, _args: tuple[Any, ...]) -> object:
    return (item if isinstance(item, DataFrame) else frame.select(item)).schema


def check_attribute(frame: Any, _column: Any, args: tuple[Any, ...]) -> None:
    if args[0] not in frame.columns:
        raise PySparkAttributeError(f"the DataFrame has no column or attribute `{args[0]}`")


@functools.cache
def lines_that_expect_errors(path: str) -> frozenset[int]:
    """Those in a `try` that has an `except`, and those that call `hasattr` or `getattr`."""
    try:
        with open(path, "rb") as file:
            tree = ast.parse(file.read())
    except (OSError, SyntaxError):
        return frozenset()
    spans: list[tuple[ast.stmt | ast.expr, ast.stmt | ast.expr]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Try) and node.handlers:
            spans.append((node.body[0], node.body[-1]))
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("getattr", "hasattr"):
            spans.append((node, node))
    ranges = (range(first.lineno, (last.end_lineno or last.lineno) + 1) for first, last in spans)
    return frozenset(line for lines in ranges for line in lines)
