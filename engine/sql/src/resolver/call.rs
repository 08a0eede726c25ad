//! Calls of scalar, higher-order and aggregate functions.

use tributary_functions::{FunctionKind, coerce};
use tributary_plan::{AggregateCall, Column, DataType, Error, Expr, Result, Settings, Value};

use super::binder::{Binder, Clause};
use super::generator::is_generator;
use super::{string, wrong_argument_count};
use crate::ast::{Call, Expression, Kind};

const TAKE_IGNORE_NULLS: [&str; 5] = ["first", "first_value", "last", "last_value", "any_value"];

pub(super) fn collects(function: &str) -> bool {
    matches!(function, "collect_list" | "collect_set" | "array_agg")
}

impl Binder<'_, '_> {
    pub fn call(&mut self, call: &Call, whole: &Expression) -> Result<Expr> {
        let name = call.name.as_str();
        if let Some(over) = &call.over {
            return self.window_call(call, over, whole);
        }
        let external = self.resolver.external_function(call);
        let user_function = match external {
            Some(_) => None,
            None => self.resolver.sql_function(name)?,
        };
        let kind = self.resolver.kind_of(call);
        if user_function.is_none() && kind == Some(FunctionKind::Aggregate) {
            if let Some(result) = self.aggregate_of_outer_query(call, whole) {
                return Ok(result);
            }
            self.check_aggregate_is_allowed(external.as_ref().map_or(name, |it| &it.name))?;
            if let Some(result) = self.aggregate_of_collated_list(call)? {
                return Ok(result);
            }
            let outer = std::mem::replace(&mut self.in_aggregate, true);
            let bound = self.aggregate(call);
            self.in_aggregate = outer;
            let bound = bound?;
            self.check_reads_own_rows(&bound)?;
            let data_type = bound.function.data_type.clone();
            return Ok(self.aggregates.add(self.text_of(whole), data_type, bound));
        }
        if kind.is_some() || user_function.is_some() {
            check_modifiers(call, false)?;
        }
        if let Some(function) = external {
            return self.external_scalar(&function, &call.args);
        }
        if let Some(function) = user_function {
            let args = self.arguments(name, &call.args)?;
            return self.resolver.call_scalar_function(&function, args);
        }
        match name {
            "struct" => self.struct_of(&call.args),
            "window_time" => match &self.bind_all(&call.args)?[..] {
                [window] => self.resolver.window_time(window),
                args => Err(wrong_argument_count(name, "one argument", args.len())),
            },
            "grouping" | "grouping_id" => self.grouping_flags(call, whole),
            _ if needs_window(name) => Err(Error::new(
                "WINDOW_FUNCTION_WITHOUT_OVER_CLAUSE",
                format!("the window function `{name}` needs an OVER clause"),
            )),
            _ if is_generator(name) => Err(Error::new(
                "UNSUPPORTED_GENERATOR",
                format!("`{name}` must be a whole item of a select list, or in a LATERAL VIEW"),
            )),
            _ if kind.is_none() => Err(self.resolver.functions.unknown(name)),
            _ if self.resolver.functions.takes_lambdas(name) => self.higher_order_call(call),
            _ => {
                let args = self.arguments(name, &call.args)?;
                self.note_subject(call, whole, &args);
                self.resolver.call(name, args)
            }
        }
    }

    pub fn arguments(&mut self, function: &str, args: &[Expression]) -> Result<Vec<Expr>> {
        let args = self.expanded_arguments(&self.resolver.by_position(function, args)?)?;
        self.bind_all(&args)
    }

    /// Replaces each star, and records its columns for the call's name.
    fn expanded_arguments(&mut self, args: &[Expression]) -> Result<Vec<Expression>> {
        let mut expanded = Vec::with_capacity(args.len());
        for arg in args {
            if !matches!(arg.kind(), Kind::Star(_)) {
                expanded.push(arg.clone());
                continue;
            }
            let columns = self.without_stars(std::slice::from_ref(arg))?;
            let text = self.joined(&columns, ", ");
            self.star_texts.insert(arg.kind(), (arg.clone(), text));
            expanded.extend(columns);
        }
        Ok(expanded)
    }

    fn struct_of(&mut self, fields: &[Expression]) -> Result<Expr> {
        let mut args = Vec::new();
        for (field, number) in self.expanded_arguments(fields)?.iter().zip(1..) {
            let name = match field.kind() {
                Kind::Subscript(_, key) => match key.kind() {
                    Kind::Literal(Value::String(key), _) => Some(key.clone()),
                    _ => None,
                },
                _ => self.own_name(field),
            };
            let name = name.unwrap_or_else(|| format!("col{number}").into());
            args.push(string(&name));
            args.push(self.bind(field)?);
        }
        self.resolver.call("named_struct", args)
    }

    fn higher_order_call(&mut self, call: &Call) -> Result<Expr> {
        let (mut args, mut parameters, mut bodies) = (Vec::new(), Vec::new(), Vec::new());
        let (plain, lambda_widths) = lambda_layout(&call.name);
        for (at, arg) in call.args.iter().enumerate() {
            let width = at.checked_sub(plain).and_then(|it| lambda_widths.get(it));
            match arg.kind() {
                // Any other expression in a lambda's place is one that ignores its parameters.
                other
                    if !matches!(other, Kind::Lambda(..))
                        && let Some(&width) = width =>
                {
                    parameters.push((1..=width).map(|it| format!("parameter {it}")).collect());
                    bodies.push(arg);
                }
                Kind::Lambda(names, body) => {
                    parameters.push(names.iter().map(ToString::to_string).collect());
                    bodies.push(body);
                }
                _ => args.push(self.bind(arg)?),
            }
        }
        let (functions, settings) = (self.resolver.functions, self.settings());
        let mut body = |lambda: usize, columns: &[Column]| {
            let outer = self.lambda_parameters.len();
            self.lambda_parameters.extend_from_slice(columns);
            let body = self.bind(bodies[lambda]);
            self.lambda_parameters.truncate(outer);
            match body? {
                body if body.has_subquery() => Err(Error::new(
                    "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.HIGHER_ORDER_FUNCTION",
                    "a lambda cannot hold a subquery",
                )),
                body => Ok(body),
            }
        };
        functions.bind_higher_order(&call.name, args, &parameters, &mut body, settings)
    }

    /// Resolves an aggregate call, leaving aside its window if it has one.
    pub fn aggregate(&mut self, call: &Call) -> Result<AggregateCall> {
        check_modifiers(call, true)?;
        if let Some(function) = self.resolver.external_function(call) {
            return self.external_aggregate(&function, call);
        }
        // Spark 2 gave 0 for a `count` of nothing.
        if call.name == "count"
            && call.args.is_empty()
            && self
                .settings()
                .is_set_to("spark.sql.legacy.allowParameterlessCount", "true")
        {
            let args = vec![Kind::Literal(Value::Null, DataType::Void).into()];
            return self.aggregate(&Call {
                args,
                ..call.clone()
            });
        }
        let counts_rows = call.name == "count"
            && !call.distinct
            && matches!(&call.args[..], [only] if stands_for_any_row(only));
        let mut args = match counts_rows {
            true => Vec::new(),
            false => self.arguments(&call.name, &call.args)?,
        };
        if call.name == "count" && call.distinct {
            args = args
                .into_iter()
                .map(coerce::comparison_key)
                .collect::<Result<_>>()?;
        } else if call.distinct && args.iter().any(|arg| arg.data_type().has_collation()) {
            let what = format!("`{}` of DISTINCT strings with a collation", call.name);
            return Err(Error::unsupported(what));
        }
        check_arguments(call, args.len(), self.settings())?;
        if let (Some(ignore_nulls), [_]) = (call.ignore_nulls, &args[..]) {
            args.push(Expr::boolean(ignore_nulls));
        }
        let (functions, settings) = (self.resolver.functions, self.settings());
        let mut bound = if call.within_group.is_empty() {
            functions.bind_aggregate(&call.name, args, settings)?
        } else {
            let order = call.within_group.iter().map(|key| self.sort_key(key));
            let order = order.collect::<Result<_>>()?;
            functions.bind_ordered_aggregate(&call.name, args, order, settings)?
        };
        bound.distinct |= call.distinct;
        if let Some(filter) = &call.filter {
            bound.filter = Some(self.condition(filter)?);
        }
        Ok(bound)
    }

    /// In a subquery of `HAVING`, an aggregate of only the grouped query's columns is that query's.
    fn aggregate_of_outer_query(&mut self, call: &Call, whole: &Expression) -> Option<Expr> {
        if self.resolver.outer_aggregates.is_none() || self.in_aggregate {
            return None;
        }
        self.in_aggregate = true;
        let bound = self.aggregate(call);
        self.in_aggregate = false;
        let (bound, name) = (bound.ok()?, self.text_of(whole));
        let outer = self.resolver.outer_aggregates.as_mut()?;
        let is_outer = bound.exprs().any(|it| it.reads_any(&outer.input))
            && bound.exprs().all(|it| it.reads_only(&outer.input));
        is_outer.then(|| {
            outer
                .calls
                .add(name, bound.function.data_type.clone(), bound)
        })
    }

    pub fn check_aggregate_is_allowed(&self, name: &str) -> Result<()> {
        let (class, place) = match self.clause {
            _ if self.in_aggregate => ("NESTED_AGGREGATE_FUNCTION", "inside another aggregate"),
            Clause::Where => ("INVALID_WHERE_CONDITION", "in WHERE; HAVING can test it"),
            Clause::GroupBy => ("GROUP_BY_AGGREGATE", "in GROUP BY"),
            Clause::Plain => ("UNSUPPORTED_EXPR_FOR_OPERATOR", "here"),
            _ => return Ok(()),
        };
        let message = format!("the aggregate `{name}` cannot stand {place}");
        Err(Error::new(class, message))
    }

    /// Refuses an aggregate that reads only outer columns, which Spark takes only under `HAVING`.
    fn check_reads_own_rows(&self, call: &AggregateCall) -> Result<()> {
        let parameters = self.lambda_parameters.iter().map(|column| column.id);
        let parameters = parameters.collect();
        if call.exprs().any(|expr| expr.reads_any(&parameters)) {
            return Err(Error::unsupported("an aggregate of a lambda's parameter"));
        }
        if self.resolver.outer_scopes.is_empty() {
            return Ok(());
        }
        let own = self.input.iter().map(|a| a.column.id).collect();
        let reads_columns = call.args.iter().any(|arg| !arg.column_ids().is_empty());
        if reads_columns && !call.exprs().any(|expr| expr.reads_any(&own)) {
            return Err(Error::new(
                "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.CORRELATED_REFERENCE",
                "an aggregate of only the outer query's columns is not supported",
            ));
        }
        Ok(())
    }
}

/// How many arguments come before a function's lambdas, and the fewest parameters of each lambda.
fn lambda_layout(function: &str) -> (usize, &'static [usize]) {
    match function {
        "aggregate" | "reduce" => (2, &[2, 1]),
        "zip_with" => (2, &[2]),
        "map_zip_with" => (2, &[3]),
        "array_sort" | "map_filter" | "transform_keys" | "transform_values" => (1, &[2]),
        _ => (1, &[1]),
    }
}

/// Refuses the argument lists that the registry accepts only for the resolver's own use, such as a
/// `count` with no argument.
fn check_arguments(call: &Call, count: usize, settings: &Settings) -> Result<()> {
    let name = call.name.as_str();
    const ALLOWS_STAR: &str = "spark.sql.legacy.allowStarWithSingleTableIdentifierInCount";
    match (name, &call.args[..]) {
        ("count", [_]) if settings.is_set_to(ALLOWS_STAR, "true") => Ok(()),
        ("count", []) => Err(wrong_argument_count(name, "an argument or `*`", 0)),
        ("count", [only]) if matches!(only.kind(), Kind::Star(star) if star.target.len() == 1 && !call.distinct) => {
            Err(Error::new(
                "INVALID_USAGE_OF_STAR_WITH_TABLE_IDENTIFIER_IN_COUNT",
                "`count(table.*)` is unclear: write `count(*)`, or name the columns",
            ))
        }
        _ if collects(name) && count != 1 => Err(wrong_argument_count(name, "one argument", count)),
        _ => Ok(()),
    }
}

/// Whether the argument of a `count` makes it count every row: it is `*`, or a literal that is not
/// null.
fn stands_for_any_row(arg: &Expression) -> bool {
    match arg.kind() {
        Kind::Star(star) => star.target.is_empty() && star.except.is_empty(),
        Kind::Literal(value, _) => !value.is_null(),
        _ => false,
    }
}

/// Refuses the keywords around a call that its function has no use for.
pub(super) fn check_modifiers(call: &Call, is_aggregate: bool) -> Result<()> {
    let takes_ignore_nulls = TAKE_IGNORE_NULLS.contains(&call.name.as_str())
        || collects(&call.name)
        || matches!(call.name.as_str(), "lag" | "lead" | "nth_value");
    let modifier = if call.ignore_nulls == Some(true) && !takes_ignore_nulls {
        "IGNORE NULLS"
    } else if call.ignore_nulls == Some(false) && !takes_ignore_nulls {
        "RESPECT NULLS"
    } else if is_aggregate {
        return Ok(());
    } else if call.distinct {
        "DISTINCT"
    } else if call.filter.is_some() {
        "FILTER"
    } else if !call.within_group.is_empty() {
        "WITHIN GROUP"
    } else {
        return Ok(());
    };
    let message = format!("`{}` does not take {modifier}", call.name);
    let class = "INVALID_SQL_SYNTAX.FUNCTION_WITH_UNSUPPORTED_SYNTAX";
    Err(Error::new(class, message))
}

pub(super) const WINDOW_FUNCTIONS: [&str; 10] = [
    "counter_diff",
    "cume_dist",
    "dense_rank",
    "lag",
    "lead",
    "nth_value",
    "ntile",
    "percent_rank",
    "rank",
    "row_number",
];

pub(super) fn needs_window(name: &str) -> bool {
    WINDOW_FUNCTIONS.contains(&name)
}
