"""Table functions: classes with `eval`, and perhaps `analyze`, `terminate` and `cleanup`."""

from __future__ import annotations

import base64
import copy
import importlib
import inspect
import itertools
import json
import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark import cloudpickle

from . import values
from .arrow_data import ArrowData
from .call import Call, Mapping, Piece, batch_of, expect
from .channel import BATCH_ROWS

# The package `pyspark.sql` may have a function under this module's name.
udtf = importlib.import_module("pyspark.sql.udtf")
# PySpark 3.5 lacks this exception, and `except ()` catches nothing.
SKIP_REST_OF_TABLE: Any = getattr(udtf, "SkipRestOfInputTableException", ())


def analyze(call: Call) -> Mapping:
    """Takes one row of the constant arguments, and gives what `analyze` returns as JSON."""

    def run(batches: Iterator[Any]) -> Iterator[Any]:
        args = [
            udtf.AnalyzeArgument(
                dataType=data_type,
                value=values.reader(data_type)(column)[0],
                isTable=it["is_table"],
                isConstantExpression=it["is_constant"],
            )
            for it, data_type, column in zip(call.arguments, call.types, next(batches).columns)
        ]
        result = call.by_position(call.function.analyze)(*args)
        expect(result, udtf.AnalyzeResult, "an AnalyzeResult from `analyze`")
        is_partitioned = result.withSinglePartition or result.partitionBy
        answer = {
            "schema": result.schema.jsonValue(),
            "select": [
                f"{it.name} AS `{it.alias.replace('`', '``')}`" if it.alias else it.name
                for it in result.select
            ],
            "partition_by": [it.name for it in result.partitionBy] if is_partitioned else None,
            "order_by": [(it.name, not it.ascending, nulls_first(it)) for it in result.orderBy],
            "pickled": base64.b64encode(cloudpickle.dumps(result)).decode(),
        }
        yield batch_of([pa.array([json.dumps(answer)])])

    return run


def nulls_first(key: Any) -> bool:
    return bool(key.ascending if key.overrideNullsFirst is None else key.overrideNullsFirst)


def evaluate(call: Call, form: str, analysis: str | None) -> Mapping:
    analyzed = analysis and pickle.loads(base64.b64decode(analysis))
    takes_analysis = analyzed and len(inspect.getfullargspec(call.function).args) > 1

    def run(batches: Iterator[Any]) -> Iterator[Any]:
        results = BatchResults(call) if form == "arrow" else RowResults(call, form)
        for pieces in call.groups(batches):
            instance = call.function(*[copy.copy(analyzed)] if takes_analysis else [])
            try:
                try:
                    method = call.by_position(instance.eval)
                    for piece in pieces:
                        yield from results.of_piece(method, piece)
                except SKIP_REST_OF_TABLE:
                    pass
                if hasattr(instance, "terminate"):
                    yield from results.of_method(instance.terminate())
            finally:
                if hasattr(instance, "cleanup"):
                    instance.cleanup()
        yield from results.flush()

    return run


class Results:
    """Without a table argument, each row has the number of the input row that it was made from."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.keeps_input = not any(it["is_table"] for it in call.arguments)
        self.input_row = 0

    def of_piece(self, method: Any, piece: Piece) -> Iterator[Any]:
        raise NotImplementedError

    def of_method(self, returned: Any) -> Iterator[Any]:
        raise NotImplementedError

    def flush(self) -> Iterator[Any]:
        return iter(())


def items_of(returned: Any) -> Any:
    return () if returned is None else expect(returned, Iterable, "an iterable of rows")


class RowResults(Results):
    """`eval` takes one row, and yields rows."""

    def __init__(self, call: Call, form: str) -> None:
        super().__init__(call)
        self._readers = [values.reader(data_type) for data_type in call.types]
        self._writers = [
            values.writer(field.dataType, form, is_safe=call.is_safe) for field in call.returns
        ]
        self._rows: list[Any] = []
        self._input_rows: list[int] = []

    def of_piece(self, method: Any, piece: Piece) -> Iterator[Any]:
        columns = [read(piece.column(at)) for at, read in enumerate(self._readers)]
        rows = zip(*columns) if columns else itertools.repeat((), piece.stop - piece.start)
        for self.input_row, args in enumerate(rows, piece.start):
            yield from self.of_method(method(*args))
        # The numbers of input rows hold only until the next batch is asked for.
        if self.keeps_input:
            yield from self.flush()

    def of_method(self, returned: Any) -> Iterator[Any]:
        for row in items_of(returned):
            self._rows.append(self._checked(row))
            self._input_rows.append(self.input_row)
            if len(self._rows) > BATCH_ROWS:
                yield from self.flush()

    def flush(self) -> Iterator[Any]:
        if self._rows:
            columns = [write(it) for write, it in zip(self._writers, zip(*self._rows))]
            numbers = [pa.array(self._input_rows, pa.int32())] if self.keeps_input else []
            self._rows, self._input_rows = [], []
            yield batch_of(columns + numbers)

    def _checked(self, row: Any) -> tuple[Any, ...]:
        width = len(self._writers)
        if row is None:
            return (None,) * width
        if isinstance(row, dict):
            return tuple(row.get(name) for name in self.call.returns.names)
        if not isinstance(row, (tuple, list)):
            row = (row,)
        if len(row) != width:
            raise ValueError(
                f"[UDTF_RETURN_SCHEMA_MISMATCH] The schema has {width} columns, but a row with "
                f"{len(row)} was returned."
            )
        return tuple(row)


class BatchResults(Results):
    """`eval` takes arrays, and yields tables."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._data = ArrowData(call)

    def of_piece(self, method: Any, piece: Piece) -> Iterator[Any]:
        if not self.keeps_input:
            yield from self.of_method(method(*self._arguments(piece)))
            return
        # Only a call for one row tells which input row a result belongs to.
        for self.input_row in range(piece.start, piece.stop):
            row = Piece(piece.batch, self.input_row, self.input_row + 1)
            yield from self.of_method(method(*self._arguments(row)))

    def _arguments(self, piece: Piece) -> Iterator[Any]:
        for at, (described, data_type) in enumerate(zip(self.call.arguments, self.call.types)):
            convert = self._data.part_of_table if described["is_table"] else self._data.argument
            yield convert(piece.column(at), data_type)

    def of_method(self, returned: Any) -> Iterator[Any]:
        for table in items_of(returned):
            for batch in self._data.rows(table, is_group=False):
                number = pa.scalar(self.input_row, pa.int32())
                numbers = [pa.repeat(number, batch.num_rows)] if self.keeps_input else []
                yield batch_of(batch.columns + numbers)
