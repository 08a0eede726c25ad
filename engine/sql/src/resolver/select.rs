//! One `SELECT`. All its clauses are resolved against the input first; then the nodes are stacked
//! in SQL's order: filter, aggregate, `HAVING`, generators, windows, select list, `QUALIFY`,
//! `DISTINCT`, sort.

use tributary_plan::{
    Column, DataType, Error, Expr, HashMap, HashMapExt, Named, Origin, Plan, Result, SortKey, Value,
};

use super::binder::Output;
use super::binder::{Binder, Clause};
use super::expression::sort_key;
use super::generator::{Generator, is_generator};
use super::grouping::Regrouping;
use super::projection::{Projection, filtered};
use super::window::add_windows;
use super::{Relation, Resolver};
use crate::ast::relation::Attribute;
use crate::ast::{Arrangement, Call, Expression, Kind, Name, Select, same_name};

const HAVING_AS_WHERE: &str = "spark.sql.legacy.parser.havingWithoutGroupByAsWhere";

impl Resolver<'_> {
    pub(super) fn select(&mut self, select: &Select, order: &Arrangement) -> Result<Relation> {
        let mut input = match &select.from {
            Some(table) => self.table(table)?,
            None => Plan::one_row().into(),
        };
        if let Some(condition) = &select.filter {
            input = self.filter(&input, condition)?;
        }
        let relation = match &select.having {
            // Spark 2 took such a HAVING for a WHERE.
            Some(condition)
                if select.group_by.is_none()
                    && self.settings.is_set_to(HAVING_AS_WHERE, "true") =>
            {
                let (input, having) = (self.filter(&input, condition)?, None);
                self.select_from(
                    &input,
                    &Select {
                        having,
                        ..select.clone()
                    },
                    order,
                )
            }
            _ => self.select_from(&input, select, order),
        };
        relation.map_err(|error| error.at(&select.origin))
    }

    pub fn filter(&mut self, input: &Relation, condition: &Expression) -> Result<Relation> {
        let mut binder = Binder::new(self, input.attributes.clone(), Clause::Where);
        let predicate = binder.condition(condition)?;
        Ok(input.over(filtered(&input.plan, predicate)))
    }

    /// Sorts what is not a `SELECT`, such as a union or a DataFrame.
    pub fn arrange(&mut self, input: &Relation, order: &Arrangement) -> Result<Relation> {
        let Some(first) = order.order_by.iter().chain(&order.distribute_by).next() else {
            return Ok(input.clone());
        };
        let select = Select {
            items: input.columns().map(|(_, column)| column).collect(),
            origin: first.origin.clone(),
            ..Select::default()
        };
        self.select_from(input, &select, order)
    }

    /// Resolves all of a `SELECT` but its `FROM` and `WHERE`, whose result is `input`.
    pub fn select_from(
        &mut self,
        input: &Relation,
        select: &Select,
        order: &Arrangement,
    ) -> Result<Relation> {
        let input = self.with_time_window(input, select)?;
        let mut binder = Binder::new(self, input.attributes.clone(), Clause::Select);
        binder.named_windows = &select.windows;
        let generators = binder.select_list(&select.items)?;
        let groups = binder.groups(select.group_by.as_ref())?;
        let regrouping = Regrouping::new(&input.plan, groups, binder.resolver)?;
        let having = select.having.as_ref();
        let having = having.map(|having| binder.having(having, &regrouping));
        let having = having.transpose()?;
        let is_grouped =
            select.group_by.is_some() || having.is_some() || !binder.aggregates.calls.is_empty();
        binder.clause = Clause::Qualify;
        let qualify = select.qualify.as_ref().map(|test| binder.condition(test));
        let qualify = qualify.transpose()?;
        binder.clause = Clause::OrderBy;
        binder.bind_all(&order.distribute_by)?;
        let order_by = binder.order_by(&order.order_by)?;

        let mut plan = input.plan.clone();
        if is_grouped {
            for key in &order_by {
                check_is_grouped("ORDER BY", &key.expr, &regrouping)?;
            }
            plan = regrouping.aggregate(&plan, &binder, &select.origin)?;
        } else {
            binder.check_nothing_is_aggregated()?;
        }
        let mut failure = None;
        let mut regroup = |expr: &Expr| match is_grouped {
            false => expr.clone(),
            true => regrouping.apply(expr).unwrap_or_else(|error| {
                failure.get_or_insert(error);
                expr.clone()
            }),
        };
        if let Some(having) = &having {
            plan = filtered(&plan, regroup(having));
        }
        plan = binder.generators_and_windows(plan, generators, &mut regroup, &select.origin);
        let mut projection = Projection {
            outputs: binder.outputs,
            qualify,
            distinct: select.distinct,
            order_by,
        };
        projection.map_exprs(&mut regroup);
        match failure {
            Some(error) => Err(error),
            None => projection
                .over(&plan, self, &select.origin)?
                .within_limits(),
        }
    }
}

fn check_is_grouped(clause: &str, expr: &Expr, regrouping: &Regrouping) -> Result<()> {
    regrouping.apply(expr).map(drop).map_err(|error| {
        let message = format!("{clause} can read only group keys, aggregates and what is selected");
        Error::new("UNRESOLVED_COLUMN.WITH_SUGGESTION", message).at(error.origin())
    })
}

impl Binder<'_, '_> {
    pub fn select_list(&mut self, items: &[Expression]) -> Result<Vec<Generator>> {
        let mut generators = Vec::new();
        let mut earlier = HashMap::new();
        for item in self.without_stars(items)? {
            let (value, names) = item.without_alias();
            let first_new = self.outputs.len();
            match value.as_call() {
                Some(call) if is_generator(&call.name) && call.over.is_none() => {
                    let generator = self.generator_item(call, names);
                    generators.push(generator.map_err(|error| error.at(&item.origin))?);
                }
                _ if names.len() > 1 => {
                    let message = "only a function that makes rows can have several aliases";
                    let error = Error::new("MULTI_ALIAS_WITHOUT_GENERATOR", message);
                    return Err(error.at(&item.origin));
                }
                _ => self.plain_item(&item)?,
            }
            for index in first_new..self.outputs.len() {
                let (before, rest) = self.outputs.split_at_mut(index);
                rest[0].note_uses_of(before, &earlier);
                earlier.insert(rest[0].attribute.column.id, index);
            }
        }
        Ok(generators)
    }

    fn plain_item(&mut self, item: &Expression) -> Result<()> {
        let value = self.bind(item)?;
        let column = Column::of(self.column_name(item), &value);
        let source = self.position_of(item).map(|at| &self.input[at]);
        let attribute = Attribute {
            qualifier: source.map(|it| it.qualifier.clone()).unwrap_or_default(),
            marks: source.and_then(|source| source.marks.clone()),
            ..Attribute::new(&column)
        };
        let is_renamed = matches!(item.kind(), Kind::Alias(..));
        self.outputs.push(Output::new(attribute, value, is_renamed));
        Ok(())
    }

    fn generator_item(&mut self, call: &Call, names: &[Name]) -> Result<Generator> {
        super::call::check_modifiers(call, false)?;
        let args = self.arguments(&call.name, &call.args)?;
        let args = args.iter().map(|arg| self.expanded(arg)).collect();
        let mut generator = self.resolver.generator(&call.name, args, false)?;
        generator.rename(names)?;
        for column in generator.columns() {
            let output = Output::new(Attribute::new(&column.fresh()), column.expr(), false);
            self.outputs.push(output);
        }
        Ok(generator)
    }

    /// Returns the expression with each alias of the select list replaced by that alias's
    /// expression.
    fn expanded(&self, expr: &Expr) -> Expr {
        let outputs = self.outputs.iter();
        let aliases = outputs.map(|it| (it.attribute.column.id, it.expanded.clone()));
        expr.substitute(&aliases.collect())
    }

    /// Resolves `HAVING`. A name means the input's column if the condition is then valid after
    /// grouping, and otherwise an alias.
    fn having(&mut self, condition: &Expression, regrouping: &Regrouping) -> Result<Expr> {
        self.plain_keys = regrouping.plain_keys();
        let bind = |binder: &mut Self, aliases_first| {
            binder.clause = Clause::Having { aliases_first };
            binder.condition(condition)
        };
        let predicate = match bind(self, false) {
            Ok(predicate) if regrouping.apply(&predicate).is_ok() => predicate,
            // At last an alias wins even over a key, which may lack the field that is taken of it.
            _ => bind(self, true).or_else(|error| {
                self.plain_keys = Default::default();
                bind(self, true).map_err(|_| error)
            })?,
        };
        if predicate.reads_any(&self.windows.ids()) {
            let message = "HAVING cannot test a window function; QUALIFY can";
            let error = Error::new("WINDOW_FUNCTION_NOT_ALLOWED_IN_CLAUSE", message);
            return Err(error.at(&condition.origin));
        }
        check_is_grouped("HAVING", &predicate, regrouping).map(|()| predicate)
    }

    fn order_by(&mut self, keys: &[Expression]) -> Result<Vec<SortKey>> {
        if let [only] = keys
            && let (value, direction) = only.without_direction()
            && self.is_keyword_all(value)
        {
            let columns = self.outputs.iter().map(|it| it.attribute.column.expr());
            return columns.map(|column| sort_key(column, direction)).collect();
        }
        let unselected = self.unselected_sort_columns(keys);
        let key = |key: &Expression| {
            let (value, direction) = key.without_direction();
            if let Kind::Literal(Value::Integer(number), DataType::Int) = value.kind()
                && let Ok(beyond) = usize::try_from(number - 1 - self.outputs.len() as i64)
                && let Some(column) = unselected.get(beyond)
            {
                return sort_key(column.expr().at(&key.origin), direction);
            }
            match self.output_by_ordinal(value, "ORDER_BY_POS_OUT_OF_RANGE")? {
                Some(output) => sort_key(output.attribute.column.expr().at(&key.origin), direction),
                // As in Spark, a key that makes no sense with the aliases is tried with the input's columns.
                None => self.sort_key(key).or_else(|error| {
                    let aliases = std::mem::take(&mut self.outputs);
                    let retried = self.sort_key(key);
                    self.outputs = aliases;
                    retried.map_err(|_| error)
                }),
            }
        };
        keys.iter().map(key).collect()
    }

    /// Earlier versions of Spark added the columns that only the sort reads to the select list before
    /// they resolved positions, so a position could reach those too. Gives them if a setting asks for
    /// that.
    fn unselected_sort_columns(&self, keys: &[Expression]) -> Vec<Column> {
        let (mut columns, settings) = (Vec::new(), self.settings());
        if !settings.is_set_to(
            "spark.sql.prioritizeOrdinalResolutionInSort.enabled",
            "false",
        ) || settings.is_set_to("spark.sql.orderByOrdinal", "false")
        {
            return columns;
        }
        for key in keys {
            key.walk(&mut |part| {
                let Some(position) = self.position_of(part) else {
                    return;
                };
                let Attribute { name, column, .. } = &self.input[position];
                let is_selected =
                    (self.outputs.iter()).any(|it| same_name(&it.attribute.name, name));
                if !is_selected && !columns.contains(column) {
                    columns.push(column.clone());
                }
            });
        }
        columns
    }

    /// `all` is a keyword unless this query has a column of that name. An outer query's does not count.
    pub fn is_keyword_all(&self, expression: &Expression) -> bool {
        matches!(expression.kind(), Kind::Name(parts)
            if parts.len() == 1 && same_name(&parts[0], "all") && !self.has_own_column(parts))
    }

    /// The item that a number written in `GROUP BY` or `ORDER BY` stands for.
    pub fn output_by_ordinal(
        &self,
        expression: &Expression,
        class: &'static str,
    ) -> Result<Option<&Output>> {
        let Kind::Literal(Value::Integer(number), DataType::Int) = expression.kind() else {
            return Ok(None);
        };
        let setting = if self.clause == Clause::OrderBy {
            "spark.sql.orderByOrdinal"
        } else {
            "spark.sql.groupByOrdinal"
        };
        if self.settings().is_set_to(setting, "false") {
            return Ok(None);
        }
        let index = usize::try_from(number - 1).ok();
        match index.and_then(|index| self.outputs.get(index)) {
            Some(output) => Ok(Some(output)),
            None => {
                let message = format!("a position must be from 1 to {}", self.outputs.len());
                Err(Error::new(class, message).at(&expression.origin))
            }
        }
    }

    fn check_nothing_is_aggregated(&self) -> Result<()> {
        if let Some(call) = self.aggregates.calls.first() {
            let name = &call.value.function.name;
            let message =
                format!("`{name}` cannot be used after a select list that is not grouped");
            return Err(Error::new("UNSUPPORTED_EXPR_FOR_OPERATOR", message));
        }
        match self.grouping_flags.calls.is_empty() {
            true => Ok(()),
            false => Err(super::grouping::flags_without_sets()),
        }
    }

    /// Adds the nodes for generators and windows. Generators come first, unless one of them needs a
    /// window's result.
    fn generators_and_windows(
        &self,
        mut plan: Plan,
        generators: Vec<Generator>,
        regroup: &mut dyn FnMut(&Expr) -> Expr,
        origin: &Origin,
    ) -> Plan {
        let window_ids = self.windows.ids();
        let calls = self.windows.calls.iter().map(|call| Named {
            column: call.column.clone(),
            value: call.value.map_exprs(regroup),
        });
        let mut calls: Vec<_> = calls.collect();
        for mut generator in generators {
            if generator.list.reads_any(&window_ids) {
                plan = add_windows(plan, std::mem::take(&mut calls), origin);
            }
            generator.list = regroup(&generator.list);
            plan = generator.over(&plan);
        }
        add_windows(plan, calls, origin)
    }
}
