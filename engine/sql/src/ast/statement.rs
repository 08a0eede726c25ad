//! Statements as written.

use std::sync::Arc;

use tributary_plan::{DataType, Field, Origin, Schema};

use super::{Expression, Name, Query};

#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub origin: Origin,
}

impl Statement {
    pub fn gives_rows(&self) -> bool {
        use StatementKind::{Describe, Explain, Query, Show, ShowColumns, ShowSetting, Unparsed};
        matches!(
            self.kind,
            Query(_)
                | ShowSetting(_)
                | Describe(_)
                | Show(..)
                | ShowColumns(_)
                | Explain { .. }
                | Unparsed(_)
        )
    }

    /// Whether it writes the rows of a query.
    pub fn writes(&self) -> bool {
        self.query_origin().is_some()
    }

    /// The text of the query whose rows it writes, if it writes any.
    pub fn query_origin(&self) -> Option<&Origin> {
        match &self.kind {
            StatementKind::WriteDirectory { query_origin, .. }
            | StatementKind::Insert(Insert { query_origin, .. }) => Some(query_origin),
            StatementKind::CreateTable(table) => table.query.as_ref().map(|(_, origin)| origin),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum StatementKind {
    Query(Arc<Query>),
    /// `CREATE TEMP VIEW`, and `CACHE TABLE ... AS`.
    CreateView {
        name: Name,
        replace: bool,
        definition: ViewDefinition,
        /// Set for `CACHE TABLE ... AS`.
        caching: Option<Caching>,
    },
    DropView {
        name: Name,
        if_exists: bool,
    },
    CreateTable(CreateTable),
    Insert(Insert),
    /// Drops a temporary view too, as in Spark.
    DropTable {
        name: Vec<Name>,
        if_exists: bool,
    },
    CreateDatabase {
        name: Name,
        if_not_exists: bool,
    },
    Use(Name),
    CreateFunction {
        function: Arc<SqlFunction>,
        replace: bool,
    },
    DropFunction {
        name: Name,
        if_exists: bool,
    },
    /// `INSERT OVERWRITE DIRECTORY`
    WriteDirectory {
        files: Files,
        query: Arc<Query>,
        /// The query without the options before it, which may hold secrets.
        query_origin: Origin,
    },
    Set(String, String),
    /// `SET key`, or `SET` for all keys.
    ShowSetting(Option<String>),
    /// Without a key, all are reset.
    Reset(Option<String>),
    Cache(Name, Caching),
    Uncache {
        name: Name,
        if_exists: bool,
    },
    ClearCache,
    Refresh(Name),
    /// One that we cannot parse, for this reason, and that another engine may.
    Unparsed(tributary_plan::Error),
    Describe(Arc<Query>),
    Show(Listing, Option<String>),
    ShowColumns(Arc<Query>),
    Explain {
        statement: Box<Statement>,
        extended: bool,
    },
}

#[derive(Clone, Debug)]
pub enum ViewDefinition {
    Query(Arc<Query>, Vec<Name>),
    Files(Files, Option<Schema>),
}

#[derive(Clone, Debug)]
pub struct CreateTable {
    pub name: Vec<Name>,
    pub replace: bool,
    pub if_not_exists: bool,
    pub columns: Vec<Field>,
    /// A `LOCATION` is the option `path`.
    pub files: Files,
    /// Whether it says `STORED AS`, which makes it a Hive table.
    pub is_hive: bool,
    pub partition_by: Vec<String>,
    pub properties: Vec<(String, String)>,
    pub query: Option<(Arc<Query>, Origin)>,
}

#[derive(Clone, Debug)]
pub struct Insert {
    pub table: Vec<Name>,
    pub overwrite: bool,
    /// `PARTITION (day = '2026-01-01', shop)`
    pub partition: Vec<(Name, Option<Expression>)>,
    /// The table's columns that the query's go to, if they are listed.
    pub columns: Vec<Name>,
    pub by_name: bool,
    pub query: Arc<Query>,
    pub query_origin: Origin,
}

/// `USING format OPTIONS (...)`. The path is among the options.
#[derive(Clone, Debug)]
pub struct Files {
    pub format: String,
    pub options: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Listing {
    Tables,
    Views,
    Functions,
    UserFunctions,
}

/// A function written in SQL. Each call is replaced by its body.
#[derive(Debug)]
pub struct SqlFunction {
    pub name: Name,
    pub parameters: Vec<Parameter>,
    pub body: FunctionBody,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: Name,
    pub data_type: DataType,
    pub default: Option<Expression>,
}

/// What is returned, with its declared type if it has one.
#[derive(Debug)]
pub enum FunctionBody {
    Scalar(Expression, Option<DataType>),
    Table(Arc<Query>, Option<Schema>),
}

/// When `CACHE TABLE` computes the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    /// The statement itself computes them.
    Eager,
    /// The first query that reads them does.
    Lazy,
}
