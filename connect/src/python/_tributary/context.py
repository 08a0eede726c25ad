"""`SparkContext` and `SQLContext`, as far as programs that work with DataFrames use them."""

from __future__ import annotations

import atexit
import getpass
import operator
import os
import shutil
import sys
import tempfile
import threading
import time
import types
import uuid
from collections.abc import Iterable
from typing import Any, ClassVar, NoReturn

import pyspark

from . import jvm, sessions
from .rdd import RDD, unsupported


class Broadcast:
    def __init__(self, value: Any) -> None:
        self.value = value

    def unpersist(self, blocking: bool = False) -> None:
        """The value travels with each function that uses it, so there are no copies to delete."""

    destroy = unpersist

    def __reduce__(self) -> Any:
        # A worker, which may be one of Spark's, does not have this class.
        return types.SimpleNamespace, (), {"value": self.value}


class Accumulator:
    def __init__(self, value: Any, param: Any) -> None:
        self.value = value
        self._add = param.addInPlace if param else operator.add

    def add(self, term: Any) -> None:
        self.value = self._add(self.value, term)

    def __iadd__(self, term: Any) -> Accumulator:
        self.add(term)
        return self

    def __str__(self) -> str:
        return str(self.value)

    def __reduce__(self) -> NoReturn:
        raise unsupported("an accumulator in a function of a DataFrame", "use `DataFrame.observe`")


class JavaContext:
    """Programs reach into `_jsc` mostly to configure storage."""

    def hadoopConfiguration(self) -> JavaContext:
        return self

    def set(self, key: str, value: str) -> None:
        sessions.get_or_create({f"spark.hadoop.{key}": value})

    def get(self, key: str, default: str | None = None) -> str | None:
        return sessions.conf.get(f"spark.hadoop.{key}", default)

    def __getattr__(self, name: str) -> NoReturn:
        raise unsupported(f"`_jsc.{name}`", "there is no JVM")


class NoJvm:
    """PySpark asks the class for its JVM, and must find none. A program asks the instance."""

    def __get__(self, instance: Any, owner: Any) -> jvm.Package | None:
        return None if instance is None else jvm.Package()


class SparkContext:
    # PySpark's own code looks at these four to find out that there is no classic Spark.
    _active_spark_context = None
    _gateway = None
    _jvm = NoJvm()
    _lock = threading.RLock()

    _instance: ClassVar[SparkContext | None] = None
    _jsc = JavaContext()
    uiWebUrl = None

    def __init__(
        self,
        master: str | None = None,
        appName: str | None = None,
        sparkHome: str | None = None,
        pyFiles: Iterable[str] | None = None,
        environment: dict[str, str] | None = None,
        batchSize: int = 0,
        serializer: Any = None,
        conf: Any = None,
    ) -> None:
        options = dict(conf.getAll()) if conf else {}
        options.update({f"spark.executorEnv.{k}": v for k, v in (environment or {}).items()})
        named = {"spark.master": master, "spark.app.name": appName}
        sessions.get_or_create({**options, **{k: v for k, v in named.items() if v}})
        self.startTime = int(time.time() * 1000)
        self.applicationId = f"local-{uuid.uuid4().hex}"
        self.defaultParallelism: int = sessions.launch["threads"]
        self.defaultMinPartitions = min(self.defaultParallelism, 2)
        self.pythonVer = f"{sys.version_info.major}.{sys.version_info.minor}"
        self._properties: dict[str, str | None] = {}
        self._checkpoint_folder: str | None = None
        SparkContext._instance = self
        for path in pyFiles or []:
            self.addPyFile(path)

    @classmethod
    def getOrCreate(cls, conf: Any = None) -> SparkContext:
        return cls._instance or cls(conf=conf)

    @classmethod
    def setSystemProperty(cls, key: str, value: str) -> None:
        if key.startswith("spark."):
            sessions.remember({key: value})

    @property
    def appName(self) -> str:
        return sessions.conf["spark.app.name"]

    @property
    def master(self) -> str:
        return sessions.conf.get("spark.master", "local[*]")

    @property
    def version(self) -> Any:
        return sessions.get_or_create().version

    def getConf(self) -> Any:
        known = {"spark.master": self.master, "spark.app.id": self.applicationId, **sessions.conf}
        return pyspark.SparkConf().setAll(list(known.items()))

    _conf = property(getConf)

    def sparkUser(self) -> str:
        return getpass.getuser()

    def stop(self) -> None:
        SparkContext._instance = None
        sessions.stop()

    def __enter__(self) -> SparkContext:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def setLogLevel(self, logLevel: str) -> None:
        jvm.root.setLevel(jvm.Level[logLevel.upper()])

    def setCheckpointDir(self, dirName: str) -> None:
        self._checkpoint_folder = dirName

    def getCheckpointDir(self) -> str | None:
        return self._checkpoint_folder

    def setLocalProperty(self, key: str, value: str | None) -> None:
        self._properties[key] = value

    def getLocalProperty(self, key: str) -> str | None:
        return self._properties.get(key)

    def setJobDescription(self, value: str) -> None:
        self.setLocalProperty("spark.job.description", value)

    def setJobGroup(self, groupId: str, description: str, interruptOnCancel: bool = False) -> None:
        self.setLocalProperty("spark.jobGroup.id", groupId)
        self.setJobDescription(description)

    def cancelAllJobs(self) -> None:
        sessions.get_or_create().interruptAll()

    def broadcast(self, value: Any) -> Broadcast:
        return Broadcast(value)

    def accumulator(self, value: Any, accum_param: Any = None) -> Accumulator:
        return Accumulator(value, accum_param)

    def addPyFile(self, path: str) -> None:
        path = local_path(path)
        sessions.add_artifact(path, "pyfile")
        sys.path.insert(1, os.path.dirname(path) if path.endswith(".py") else path)

    def addFile(self, path: str, recursive: bool = False) -> None:
        path = local_path(path)
        sessions.add_artifact(path, "file")
        # The client-only package of PySpark has no SparkFiles.
        if files := getattr(pyspark, "SparkFiles", None):
            if files._root_directory is None:
                files._root_directory, files._is_running_on_worker = tempfile.mkdtemp(), True
                atexit.register(shutil.rmtree, files._root_directory, ignore_errors=True)
            shutil.copy(path, files._root_directory)

    def addArchive(self, path: str) -> None:
        sessions.add_artifact(path, "archive")

    def parallelize(self, c: Iterable[Any], numSlices: int | None = None) -> RDD:
        return RDD.of_items(list(c), numSlices or self.defaultParallelism)

    def emptyRDD(self) -> RDD:
        return RDD.of_items([], 0)

    def range(
        self, start: int, end: int | None = None, step: int = 1, numSlices: int | None = None
    ) -> RDD:
        numbers = range(0, start, step) if end is None else range(start, end, step)
        return RDD.of_items(numbers, numSlices or self.defaultParallelism)

    def textFile(
        self, name: str, minPartitions: int | None = None, use_unicode: bool = True
    ) -> RDD:
        lines = RDD.of_frame(sessions.get_or_create().read.text(name.split(",")))
        return lines.map(lambda row: row[0] if use_unicode else row[0].encode())

    def __repr__(self) -> str:
        return f"<SparkContext master={self.master} appName={self.appName}>"

    def __reduce__(self) -> NoReturn:
        raise unsupported("a SparkContext inside a function", "Spark refuses this too")

    def __getattr__(self, name: str) -> NoReturn:
        raise unsupported(f"`SparkContext.{name}`", "use the SparkSession")


def local_path(path: str) -> str:
    if "://" in path and not path.startswith("file://"):
        raise unsupported("adding a file by its URL", "download it first")
    return os.path.abspath(path.removeprefix("file://"))


class SQLContext:
    """What is not defined here is the session's, such as `sql`, `read` and `createDataFrame`."""

    def __init__(self, sparkContext: Any = None, sparkSession: Any = None) -> None:
        self.sparkSession = sparkSession or sessions.get_or_create()

    @classmethod
    def getOrCreate(cls, sc: Any = None) -> SQLContext:
        return cls(sc)

    def newSession(self) -> SQLContext:
        return type(self)(sparkSession=sessions.create())

    def setConf(self, key: str, value: Any) -> None:
        self.conf.set(key, value)

    def getConf(self, key: str, *default: Any, **named: Any) -> Any:
        return self.conf.get(key, *default, *named.values())

    def registerFunction(self, name: str, f: Any, returnType: Any = None) -> Any:
        return self.udf.register(name, f, returnType)

    def registerDataFrameAsTable(self, df: Any, tableName: str) -> None:
        df.createOrReplaceTempView(tableName)

    def dropTempTable(self, tableName: str) -> None:
        self.catalog.dropTempView(tableName)

    def tables(self, dbName: str | None = None) -> Any:
        if dbName is None:
            return self.sql("SHOW TABLES")
        return self.sql(f"SHOW TABLES IN `{dbName.replace('`', '``')}`")

    def tableNames(self, dbName: str | None = None) -> list[str]:
        return [row.tableName for row in self.tables(dbName).collect()]

    def __getattr__(self, name: str) -> Any:
        of_catalog = ("cacheTable", "uncacheTable", "clearCache", "refreshTable")
        if name == "createExternalTable":
            return self.sparkSession.catalog.createTable
        return getattr(self.sparkSession.catalog if name in of_catalog else self.sparkSession, name)


class HiveContext(SQLContext):
    pass
