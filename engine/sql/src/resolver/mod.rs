//! Syntax trees to plans.
//!
//! - `query`, `set`, `table` and `join` put [`Relation`]s together. `listings` has two constant ones.
//! - `select` plans one `SELECT`, with `grouping`, `projection` and `time_window`.
//! - A `binder` resolves an `expression`, with `lookup`, `star`, `call`, `arguments`, `window`,
//!   `frame`, `generator` and `subquery`.
//! - `naming` and `call_naming` give Spark's names to columns that have no alias.
//! - `collated` has the operators that must compare strings by their keys.
//! - `pipe`, `pivot` and `sql_function` are rewrites onto the above.
//! - `external` binds the functions whose code the engine cannot see.

mod arguments;
mod binder;
mod call;
mod call_naming;
mod char_padding;
mod collated;
mod expression;
mod external;
mod frame;
mod generator;
mod grouping;
mod join;
mod listings;
mod lookup;
mod naming;
mod pipe;
mod pivot;
mod projection;
mod query;
mod select;
mod set;
mod spelling;
mod sql_function;
mod star;
mod stored;
mod subquery;
mod table;
mod time_window;
mod update_field;
mod window;

use std::sync::Arc;

use call::WINDOW_FUNCTIONS;
use tributary_functions::{Registry, coerce, evaluate_constant};
use tributary_plan::{AsOf, DataType, Error, Expr, Result, Settings, Source, Value, View};

use crate::ast::Relation;

use crate::ast::relation::Attributes;
use crate::ast::{Constant, Expression, Name, SqlFunction};
use binder::{Binder, Clause, OuterAggregates};
use query::CommonTableEntry;
pub use stored::{Found, StoredColumn, StoredView};

const CLOCKS: [&str; 8] = [
    "current_time",
    "localtime",
    "curdate",
    "current_date",
    "current_timestamp",
    "localtimestamp",
    "now",
    "unix_timestamp",
];

/// What a session knows by name. Names ignore letter case.
pub trait Catalog {
    /// A temporary view. That of a global one is named with `global_temp` before it.
    fn view(&self, name: &[Name]) -> Result<Option<Arc<View>>>;
    fn has_view(&self, name: &[Name]) -> bool;
    fn view_names(&self) -> Vec<String>;
    fn temporary_function(&self, name: &str) -> Option<Arc<SqlFunction>>;
    /// `name` has the function's database.
    fn stored_function(&self, name: &[Name]) -> Result<Option<Arc<SqlFunction>>>;
    /// The variable that the first parts of a name stand for, and how many parts those are.
    fn variable(&self, name: &[Name]) -> Option<(Constant, usize)>;
    fn current_database(&self) -> Name;
    /// Records that the plan holds the present time as a constant, and so must not be reused for a
    /// later statement.
    fn note_clock_is_read(&self);

    /// A table or a stored view. A name of one part is in `database`.
    fn table(&self, name: &[Name], database: &str) -> Result<Option<Found>>;
    /// An earlier version of a table, or of ``format.`path` ``.
    fn table_as_of(&self, name: &[Name], database: &str, as_of: &AsOf) -> Result<Arc<dyn Source>>;

    /// The files of ``format.`path` ``; `None` if `format` is not one.
    fn files(&self, format: &str, path: &str) -> Result<Option<Arc<dyn Source>>>;
}

/// The columns of the DataFrames around a subquery that is built one step at a time.
#[derive(Clone, Debug, Default)]
pub struct OuterScopes(Vec<Attributes>);

impl OuterScopes {
    /// These scopes, with that of `relation` as the innermost.
    pub fn around(&self, relation: &Relation) -> Self {
        Self([&self.0[..], std::slice::from_ref(&relation.attributes)].concat())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Resolves one statement, or one step of a DataFrame.
pub struct Resolver<'a> {
    catalog: &'a dyn Catalog,
    functions: &'a Registry,
    settings: &'a Settings,
    /// The common table expressions that are in scope, with the innermost last.
    common_tables: Vec<CommonTableEntry>,
    /// The columns of each query around the one being resolved, with the innermost last.
    outer_scopes: Vec<Attributes>,
    /// Set while a subquery in `HAVING` is being resolved.
    outer_aggregates: Option<OuterAggregates>,
    /// How many expressions lie around the one being resolved, across subqueries and functions.
    depth: usize,
    /// Set in a stored view or function, to the database in which that finds names. Nothing
    /// temporary is seen from there.
    home: Option<Name>,
    /// The stored views that lie around the query being resolved.
    open_views: Vec<Vec<Name>>,
}

impl<'a> Resolver<'a> {
    pub fn new(catalog: &'a dyn Catalog, functions: &'a Registry, settings: &'a Settings) -> Self {
        Self {
            catalog,
            functions,
            settings,
            common_tables: Vec::new(),
            outer_scopes: Vec::new(),
            outer_aggregates: None,
            depth: 0,
            home: None,
            open_views: Vec::new(),
        }
    }

    /// From now on, what is resolved may read the columns of these scopes as outer columns.
    pub fn enter(&mut self, scopes: &OuterScopes) {
        self.outer_scopes.extend_from_slice(&scopes.0);
    }

    /// Resolves something that may read the columns of `scope` as outer columns.
    fn inside<T>(
        &mut self,
        scope: Attributes,
        resolve: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.outer_scopes.push(scope);
        let resolved = resolve(self);
        self.outer_scopes.pop();
        resolved
    }

    /// An expression that has no table to read, as in `VALUES` or `LIMIT`.
    fn standalone(&mut self, expression: &Expression) -> Result<Expr> {
        Binder::new(self, Attributes::default(), Clause::Plain).bind(expression)
    }

    fn call(&self, name: &str, args: Vec<Expr>) -> Result<Expr> {
        if (args.is_empty() || name == "current_time")
            && let Some(clock) = CLOCKS.into_iter().find(|it| *it == name)
        {
            self.catalog.note_clock_is_read();
            let now = self.functions.bind_scalar(name, args, self.settings)?;
            return Ok(now.read_from_clock(clock));
        }
        if args.is_empty() && matches!(name, "current_database" | "current_schema") {
            return Ok(string(&self.catalog.current_database()));
        }
        if args.is_empty() && name == "current_path" {
            let database = self.catalog.current_database();
            return Ok(string(&format!(
                "system.builtin,system.session,spark_catalog.{database}"
            )));
        }
        self.functions.bind_scalar(name, args, self.settings)
    }

    fn cast(&self, value: Expr, to: &DataType) -> Result<Expr> {
        coerce::implicit_cast(value, to, self.settings)
    }

    /// The type that all of these can be cast to.
    fn common_type<'t>(&self, types: impl IntoIterator<Item = &'t DataType>) -> Option<DataType> {
        let widen = |common: DataType, next: &DataType| match common == *next {
            true => Some(common),
            false => coerce::common_type(&common, next, self.settings),
        };
        types.into_iter().try_fold(DataType::Void, widen)
    }

    /// As [`Resolver::common_type`], but strings never mix with other types.
    fn common_type_without_parsing<'t>(
        &self,
        types: impl Iterator<Item = &'t DataType> + Clone,
    ) -> Option<DataType> {
        let known = types.clone().filter(|it| **it != DataType::Void);
        let mut are_strings = known.map(DataType::is_string);
        let first = are_strings.next();
        self.common_type(types)
            .filter(|_| are_strings.all(|next| Some(next) == first))
    }

    /// Evaluates an expression that must be a constant. If it is not one, the error has `class`,
    /// and calls the expression `what`.
    fn constant(&self, expr: &Expr, class: &'static str, what: &str) -> Result<Value> {
        if !expr.is_constant() {
            return Err(Error::new(class, format!("{what} must be a constant")).at(expr.origin()));
        }
        evaluate_constant(expr, self.settings)
    }

    /// Computes an expression that reads no table, such as the argument of an `IDENTIFIER`.
    pub fn evaluate(
        &mut self,
        expression: &Expression,
        class: &'static str,
        what: &str,
    ) -> Result<Constant> {
        let expr = self.standalone(expression)?;
        Ok((self.constant(&expr, class, what)?, expr.data_type().clone()))
    }

    fn constant_integer(&self, expr: &Expr, class: &'static str, what: &str) -> Result<i64> {
        let integer = self.constant(expr, class, what)?.as_integer();
        let integer = integer.filter(|_| expr.data_type().is_integer());
        integer.ok_or_else(|| {
            Error::new(class, format!("{what} must be an integer")).at(expr.origin())
        })
    }
}

/// The functions that become nodes or syntax, and so are not in the [`Registry`].
pub fn function_names<'a>() -> impl Iterator<Item = &'a str> {
    let others = [
        "grouping",
        "grouping_id",
        "range",
        "session_window",
        "struct",
        "window",
        "window_time",
    ];
    let windows = WINDOW_FUNCTIONS.into_iter();
    let tables = generator::GENERATORS.into_iter().chain(listings::LISTINGS);
    windows.chain(tables).chain(others)
}

fn integer(value: i64, data_type: DataType) -> Expr {
    Expr::literal(Value::Integer(value), data_type)
}

fn string(text: &str) -> Expr {
    Expr::literal(text.into(), DataType::String)
}

fn wrong_argument_count(function: &str, wanted: &str, given: usize) -> Error {
    let message = format!("`{function}` takes {wanted}, but was given {given}");
    Error::new("WRONG_NUM_ARGS.WITHOUT_SUGGESTION", message)
        .with_name_parameter("functionName", [function])
        .with_parameter("expectedNum", wanted)
        .with_parameter("actualNum", given)
}
