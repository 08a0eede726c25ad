//! Expressions.

use prost::bytes::Bytes;
use prost::{Enumeration, Message, Oneof};

use crate::common::{EncodedExpression, Origin, Strings, Text};
use crate::types::{DataType, Literal};

#[derive(Clone, PartialEq, Message)]
pub struct Expression {
    #[prost(message, optional, tag = "18")]
    pub common: Option<ExpressionCommon>,
    #[prost(
        oneof = "ExpressionKind",
        tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 19, 20, 21, 22, 999"
    )]
    pub kind: Option<ExpressionKind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum ExpressionKind {
    #[prost(message, tag = "1")]
    Literal(Literal),
    #[prost(message, tag = "2")]
    UnresolvedAttribute(UnresolvedAttribute),
    #[prost(message, tag = "3")]
    UnresolvedFunction(UnresolvedFunction),
    #[prost(message, tag = "4")]
    ExpressionString(Text),
    #[prost(message, tag = "5")]
    UnresolvedStar(UnresolvedStar),
    #[prost(message, tag = "6")]
    Alias(Alias),
    #[prost(message, tag = "7")]
    Cast(Cast),
    #[prost(message, tag = "8")]
    UnresolvedRegex(UnresolvedRegex),
    #[prost(message, tag = "9")]
    SortOrder(SortOrder),
    #[prost(message, tag = "10")]
    LambdaFunction(LambdaFunction),
    #[prost(message, tag = "11")]
    Window(WindowExpression),
    #[prost(message, tag = "12")]
    UnresolvedExtractValue(UnresolvedExtractValue),
    #[prost(message, tag = "13")]
    UpdateFields(UpdateFields),
    #[prost(message, tag = "14")]
    UnresolvedNamedLambdaVariable(Strings),
    #[prost(message, tag = "15")]
    CommonInlineUserDefinedFunction(UserFunction),
    #[prost(message, tag = "16")]
    CallFunction(CallFunction),
    #[prost(message, tag = "17")]
    NamedArgumentExpression(NamedArgumentExpression),
    #[prost(message, tag = "19")]
    MergeAction(()),
    #[prost(message, tag = "20")]
    TypedAggregateExpression(()),
    #[prost(message, tag = "21")]
    SubqueryExpression(SubqueryExpression),
    #[prost(message, tag = "22")]
    DirectShufflePartitionId(()),
    #[prost(message, tag = "999")]
    Extension(()),
}

#[derive(Clone, PartialEq, Message)]
pub struct ExpressionCommon {
    #[prost(message, optional, tag = "1")]
    pub origin: Option<Origin>,
}

#[derive(Clone, PartialEq, Message)]
pub struct UnresolvedAttribute {
    #[prost(string, tag = "1")]
    pub unparsed_identifier: String,
    #[prost(int64, optional, tag = "2")]
    pub plan_id: Option<i64>,
    #[prost(bool, optional, tag = "3")]
    pub is_metadata_column: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct UnresolvedFunction {
    #[prost(string, tag = "1")]
    pub function_name: String,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub arguments: Vec<EncodedExpression>,
    #[prost(bool, tag = "3")]
    pub is_distinct: bool,
    #[prost(bool, tag = "4")]
    pub is_user_defined_function: bool,
    #[prost(bool, optional, tag = "5")]
    pub is_internal: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct UnresolvedStar {
    #[prost(string, optional, tag = "1")]
    pub unparsed_target: Option<String>,
    #[prost(int64, optional, tag = "2")]
    pub plan_id: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Alias {
    #[prost(bytes = "bytes", tag = "1")]
    pub expr: EncodedExpression,
    #[prost(string, repeated, tag = "2")]
    pub name: Vec<String>,
    #[prost(string, optional, tag = "3")]
    pub metadata: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Cast {
    #[prost(bytes = "bytes", tag = "1")]
    pub expr: EncodedExpression,
    #[prost(message, optional, tag = "2")]
    pub data_type: Option<DataType>,
    #[prost(string, optional, tag = "3")]
    pub type_str: Option<String>,
    #[prost(enumeration = "EvalMode", tag = "4")]
    pub eval_mode: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum EvalMode {
    Unspecified = 0,
    Legacy = 1,
    Ansi = 2,
    Try = 3,
}

#[derive(Clone, PartialEq, Message)]
pub struct UnresolvedRegex {
    #[prost(string, tag = "1")]
    pub col_name: String,
    #[prost(int64, optional, tag = "2")]
    pub plan_id: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SortOrder {
    #[prost(bytes = "bytes", tag = "1")]
    pub child: EncodedExpression,
    #[prost(enumeration = "SortDirection", tag = "2")]
    pub direction: i32,
    #[prost(enumeration = "NullOrdering", tag = "3")]
    pub null_ordering: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum SortDirection {
    Unspecified = 0,
    Ascending = 1,
    Descending = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum NullOrdering {
    Unspecified = 0,
    First = 1,
    Last = 2,
}

#[derive(Clone, PartialEq, Message)]
pub struct LambdaFunction {
    #[prost(bytes = "bytes", tag = "1")]
    pub function: EncodedExpression,
    #[prost(message, repeated, tag = "2")]
    pub arguments: Vec<Strings>,
}

#[derive(Clone, PartialEq, Message)]
pub struct WindowExpression {
    #[prost(bytes = "bytes", tag = "1")]
    pub window_function: EncodedExpression,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub partition_spec: Vec<EncodedExpression>,
    #[prost(message, repeated, tag = "3")]
    pub order_spec: Vec<SortOrder>,
    #[prost(message, optional, tag = "4")]
    pub frame_spec: Option<WindowFrame>,
}

#[derive(Clone, PartialEq, Message)]
pub struct WindowFrame {
    #[prost(enumeration = "FrameType", tag = "1")]
    pub frame_type: i32,
    #[prost(message, optional, tag = "2")]
    pub lower: Option<FrameBoundary>,
    #[prost(message, optional, tag = "3")]
    pub upper: Option<FrameBoundary>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum FrameType {
    Undefined = 0,
    Row = 1,
    Range = 2,
}

#[derive(Clone, PartialEq, Message)]
pub struct FrameBoundary {
    #[prost(bool, optional, tag = "1")]
    pub current_row: Option<bool>,
    #[prost(bool, optional, tag = "2")]
    pub unbounded: Option<bool>,
    #[prost(bytes = "bytes", tag = "3")]
    pub value: EncodedExpression,
}

#[derive(Clone, PartialEq, Message)]
pub struct UnresolvedExtractValue {
    #[prost(bytes = "bytes", tag = "1")]
    pub child: EncodedExpression,
    #[prost(bytes = "bytes", tag = "2")]
    pub extraction: EncodedExpression,
}

#[derive(Clone, PartialEq, Message)]
pub struct UpdateFields {
    #[prost(bytes = "bytes", tag = "1")]
    pub struct_expression: EncodedExpression,
    #[prost(string, tag = "2")]
    pub field_name: String,
    #[prost(bytes = "bytes", tag = "3")]
    pub value_expression: EncodedExpression,
}

#[derive(Clone, PartialEq, Message)]
pub struct UserFunction {
    #[prost(string, tag = "1")]
    pub function_name: String,
    #[prost(bool, tag = "2")]
    pub deterministic: bool,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub arguments: Vec<EncodedExpression>,
    #[prost(message, optional, tag = "4")]
    pub python_udf: Option<PythonUdf>,
    #[prost(message, optional, tag = "5")]
    pub scalar_scala_udf: Option<()>,
    #[prost(message, optional, tag = "6")]
    pub java_udf: Option<()>,
    #[prost(bool, tag = "7")]
    pub is_distinct: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct PythonUdf {
    #[prost(message, optional, tag = "1")]
    pub output_type: Option<DataType>,
    #[prost(int32, tag = "2")]
    pub eval_type: i32,
    #[prost(bytes = "bytes", tag = "3")]
    pub command: Bytes,
    #[prost(string, tag = "4")]
    pub python_ver: String,
    #[prost(string, repeated, tag = "5")]
    pub additional_includes: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CallFunction {
    #[prost(string, tag = "1")]
    pub function_name: String,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub arguments: Vec<EncodedExpression>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NamedArgumentExpression {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: EncodedExpression,
}

#[derive(Clone, PartialEq, Message)]
pub struct SubqueryExpression {
    #[prost(int64, tag = "1")]
    pub plan_id: i64,
    #[prost(enumeration = "SubqueryType", tag = "2")]
    pub subquery_type: i32,
    #[prost(message, optional, tag = "3")]
    pub table_arg_options: Option<TableArgOptions>,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    pub in_subquery_values: Vec<EncodedExpression>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum SubqueryType {
    Unknown = 0,
    Scalar = 1,
    Exists = 2,
    TableArg = 3,
    In = 4,
}

#[derive(Clone, PartialEq, Message)]
pub struct TableArgOptions {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub partition_spec: Vec<EncodedExpression>,
    #[prost(message, repeated, tag = "2")]
    pub order_spec: Vec<SortOrder>,
    #[prost(bool, optional, tag = "3")]
    pub with_single_partition: Option<bool>,
}
