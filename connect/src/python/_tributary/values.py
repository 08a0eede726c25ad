"""Converts between Arrow arrays and lists of Python's own values, as Spark does."""

from __future__ import annotations

import array
import decimal
from collections.abc import Sequence
from typing import Any, Callable

import pyarrow as pa
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

Reader = Callable[[Any], list[Any]]
Writer = Callable[[Sequence[Any]], Any]
Coercion = Callable[[Any], Any]

INTEGER_BITS = {T.ByteType: 8, T.ShortType: 16, T.IntegerType: 32, T.LongType: 64}
# The types whose values PyArrow converts just as Spark does, each with its Python type.
PLAIN_TYPES: dict[Any, type] = {
    **dict.fromkeys(INTEGER_BITS, int),
    T.BooleanType: bool,
    T.FloatType: float,
    T.DoubleType: float,
    T.StringType: str,
}


def conversions() -> Any:
    try:
        from pyspark.sql import conversion
    except ImportError:  # PySpark 3.5
        from pyspark.sql.connect import conversion
    return conversion


def arrow_type(data_type: Any, time_zone: str = "UTC") -> Any:
    try:
        return to_arrow_type(data_type, timezone=time_zone)
    except TypeError:  # Older versions always use UTC.
        return to_arrow_type(data_type)


def whole(values: Any) -> Any:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def reader(data_type: Any) -> Reader:
    if type(data_type) in PLAIN_TYPES:
        return plain_values
    convert = conversions().ArrowTableToRowsConversion._create_converter(data_type)
    return lambda values: [convert(value) for value in values.to_pylist()]


def plain_values(values: Any) -> list[Any]:
    # NumPy makes the objects much faster than `to_pylist`, but would turn a null number into NaN.
    if values.null_count and not pa.types.is_string(values.type):
        return list(values.to_pylist())
    objects: list[Any] = values.to_numpy(zero_copy_only=False).tolist()
    return objects


def writer(data_type: Any, form: str, *, is_safe: bool) -> Writer:
    return plain_writer(data_type) if form == "objects" else arrow_writer(data_type, is_safe)


def arrow_writer(data_type: Any, is_safe: bool) -> Writer:
    """For Arrow-optimized functions, whose results are cast to the declared type."""
    target = arrow_type(data_type)
    convert = conversions().LocalDataToArrowConversion._create_converter(data_type)

    def write(values: Sequence[Any]) -> Any:
        converted = [convert(value) for value in values]
        try:
            return pa.array(converted, target)
        except pa.ArrowInvalid:
            return pa.array(converted).cast(target, safe=is_safe)

    return with_shortcut(data_type, write)


def plain_writer(data_type: Any) -> Writer:
    """For plain functions. In Spark, a result that is not of the declared type becomes null."""
    target, coerce = arrow_type(data_type), coercion(data_type)
    to_internal = data_type.toInternal
    return with_shortcut(
        data_type, lambda values: pa.array([coerce(to_internal(it)) for it in values], target)
    )


def with_shortcut(data_type: Any, write: Writer) -> Writer:
    """Skips the conversion of each value where all are of the right type already."""
    target, expected = arrow_type(data_type), {PLAIN_TYPES.get(type(data_type)), type(None)}

    def write_quickly(values: Sequence[Any]) -> Any:
        if set(map(type, values)) <= expected:
            try:
                return whole(pa.array(values, target))
            except (pa.ArrowInvalid, OverflowError):
                pass
        return whole(write(values))

    return write_quickly


def only(kinds: Any, convert: Coercion = lambda value: value) -> Coercion:
    def coerce(value: Any) -> Any:
        if type(value).__module__ == "numpy":
            value = value.tolist()
        is_wanted = isinstance(value, kinds) and (kinds is bool or not isinstance(value, bool))
        return convert(value) if is_wanted else None

    return coerce


def coercion(data_type: Any) -> Coercion:
    """Takes a value in the form that `DataType.toInternal` gives."""
    if bits := INTEGER_BITS.get(type(data_type)):
        return only(int, lambda value: wrapped(value, bits))
    if isinstance(data_type, (T.FloatType, T.DoubleType)):
        return only(float)
    if isinstance(data_type, T.BooleanType):
        return only(bool)
    if isinstance(data_type, T.StringType):
        return lambda value: None if value is None else java_text(value)
    if isinstance(data_type, T.BinaryType):
        return only((bytes, bytearray, str))
    if isinstance(data_type, T.DecimalType):
        unit = decimal.Decimal(1).scaleb(-data_type.scale)
        context = decimal.Context(data_type.precision, decimal.ROUND_HALF_UP)
        return only(decimal.Decimal, lambda value: value.quantize(unit, context=context))
    if isinstance(data_type, T.ArrayType):
        item = coercion(data_type.elementType)
        return only((list, tuple, array.array), lambda values: [item(it) for it in values])
    if isinstance(data_type, T.MapType):
        key, value = coercion(data_type.keyType), coercion(data_type.valueType)
        return only(dict, lambda entries: [(key(k), value(v)) for k, v in entries.items()])
    if isinstance(data_type, T.StructType):
        fields = [coercion(field.dataType) for field in data_type.fields]
        return only(tuple, lambda values: struct_of(fields, values))
    if isinstance(data_type, T.UserDefinedType):
        return coercion(data_type.sqlType())
    if isinstance(data_type, T.NullType):
        return lambda _: None
    # `toInternal` has refused all but the right values: dates, times, intervals and variants.
    return lambda value: value


def wrapped(value: int, bits: int) -> int | None:
    """An integer that fits Java's long is cut to the type's bits, and a larger one is null."""
    half = 1 << (bits - 1)
    return (value + half) % (2 * half) - half if -(1 << 63) <= value < 1 << 63 else None


def struct_of(fields: list[Coercion], values: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(values) != len(fields):
        raise ValueError(
            f"[STRUCT_ARRAY_LENGTH_MISMATCH] The struct has {len(fields)} fields, but "
            f"{len(values)} values were returned."
        )
    return tuple(coerce(value) for coerce, value in zip(fields, values))


def java_text(value: Any) -> str:
    """What `toString` gives for the Java object that Spark makes of the value."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return java_double(value)
    if isinstance(value, list):
        return f"[{', '.join(map(java_text, value))}]"
    if isinstance(value, dict):
        entries = (f"{java_text(key)}={java_text(item)}" for key, item in value.items())
        return f"{{{', '.join(entries)}}}"
    return str(value)


def java_double(value: float) -> str:
    number = decimal.Decimal(repr(float(value)))
    if not number.is_finite():
        return str(number)
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(float(value))
    first, *others = number.normalize().as_tuple().digits
    sign, fraction = "-" * (value < 0), "".join(map(str, others)) or "0"
    return f"{sign}{first}.{fraction}E{number.adjusted()}"
