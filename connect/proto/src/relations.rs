//! Relations: the steps of a DataFrame.

use std::collections::BTreeMap;

use prost::bytes::Bytes;
use prost::{Enumeration, Message, Oneof};

use crate::catalog::Catalog;
use crate::common::{
    CachedRemoteRelation, EncodedExpression, EncodedRelation, Expressions, Origin,
};
use crate::expressions::{Alias, SortOrder, UserFunction};
use crate::types::{DataType, Literal};

#[derive(Clone, PartialEq, Message)]
pub struct Relation {
    #[prost(message, optional, tag = "1")]
    pub common: Option<RelationCommon>,
    #[prost(
        oneof = "RelationKind",
        tags = "2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 90, 91, 92, 100, 101, 102, 103, 104, 105, 106, 107, 200, 300, 998, 999"
    )]
    pub kind: Option<RelationKind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum RelationKind {
    #[prost(message, tag = "2")]
    Read(Read),
    #[prost(message, tag = "3")]
    Project(Project),
    #[prost(message, tag = "4")]
    Filter(Filter),
    #[prost(message, tag = "5")]
    Join(Join),
    #[prost(message, tag = "6")]
    SetOp(SetOperation),
    #[prost(message, tag = "7")]
    Sort(Sort),
    #[prost(message, tag = "8")]
    Limit(Limit),
    #[prost(message, tag = "9")]
    Aggregate(Aggregate),
    #[prost(message, tag = "10")]
    Sql(Sql),
    #[prost(message, tag = "11")]
    LocalRelation(LocalRelation),
    #[prost(message, tag = "12")]
    Sample(Sample),
    #[prost(message, tag = "13")]
    Offset(Limit),
    #[prost(message, tag = "14")]
    Deduplicate(Deduplicate),
    #[prost(message, tag = "15")]
    Range(Range),
    #[prost(message, tag = "16")]
    SubqueryAlias(SubqueryAlias),
    #[prost(message, tag = "17")]
    Repartition(Repartition),
    #[prost(message, tag = "18")]
    ToDf(ToDf),
    #[prost(message, tag = "19")]
    WithColumnsRenamed(WithColumnsRenamed),
    #[prost(message, tag = "20")]
    ShowString(ShowString),
    #[prost(message, tag = "21")]
    Drop(DropColumns),
    #[prost(message, tag = "22")]
    Tail(Limit),
    #[prost(message, tag = "23")]
    WithColumns(WithColumns),
    #[prost(message, tag = "24")]
    Hint(Hint),
    #[prost(message, tag = "25")]
    Unpivot(Unpivot),
    #[prost(message, tag = "26")]
    ToSchema(ToSchema),
    #[prost(message, tag = "27")]
    RepartitionByExpression(RepartitionByExpression),
    #[prost(message, tag = "28")]
    MapPartitions(MapPartitions),
    #[prost(message, tag = "29")]
    CollectMetrics(CollectMetrics),
    #[prost(message, tag = "30")]
    Parse(Parse),
    #[prost(message, tag = "31")]
    GroupMap(GroupMap),
    #[prost(message, tag = "32")]
    CoGroupMap(CoGroupMap),
    #[prost(message, tag = "33")]
    WithWatermark(WithWatermark),
    #[prost(message, tag = "34")]
    ApplyInPandasWithState(()),
    #[prost(message, tag = "35")]
    HtmlString(ShowString),
    #[prost(message, tag = "36")]
    CachedLocalRelation(CachedLocalRelation),
    #[prost(message, tag = "37")]
    CachedRemoteRelation(CachedRemoteRelation),
    #[prost(message, tag = "38")]
    CommonInlineUserDefinedTableFunction(UserTableFunction),
    #[prost(message, tag = "39")]
    AsOfJoin(AsOfJoin),
    #[prost(message, tag = "40")]
    CommonInlineUserDefinedDataSource(()),
    #[prost(message, tag = "41")]
    WithRelations(WithRelations),
    #[prost(message, tag = "42")]
    Transpose(Transpose),
    #[prost(message, tag = "43")]
    UnresolvedTableValuedFunction(TableFunction),
    #[prost(message, tag = "44")]
    LateralJoin(LateralJoin),
    #[prost(message, tag = "45")]
    ChunkedCachedLocalRelation(ChunkedCachedLocalRelation),
    #[prost(message, tag = "46")]
    RelationChanges(()),
    #[prost(message, tag = "47")]
    NearestByJoin(NearestByJoin),
    #[prost(message, tag = "48")]
    Zip(Zip),
    #[prost(message, tag = "90")]
    FillNa(NaFill),
    #[prost(message, tag = "91")]
    DropNa(NaDrop),
    #[prost(message, tag = "92")]
    Replace(NaReplace),
    #[prost(message, tag = "100")]
    Summary(StatSummary),
    #[prost(message, tag = "101")]
    Crosstab(ColumnPair),
    #[prost(message, tag = "102")]
    Describe(StatDescribe),
    #[prost(message, tag = "103")]
    Cov(ColumnPair),
    #[prost(message, tag = "104")]
    Corr(StatCorr),
    #[prost(message, tag = "105")]
    ApproxQuantile(StatApproxQuantile),
    #[prost(message, tag = "106")]
    FreqItems(StatFreqItems),
    #[prost(message, tag = "107")]
    SampleBy(StatSampleBy),
    #[prost(message, tag = "200")]
    Catalog(Catalog),
    #[prost(message, tag = "300")]
    MlRelation(()),
    #[prost(message, tag = "998")]
    Extension(()),
    #[prost(message, tag = "999")]
    Unknown(()),
}

#[derive(Clone, PartialEq, Message)]
pub struct RelationCommon {
    #[prost(int64, optional, tag = "2")]
    pub plan_id: Option<i64>,
    #[prost(message, optional, tag = "3")]
    pub origin: Option<Origin>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Read {
    #[prost(message, optional, tag = "1")]
    pub named_table: Option<NamedTable>,
    #[prost(message, optional, tag = "2")]
    pub data_source: Option<DataSource>,
    #[prost(bool, tag = "3")]
    pub is_streaming: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct NamedTable {
    #[prost(string, tag = "1")]
    pub unparsed_identifier: String,
    #[prost(btree_map = "string, string", tag = "2")]
    pub options: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct DataSource {
    #[prost(string, optional, tag = "1")]
    pub format: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub schema: Option<String>,
    #[prost(btree_map = "string, string", tag = "3")]
    pub options: BTreeMap<String, String>,
    #[prost(string, repeated, tag = "4")]
    pub paths: Vec<String>,
    #[prost(string, repeated, tag = "5")]
    pub predicates: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Project {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub expressions: Vec<EncodedExpression>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Filter {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(bytes = "bytes", tag = "2")]
    pub condition: EncodedExpression,
}

#[derive(Clone, PartialEq, Message)]
pub struct Join {
    #[prost(bytes = "bytes", tag = "1")]
    pub left: EncodedRelation,
    #[prost(bytes = "bytes", tag = "2")]
    pub right: EncodedRelation,
    #[prost(bytes = "bytes", tag = "3")]
    pub join_condition: EncodedExpression,
    #[prost(enumeration = "JoinType", tag = "4")]
    pub join_type: i32,
    #[prost(string, repeated, tag = "5")]
    pub using_columns: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum JoinType {
    Unspecified = 0,
    Inner = 1,
    FullOuter = 2,
    LeftOuter = 3,
    RightOuter = 4,
    LeftAnti = 5,
    LeftSemi = 6,
    Cross = 7,
}

#[derive(Clone, PartialEq, Message)]
pub struct SetOperation {
    #[prost(bytes = "bytes", tag = "1")]
    pub left_input: EncodedRelation,
    #[prost(bytes = "bytes", tag = "2")]
    pub right_input: EncodedRelation,
    #[prost(enumeration = "SetOpType", tag = "3")]
    pub set_op_type: i32,
    #[prost(bool, optional, tag = "4")]
    pub is_all: Option<bool>,
    #[prost(bool, optional, tag = "5")]
    pub by_name: Option<bool>,
    #[prost(bool, optional, tag = "6")]
    pub allow_missing_columns: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum SetOpType {
    Unspecified = 0,
    Intersect = 1,
    Union = 2,
    Except = 3,
}

#[derive(Clone, PartialEq, Message)]
pub struct Sort {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(message, repeated, tag = "2")]
    pub order: Vec<SortOrder>,
    #[prost(bool, optional, tag = "3")]
    pub is_global: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Limit {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(int32, tag = "2")]
    pub rows: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Aggregate {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(enumeration = "GroupType", tag = "2")]
    pub group_type: i32,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub grouping_expressions: Vec<EncodedExpression>,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    pub aggregate_expressions: Vec<EncodedExpression>,
    #[prost(message, optional, tag = "5")]
    pub pivot: Option<Pivot>,
    #[prost(message, repeated, tag = "6")]
    pub grouping_sets: Vec<Expressions>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum GroupType {
    Unspecified = 0,
    Groupby = 1,
    Rollup = 2,
    Cube = 3,
    Pivot = 4,
    GroupingSets = 5,
}

#[derive(Clone, PartialEq, Message)]
pub struct Pivot {
    #[prost(bytes = "bytes", tag = "1")]
    pub col: EncodedExpression,
    #[prost(message, repeated, tag = "2")]
    pub values: Vec<Literal>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Sql {
    #[prost(string, tag = "1")]
    pub query: String,
    #[prost(btree_map = "string, message", tag = "2")]
    pub args: BTreeMap<String, Literal>,
    #[prost(message, repeated, tag = "3")]
    pub pos_args: Vec<Literal>,
    #[prost(btree_map = "string, bytes", tag = "4")]
    pub named_arguments: BTreeMap<String, Vec<u8>>,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub pos_arguments: Vec<EncodedExpression>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LocalRelation {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub data: Option<Bytes>,
    #[prost(string, optional, tag = "2")]
    pub schema: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Sample {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(double, tag = "2")]
    pub lower_bound: f64,
    #[prost(double, tag = "3")]
    pub upper_bound: f64,
    #[prost(bool, optional, tag = "4")]
    pub with_replacement: Option<bool>,
    #[prost(int64, optional, tag = "5")]
    pub seed: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Deduplicate {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, repeated, tag = "2")]
    pub column_names: Vec<String>,
    #[prost(bool, optional, tag = "3")]
    pub all_columns_as_keys: Option<bool>,
    #[prost(bool, optional, tag = "4")]
    pub within_watermark: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Range {
    #[prost(int64, optional, tag = "1")]
    pub start: Option<i64>,
    #[prost(int64, tag = "2")]
    pub end: i64,
    #[prost(int64, tag = "3")]
    pub step: i64,
    #[prost(int32, optional, tag = "4")]
    pub num_partitions: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SubqueryAlias {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, tag = "2")]
    pub alias: String,
    #[prost(string, repeated, tag = "3")]
    pub qualifier: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Repartition {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(int32, tag = "2")]
    pub num_partitions: i32,
    #[prost(bool, optional, tag = "3")]
    pub shuffle: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ToDf {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, repeated, tag = "2")]
    pub column_names: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct WithColumnsRenamed {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(btree_map = "string, string", tag = "2")]
    pub rename_columns_map: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "3")]
    pub renames: Vec<Rename>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Rename {
    #[prost(string, tag = "1")]
    pub col_name: String,
    #[prost(string, tag = "2")]
    pub new_col_name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct ShowString {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(int32, tag = "2")]
    pub num_rows: i32,
    #[prost(int32, tag = "3")]
    pub truncate: i32,
    #[prost(bool, tag = "4")]
    pub vertical: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct DropColumns {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub columns: Vec<EncodedExpression>,
    #[prost(string, repeated, tag = "3")]
    pub column_names: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct WithColumns {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(message, repeated, tag = "2")]
    pub aliases: Vec<Alias>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Hint {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub parameters: Vec<EncodedExpression>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Unpivot {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub ids: Vec<EncodedExpression>,
    #[prost(message, optional, tag = "3")]
    pub values: Option<Expressions>,
    #[prost(string, tag = "4")]
    pub variable_column_name: String,
    #[prost(string, tag = "5")]
    pub value_column_name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct ToSchema {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(message, optional, tag = "2")]
    pub schema: Option<DataType>,
}

#[derive(Clone, PartialEq, Message)]
pub struct RepartitionByExpression {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub partition_exprs: Vec<EncodedExpression>,
    #[prost(int32, optional, tag = "3")]
    pub num_partitions: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct MapPartitions {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(message, optional, tag = "2")]
    pub func: Option<UserFunction>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CollectMetrics {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub metrics: Vec<EncodedExpression>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Parse {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(enumeration = "ParseFormat", tag = "2")]
    pub format: i32,
    #[prost(message, optional, tag = "3")]
    pub schema: Option<DataType>,
    #[prost(btree_map = "string, string", tag = "4")]
    pub options: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum ParseFormat {
    Unspecified = 0,
    Csv = 1,
    Json = 2,
    Xml = 3,
}

#[derive(Clone, PartialEq, Message)]
pub struct GroupMap {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub grouping_expressions: Vec<EncodedExpression>,
    #[prost(message, optional, tag = "3")]
    pub func: Option<UserFunction>,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    pub sorting_expressions: Vec<EncodedExpression>,
    #[prost(bytes = "bytes", tag = "5")]
    pub initial_input: EncodedRelation,
    #[prost(message, optional, tag = "11")]
    pub transform_with_state_info: Option<()>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CoGroupMap {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub input_grouping_expressions: Vec<EncodedExpression>,
    #[prost(bytes = "bytes", tag = "3")]
    pub other: EncodedRelation,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    pub other_grouping_expressions: Vec<EncodedExpression>,
    #[prost(message, optional, tag = "5")]
    pub func: Option<UserFunction>,
    #[prost(bytes = "bytes", repeated, tag = "6")]
    pub input_sorting_expressions: Vec<EncodedExpression>,
    #[prost(bytes = "bytes", repeated, tag = "7")]
    pub other_sorting_expressions: Vec<EncodedExpression>,
}

#[derive(Clone, PartialEq, Message)]
pub struct WithWatermark {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, tag = "2")]
    pub event_time: String,
    #[prost(string, tag = "3")]
    pub delay_threshold: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct CachedLocalRelation {
    #[prost(string, tag = "3")]
    pub hash: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct UserTableFunction {
    #[prost(string, tag = "1")]
    pub function_name: String,
    #[prost(bool, tag = "2")]
    pub deterministic: bool,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub arguments: Vec<EncodedExpression>,
    #[prost(message, optional, tag = "4")]
    pub python_udtf: Option<PythonUdtf>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PythonUdtf {
    #[prost(message, optional, tag = "1")]
    pub return_type: Option<DataType>,
    #[prost(int32, tag = "2")]
    pub eval_type: i32,
    #[prost(bytes = "bytes", tag = "3")]
    pub command: Bytes,
    #[prost(string, tag = "4")]
    pub python_ver: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct AsOfJoin {
    #[prost(bytes = "bytes", tag = "1")]
    pub left: EncodedRelation,
    #[prost(bytes = "bytes", tag = "2")]
    pub right: EncodedRelation,
    #[prost(bytes = "bytes", tag = "3")]
    pub left_as_of: EncodedExpression,
    #[prost(bytes = "bytes", tag = "4")]
    pub right_as_of: EncodedExpression,
    #[prost(bytes = "bytes", tag = "5")]
    pub join_expr: EncodedExpression,
    #[prost(string, repeated, tag = "6")]
    pub using_columns: Vec<String>,
    #[prost(string, tag = "7")]
    pub join_type: String,
    #[prost(bytes = "bytes", tag = "8")]
    pub tolerance: EncodedExpression,
    #[prost(bool, tag = "9")]
    pub allow_exact_matches: bool,
    #[prost(string, tag = "10")]
    pub direction: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct WithRelations {
    #[prost(bytes = "bytes", tag = "1")]
    pub root: EncodedRelation,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub references: Vec<EncodedRelation>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Transpose {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub index_columns: Vec<EncodedExpression>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TableFunction {
    #[prost(string, tag = "1")]
    pub function_name: String,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub arguments: Vec<EncodedExpression>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LateralJoin {
    #[prost(bytes = "bytes", tag = "1")]
    pub left: EncodedRelation,
    #[prost(bytes = "bytes", tag = "2")]
    pub right: EncodedRelation,
    #[prost(bytes = "bytes", tag = "3")]
    pub join_condition: EncodedExpression,
    #[prost(enumeration = "JoinType", tag = "4")]
    pub join_type: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct ChunkedCachedLocalRelation {
    #[prost(string, repeated, tag = "1")]
    pub data_hashes: Vec<String>,
    #[prost(string, optional, tag = "2")]
    pub schema_hash: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Zip {
    #[prost(bytes = "bytes", tag = "1")]
    pub left: EncodedRelation,
    #[prost(bytes = "bytes", tag = "2")]
    pub right: EncodedRelation,
}

#[derive(Clone, PartialEq, Message)]
pub struct NaFill {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, repeated, tag = "2")]
    pub cols: Vec<String>,
    #[prost(message, repeated, tag = "3")]
    pub values: Vec<Literal>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NaDrop {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, repeated, tag = "2")]
    pub cols: Vec<String>,
    #[prost(int32, optional, tag = "3")]
    pub min_non_nulls: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NaReplace {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, repeated, tag = "2")]
    pub cols: Vec<String>,
    #[prost(message, repeated, tag = "3")]
    pub replacements: Vec<Replacement>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Replacement {
    #[prost(message, optional, tag = "1")]
    pub old_value: Option<Literal>,
    #[prost(message, optional, tag = "2")]
    pub new_value: Option<Literal>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StatSummary {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, repeated, tag = "2")]
    pub statistics: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ColumnPair {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, tag = "2")]
    pub col1: String,
    #[prost(string, tag = "3")]
    pub col2: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct StatDescribe {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, repeated, tag = "2")]
    pub cols: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StatCorr {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, tag = "2")]
    pub col1: String,
    #[prost(string, tag = "3")]
    pub col2: String,
    #[prost(string, optional, tag = "4")]
    pub method: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StatApproxQuantile {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, repeated, tag = "2")]
    pub cols: Vec<String>,
    #[prost(double, repeated, tag = "3")]
    pub probabilities: Vec<f64>,
    #[prost(double, tag = "4")]
    pub relative_error: f64,
}

#[derive(Clone, PartialEq, Message)]
pub struct StatFreqItems {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, repeated, tag = "2")]
    pub cols: Vec<String>,
    #[prost(double, optional, tag = "3")]
    pub support: Option<f64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StatSampleBy {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(bytes = "bytes", tag = "2")]
    pub col: EncodedExpression,
    #[prost(message, repeated, tag = "3")]
    pub fractions: Vec<Fraction>,
    #[prost(int64, optional, tag = "5")]
    pub seed: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Fraction {
    #[prost(message, optional, tag = "1")]
    pub stratum: Option<Literal>,
    #[prost(double, tag = "2")]
    pub fraction: f64,
}

#[derive(Clone, PartialEq, Message)]
pub struct NearestByJoin {
    #[prost(bytes = "bytes", tag = "1")]
    pub left: EncodedRelation,
    #[prost(bytes = "bytes", tag = "2")]
    pub right: EncodedRelation,
    #[prost(bytes = "bytes", tag = "3")]
    pub ranking_expression: EncodedExpression,
    #[prost(int32, tag = "4")]
    pub num_results: i32,
    #[prost(string, tag = "5")]
    pub join_type: String,
    #[prost(string, tag = "7")]
    pub direction: String,
}
