//! Statements as written.

use std::sync::Arc;

use tributary_plan::{DataType, Origin, Schema};

use super::{Expression, Name, Query};

#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub origin: Origin,
}

impl Statement {
    pub fn gives_rows(&self) -> bool {
        use StatementKind::*;
        matches!(
            self.kind,
            Query(_) | ShowSetting(_) | Describe(_) | Show(..) | ShowColumns(_) | Explain { .. }
        )
    }

    pub fn writes(&self) -> bool {
        matches!(self.kind, StatementKind::WriteDirectory { .. })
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
    },
    DropView {
        name: Name,
        if_exists: bool,
    },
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
    /// `CACHE TABLE` and `UNCACHE TABLE`.
    Cache {
        name: Name,
        if_exists: bool,
    },
    ClearCache,
    Refresh(Name),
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
