"""Calls each kind of function in the way that PySpark documents for it."""

from __future__ import annotations

import inspect
import itertools
import pickle
from collections.abc import Iterable, Iterator
from typing import Any

from pyspark.sql.types import _parse_datatype_json_value

from . import table_functions, values
from .arrow_data import ArrowData
from .call import Call, Mapping, Piece, batch_of, expect


def load(description: dict[str, Any], code: bytes) -> Mapping:
    """The server has split the function's eval type into its `shape` and the `form` of its data."""
    shape, form = description["shape"], description["form"]
    if shape == "analyze":
        return table_functions.analyze(Call(description, pickle.loads(code), None))
    if shape == "table":
        returns = _parse_datatype_json_value(description["returns"])
        call = Call(description, pickle.loads(code), returns)
        return table_functions.evaluate(call, form, description["analysis"])
    call = Call(description, *pickle.loads(code))
    if form in ("objects", "cast_objects"):
        return row_by_row(call, form)
    data: Any
    if form == "pandas":
        from .pandas_data import PandasData

        data = PandasData(call)
    else:
        data = ArrowData(call)
    return lambda batches: SHAPES[shape](call, data, batches)


def row_by_row(call: Call, form: str) -> Mapping:
    function = call.by_position(call.function)
    readers = [values.reader(data_type) for data_type in call.types]
    write = values.writer(call.returns, form, is_safe=call.is_safe)

    def run(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            columns = [read(column) for read, column in zip(readers, batch.columns)]
            if columns:
                results = list(map(function, *columns))
            else:
                results = [function() for _ in range(batch.num_rows)]
            yield batch_of([write(results)])

    return run


def arguments(call: Call, data: Any, batch: Any) -> list[Any]:
    return list(map(data.argument, batch.columns, call.types))


def one_or_tuple(args: list[Any]) -> Any:
    return args[0] if len(args) == 1 else tuple(args)


def iterable(results: Any) -> Any:
    return expect(results, Iterable, "an iterator")


def scalar(call: Call, data: Any, batches: Iterator[Any]) -> Iterator[Any]:
    function = call.by_position(call.function)
    for batch in call.limited(batches):
        result = data.result(function(*arguments(call, data, batch)))
        if len(result) != batch.num_rows:
            raise ValueError(
                f"[RESULT_ROWS_MISMATCH] The function was given {batch.num_rows} rows, but "
                f"returned {len(result)}."
            )
        yield batch_of([result])


def scalar_iterator(call: Call, data: Any, batches: Iterator[Any]) -> Iterator[Any]:
    args = (one_or_tuple(arguments(call, data, batch)) for batch in call.limited(batches))
    for result in iterable(call.function(args)):
        yield batch_of([data.result(result)])


def aggregate(call: Call, data: Any, batches: Iterator[Any]) -> Iterator[Any]:
    return aggregate_with(call.by_position(call.function), call, data, batches)


def aggregate_iterator(call: Call, data: Any, batches: Iterator[Any]) -> Iterator[Any]:
    def function(*args: Any) -> Any:
        return call.function(iter([one_or_tuple(list(args))]))

    return aggregate_with(function, call, data, batches)


def aggregate_with(function: Any, call: Call, data: Any, batches: Iterator[Any]) -> Iterator[Any]:
    """Each row of a batch is a group, as a list of structs of the arguments."""
    for batch in batches:
        groups = batch.column(0)
        columns, offsets = groups.values.flatten(), groups.offsets.to_pylist()
        results = []
        for start, stop in zip(offsets, offsets[1:]):
            parts = [column.slice(start, stop - start) for column in columns]
            results.append(function(*map(data.group_argument, parts, call.types)))
        if results:
            yield batch_of([data.aggregates(results)])


def parts_of_table(call: Call, convert: Any, pieces: Iterable[Piece]) -> Iterator[Any]:
    for batch in call.limited(batch_of([it.column(len(call.types) - 1)]) for it in pieces):
        yield convert(batch.column(0), call.types[-1])


def partition(call: Call, data: Any, batches: Iterator[Any]) -> Iterator[Any]:
    for pieces in call.groups(batches):
        for result in iterable(call.function(parts_of_table(call, data.part_of_table, pieces))):
            yield from data.rows(result, is_group=False)


def key_if_wanted(call: Call, data: Any, tables: int) -> Any:
    """Gives the arguments that come before a group's tables: its key, or nothing."""
    if len(inspect.getfullargspec(call.function).args) <= tables:
        return lambda _: ()
    types = list(enumerate(call.types[:-1]))
    return lambda piece: (tuple(data.key(piece.column(at), it) for at, it in types),)


def group(call: Call, data: Any, batches: Iterator[Any]) -> Iterator[Any]:
    key_of = key_if_wanted(call, data, 1)
    for pieces in map(list, call.groups(batches)):
        result = call.function(*key_of(pieces[0]), data.group(pieces))
        yield from data.rows(result, is_group=True)


def group_iterator(call: Call, data: Any, batches: Iterator[Any]) -> Iterator[Any]:
    key_of = key_if_wanted(call, data, 1)
    for pieces in call.groups(batches):
        first = next(pieces)
        parts = parts_of_table(call, data.part_of_group, itertools.chain([first], pieces))
        for result in iterable(call.function(*key_of(first), parts)):
            yield from data.rows(result, is_group=True)


def cogroup(call: Call, data: Any, batches: Iterator[Any]) -> Iterator[Any]:
    """The table has the rows of both sides. Each is in the column of its side, beside a null."""
    key_of, schema = key_if_wanted(call, data, 2), call.types[-1]

    def side(pieces: list[Piece], name: str) -> Any:
        parts = [it.column(len(call.types) - 1).field(name).drop_null() for it in pieces]
        return data.table(parts, schema[name].dataType)

    for pieces in map(list, call.groups(batches)):
        result = call.function(*key_of(pieces[0]), side(pieces, "left"), side(pieces, "right"))
        yield from data.rows(result, is_group=True)


SHAPES = {
    it.__name__: it
    for it in (
        scalar,
        scalar_iterator,
        aggregate,
        aggregate_iterator,
        partition,
        group,
        group_iterator,
        cogroup,
    )
}
