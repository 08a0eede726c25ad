//! Functions written in SQL. A call is replaced by the body, so the optimizer and lineage see
//! through it.

use tributary_functions::coerce;
use tributary_plan::{Column, ColumnId, ColumnSet, Error, Expr, HashMap, HashMapExt, Result};

use super::binder::{Binder, Clause};
use super::{Relation, Resolver, wrong_argument_count};
use crate::ast::relation::{Attribute, Attributes};
use crate::ast::{FunctionBody, SqlFunction};
use crate::limits::MAX_NESTING;

/// What a call adds to the resolver's depth, so that a function that calls itself is soon refused.
const CALL_DEPTH: usize = MAX_NESTING / 4;

type Arguments = HashMap<ColumnId, Expr>;

impl<'a> Resolver<'a> {
    /// Resolves the body once, so that its mistakes are reported where it is defined.
    pub fn check_function(&mut self, function: &SqlFunction) -> Result<()> {
        let parameters = function.parameters.iter();
        let args = parameters.map(|parameter| Expr::null(parameter.data_type.clone()));
        match function.body {
            FunctionBody::Scalar(..) => self
                .call_scalar_function(function, args.collect())
                .map(drop),
            FunctionBody::Table(..) => self.call_table_function(function, args.collect()).map(drop),
            FunctionBody::External(_) => Ok(()),
        }
    }

    pub(super) fn call_scalar_function(
        &mut self,
        function: &SqlFunction,
        args: Vec<Expr>,
    ) -> Result<Expr> {
        let FunctionBody::Scalar(body, returns) = &function.body else {
            let message = format!("`{}` returns a table, and belongs in FROM", function.name);
            return Err(Error::new("NOT_A_SCALAR_FUNCTION", message));
        };
        let (scope, arguments) = self.parameters(function, args)?;
        let mut value =
            Binder::new(&mut self.for_body(function)?, scope, Clause::Plain).bind(body)?;
        if let Some(returns) = returns {
            value = coerce::cast(value, returns, self.settings)?;
        }
        let mut uses = ColumnSet::default();
        let mut repeats_a_draw = false;
        value.for_each_column(&mut |column| {
            let is_random = arguments
                .get(&column.id)
                .is_some_and(|it| !it.is_deterministic());
            repeats_a_draw |= is_random && !uses.insert(column.id);
        });
        if repeats_a_draw {
            let error = Error::unsupported("a random argument that the function uses twice");
            return Err(error.with_help("select the argument in a subquery first"));
        }
        Ok(value.substitute(&arguments))
    }

    pub(super) fn call_table_function(
        &mut self,
        function: &SqlFunction,
        args: Vec<Expr>,
    ) -> Result<Relation> {
        let FunctionBody::Table(query, columns) = &function.body else {
            let message = format!("`{}` does not return a table", function.name);
            return Err(Error::new("NOT_A_TABLE_FUNCTION", message));
        };
        if !args.iter().all(Expr::is_deterministic) {
            return Err(Error::unsupported("a random argument of a table function"));
        }
        let (scope, arguments) = self.parameters(function, args)?;
        let body = self
            .for_body(function)?
            .inside(scope, |body| body.query(query))?;
        let Some(columns) = columns else {
            let plan = body.plan().substitute(&arguments);
            return Ok(Relation::from(plan).named(&function.name));
        };
        let names: Vec<_> = columns.iter().map(|field| field.name.clone()).collect();
        let types: Vec<_> = columns.iter().map(|it| it.data_type.clone()).collect();
        let plan = body.renamed(&names, "USER_DEFINED_FUNCTIONS")?.plan();
        let plan = self.cast_columns(&plan, &types)?.substitute(&arguments);
        Ok(Relation::from(plan).named(&function.name))
    }

    /// A resolver that sees none of the caller's columns and common tables.
    fn for_body(&self, function: &SqlFunction) -> Result<Resolver<'a>> {
        let depth = self.depth + CALL_DEPTH;
        if depth + CALL_DEPTH > crate::limits::MAX_EXPRESSION_DEPTH {
            let message = format!("`{}` calls itself, or calls nest too deeply", function.name);
            return Err(Error::new("CYCLIC_FUNCTION_REFERENCE", message));
        }
        Ok(Resolver {
            depth,
            home: function.home.clone(),
            open_views: self.open_views.clone(),
            ..Resolver::new(self.catalog, self.functions, self.settings)
        })
    }

    /// Returns a placeholder column for each parameter, with the argument that is to replace it.
    fn parameters(
        &self,
        function: &SqlFunction,
        args: Vec<Expr>,
    ) -> Result<(Attributes, Arguments)> {
        let (wanted, given) = (function.parameters.len(), args.len());
        let wrong_count =
            || wrong_argument_count(&function.name, &format!("{wanted} arguments"), given);
        if given > wanted {
            return Err(wrong_count());
        }
        let (mut scope, mut arguments) = (Vec::new(), HashMap::new());
        let mut args = args.into_iter();
        for parameter in &function.parameters {
            let value = match (args.next(), &parameter.default) {
                (Some(value), _) => value,
                (None, Some(default)) => self.for_body(function)?.standalone(default)?,
                (None, None) => return Err(wrong_count()),
            };
            let column = Column::new(parameter.name.clone(), parameter.data_type.clone());
            arguments.insert(column.id, self.cast(value, &parameter.data_type)?);
            scope.push(Attribute {
                qualifier: [function.name.clone()].into(),
                ..Attribute::new(&column)
            });
        }
        Ok((Attributes::from_iter(scope), arguments))
    }
}
