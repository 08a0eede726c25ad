"""Arguments and results in the forms of pandas. `arrow_data` has the same for PyArrow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Callable

import pandas as pd
import pyarrow as pa
from pyspark.sql import types as T
from pyspark.sql.pandas.types import _create_converter_from_pandas, _create_converter_to_pandas

from .call import Call, Piece, batch_of, expect, matching_columns
from .values import PLAIN_TYPES, arrow_type, conversions, whole

# Newer versions of PySpark have changed some dtypes, and convert arguments with this class.
TO_PANDAS = getattr(conversions(), "ArrowArrayToPandasConversion", None)


class PandasData:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._write = self._writer(call.returns)
        fields = call.returns.fields if isinstance(call.returns, T.StructType) else []
        self._write_fields = [self._writer(field.dataType) for field in fields]
        # The batch that the latest group lay in, and all its rows as one frame.
        self._batch: Any = None
        self._frame: Any = None

    def argument(self, values: Any, data_type: Any) -> Any:
        """As `group_argument`, except that a struct is a frame."""
        if not isinstance(data_type, T.StructType):
            return self.group_argument(values, data_type)
        if TO_PANDAS and data_type.fields:
            zone, values = self._call.time_zone, self._call.in_session_zone(values, data_type)
            return TO_PANDAS.convert(values, data_type, timezone=zone, df_for_struct=True)
        return self.table([values], data_type)

    part_of_table = argument

    def group_argument(self, values: Any, data_type: Any) -> Any:
        if type(data_type) in PLAIN_TYPES:
            return values.to_pandas()
        zone, values = self._call.time_zone, self._call.in_session_zone(values, data_type)
        if TO_PANDAS:
            return TO_PANDAS.convert(values, data_type, timezone=zone)
        convert = _create_converter_to_pandas(data_type, timezone=zone, struct_in_pandas="dict")
        return convert(values.to_pandas(date_as_object=True, coerce_temporal_nanoseconds=True))

    def key(self, values: Any, data_type: Any) -> Any:
        return self.group_argument(values.slice(0, 1), data_type).iloc[0]

    def table(self, parts: Sequence[Any], schema: Any) -> Any:
        rows = parts[0] if len(parts) == 1 else pa.concat_arrays(parts)
        columns = zip(rows.flatten(), schema.fields)
        series = [self.group_argument(values, field.dataType) for values, field in columns]
        frame = pd.DataFrame(dict(enumerate(series)), pd.RangeIndex(len(rows)), copy=False)
        frame.columns = schema.names
        return frame

    def part_of_group(self, rows: Any, schema: Any) -> Any:
        return self.table([rows], schema)

    def group(self, pieces: Sequence[Piece]) -> Any:
        """Converting has a high cost for each frame, so small groups are cut from a larger one."""
        position, (batch, start, stop) = len(self._call.types) - 1, pieces[0]
        schema = self._call.types[position]
        if len(pieces) == 1 and batch is not self._batch:
            rows = batch.column(position)
            is_uniform = all(map(has_same_dtype_in_any_part, rows.flatten()))
            self._batch = batch
            # Copying puts the columns of one dtype side by side, which makes cutting quicker.
            self._frame = self.table([rows], schema).copy() if is_uniform else None
        if len(pieces) > 1 or self._frame is None:
            return self.table([piece.column(position) for piece in pieces], schema)
        frame = self._frame.iloc[start:stop].copy()
        frame.index = pd.RangeIndex(stop - start)
        return frame

    def result(self, values: Any) -> Any:
        if isinstance(self._call.returns, T.StructType):
            frame = expect(values, pd.DataFrame, "a pandas.DataFrame for a struct")
            fields = list(arrow_type(self._call.returns))
            return pa.StructArray.from_arrays(self._columns(frame, False), fields=fields)
        if not isinstance(values, pd.Series):
            if not hasattr(values, "__array__") or not hasattr(values, "__len__"):
                expect(values, pd.Series, "a pandas.Series")
            values = pd.Series(values)
        return self._write(values)

    def aggregates(self, values: Sequence[Any]) -> Any:
        # One series of mixed values could round large integers to floats.
        if len(set(map(type, values))) > 1:
            return pa.concat_arrays([self._write(pd.Series([value])) for value in values])
        return self._write(pd.Series(values))

    def rows(self, frame: Any, *, is_group: bool) -> Iterator[Any]:
        expect(frame, pd.DataFrame, "a pandas.DataFrame")
        if len(frame.columns) > 0:
            yield batch_of(self._columns(frame, is_group))

    def _columns(self, frame: Any, refuses_extra_columns: bool) -> list[Any]:
        given, wanted = frame.columns.tolist(), self._call.returns.names
        by_name = self._call.assigns_by_name and any(isinstance(it, str) for it in given)
        if not refuses_extra_columns:
            given = given[: len(wanted)]
        series = [values for _, values in frame.items()]
        positions = matching_columns(given, wanted, by_name)
        return [write(series[at]) for write, at in zip(self._write_fields, positions)]

    def _writer(self, data_type: Any) -> Callable[[Any], Any]:
        target, is_safe = arrow_type(data_type), self._call.is_safe
        is_number = pa.types.is_integer(target) or pa.types.is_floating(target)
        exact_dtype = target.to_pandas_dtype() if is_number else None
        convert = _create_converter_from_pandas(
            data_type, timezone=self._call.time_zone, error_on_duplicated_field_names=False
        )

        def write(series: Any) -> Any:
            if is_number and series.dtype == exact_dtype:
                # The function may use its buffer again before this result is sent.
                return pa.array(series.values.copy(), target, from_pandas=True)
            if isinstance(series.dtype, pd.CategoricalDtype):
                series = series.astype(object)
            series = convert(series)
            mask = None if hasattr(series.array, "__arrow_array__") else series.isnull()
            try:
                return whole(pa.Array.from_pandas(series, mask, target, is_safe))
            except pa.ArrowInvalid:
                return whole(pa.Array.from_pandas(series, mask).cast(target, safe=is_safe))

        return write


def has_same_dtype_in_any_part(values: Any) -> bool:
    """Integers and booleans change their dtype if there is a null, also inside a nested value."""
    has_no_null_dtype = pa.types.is_integer(values.type) or pa.types.is_boolean(values.type)
    return not pa.types.is_nested(values.type) and not (has_no_null_dtype and values.null_count)
