"""The small uses of RDDs that programs which work with DataFrames make.

An RDD's items are computed in the program's own process, as they are asked for. The exception is a
DataFrame's RDD that is made a DataFrame again after steps that look at one partition at a time.
Those steps run on the server as a function of batches, which keeps their lineage.
"""

from __future__ import annotations

import collections
import functools
import heapq
import itertools
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Callable, NoReturn

import pyarrow as pa
from pyspark.sql.connect import plan
from pyspark.sql.types import DataType, StructType

from . import sessions
from .values import arrow_type, conversions

Function = Callable[..., Any]
Step = Callable[[Iterator[Any]], Iterable[Any]]

# As in Spark, a schema is inferred from at most this many of the first items.
SAMPLE_ITEMS = 100


class Unsupported(NotImplementedError, AttributeError):
    """It is an AttributeError too, so that `hasattr` can ask what there is."""


def unsupported(feature: str, advice: str) -> Unsupported:
    return Unsupported(f"[UNSUPPORTED_FEATURE] Tributary does not support {feature}; {advice}.")


class RDD:
    # Type annotations say `RDD[Row]`.
    __class_getitem__: Any = classmethod(types.GenericAlias)

    def __init__(
        self,
        partitions: Sequence[Callable[[], Iterable[Any]]],
        frame: Any = None,
        step: Step = iter,
    ) -> None:
        """The items are those that `step` makes of each partition, which are `frame`'s if given."""
        self._partitions, self._frame, self._step = partitions, frame, step

    @staticmethod
    def of_frame(frame: Any) -> RDD:
        return RDD([frame.toLocalIterator], frame)

    @staticmethod
    def of_items(items: Sequence[Any], count: int) -> RDD:
        ends = [len(items) * number // count for number in range(count + 1)] if count else []
        parts = (items[start:stop] for start, stop in zip(ends, ends[1:]))
        return RDD([functools.partial(iter, part) for part in parts])

    def _own_partitions(self) -> list[Callable[[], Iterable[Any]]]:
        def items(partition: Callable[[], Iterable[Any]]) -> Iterable[Any]:
            return self._step(iter(partition()))

        return [functools.partial(items, partition) for partition in self._partitions]

    def _of_all(self, step: Step) -> RDD:
        return RDD([lambda: step(self.toLocalIterator())])

    # Steps that look at one partition at a time. Their functions may be pickled for a worker that
    # lacks this module, so they refer to nothing of it.

    def mapPartitions(self, f: Step, preservesPartitioning: bool = False) -> RDD:
        earlier = self._step
        return RDD(self._partitions, self._frame, lambda items: f(iter(earlier(items))))

    def map(self, f: Function, preservesPartitioning: bool = False) -> RDD:
        # Unlike the built-in `map`, a generator does not end quietly if `f` raises StopIteration.
        return self.mapPartitions(lambda items: (f(item) for item in items))

    def flatMap(self, f: Function, preservesPartitioning: bool = False) -> RDD:
        return self.mapPartitions(lambda items: (made for item in items for made in f(item)))

    def filter(self, f: Function) -> RDD:
        return self.mapPartitions(lambda items: (item for item in items if f(item)))

    def mapValues(self, f: Function) -> RDD:
        return self.map(lambda pair: (pair[0], f(pair[1])))

    def flatMapValues(self, f: Function) -> RDD:
        return self.flatMap(lambda pair: ((pair[0], value) for value in f(pair[1])))

    def keyBy(self, f: Function) -> RDD:
        return self.map(lambda item: (f(item), item))

    def keys(self) -> RDD:
        return self.map(lambda pair: pair[0])

    def values(self) -> RDD:
        return self.map(lambda pair: pair[1])

    def glom(self) -> RDD:
        return self.mapPartitions(lambda items: [list(items)])

    # Steps that look at all items.

    def union(self, other: RDD) -> RDD:
        return RDD(self._own_partitions() + other._own_partitions())

    __add__ = union

    def distinct(self, numPartitions: int | None = None) -> RDD:
        return self._of_all(dict.fromkeys)

    def zipWithIndex(self) -> RDD:
        return self._of_all(lambda items: zip(items, itertools.count()))

    def sortBy(
        self, keyfunc: Function, ascending: bool = True, numPartitions: int | None = None
    ) -> RDD:
        return self._of_all(lambda items: sorted(items, key=keyfunc, reverse=not ascending))

    def sortByKey(self, ascending: bool = True, numPartitions: int | None = None) -> RDD:
        return self.sortBy(lambda pair: pair[0], ascending)

    def reduceByKey(self, func: Function, numPartitions: int | None = None) -> RDD:
        def reduce(pairs: Iterator[Any]) -> Iterable[Any]:
            totals: dict[Any, Any] = {}
            for key, value in pairs:
                totals[key] = func(totals[key], value) if key in totals else value
            return totals.items()

        return self._of_all(reduce)

    def groupByKey(self, numPartitions: int | None = None) -> RDD:
        return self.mapValues(lambda value: [value]).reduceByKey(list.__iadd__)

    def cache(self) -> RDD:
        """Keeps a DataFrame's rows on the server, and any other items in this process."""

        def kept(partition: Callable[[], Iterable[Any]]) -> Callable[[], Iterable[Any]]:
            return functools.cache(lambda: list(partition()))

        if self._frame is None:
            self._partitions, self._step = list(map(kept, self._own_partitions())), iter
        else:
            self._frame.cache()
        return self

    def persist(self, storageLevel: Any = None) -> RDD:
        return self.cache()

    def unpersist(self, blocking: bool = False) -> RDD:
        return self

    # Actions.

    def getNumPartitions(self) -> int:
        last_step = self._frame._plan if self._frame is not None else None
        if isinstance(last_step, (plan.Repartition, plan.RepartitionByExpression)):
            given = vars(last_step)
            return int(given.get("_num_partitions") or given.get("num_partitions") or 1)
        return len(self._partitions)

    def toLocalIterator(self, prefetchPartitions: bool = False) -> Iterator[Any]:
        return (item for partition in self._own_partitions() for item in partition())

    def collect(self) -> list[Any]:
        return list(self.toLocalIterator())

    def collectAsMap(self) -> dict[Any, Any]:
        return dict(self.toLocalIterator())

    def take(self, num: int) -> list[Any]:
        if self._frame is not None and self._step is iter:
            return list(self._frame.take(num))
        return list(itertools.islice(self.toLocalIterator(), num))

    def takeOrdered(self, num: int, key: Any = None) -> list[Any]:
        return heapq.nsmallest(num, self.toLocalIterator(), key)

    def top(self, num: int, key: Any = None) -> list[Any]:
        return heapq.nlargest(num, self.toLocalIterator(), key)

    def first(self) -> Any:
        for item in self.take(1):
            return item
        raise ValueError("RDD is empty")

    def isEmpty(self) -> bool:
        return not self.take(1)

    def count(self) -> int:
        if self._frame is not None and self._step is iter:
            return int(self._frame.count())
        return sum(1 for _ in self.toLocalIterator())

    def countByValue(self) -> dict[Any, int]:
        return collections.defaultdict(int, collections.Counter(self.toLocalIterator()))

    def countByKey(self) -> dict[Any, int]:
        return self.keys().countByValue()

    def reduce(self, f: Function) -> Any:
        items = self.toLocalIterator()
        for first in items:
            return functools.reduce(f, items, first)
        raise ValueError("Can not reduce() empty RDD")

    def sum(self) -> Any:
        return sum(self.toLocalIterator())

    def min(self, key: Any = None) -> Any:
        return min(self.toLocalIterator(), key=key)

    def max(self, key: Any = None) -> Any:
        return max(self.toLocalIterator(), key=key)

    def foreach(self, f: Function) -> None:
        for item in self.toLocalIterator():
            f(item)

    def foreachPartition(self, f: Function) -> None:
        for partition in self._own_partitions():
            # As in Spark, `f` may be a generator, which does its work only when it is read.
            collections.deque(f(iter(partition())) or (), maxlen=0)

    def toDF(self, schema: Any = None, sampleRatio: float | None = None) -> Any:
        session = sessions.get_or_create() if self._frame is None else self._frame.sparkSession
        return self.frame_in(session, schema)

    def frame_in(self, session: Any, schema: Any) -> Any:
        if self._frame is None:
            return session.createDataFrame(self.collect(), schema)
        is_declared = isinstance(schema, (DataType, str))
        sample = [] if is_declared else self.take(SAMPLE_ITEMS)
        wanted = session.createDataFrame(sample, schema).schema
        step = batch_step(self._step, self._frame.schema, wanted)
        return self._frame.mapInArrow(step, wanted)

    def __reduce__(self) -> NoReturn:
        raise unsupported("an RDD inside a function", "Spark refuses this too")

    def __getattr__(self, name: str) -> NoReturn:
        raise unsupported(f"`RDD.{name}`", "use the DataFrame API")


def batch_step(step: Step, given: StructType, wanted: StructType) -> Step:
    """Makes a function for `mapInArrow` of one that turns rows into items."""
    to_rows = conversions().ArrowTableToRowsConversion
    to_arrow = conversions().LocalDataToArrowConversion
    row_type = arrow_type(wanted)
    is_one_column = len(wanted) == 1

    def rdd(batches: Iterator[Any]) -> Iterator[Any]:
        convert = to_arrow._create_converter(wanted)

        def row(item: Any) -> Any:
            is_row = isinstance(item, (tuple, list, dict)) or hasattr(item, "__dict__")
            if is_one_column and not is_row:
                item = (item,)
            return convert(tuple(item) if isinstance(item, list) else item)

        tables = (pa.Table.from_batches([batch]) for batch in batches)
        items = iter(step(it for table in tables for it in to_rows.convert(table, given)))
        while rows := [row(item) for item in itertools.islice(items, 4096)]:
            yield pa.RecordBatch.from_struct_array(pa.array(rows, row_type))

    return rdd
