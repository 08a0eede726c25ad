//! The calls of `spark.catalog`, each of which is sent as a relation.

use std::collections::BTreeMap;

use prost::{Message, Oneof};

use crate::common::{OptionalText, StorageLevel, Text};
use crate::types::DataType;

#[derive(Clone, PartialEq, Message)]
pub struct Catalog {
    #[prost(
        oneof = "CatalogCall",
        tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36"
    )]
    pub kind: Option<CatalogCall>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum CatalogCall {
    #[prost(message, tag = "1")]
    CurrentDatabase(()),
    #[prost(message, tag = "2")]
    SetCurrentDatabase(Text),
    #[prost(message, tag = "3")]
    ListDatabases(OptionalText),
    #[prost(message, tag = "4")]
    ListTables(ListInDatabase),
    #[prost(message, tag = "5")]
    ListFunctions(ListInDatabase),
    #[prost(message, tag = "6")]
    ListColumns(NameInDatabase),
    #[prost(message, tag = "7")]
    GetDatabase(Text),
    #[prost(message, tag = "8")]
    GetTable(NameInDatabase),
    #[prost(message, tag = "9")]
    GetFunction(NameInDatabase),
    #[prost(message, tag = "10")]
    DatabaseExists(Text),
    #[prost(message, tag = "11")]
    TableExists(NameInDatabase),
    #[prost(message, tag = "12")]
    FunctionExists(NameInDatabase),
    #[prost(message, tag = "13")]
    CreateExternalTable(CreateExternalTable),
    #[prost(message, tag = "14")]
    CreateTable(CreateTable),
    #[prost(message, tag = "15")]
    DropTempView(Text),
    #[prost(message, tag = "16")]
    DropGlobalTempView(Text),
    #[prost(message, tag = "17")]
    RecoverPartitions(Text),
    #[prost(message, tag = "18")]
    IsCached(Text),
    #[prost(message, tag = "19")]
    CacheTable(CacheTable),
    #[prost(message, tag = "20")]
    UncacheTable(Text),
    #[prost(message, tag = "21")]
    ClearCache(()),
    #[prost(message, tag = "22")]
    RefreshTable(Text),
    #[prost(message, tag = "23")]
    RefreshByPath(Text),
    #[prost(message, tag = "24")]
    CurrentCatalog(()),
    #[prost(message, tag = "25")]
    SetCurrentCatalog(Text),
    #[prost(message, tag = "26")]
    ListCatalogs(OptionalText),
    #[prost(message, tag = "27")]
    DropTable(DropTable),
    #[prost(message, tag = "28")]
    DropView(DropView),
    #[prost(message, tag = "29")]
    CreateDatabase(CreateDatabase),
    #[prost(message, tag = "30")]
    DropDatabase(DropDatabase),
    #[prost(message, tag = "31")]
    ListPartitions(Text),
    #[prost(message, tag = "32")]
    ListViews(ListInDatabase),
    #[prost(message, tag = "33")]
    GetTableProperties(Text),
    #[prost(message, tag = "34")]
    GetCreateTableString(GetCreateTableString),
    #[prost(message, tag = "35")]
    TruncateTable(Text),
    #[prost(message, tag = "36")]
    AnalyzeTable(AnalyzeTable),
}

#[derive(Clone, PartialEq, Message)]
pub struct ListInDatabase {
    #[prost(string, optional, tag = "1")]
    pub db_name: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub pattern: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NameInDatabase {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, optional, tag = "2")]
    pub db_name: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CreateExternalTable {
    #[prost(string, tag = "1")]
    pub table_name: String,
    #[prost(string, optional, tag = "2")]
    pub path: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub source: Option<String>,
    #[prost(message, optional, tag = "4")]
    pub schema: Option<DataType>,
    #[prost(btree_map = "string, string", tag = "5")]
    pub options: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CreateTable {
    #[prost(string, tag = "1")]
    pub table_name: String,
    #[prost(string, optional, tag = "2")]
    pub path: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub source: Option<String>,
    #[prost(string, optional, tag = "4")]
    pub description: Option<String>,
    #[prost(message, optional, tag = "5")]
    pub schema: Option<DataType>,
    #[prost(btree_map = "string, string", tag = "6")]
    pub options: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CacheTable {
    #[prost(string, tag = "1")]
    pub table_name: String,
    #[prost(message, optional, tag = "2")]
    pub storage_level: Option<StorageLevel>,
}

#[derive(Clone, PartialEq, Message)]
pub struct DropTable {
    #[prost(string, tag = "1")]
    pub table_name: String,
    #[prost(bool, tag = "2")]
    pub if_exists: bool,
    #[prost(bool, tag = "3")]
    pub purge: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct DropView {
    #[prost(string, tag = "1")]
    pub view_name: String,
    #[prost(bool, tag = "2")]
    pub if_exists: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct CreateDatabase {
    #[prost(string, tag = "1")]
    pub db_name: String,
    #[prost(bool, tag = "2")]
    pub if_not_exists: bool,
    #[prost(btree_map = "string, string", tag = "3")]
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct DropDatabase {
    #[prost(string, tag = "1")]
    pub db_name: String,
    #[prost(bool, tag = "2")]
    pub if_exists: bool,
    #[prost(bool, tag = "3")]
    pub cascade: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetCreateTableString {
    #[prost(string, tag = "1")]
    pub table_name: String,
    #[prost(bool, tag = "2")]
    pub as_serde: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct AnalyzeTable {
    #[prost(string, tag = "1")]
    pub table_name: String,
    #[prost(bool, tag = "2")]
    pub no_scan: bool,
}
