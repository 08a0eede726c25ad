"""Arguments and results in the forms of PyArrow. `pandas_data` has the same for pandas."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql.types import StructType

from .call import Call, Piece, batch_of, expect, matching_columns
from .values import arrow_type, whole


def cast(values: Any, target: Any) -> Any:
    # The copy is needed since the function may use its buffers again before this result is sent.
    values = pa.concat_arrays([whole(values)])
    return values if values.type == target else values.cast(target)


class ArrowData:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._target = arrow_type(call.returns)

    def argument(self, values: Any, data_type: Any) -> Any:
        return self._call.in_session_zone(values, data_type)

    group_argument = argument

    def key(self, values: Any, data_type: Any) -> Any:
        return self.argument(values.slice(0, 1), data_type)[0]

    def part_of_table(self, rows: Any, schema: StructType) -> Any:
        return pa.RecordBatch.from_struct_array(self.argument(rows, schema))

    part_of_group = part_of_table

    def table(self, parts: Sequence[Any], schema: StructType) -> Any:
        return pa.Table.from_batches([self.part_of_table(rows, schema) for rows in parts])

    def group(self, pieces: Sequence[Piece]) -> Any:
        position = len(self._call.types) - 1
        return self.table([it.column(position) for it in pieces], self._call.types[position])

    def result(self, values: Any) -> Any:
        values = expect(values, (pa.Array, pa.ChunkedArray), "a pyarrow.Array")
        return cast(values, self._target)

    def aggregates(self, values: Sequence[Any]) -> Any:
        arrays = [cast(pa.array([value]), self._target) for value in values]
        return pa.concat_arrays(arrays)

    def rows(self, table: Any, *, is_group: bool) -> Iterator[Any]:
        expect(table, (pa.Table, pa.RecordBatch), "a pyarrow.Table or RecordBatch")
        if table.num_columns == 0:
            return
        given, wanted = table.schema.names, self._call.returns.names
        by_name = self._call.assigns_by_name and (is_group or set(given) == set(wanted))
        positions = matching_columns(given, wanted, by_name)
        for batch in table.to_batches() if isinstance(table, pa.Table) else [table]:
            columns = zip(positions, self._target)
            yield batch_of([cast(batch.column(at), field.type) for at, field in columns])
