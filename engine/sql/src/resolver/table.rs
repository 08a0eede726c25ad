//! What a `FROM` clause can hold.

use std::sync::Arc;

use tributary_plan::{
    Column, Comparison, DataType, Error, Expr, JoinKind, Origin, Plan, Result, Value,
};

use super::generator::{GENERATORS, is_generator};
use super::listings::listing;
use super::stored::{Found, temporary_in_stored};
use super::{Relation, Resolver, integer, wrong_argument_count};
use crate::ast::{Expression, Name, Sample, Table, TableKind, TableStep};
use crate::range::Range;

impl Resolver<'_> {
    pub(super) fn table(&mut self, table: &Table) -> Result<Relation> {
        let relation = self.unaliased_table(table);
        let relation = match &table.alias {
            Some(alias) => relation.and_then(|relation| relation.aliased(alias)),
            None => relation,
        };
        relation.map_err(|error| error.at(&table.origin))
    }

    fn unaliased_table(&mut self, table: &Table) -> Result<Relation> {
        Ok(match &table.kind {
            TableKind::Named(parts) => self.named_table(parts)?.at(&table.origin),
            TableKind::AsOf(parts, as_of) => {
                let scan = Plan::scan(self.catalog.table_as_of(parts, &self.database(), as_of)?);
                Relation::from(scan).qualified(parts).at(&table.origin)
            }
            TableKind::Query(query) => self.query(query)?.qualified(&[]),
            TableKind::Frame(relation, view) => relation.through(view),
            TableKind::Correlated(relation) => relation.clone(),
            TableKind::Values(rows) => self.values(rows)?.at(&table.origin),
            TableKind::Function(name, args) => self.table_function(name, args)?.at(&table.origin),
            TableKind::External(function, args) => {
                self.external_table(function, args)?.at(&table.origin)
            }
            TableKind::Chain(first, steps) => {
                let mut relation = self.table(first)?;
                let is_inner_join = |at: usize| {
                    matches!(
                        steps.get(at),
                        Some((TableStep::Join(JoinKind::Inner, ..), _))
                    )
                };
                for (at, (step, origin)) in steps.iter().enumerate() {
                    let is_reordered = is_inner_join(at)
                        && (is_inner_join(at + 1) || at > 0 && is_inner_join(at - 1));
                    let next = self.table_step(&relation, step, is_reordered, origin);
                    relation = next.map_err(|error| error.at(origin))?;
                }
                relation
            }
        })
    }

    /// `is_reordered` is as for [`Resolver::join_in_chain`].
    pub(super) fn table_step(
        &mut self,
        left: &Relation,
        step: &TableStep,
        is_reordered: bool,
        at: &Origin,
    ) -> Result<Relation> {
        match step {
            TableStep::Join(kind, table, criteria) if table.is_lateral => {
                self.lateral_join(left, kind, table, criteria, at)
            }
            TableStep::Join(kind, table, criteria) => {
                let right = self.table(table)?;
                self.join_in_chain(left, kind, &right, criteria, is_reordered, at)
            }
            TableStep::LateralView(view) => self.lateral_view(left, view, at),
            TableStep::Pivot(pivot) => self.pivot(left, pivot, at),
            TableStep::Unpivot(unpivot) => self.unpivot(left, unpivot, at),
            TableStep::Sample(sample) => Ok(self.sample(left, sample)?.at(at)),
        }
    }

    pub fn named_table(&mut self, parts: &[Name]) -> Result<Relation> {
        if let [name] = parts
            && let Some(relation) = self.common_table(name)?
        {
            return Ok(relation.named(name));
        }
        if self.home.is_none()
            && let Some(view) = self.catalog.view(parts)?
        {
            return Ok(Relation::from(Plan::reference(&view)).qualified(parts));
        }
        match self.catalog.table(parts, &self.database())? {
            Some(Found::Table(name, plan)) => {
                return Ok(Relation::from(self.with_padding(plan)?).qualified(&name));
            }
            Some(Found::View(view)) => {
                return Ok(Relation::from(self.stored_view(&view)?).qualified(&view.name));
            }
            None if self.home.is_some() && self.catalog.has_view(parts) => {
                return Err(temporary_in_stored("view", &parts.join(".")));
            }
            None => {}
        }
        if let [format, path] = parts
            && let Some(source) = self.catalog.files(format, path)?
        {
            return Ok(Plan::scan(source).into());
        }
        let name = parts.join(".");
        let common = self
            .common_tables
            .iter()
            .map(|table| table.name.to_string());
        let message = format!("there is no table or view `{name}`");
        let error = Error::new("TABLE_OR_VIEW_NOT_FOUND", message)
            .with_name_parameter("relationName", parts);
        Err(error.suggesting(&name, common.chain(self.catalog.view_names())))
    }

    fn values(&mut self, rows: &[Vec<Expression>]) -> Result<Relation> {
        let width = rows[0].len();
        let mut cells = Vec::with_capacity(rows.len());
        for row in rows {
            if row.len() != width {
                let message = format!(
                    "this row has {} values, but the first has {width}",
                    row.len()
                );
                let error = Error::new("INVALID_INLINE_TABLE.NUM_COLUMNS_MISMATCH", message);
                return Err(error.at(&row[0].origin));
            }
            let row = row.iter().map(|cell| self.standalone(cell));
            cells.push(row.collect::<Result<Vec<_>>>()?);
        }
        let mut columns = Vec::with_capacity(width);
        for (position, first) in rows[0].iter().enumerate() {
            let types = cells.iter().map(|row| row[position].data_type());
            let data_type = self.common_type_without_parsing(types).ok_or_else(|| {
                let class = "INVALID_INLINE_TABLE.INCOMPATIBLE_TYPES_IN_INLINE_TABLE";
                let message = format!("the values of column {} share no type", position + 1);
                Error::new(class, message).at(&first.origin)
            })?;
            for row in &mut cells {
                row[position] = self.cast(row[position].clone(), &data_type)?;
            }
            columns.push(Column::new(format!("col{}", position + 1), data_type));
        }
        Ok(Plan::values(columns, cells).into())
    }

    pub fn table_function(&mut self, name: &str, args: &[Expression]) -> Result<Relation> {
        if let Some(function) = self.registered_external(name) {
            return self.external_table(&function, args);
        }
        let args = self.by_position(name, args)?;
        let args = args.iter().map(|arg| self.standalone(arg));
        let args = args.collect::<Result<Vec<_>>>()?;
        if let Some(function) = self.sql_function(name)? {
            return self.call_table_function(&function, args);
        }
        if name == "range" {
            return self.range(args);
        }
        if is_generator(name) {
            let generator = self.generator(name, args, false)?;
            return Ok(generator.over(&Plan::one_row()).into());
        }
        if let Some(plan) = listing(name) {
            return match args.len() {
                0 => Ok(plan.into()),
                given => Err(wrong_argument_count(name, "no arguments", given)),
            };
        }
        let message = format!("there is no table function `{name}`");
        let error = Error::new("UNRESOLVABLE_TABLE_VALUED_FUNCTION", message);
        Err(error.suggesting(name, GENERATORS.iter().chain(&["range"])))
    }

    fn range(&self, args: Vec<Expr>) -> Result<Relation> {
        let numbers = args.into_iter().map(|arg| {
            let number = self.cast(arg, &DataType::BigInt)?;
            self.constant_integer(&number, "NON_FOLDABLE_ARGUMENT", "an argument of `range`")
        });
        let range = match numbers.collect::<Result<Vec<_>>>()?[..] {
            [end] => Range::new(0, end, 1),
            [start, end] => Range::new(start, end, 1),
            // The fourth argument is Spark's number of partitions, which has no effect here.
            [start, end, step] | [start, end, step, _] => Range::new(start, end, step),
            ref other => Err(wrong_argument_count(
                "range",
                "1 to 4 arguments",
                other.len(),
            )),
        };
        Ok(Plan::scan(Arc::new(range?)).into())
    }

    pub fn sample(&mut self, input: &Relation, sample: &Sample) -> Result<Relation> {
        match sample {
            Sample::Rows(rows) => Ok(input.limit(0, Some(self.row_count(rows)?))),
            Sample::Fraction { fraction, seed } => {
                let seed = seed.map(|seed| integer(seed, DataType::BigInt));
                let draw = self.call("rand", seed.into_iter().collect())?;
                let fraction = Expr::literal(Value::Double(*fraction), DataType::Double);
                let is_drawn = draw.compare(Comparison::Less, &fraction);
                Ok(input.over(input.plan.filter(is_drawn)))
            }
        }
    }
}
