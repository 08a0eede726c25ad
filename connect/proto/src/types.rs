//! Data types, and literals.

use prost::bytes::Bytes;
use prost::{Message, Oneof};

use crate::common::{Strings, Text};

#[derive(Clone, PartialEq, Message)]
pub struct Literal {
    #[prost(message, optional, tag = "100")]
    pub data_type: Option<DataType>,
    #[prost(
        oneof = "LiteralKind",
        tags = "1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 29, 30"
    )]
    pub kind: Option<LiteralKind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum LiteralKind {
    #[prost(message, tag = "1")]
    Null(DataType),
    #[prost(bytes = "bytes", tag = "2")]
    Binary(Bytes),
    #[prost(bool, tag = "3")]
    Boolean(bool),
    #[prost(int32, tag = "4")]
    Byte(i32),
    #[prost(int32, tag = "5")]
    Short(i32),
    #[prost(int32, tag = "6")]
    Integer(i32),
    #[prost(int64, tag = "7")]
    Long(i64),
    #[prost(float, tag = "10")]
    Float(f32),
    #[prost(double, tag = "11")]
    Double(f64),
    #[prost(message, tag = "12")]
    Decimal(DecimalLiteral),
    #[prost(string, tag = "13")]
    String(String),
    #[prost(int32, tag = "16")]
    Date(i32),
    #[prost(int64, tag = "17")]
    Timestamp(i64),
    #[prost(int64, tag = "18")]
    TimestampNtz(i64),
    #[prost(message, tag = "19")]
    CalendarInterval(CalendarIntervalLiteral),
    #[prost(int32, tag = "20")]
    YearMonthInterval(i32),
    #[prost(int64, tag = "21")]
    DayTimeInterval(i64),
    #[prost(message, tag = "22")]
    Array(ArrayLiteral),
    #[prost(message, tag = "23")]
    Map(MapLiteral),
    #[prost(message, tag = "24")]
    Struct(StructLiteral),
    #[prost(message, tag = "25")]
    SpecializedArray(SpecializedArrayLiteral),
    #[prost(message, tag = "26")]
    Time(TimeLiteral),
    #[prost(message, tag = "29")]
    TimestampNtzNanos(()),
    #[prost(message, tag = "30")]
    TimestampLtzNanos(()),
}

#[derive(Clone, PartialEq, Message)]
pub struct DataType {
    #[prost(
        oneof = "TypeKind",
        tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 25, 23, 26, 27, 24, 28, 29, 30"
    )]
    pub kind: Option<TypeKind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum TypeKind {
    #[prost(message, tag = "1")]
    Null(()),
    #[prost(message, tag = "2")]
    Binary(()),
    #[prost(message, tag = "3")]
    Boolean(()),
    #[prost(message, tag = "4")]
    Byte(()),
    #[prost(message, tag = "5")]
    Short(()),
    #[prost(message, tag = "6")]
    Integer(()),
    #[prost(message, tag = "7")]
    Long(()),
    #[prost(message, tag = "8")]
    Float(()),
    #[prost(message, tag = "9")]
    Double(()),
    #[prost(message, tag = "10")]
    Decimal(DecimalType),
    #[prost(message, tag = "11")]
    String(StringType),
    #[prost(message, tag = "12")]
    Char(CharType),
    #[prost(message, tag = "13")]
    VarChar(CharType),
    #[prost(message, tag = "14")]
    Date(()),
    #[prost(message, tag = "15")]
    Timestamp(()),
    #[prost(message, tag = "16")]
    TimestampNtz(()),
    #[prost(message, tag = "17")]
    CalendarInterval(()),
    #[prost(message, tag = "18")]
    YearMonthInterval(IntervalType),
    #[prost(message, tag = "19")]
    DayTimeInterval(IntervalType),
    #[prost(message, tag = "20")]
    Array(ArrayType),
    #[prost(message, tag = "21")]
    Struct(StructType),
    #[prost(message, tag = "22")]
    Map(MapType),
    #[prost(message, tag = "25")]
    Variant(()),
    #[prost(message, tag = "23")]
    Udt(UserDefinedType),
    #[prost(message, tag = "26")]
    Geometry(()),
    #[prost(message, tag = "27")]
    Geography(()),
    #[prost(message, tag = "24")]
    Unparsed(Text),
    #[prost(message, tag = "28")]
    Time(TimeType),
    #[prost(message, tag = "29")]
    TimestampNtzNanos(()),
    #[prost(message, tag = "30")]
    TimestampLtzNanos(()),
}

#[derive(Clone, PartialEq, Message)]
pub struct DecimalType {
    #[prost(int32, optional, tag = "1")]
    pub scale: Option<i32>,
    #[prost(int32, optional, tag = "2")]
    pub precision: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StringType {
    #[prost(string, tag = "2")]
    pub collation: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct CharType {
    #[prost(int32, tag = "1")]
    pub length: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct IntervalType {
    #[prost(int32, optional, tag = "1")]
    pub start_field: Option<i32>,
    #[prost(int32, optional, tag = "2")]
    pub end_field: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ArrayType {
    #[prost(message, boxed, optional, tag = "1")]
    pub element_type: Option<Box<DataType>>,
    #[prost(bool, tag = "2")]
    pub contains_null: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct StructType {
    #[prost(message, repeated, tag = "1")]
    pub fields: Vec<StructField>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StructField {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub data_type: Option<DataType>,
    #[prost(bool, tag = "3")]
    pub nullable: bool,
    #[prost(string, optional, tag = "4")]
    pub metadata: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct MapType {
    #[prost(message, boxed, optional, tag = "1")]
    pub key_type: Option<Box<DataType>>,
    #[prost(message, boxed, optional, tag = "2")]
    pub value_type: Option<Box<DataType>>,
    #[prost(bool, tag = "3")]
    pub value_contains_null: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct UserDefinedType {
    #[prost(string, tag = "1")]
    pub data_type: String,
    #[prost(string, optional, tag = "2")]
    pub jvm_class: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub python_class: Option<String>,
    #[prost(string, optional, tag = "4")]
    pub serialized_python_class: Option<String>,
    #[prost(message, boxed, optional, tag = "5")]
    pub sql_type: Option<Box<DataType>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TimeType {
    #[prost(int32, optional, tag = "1")]
    pub precision: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct DecimalLiteral {
    #[prost(string, tag = "1")]
    pub value: String,
    #[prost(int32, optional, tag = "2")]
    pub precision: Option<i32>,
    #[prost(int32, optional, tag = "3")]
    pub scale: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CalendarIntervalLiteral {
    #[prost(int32, tag = "1")]
    pub months: i32,
    #[prost(int32, tag = "2")]
    pub days: i32,
    #[prost(int64, tag = "3")]
    pub microseconds: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct ArrayLiteral {
    #[prost(message, optional, tag = "1")]
    pub element_type: Option<DataType>,
    #[prost(message, repeated, tag = "2")]
    pub elements: Vec<Literal>,
}

#[derive(Clone, PartialEq, Message)]
pub struct MapLiteral {
    #[prost(message, optional, tag = "1")]
    pub key_type: Option<DataType>,
    #[prost(message, optional, tag = "2")]
    pub value_type: Option<DataType>,
    #[prost(message, repeated, tag = "3")]
    pub keys: Vec<Literal>,
    #[prost(message, repeated, tag = "4")]
    pub values: Vec<Literal>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StructLiteral {
    #[prost(message, optional, tag = "1")]
    pub struct_type: Option<DataType>,
    #[prost(message, repeated, tag = "2")]
    pub elements: Vec<Literal>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SpecializedArrayLiteral {
    #[prost(message, optional, tag = "1")]
    pub bools: Option<Bools>,
    #[prost(message, optional, tag = "2")]
    pub ints: Option<Ints>,
    #[prost(message, optional, tag = "3")]
    pub longs: Option<Longs>,
    #[prost(message, optional, tag = "4")]
    pub floats: Option<Floats>,
    #[prost(message, optional, tag = "5")]
    pub doubles: Option<Doubles>,
    #[prost(message, optional, tag = "6")]
    pub strings: Option<Strings>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Bools {
    #[prost(bool, repeated, tag = "1")]
    pub values: Vec<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Ints {
    #[prost(int32, repeated, tag = "1")]
    pub values: Vec<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Longs {
    #[prost(int64, repeated, tag = "1")]
    pub values: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Floats {
    #[prost(float, repeated, tag = "1")]
    pub values: Vec<f32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Doubles {
    #[prost(double, repeated, tag = "1")]
    pub values: Vec<f64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TimeLiteral {
    #[prost(int64, tag = "1")]
    pub nano: i64,
    #[prost(int32, optional, tag = "2")]
    pub precision: Option<i32>,
}
