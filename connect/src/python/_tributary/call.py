"""What the server says of one call of a function."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Callable, NamedTuple

import pyarrow as pa
from pyspark.sql.types import _parse_datatype_json_value

from .values import arrow_type

# What a loaded call is: it turns one partition's batches of arguments into batches of results.
Mapping = Callable[[Iterator[Any]], Iterator[Any]]


class Piece(NamedTuple):
    """The rows of one group that lie in one batch."""

    batch: Any
    start: int
    stop: int

    def column(self, position: int) -> Any:
        return self.batch.column(position).slice(self.start, self.stop - self.start)


class Call:
    def __init__(self, description: dict[str, Any], function: Any, returns: Any) -> None:
        self.function = function
        self.returns = returns
        self.name: str = description["name"]
        self.arguments: list[dict[str, Any]] = description["arguments"]
        self.types = [_parse_datatype_json_value(it["type"]) for it in self.arguments]
        self.time_zone: str = description["time_zone"]
        self.is_safe: bool = description["converts_safely"]
        self.assigns_by_name: bool = description["assigns_by_name"]
        self._has_timestamps = any('"timestamp"' in it.json() for it in self.types)
        self._most_rows: int = description["most_rows"]
        self._names: list[str] = [it["name"] for it in self.arguments if it["name"] is not None]

    def in_session_zone(self, values: Any, data_type: Any) -> Any:
        """Timestamps are sent in UTC."""
        if self._has_timestamps and '"timestamp"' in data_type.json():
            return values.cast(arrow_type(data_type, self.time_zone))
        return values

    def by_position(self, function: Any) -> Any:
        """Wraps a function so that it takes the call's named arguments by position too."""
        names, count = self._names, len(self.arguments) - len(self._names)
        if not names:
            return function
        return lambda *args: function(*args[:count], **dict(zip(names, args[count:])))

    def limited(self, batches: Iterable[Any]) -> Iterator[Any]:
        """Cuts batches down to `spark.sql.execution.arrow.maxRecordsPerBatch`."""
        for batch in batches:
            if 0 < self._most_rows < batch.num_rows:
                starts = range(0, batch.num_rows, self._most_rows)
                yield from (batch.slice(start, self._most_rows) for start in starts)
            else:
                yield batch

    def groups(self, batches: Iterable[Any]) -> Iterator[Iterator[Piece]]:
        """If the rows are not in groups, they are all taken for one."""

        def numbered() -> Iterator[tuple[int, Piece]]:
            group = 0
            for batch in batches:
                starts = []
                if batch.num_columns > len(self.arguments):
                    flags = batch.column(len(self.arguments)).to_numpy(zero_copy_only=False)
                    starts = flags.nonzero()[0].tolist()
                for start, stop in zip([0, *starts], [*starts, batch.num_rows]):
                    if start < stop:
                        yield group, Piece(batch, start, stop)
                    if stop < batch.num_rows:
                        group += 1

        for _, pieces in itertools.groupby(numbered(), lambda it: it[0]):
            yield (piece for _, piece in pieces)


def batch_of(columns: Sequence[Any]) -> Any:
    return pa.RecordBatch.from_arrays(columns, [str(at) for at in range(len(columns))])


def expect(value: Any, kinds: Any, description: str) -> Any:
    if not isinstance(value, kinds):
        raise TypeError(
            f"[UDF_RETURN_TYPE] The function must return {description}, "
            f"but returned {type(value).__name__}."
        )
    return value


def matching_columns(given: Sequence[Any], wanted: Sequence[str], by_name: bool) -> list[int]:
    """The position among the returned columns of each column of the schema."""
    if not by_name or list(given) == list(wanted):
        if len(given) != len(wanted):
            raise ValueError(
                f"[RESULT_COLUMN_SCHEMA_MISMATCH] The schema has {len(wanted)} columns, but the "
                f"function returned {len(given)}."
            )
        return list(range(len(wanted)))
    missing, extra = set(wanted) - set(given), set(given) - set(wanted)
    if missing or extra:
        raise ValueError(
            "[RESULT_COLUMN_NAMES_MISMATCH] The returned columns do not match the schema. "
            f"Missing: {sorted(missing)}. Unexpected: {sorted(map(str, extra))}."
        )
    return [list(given).index(name) for name in wanted]
