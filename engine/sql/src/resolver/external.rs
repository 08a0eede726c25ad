//! Calls of [`ExternalFunction`]s: scalar ones, aggregates, and those that make rows.

use std::sync::Arc;

use tributary_functions::{FunctionKind, evaluate_constant};
use tributary_plan::{
    AggregateCall, AggregateFunction, Column, Error, Expr, ExternalArgument, ExternalBody,
    ExternalFunction, MapRows, Mapper, Named, Node, Notation, NullRule, Op, Partitioning, Plan,
    Result, ScalarFunction, TableCall, TableDemands, quoted_name,
};

use super::binder::{Binder, Clause};
use super::expression::sort_key;
use super::{Relation, Resolver, string};
use crate::ast::{Call, Direction, Expression, FunctionBody, Kind, Name, TableArgument};
use crate::parse_expression;

/// An argument's description for the function, and its value.
type Argument = (ExternalArgument, Expr);

fn argument(name: Option<&Name>, value: Expr) -> Argument {
    let described = ExternalArgument {
        name: name.cloned(),
        data_type: value.data_type().clone(),
        constant: None,
        is_table: false,
    };
    (described, value)
}

/// Splits `name => value`, and refuses arguments whose names cannot be matched with parameters.
fn with_names(args: &[Expression]) -> Result<Vec<(Option<&Name>, &Expression)>> {
    let mut split: Vec<(Option<&Name>, &Expression)> = Vec::new();
    for arg in args {
        let (class, message) = match arg.kind() {
            Kind::NamedArgument(name, _) if split.iter().any(|it| it.0 == Some(name)) => (
                "DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT.DOUBLE_NAMED_ARGUMENT_REFERENCE",
                format!("the argument `{name}` is given twice"),
            ),
            Kind::NamedArgument(name, value) => {
                split.push((Some(name), value));
                continue;
            }
            _ if split.iter().any(|it| it.0.is_some()) => (
                "UNEXPECTED_POSITIONAL_ARGUMENT",
                "an argument without a name cannot follow one with a name".to_owned(),
            ),
            _ => {
                split.push((None, arg));
                continue;
            }
        };
        return Err(Error::new(class, message).at(&arg.origin));
    }
    Ok(split)
}

impl Binder<'_, '_> {
    pub fn external_scalar(
        &mut self,
        function: &ExternalFunction,
        args: &[Expression],
    ) -> Result<Expr> {
        let ExternalBody::Scalar(data_type, bind) = &function.body else {
            let message = format!("`{}` returns a table, and belongs in FROM", function.name);
            return Err(Error::new("NOT_A_SCALAR_FUNCTION", message));
        };
        let (described, values) = self.external_arguments(args)?;
        let kernel = bind(&described, self.settings())?;
        let bound = ScalarFunction {
            name: self.resolver.name_in_plans(function),
            external: Some(function.identity),
            notation: Notation::Call,
            can_fail: true,
            is_deterministic: function.is_deterministic,
            propagates_nulls: false,
            null_rule: NullRule::Always,
            lambdas: Vec::new(),
            kernel: Box::new(move || kernel()),
        };
        Ok(Expr::new(Op::Call(bound.into()), values, data_type.clone()))
    }

    pub fn external_aggregate(
        &mut self,
        function: &ExternalFunction,
        call: &Call,
    ) -> Result<AggregateCall> {
        let ExternalBody::Aggregate(data_type, bind) = &function.body else {
            return Err(Error::internal("the function is not an aggregate"));
        };
        if call.distinct || !call.within_group.is_empty() {
            let what = format!("`{}` with DISTINCT or WITHIN GROUP", function.name);
            return Err(Error::unsupported(what));
        }
        let (described, values) = self.external_arguments(&call.args)?;
        let (resolver, settings) = (&*self.resolver, self.settings());
        let row = resolver.row_of((0..).map(|at| format!("_{at}").into()).zip(values))?;
        let mut bound = (resolver.functions).bind_aggregate("collect_list", vec![row], settings)?;
        bound.function = Arc::new(AggregateFunction::of_lists(
            bound.function,
            (resolver.name_in_plans(function), function.identity),
            data_type.clone(),
            bind(&described, settings)?,
        ));
        if let Some(filter) = &call.filter {
            bound.filter = Some(self.condition(filter)?);
        }
        Ok(bound)
    }

    fn external_arguments(
        &mut self,
        args: &[Expression],
    ) -> Result<(Vec<ExternalArgument>, Vec<Expr>)> {
        let args = self.without_stars(args)?;
        let bind = |(name, value)| Ok(argument(name, self.bind(value)?));
        with_names(&args)?.into_iter().map(bind).collect()
    }
}

impl Resolver<'_> {
    /// The external function that a call carries, or that was registered under its name.
    pub(super) fn external_function(&self, call: &Call) -> Option<Arc<ExternalFunction>> {
        (call.function.clone()).or_else(|| self.registered_external(&call.name))
    }

    pub(super) fn registered_external(&self, name: &str) -> Option<Arc<ExternalFunction>> {
        match &self.catalog.temporary_function(name)?.body {
            FunctionBody::External(function) if self.home.is_none() => Some(function.clone()),
            _ => None,
        }
    }

    pub(super) fn kind_of(&self, call: &Call) -> Option<FunctionKind> {
        match self.external_function(call).as_deref().map(|it| &it.body) {
            Some(ExternalBody::Aggregate(..)) => Some(FunctionKind::Aggregate),
            Some(_) => Some(FunctionKind::Scalar),
            None => self.functions.kind(&call.name),
        }
    }

    /// Rules and lineage know built-in functions by their names, so an external function that has
    /// such a name is called by it in backticks.
    fn name_in_plans(&self, function: &ExternalFunction) -> Arc<str> {
        let is_identifier = (function.name.chars()).all(|it| it.is_alphanumeric() || it == '_');
        match is_identifier && self.functions.kind(&function.name).is_none() {
            true => function.name.clone(),
            false => quoted_name([&function.name]).into(),
        }
    }

    fn row_of(&self, fields: impl Iterator<Item = (Name, Expr)>) -> Result<Expr> {
        let args = fields.flat_map(|(name, value)| [string(&name), value]);
        self.call("named_struct", args.collect())
    }

    fn table_argument(&self, name: Option<&Name>, table: &Relation) -> Result<Argument> {
        let columns = table
            .visible()
            .map(|it| (it.name.clone(), it.column.expr()));
        let (mut described, row) = argument(name, self.row_of(columns)?);
        described.is_table = true;
        Ok((described, row))
    }

    fn bind_table_call(&self, function: &ExternalFunction, args: &[Argument]) -> Result<TableCall> {
        let ExternalBody::Table(bind) = &function.body else {
            let message = format!("`{}` does not return a table", function.name);
            return Err(Error::new("NOT_A_TABLE_FUNCTION", message));
        };
        let described = Vec::from_iter(args.iter().map(|(described, _)| described.clone()));
        bind(&described, self.settings)
    }

    /// Resolves a call in `FROM`.
    pub(super) fn external_table(
        &mut self,
        function: &ExternalFunction,
        args: &[Expression],
    ) -> Result<Relation> {
        let (mut bound, mut table) = (Vec::new(), None);
        for (name, arg) in with_names(args)? {
            bound.push(match arg.kind() {
                Kind::Table(_) if table.is_some() => {
                    let class = "TABLE_VALUED_FUNCTION_TOO_MANY_TABLE_ARGUMENTS";
                    return Err(Error::new(class, "only one argument can be a table"));
                }
                Kind::Table(written) => {
                    let rows = self.query(&written.query)?;
                    let argument = self.table_argument(name, &rows)?;
                    table = Some((bound.len(), written, rows));
                    argument
                }
                _ => {
                    let (mut described, value) = argument(name, self.standalone(arg)?);
                    if value.is_constant() {
                        described.constant = Some(evaluate_constant(&value, self.settings)?);
                    }
                    (described, value)
                }
            });
        }
        let call = self.bind_table_call(function, &bound)?;
        let Some((position, written, rows)) = table else {
            return Ok(map_rows(function, call, Plan::one_row(), bound, None).into());
        };
        let (keys, order) = arrangement(function, written, &call.demands)?;
        let (mut plan, partitioning) = self.partitioned(&rows, keys.as_deref(), &order)?;
        if !call.demands.select.is_empty() {
            let mut binder = Binder::new(self, rows.attributes.clone(), Clause::Plain);
            let mut outputs = Vec::new();
            for sql in &call.demands.select {
                let item = &parse_expression(sql)?;
                outputs.push(Named::new(binder.column_name(item), binder.bind(item)?));
            }
            let fields = outputs
                .iter()
                .map(|it| (it.column.name.clone(), it.column.expr()));
            let (described, row) = &mut bound[position];
            *row = self.row_of(fields)?;
            described.data_type = row.data_type().clone();
            plan = plan.extend(outputs);
        }
        Ok(map_rows(function, call, plan, bound, partitioning).into())
    }

    /// Applies a table function to a DataFrame's rows. Its arguments are the `keys`, if the rows are
    /// to be in groups, and then the table.
    pub fn map_rows(
        &mut self,
        input: &Relation,
        function: &ExternalFunction,
        keys: Option<&[Expression]>,
        order: &[Expression],
    ) -> Result<Relation> {
        let (plan, partitioning) = self.partitioned(input, keys, order)?;
        let key_columns = &plan.columns()[input.plan.columns().len()..];
        let mut args = Vec::from_iter(key_columns.iter().map(|key| argument(None, key.expr())));
        args.push(self.table_argument(None, input)?);
        let call = self.bind_table_call(function, &args)?;
        Ok(map_rows(function, call, plan, args, partitioning).into())
    }

    /// Returns the input's plan with a column added for each key, so that no key is computed twice.
    fn partitioned(
        &mut self,
        input: &Relation,
        keys: Option<&[Expression]>,
        order: &[Expression],
    ) -> Result<(Plan, Option<Partitioning>)> {
        let Some(keys) = keys else {
            return Ok((input.plan.clone(), None));
        };
        let mut binder = Binder::new(self, input.attributes.clone(), Clause::GroupBy);
        let keys = binder.without_stars(keys)?;
        let keys = binder.bind_all(&keys)?.into_iter();
        let keys = Vec::from_iter(keys.map(|key| Named::new("key", key)));
        let comparable = |key: &Named<Expr>| sort_key(key.column.expr(), Direction::ASCENDING);
        let partitioning = Partitioning {
            keys: (keys.iter().map(|key| Ok(comparable(key)?.expr))).collect::<Result<_>>()?,
            order_by: (order.iter().map(|key| binder.sort_key(key))).collect::<Result<_>>()?,
        };
        Ok((input.plan.extend(keys), Some(partitioning)))
    }
}

/// The keys and the order of a table argument, as either the query or the function has asked.
fn arrangement(
    function: &ExternalFunction,
    written: &TableArgument,
    demands: &TableDemands,
) -> Result<(Option<Vec<Expression>>, Vec<Expression>)> {
    let Some(keys) = &demands.partition_by else {
        return Ok((written.partition_by.clone(), written.order_by.clone()));
    };
    if written.partition_by.is_some() {
        return Err(Error::new(
            "TABLE_VALUED_FUNCTION_REQUIRED_METADATA_INCOMPATIBLE_WITH_CALL",
            format!("`{}` partitions its table itself", function.name),
        ));
    }
    let ordered = |(sql, descending, nulls_first): &(String, bool, bool)| {
        let direction = Direction {
            descending: *descending,
            nulls_first: *nulls_first,
        };
        Ok(Kind::Ordered(parse_expression(sql)?, direction).into())
    };
    let keys = keys.iter().map(|sql| parse_expression(sql));
    let order = demands.order_by.iter().map(ordered);
    Ok((
        Some(keys.collect::<Result<_>>()?),
        order.collect::<Result<_>>()?,
    ))
}

fn map_rows(
    function: &ExternalFunction,
    call: TableCall,
    input: Plan,
    args: Vec<Argument>,
    partitioning: Option<Partitioning>,
) -> Plan {
    let columns = call.schema.iter().map(|field| Column {
        metadata: field.metadata.clone(),
        ..Column::new(field.name.clone(), field.data_type.clone())
    });
    let (described, args): (Vec<_>, Vec<_>) = args.into_iter().unzip();
    Plan::new(Node::MapRows(MapRows {
        input,
        partitioning,
        keeps_input: !described.iter().any(|it| it.is_table),
        args,
        columns: columns.collect(),
        mapper: Arc::new(Mapper {
            name: function.name.clone(),
            schema: call.schema,
            is_deterministic: function.is_deterministic,
            mapping: (call.mapping)(&described),
        }),
    }))
}
