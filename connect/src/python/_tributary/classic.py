"""Puts our stand-ins for the parts of classic Spark where programs look for those."""

from __future__ import annotations

import json
import sys
import types
from typing import Any

import pyspark
import pyspark.sql
from pyspark.sql.connect import plan, proto
from pyspark.sql.connect.column import Column
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.functions import col, struct, to_json
from pyspark.sql.connect.readwriter import DataFrameReader
from pyspark.sql.connect.session import SparkSession
from pyspark.sql.connect.types import UnparsedDataType, pyspark_types_to_proto_types
from pyspark.sql.types import StructType

from . import sessions
from .context import HiveContext, SparkContext, SQLContext
from .rdd import RDD

# In PySpark 3.5, `import *` from this module also gives the classes that it has itself imported.
STAR_IMPORTED = "pyspark.sql.functions"


def install() -> None:
    classic_session = pyspark.sql.SparkSession
    classic_session.Builder.getOrCreate = lambda self: sessions.get_or_create(self._options)
    classic_session.Builder.create = lambda self: sessions.create(self._options)
    classic_session.__new__ = staticmethod(lambda *_, **__: sessions.get_or_create())
    for name in ("sparkContext", "_sc"):
        setattr(SparkSession, name, property(lambda _: SparkContext.getOrCreate()))
    SparkSession._jsc = property(lambda self: self.sparkContext._jsc)
    SparkSession._jvm = property(lambda self: self.sparkContext._jvm)
    SparkSession.newSession = lambda _: sessions.create()
    DataFrame.rdd = property(RDD.of_frame)
    DataFrame.sql_ctx = property(lambda self: SQLContext(sparkSession=self.sparkSession))
    DataFrame.toJSON = json_rows
    if pyspark.__version__.startswith("3."):
        DataFrame.foreach = lambda self, f: self.rdd.foreach(f)
        DataFrame.foreachPartition = lambda self, f: self.rdd.foreachPartition(f)
    accept_rdds()
    count_as_classic(SparkSession, "pyspark.sql.session")
    count_as_classic(DataFrame, "pyspark.sql.dataframe")
    count_as_classic(Column, "pyspark.sql.column")
    publish(SparkContext, "pyspark", "pyspark.context", "pyspark.core.context", STAR_IMPORTED)
    publish(RDD, "pyspark", "pyspark.rdd")
    for context in (SQLContext, HiveContext):
        publish(context, "pyspark", "pyspark.sql", "pyspark.sql.context")


def publish(stand_in: type, *modules: str) -> None:
    """The client-only package of PySpark lacks some of these modules, which are then made."""
    for name in modules:
        setattr(sys.modules.setdefault(name, types.ModuleType(name)), stand_in.__name__, stand_in)


def count_as_classic(connect_class: type, module: str) -> None:
    """Makes `isinstance` take the client's objects for those of the classic class of that name."""
    name = connect_class.__name__
    classic_class = getattr(pyspark.sql, name)
    if issubclass(connect_class, classic_class):
        return

    class Either(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, (connect_class, classic_class))

    stand_in = Either(name, (classic_class,), {"__module__": module})
    publish(stand_in, "pyspark.sql", module, STAR_IMPORTED)


def json_rows(frame: Any, use_unicode: bool = True) -> RDD:
    texts = RDD.of_frame(frame.select(to_json(struct(col("*")))))
    return texts.map(lambda row: row[0] if use_unicode else row[0].encode())


def accept_rdds() -> None:
    create = SparkSession.createDataFrame

    def create_frame(self: Any, data: Any, schema: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(data, RDD):
            return data.frame_in(self, schema)
        return create(self, data, schema, *args, **kwargs)

    SparkSession.createDataFrame = create_frame
    DataFrameReader.json = parsing_rdds(DataFrameReader.json, proto.Parse.PARSE_FORMAT_JSON)
    DataFrameReader.csv = parsing_rdds(DataFrameReader.csv, proto.Parse.PARSE_FORMAT_CSV)


def parsing_rdds(read: Any, text_format: int) -> Any:
    def read_or_parse(self: Any, path: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(path, RDD):
            return read(self, path, *args, **options)
        # The method itself stores its arguments in the reader, and reads nothing yet.
        session = read(self, [], *args, **options).sparkSession
        texts = path.map(lambda it: (it.decode() if isinstance(it, bytes) else str(it),))
        lines = texts.frame_in(session, "value string")
        # In PySpark 3.5 a frame is not given its plan by its constructor.
        make = getattr(DataFrame, "withPlan", DataFrame)
        return make(Parse(lines._plan, text_format, self._schema, self._options), session)

    return read_or_parse


class Parse(plan.LogicalPlan):  # type: ignore[misc]
    """Reads a frame of lines as JSON or CSV. Most versions of the client lack this step."""

    def __init__(self, lines: Any, text_format: int, schema: str, options: dict[str, str]) -> None:
        super().__init__(lines)
        self.text_format, self.schema, self.options = text_format, schema, dict(options)

    def plan(self, session: Any) -> Any:
        relation = self._create_proto_relation()
        relation.parse.input.CopyFrom(self._child.plan(session))
        relation.parse.format = self.text_format
        relation.parse.options.update(self.options)
        if self.schema:
            schema = UnparsedDataType(self.schema)
            if self.schema.startswith("{"):
                schema = StructType.fromJson(json.loads(self.schema))
            relation.parse.schema.CopyFrom(pyspark_types_to_proto_types(schema))
        return relation
