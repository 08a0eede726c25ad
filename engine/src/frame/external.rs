//! Functions whose code the engine cannot see, such as Python's.

use std::sync::Arc;

use tributary_plan::{ExternalFunction, Origin, Result};
use tributary_sql::ast::{Body, FunctionBody, Kind, SqlFunction, Table, TableKind};

use super::DataFrame;
use super::column::{Column, expressions};
use crate::session::Session;

impl Column {
    /// A call of a scalar or an aggregate function.
    pub fn external_call(function: Arc<ExternalFunction>, args: Vec<Column>) -> Self {
        Self::new(Kind::external_call(function, expressions(args)))
    }
}

impl DataFrame {
    /// The rows that a table function makes of this frame's, which are its one argument. They are
    /// cut into partitions anywhere.
    pub fn map_rows(&self, function: &ExternalFunction) -> Result<Self> {
        self.derive(|resolver, input| resolver.map_rows(input, function, None, &[]))
    }

    /// As [`DataFrame::map_rows`], with the rows in groups, each of which is in this `order`. The
    /// `keys` are arguments too, before the table.
    pub fn map_groups(
        &self,
        keys: Vec<Column>,
        order: Vec<Column>,
        function: &ExternalFunction,
    ) -> Result<Self> {
        let (keys, order) = (expressions(keys), expressions(order));
        self.derive(|resolver, input| resolver.map_rows(input, function, Some(&keys), &order))
    }
}

impl Session {
    /// The rows of a table function.
    pub fn external_table(
        &self,
        function: Arc<ExternalFunction>,
        args: Vec<Column>,
    ) -> Result<DataFrame> {
        let call = TableKind::External(function, expressions(args));
        let query = Body::Table(Box::new(Table::new(call, Origin::default()))).into();
        DataFrame::resolved(self, |resolver| resolver.query(&query))
    }

    /// Lets SQL call the function by its name, in place of any temporary function of that name.
    pub fn register_external(&self, function: Arc<ExternalFunction>) {
        let function = SqlFunction {
            home: None,
            comment: None,
            name: function.name.clone(),
            parameters: Vec::new(),
            body: FunctionBody::External(function),
        };
        let key = function.name.to_lowercase();
        self.sql_functions().insert(key, Arc::new(function));
    }
}
