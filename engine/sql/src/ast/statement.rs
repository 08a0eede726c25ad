//! Statements as written.

use std::collections::BTreeMap;
use std::sync::Arc;

use tributary_plan::{DataType, ExternalFunction, Origin, Schema, Value};

use super::catalog::{
    Alteration, CreateTable, CreateView, DatabaseChange, Files, Listing, PartitionSpec,
};
use super::script::Labelled;
use super::{Expression, Name, Query};

/// A value with its type.
pub type Constant = (Value, DataType);

/// The value of each parameter marker, by where the marker starts in the text.
pub type Markers = BTreeMap<usize, Constant>;

#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub origin: Origin,
    pub unresolved: Option<Unresolved>,
}

/// Marks a statement that only the session can finish parsing, so that it is
/// [parsed again](crate::parse_again) when it runs. It declares something of the type `TIMESTAMP`,
/// whose meaning is a setting, or it has names to compute.
#[derive(Clone, Debug)]
pub struct Unresolved {
    /// Whether an `IDENTIFIER` in it must be computed. Such a name may come from a variable.
    pub has_names: bool,
    pub markers: Arc<Markers>,
}

impl Statement {
    pub fn has_unresolved_names(&self) -> bool {
        self.unresolved.as_ref().is_some_and(|it| it.has_names)
    }

    /// Whether it is a query, or a command that only shows something.
    pub fn gives_rows(&self) -> bool {
        use StatementKind::{Explain, Query, Show, ShowSetting, Unparsed};
        matches!(
            self.kind,
            Query(_) | ShowSetting(_) | Show(_) | Explain { .. } | Unparsed(_)
        )
    }

    /// Whether it gives rows, or runs other statements that may.
    pub fn may_give_rows(&self) -> bool {
        match &self.kind {
            StatementKind::ExecuteImmediate { into, .. } => into.is_empty(),
            StatementKind::Script(_) => true,
            _ => self.gives_rows(),
        }
    }

    /// Whether it writes the rows of a query.
    pub fn writes(&self) -> bool {
        self.query_origin().is_some() || matches!(self.kind, StatementKind::MultiInsert(_))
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
        /// That of a global view starts with `global_temp.`.
        name: Name,
        is_global: bool,
        replace: bool,
        definition: ViewDefinition,
        /// Set for `CACHE TABLE ... AS`.
        caching: Option<Caching>,
    },
    CreateStoredView(CreateView),
    DropView {
        name: Vec<Name>,
        if_exists: bool,
    },
    CreateTable(CreateTable),
    Insert(Insert),
    /// `FROM t INSERT ... INSERT ...`, as one statement for each insert.
    MultiInsert(Vec<Statement>),
    Truncate(Vec<Name>, PartitionSpec),
    Alter {
        name: Vec<Name>,
        /// Whether the statement says `VIEW`.
        is_view: bool,
        change: Alteration,
    },
    /// With the columns that it names.
    Analyze(Option<Vec<Name>>, Vec<Name>),
    /// Drops a temporary view too, as in Spark.
    DropTable {
        name: Vec<Name>,
        if_exists: bool,
    },
    CreateDatabase {
        name: Name,
        if_not_exists: bool,
        details: Vec<DatabaseChange>,
    },
    AlterDatabase(Name, DatabaseChange),
    DropDatabase {
        name: Name,
        if_exists: bool,
        cascades: bool,
    },
    /// Without a database, it chooses the catalog `spark_catalog`, which changes nothing.
    Use(Option<Name>),
    CreateFunction {
        function: Arc<SqlFunction>,
        /// The whole name of a function that is to be stored in the catalog.
        stored_as: Option<Vec<Name>>,
        replace: bool,
        if_not_exists: bool,
    },
    DropFunction {
        name: Vec<Name>,
        is_temporary: bool,
        if_exists: bool,
    },
    RefreshFunction(Vec<Name>),
    DeclareVariables {
        names: Vec<Vec<Name>>,
        replace: bool,
        data_type: Option<DataType>,
        default: Option<Expression>,
    },
    SetVariables(Vec<Vec<Name>>, Assignment),
    DropVariable {
        name: Vec<Name>,
        if_exists: bool,
    },
    ExecuteImmediate {
        text: Expression,
        into: Vec<Vec<Name>>,
        /// Those for named markers have aliases.
        arguments: Vec<Expression>,
    },
    /// `BEGIN ... END`
    Script(Box<Labelled<Statement>>),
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
    Show(Listing),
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

/// The new values of variables.
#[derive(Clone, Debug)]
pub enum Assignment {
    /// One for each variable. The name `DEFAULT` stands for the value that it was declared with.
    Values(Vec<Expression>),
    /// A query of at most one row, with a column for each variable.
    Query(Arc<Query>),
}

#[derive(Clone, Debug)]
pub struct Insert {
    pub table: Vec<Name>,
    pub overwrite: bool,
    pub partition: PartitionSpec,
    /// The table's columns that the query's go to, if they are listed.
    pub columns: Vec<Name>,
    pub by_name: bool,
    pub query: Arc<Query>,
    pub query_origin: Origin,
}

/// A function written in SQL. Each call is replaced by its body.
#[derive(Clone, Debug)]
pub struct SqlFunction {
    /// The database that was current when a stored function was made, in which its body finds names.
    pub home: Option<Name>,
    pub comment: Option<String>,
    pub name: Name,
    pub parameters: Vec<Parameter>,
    pub body: FunctionBody,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: Name,
    pub data_type: DataType,
    pub default: Option<Expression>,
}

/// What is returned, with its declared type if it has one.
#[derive(Clone, Debug)]
pub enum FunctionBody {
    Scalar(Expression, Option<DataType>),
    Table(Arc<Query>, Option<Schema>),
    /// Code that a program has registered under the function's name.
    External(Arc<ExternalFunction>),
}

/// When `CACHE TABLE` computes the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    /// The statement itself computes them.
    Eager,
    /// The first query that reads them does.
    Lazy,
}
