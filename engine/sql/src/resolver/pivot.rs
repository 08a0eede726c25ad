//! `PIVOT`, as aggregates with filters, and `UNPIVOT`, as an expansion.

use tributary_functions::coerce;
use tributary_plan::{
    AggregateCall, Column, ColumnSet, Comparison, DataType, Error, Expand, Expr, Named, Node,
    Origin, Plan, Result, Value, text,
};

use super::binder::{Binder, Clause};
use super::grouping::Regrouping;
use super::{Relation, Resolver, string};
use crate::ast::relation::Attribute;
use crate::ast::{Expression, GroupBy, Pivot, Unpivot};

/// Aggregates that give null for no rows anyway.
const NULL_WHEN_EMPTY: [&str; 6] = ["sum", "min", "max", "avg", "first", "last"];

impl Resolver<'_> {
    pub fn pivot(&mut self, input: &Relation, pivot: &Pivot, origin: &Origin) -> Result<Relation> {
        let mut binder = Binder::new(self, input.attributes.clone(), Clause::Plain);
        let columns = binder.bind_all(&pivot.columns)?;
        let cases = pivot
            .values
            .iter()
            .map(|value| binder.pivot_case(&columns, value));
        let cases = cases.collect::<Result<Vec<_>>>()?;
        binder.clause = Clause::Having {
            aliases_first: false,
        };
        let templates = binder.bind_all(&pivot.aggregates)?;
        let calls = std::mem::take(&mut binder.aggregates);
        let call_ids = calls.ids();
        if let Some(plain) = templates.iter().find(|it| !it.reads_any(&call_ids)) {
            let class = "AGGREGATE_EXPRESSION_REQUIRED_FOR_PIVOT";
            return Err(Error::new(class, "PIVOT takes aggregates").at(plain.origin()));
        }
        let keys = pivot.keys.clone().unwrap_or_else(|| {
            let arguments = calls.calls.iter().flat_map(|call| call.value.exprs());
            unread_columns(input, columns.iter().chain(arguments))
        });
        binder.clause = Clause::Select;
        binder.select_list(&keys)?;
        let groups = binder.groups(Some(&GroupBy::Keys(keys)))?;
        let regrouping = Regrouping::new(&input.plan, groups, binder.resolver)?;

        // If all the aggregates give plain numbers, Spark gives null for a cell that has no rows,
        // even for `count`.
        let is_plain =
            |it: &Expr| it.data_type().is_numeric() || *it.data_type() == DataType::Boolean;
        let empty_is_null = templates.iter().all(is_plain);
        let is_null_anyway = |template: &Expr| {
            calls.calls.iter().any(|call| {
                template.as_column() == Some(&call.column)
                    && NULL_WHEN_EMPTY.contains(&&*call.value.function.name)
            })
        };
        let mut cells = Vec::new();
        for (label, condition) in cases {
            let results = calls.calls.iter().map(|call| {
                let name = format!("{label}_{}", call.column.name);
                (
                    call.column.id,
                    binder.aggregate_where(name, &call.value, &condition),
                )
            });
            let results = results.collect();
            for (template, written) in templates.iter().zip(&pivot.aggregates) {
                let mut cell = regrouping.apply(&template.substitute(&results))?;
                if empty_is_null && !is_null_anyway(template) {
                    let null = Expr::null(cell.data_type().clone());
                    cell = binder
                        .has_rows_where(&label, &condition)?
                        .choose(cell, null);
                }
                let name = match (templates.len(), written.without_alias().1) {
                    (1, _) => label.clone(),
                    (_, [alias]) => format!("{label}_{alias}"),
                    _ => format!("{label}_{}", binder.text_of(written)),
                };
                cells.push(Named::new(name, cell));
            }
        }
        let keys = binder.outputs.iter().map(|key| {
            let column = key.attribute.column.clone();
            regrouping
                .apply(&key.value)
                .map(|value| Named { column, value })
        });
        let outputs = keys
            .chain(cells.into_iter().map(Ok))
            .collect::<Result<_>>()?;
        let plan = regrouping.aggregate(&input.plan, &binder, origin)?;
        Ok(plan.project(outputs).at(origin).into())
    }

    pub fn unpivot(&mut self, input: &Relation, spec: &Unpivot, at: &Origin) -> Result<Relation> {
        let mut binder = Binder::new(self, input.attributes.clone(), Clause::Plain);
        let (mut labels, mut rows) = (Vec::new(), Vec::new());
        for (group, label) in &spec.groups {
            if group.len() != spec.value_names.len() {
                let message = format!("each group needs {} columns", spec.value_names.len());
                return Err(Error::new("UNPIVOT_VALUE_SIZE_MISMATCH", message));
            }
            rows.push(binder.bind_all(group)?);
            let names: Vec<_> = group.iter().map(|it| binder.column_name(it)).collect();
            labels.push(label.clone().unwrap_or_else(|| names.join("_").into()));
        }
        if rows.is_empty() {
            let message = "there is no column to unpivot";
            return Err(Error::new("UNPIVOT_REQUIRES_VALUE_COLUMNS", message));
        }
        let unread = || unread_columns(input, rows.iter().flatten());
        binder.select_list(&spec.ids.clone().unwrap_or_else(unread))?;
        let ids = binder.outputs;
        let mut columns: Vec<_> = ids.iter().map(|id| id.attribute.column.clone()).collect();
        columns.push(Column::new(spec.label_name.clone(), DataType::String));
        for (position, name) in spec.value_names.iter().enumerate() {
            let data_type = self.unpivoted_type(&rows, position, name)?;
            for row in &mut rows {
                row[position] = self.cast(row[position].clone(), &data_type)?;
            }
            columns.push(Column::new(name.clone(), data_type));
        }
        let values = &columns[ids.len() + 1..];
        let has_value = Expr::any(values.iter().map(|value| value.expr().is_not_null())).at(at);
        let projections = labels.iter().zip(rows).map(|(label, row)| {
            let ids = ids.iter().map(|id| id.expanded.clone());
            ids.chain([string(label)]).chain(row).collect()
        });
        let added = columns[ids.len()..].iter().map(Attribute::new);
        let attributes = ids
            .iter()
            .map(|id| id.attribute.clone())
            .chain(added)
            .collect();
        let expand = Expand {
            input: input.plan.clone(),
            projections: projections.collect(),
            columns,
        };
        let mut plan = Plan::new(Node::Expand(expand)).at(at);
        if !spec.include_nulls {
            plan = plan.filter(has_value).at(at);
        }
        Ok(Relation { plan, attributes })
    }

    fn unpivoted_type(&self, rows: &[Vec<Expr>], position: usize, name: &str) -> Result<DataType> {
        let types = || rows.iter().map(|row| row[position].data_type());
        let common = self.common_type_without_parsing(types());
        common.ok_or_else(|| {
            let types: Vec<_> = types().map(DataType::sql).collect();
            let message = format!(
                "the columns of `{name}` share no type: {}",
                types.join(", ")
            );
            Error::new("UNPIVOT_VALUE_DATA_TYPE_MISMATCH", message)
        })
    }
}

fn unread_columns<'e>(input: &Relation, exprs: impl Iterator<Item = &'e Expr>) -> Vec<Expression> {
    let read: ColumnSet = exprs.flat_map(Expr::column_ids).collect();
    let columns = input.columns().zip(input.visible());
    let unread = columns.filter(|(_, attribute)| !read.contains(&attribute.column.id));
    unread.map(|((_, column), _)| column).collect()
}

impl Binder<'_, '_> {
    /// The label of one of the values after `IN`, and the test for its rows.
    fn pivot_case(&mut self, columns: &[Expr], written: &Expression) -> Result<(String, Expr)> {
        let (value, aliases) = written.without_alias();
        let parts = match value.as_call() {
            Some(row) if row.name == "struct" && columns.len() > 1 => self.bind_all(&row.args)?,
            _ => vec![self.bind(value)?],
        };
        let mismatch = || {
            let message = "this value does not have the type of the pivot column";
            Error::new("PIVOT_VALUE_DATA_TYPE_MISMATCH", message).at(&written.origin)
        };
        if parts.len() != columns.len() {
            return Err(mismatch());
        }
        let settings = self.settings();
        let (mut texts, mut tests) = (Vec::new(), Vec::new());
        for (column, part) in columns.iter().zip(parts) {
            let what = "a pivot value";
            texts.push(
                match self
                    .resolver
                    .constant(&part, "NON_LITERAL_PIVOT_VALUES", what)?
                {
                    Value::Null => "null".to_owned(),
                    constant => {
                        text::format_value(&constant, part.data_type(), &settings.time_zone)
                    }
                },
            );
            let part = coerce::cast(part, column.data_type(), settings).map_err(|_| mismatch())?;
            let same = Comparison::NullSafeEqual;
            tests.push(coerce::compare(column.clone(), same, part, settings)?);
        }
        let label = match (aliases, &texts[..]) {
            ([alias], _) => alias.to_string(),
            (_, [only]) => only.clone(),
            _ => format!("{{{}}}", texts.join(", ")),
        };
        Ok((label, Expr::all(tests).at(&written.origin)))
    }

    fn aggregate_where(&mut self, name: String, call: &AggregateCall, condition: &Expr) -> Expr {
        let filter = Expr::all([condition].into_iter().chain(&call.filter).cloned());
        let call = AggregateCall {
            filter: Some(filter),
            ..call.clone()
        };
        let data_type = call.function.data_type.clone();
        self.aggregates.add(name, data_type, call)
    }

    fn has_rows_where(&mut self, label: &str, condition: &Expr) -> Result<Expr> {
        let functions = self.resolver.functions;
        let count = functions.bind_aggregate("count", Vec::new(), self.settings())?;
        let rows = self.aggregate_where(format!("{label}_rows"), &count, condition);
        Ok(rows.compare(Comparison::Greater, &super::integer(0, DataType::BigInt)))
    }
}
