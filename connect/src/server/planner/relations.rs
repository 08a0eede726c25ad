//! What each kind of relation means.

use tributary::ast::{Body, Expression, Kind, Name, Table, TableKind, same_name};
use tributary::functions::lit;
use tributary::plan::Origin;
use tributary::{Column, DataFrame, Error, JoinType, Result};
use tributary_connect_proto::catalog::{Catalog, CatalogCall};
use tributary_connect_proto::common::{EncodedExpression, EncodedRelation};
use tributary_connect_proto::expressions::{Alias, Expression as ProtoExpression, ExpressionKind};
use tributary_connect_proto::relations::{
    self as proto, Aggregate, Deduplicate, GroupType, Join, RelationKind, SetOpType, SetOperation,
};

use super::build::{column, literal, named};
use super::{Planner, by_name, is_sql, missing_values, reshape, statistics};
use crate::server::errors::{decode, malformed};
use crate::server::frames::RELEASED;
use crate::types::{constant_of, metadata_of, schema_of};

impl Planner<'_> {
    pub(super) fn relation(
        &mut self,
        kind: RelationKind,
        id: Option<u32>,
        encoded: &EncodedRelation,
    ) -> Result<DataFrame> {
        use RelationKind as R;
        match kind {
            R::Read(it) if it.is_streaming => self.read_stream(it),
            R::Read(it) => self.read(it, id, encoded),
            R::Sql(it) => self.bound_to_views(id, encoded, |planner| planner.sql(it, &[])),
            R::WithRelations(it) if is_sql(&it.root)? && !it.references.is_empty() => {
                self.bound_to_views(id, encoded, |planner| planner.sql_with_frames(&it))
            }
            R::WithRelations(it) => {
                self.add_references(&it.references)?;
                self.same_partitions(&it.root)
            }
            R::LocalRelation(it) => self.local(it.data.as_deref(), it.schema.as_deref()),
            R::CachedLocalRelation(it) => self.cached_local(&it.hash),
            R::ChunkedCachedLocalRelation(it) => self.chunked_local(&it),
            R::CachedRemoteRelation(it) => {
                let stored = self.client.frames().stored.get(&it.relation_id).cloned();
                let gone = || {
                    Error::new(
                        RELEASED,
                        "the checkpoint or the batch that this frame stands for has been released",
                    )
                };
                Ok(self.adopted(&stored.ok_or_else(gone)?))
            }
            R::Range(it) => {
                let bounds = [it.start.unwrap_or(0), it.end, it.step];
                self.table_function("range", bounds.map(|it| lit(it).into()).into())
            }
            R::UnresolvedTableValuedFunction(it) => {
                let args = self.expressions(&it.arguments)?;
                self.table_function(&it.function_name, args)
            }
            R::Parse(it) => self.parse(&it),
            // The call has been run by itself already, and its frame is the new table.
            R::Catalog(Catalog {
                kind: Some(CatalogCall::CreateTable(it)),
            }) => self.session.table(&it.table_name),
            R::Catalog(Catalog {
                kind: Some(CatalogCall::CreateExternalTable(it)),
            }) => self.session.table(&it.table_name),
            R::Catalog(_) => Err(malformed("a call of the catalog is inside a plan")),

            R::Project(it) => {
                let input = match it.input.is_empty() {
                    true => self.session.range(0..1)?.drop(["id"])?,
                    false => self.same_partitions(&it.input)?,
                };
                let selected = input.select(self.columns(&it.expressions)?)?;
                with_metadata(selected, &aliases_among(&it.expressions)?)
            }
            R::WithColumns(it) => {
                let input = self.same_partitions(&it.input)?;
                let mut columns: Vec<(&str, Column)> = Vec::new();
                for alias in &it.aliases {
                    let [name] = &alias.name[..] else {
                        return Err(malformed("a new column must have one name"));
                    };
                    if columns.iter().any(|(other, _)| same_name(other, name)) {
                        let error =
                            Error::new("COLUMN_ALREADY_EXISTS", format!("`{name}` is given twice"));
                        return Err(error.with_name_parameter("columnName", [name]));
                    }
                    columns.push((name, self.column(&alias.expr)?));
                }
                with_metadata(input.with_columns(columns)?, &it.aliases)
            }
            R::WithColumnsRenamed(it) => {
                let renames = it
                    .renames
                    .into_iter()
                    .map(|it| (it.col_name, it.new_col_name));
                renamed(
                    &self.same_partitions(&it.input)?,
                    it.rename_columns_map.into_iter().chain(renames),
                )
            }
            R::ToDf(it) => self
                .same_partitions(&it.input)?
                .to_df(it.column_names.iter().map(String::as_str)),
            R::ToSchema(it) => {
                let schema = schema_of(&it.schema.unwrap_or_default())?;
                by_name::to_schema(&self.same_partitions(&it.input)?, &schema)
            }
            R::Drop(it) => {
                let input = self.same_partitions(&it.input)?;
                // A name is taken as it is, with any dots in it.
                let names = it
                    .column_names
                    .iter()
                    .map(|it| column(Kind::Name(vec![it.as_str().into()])));
                input.drop(names.chain(self.columns(&it.columns)?))
            }
            R::SubqueryAlias(it) => Ok(self.same_partitions(&it.input)?.alias(&it.alias)),
            R::Filter(it) => self
                .same_partitions(&it.input)?
                .filter(self.column(&it.condition)?),
            // All rows are one partition here, so a sort within partitions sorts them all.
            R::Sort(it) => {
                let input = self.same_partitions(&it.input)?;
                let keys = it
                    .order
                    .iter()
                    .map(|it| self.sort_order(it).map(Column::from));
                input.order_by(keys.collect::<Result<Vec<_>>>()?)
            }
            R::Limit(it) => self.same_partitions(&it.input)?.limit(row_count(it.rows)?),
            R::Offset(it) => self.same_partitions(&it.input)?.offset(row_count(it.rows)?),
            R::Tail(it) => self.tail(&it.input, row_count(it.rows)?),
            R::Deduplicate(it) if it.within_watermark() => self.deduplicate_within_watermark(it),
            R::Deduplicate(it) => deduplicated(&self.frame(&it.input)?, &it),
            R::Sample(it) => statistics::sample(&self.same_partitions(&it.input)?, &it),
            R::Aggregate(it) => self.aggregate(&it),
            R::Join(it) => self.join(&it),
            R::LateralJoin(it) => {
                let left = self.frame(&it.left)?;
                let right = self.subquery(Some(&left), &it.right)?;
                let on = self.optional_column(&it.join_condition)?;
                left.lateral_join_on(&right, on, join_type(it.join_type())?)
            }
            R::AsOfJoin(it) => self.as_of_join(&it),
            R::NearestByJoin(it) => self.nearest_by_join(&it),
            R::Zip(it) => self.frame(&it.left)?.zip(&self.frame(&it.right)?),
            R::SetOp(it) => self.set_operation(&it),

            // A hint and a number of partitions change no row.
            R::Hint(it) => self.same_partitions(&it.input),
            R::Repartition(it) => {
                self.step.partitions = Some(partition_count(it.num_partitions)?);
                self.frame(&it.input)
            }
            R::RepartitionByExpression(it) => {
                self.step.partitions = it.num_partitions.map(partition_count).transpose()?;
                let input = self.frame(&it.input)?;
                let keys = self.expressions(&it.partition_exprs)?;
                input.select(
                    keys.iter()
                        .map(|it| Column::from(it.without_direction().0.clone())),
                )?;
                Ok(input)
            }

            R::Unpivot(it) => {
                let input = self.frame(&it.input)?;
                let ids = self.columns(&it.ids)?;
                let values = match &it.values {
                    Some(values) => self.columns(&values.expressions)?,
                    None => input
                        .drop(ids.clone())?
                        .columns()
                        .iter()
                        .map(|it| column(Kind::Name(vec![Name::from(&**it)])))
                        .collect(),
                };
                input.unpivot(ids, values, &it.variable_column_name, &it.value_column_name)
            }
            R::Transpose(it) => {
                reshape::transpose(&self.frame(&it.input)?, self.columns(&it.index_columns)?)
            }
            R::Crosstab(it) => reshape::crosstab(&self.frame(&it.input)?, &it.col1, &it.col2),
            R::FillNa(it) => missing_values::fill(&self.same_partitions(&it.input)?, &it),
            R::DropNa(it) => missing_values::drop(&self.same_partitions(&it.input)?, &it),
            R::Replace(it) => missing_values::replace(&self.same_partitions(&it.input)?, &it),
            R::Summary(it) => statistics::summary(&self.frame(&it.input)?, &it.statistics),
            R::Describe(it) => statistics::describe(&self.frame(&it.input)?, &it.cols),
            R::Cov(it) => statistics::covariance(&self.frame(&it.input)?, &it.col1, &it.col2),
            R::Corr(it) => statistics::correlation(&self.frame(&it.input)?, &it),
            R::ApproxQuantile(it) => statistics::quantiles(&self.frame(&it.input)?, &it),
            R::FreqItems(it) => statistics::frequent_items(&self.frame(&it.input)?, &it),
            R::SampleBy(it) => {
                statistics::sample_by(&self.frame(&it.input)?, self.column(&it.col)?, &it)
            }
            R::ShowString(it) => self.show(&it),
            R::HtmlString(it) => self.show_as_html(&it),
            R::CollectMetrics(it) => self.observe(&it, id),
            R::WithWatermark(it) => self.with_watermark(it),

            R::MapPartitions(it) => self.map_partitions(it),
            R::GroupMap(it) => self.map_groups(it),
            R::CoGroupMap(it) => self.map_cogroups(it),
            R::CommonInlineUserDefinedTableFunction(it) => self.python_table_function(it),

            R::ApplyInPandasWithState(()) => Err(Error::unsupported("`applyInPandasWithState`")),
            R::CommonInlineUserDefinedDataSource(()) => {
                Err(Error::unsupported("a data source in Python"))
            }
            R::MlRelation(()) => Err(Error::unsupported("MLlib")),
            R::RelationChanges(()) => Err(Error::unsupported("reading a table's changes")),
            R::Extension(()) | R::Unknown(()) => {
                Err(Error::unsupported("a relation of a Spark extension"))
            }
        }
    }

    /// Plans the input of a step after which Spark's rows are in as many partitions as before.
    pub(super) fn same_partitions(&mut self, input: &EncodedRelation) -> Result<DataFrame> {
        let planned = self.planned(input)?;
        self.step.partitions = planned.partitions;
        Ok(planned.frame.clone())
    }

    fn table_function(&self, name: &str, args: Vec<Expression>) -> Result<DataFrame> {
        let table = Table::new(
            TableKind::Function(name.to_lowercase(), args),
            Origin::default(),
        );
        self.session.query(&Body::Table(Box::new(table)).into())
    }

    fn aggregate(&mut self, it: &Aggregate) -> Result<DataFrame> {
        let input = self.frame(&it.input)?;
        let keys = self.columns(&it.grouping_expressions)?;
        let grouped = match it.group_type() {
            GroupType::Groupby | GroupType::Unspecified => input.group_by(keys),
            GroupType::Rollup => input.rollup(keys),
            GroupType::Cube => input.cube(keys),
            GroupType::GroupingSets => {
                let sets = it
                    .grouping_sets
                    .iter()
                    .map(|set| self.columns(&set.expressions));
                input.grouping_sets(sets.collect::<Result<Vec<_>>>()?, keys)
            }
            GroupType::Pivot => {
                let pivot = it
                    .pivot
                    .as_ref()
                    .ok_or_else(|| malformed("a pivot has no column"))?;
                let on = self.column(&pivot.col)?;
                let values = match &pivot.values[..] {
                    [] => reshape::pivot_values(&input, on.clone())?,
                    given => given.iter().map(constant_of).collect::<Result<_>>()?,
                };
                let values = values
                    .into_iter()
                    .map(|(value, data_type)| literal(value, data_type));
                input.group_by(keys).pivot(on, values)
            }
        };
        let aggregated = grouped.agg(self.columns(&it.aggregate_expressions)?)?;
        with_metadata(aggregated, &aliases_among(&it.aggregate_expressions)?)
    }

    fn join(&mut self, it: &Join) -> Result<DataFrame> {
        let (left, right) = (self.frame(&it.left)?, self.frame(&it.right)?);
        let how = join_type(it.join_type())?;
        match (
            self.optional_column(&it.join_condition)?,
            &it.using_columns[..],
        ) {
            (Some(on), []) => left.join(&right, on, how),
            (None, []) => left.join(&right, lit(true), how),
            (None, keys) => left.join_using(&right, keys.iter().map(String::as_str), how),
            (Some(_), _) => Err(malformed("a join has both a condition and columns")),
        }
    }

    fn set_operation(&mut self, it: &SetOperation) -> Result<DataFrame> {
        let (left, right) = (self.frame(&it.left_input)?, self.frame(&it.right_input)?);
        match (it.set_op_type(), it.is_all()) {
            (SetOpType::Union, is_all) => {
                let all = match it.by_name() {
                    true => by_name::union(&left, &right, it.allow_missing_columns())?,
                    false => left.union(&right)?,
                };
                if is_all { Ok(all) } else { all.distinct() }
            }
            _ if it.by_name() => Err(Error::unsupported("INTERSECT or EXCEPT by name")),
            (SetOpType::Intersect, true) => left.intersect_all(&right),
            (SetOpType::Intersect, false) => left.intersect(&right),
            (SetOpType::Except, true) => left.except_all(&right),
            (SetOpType::Except, false) => left.except(&right),
            (SetOpType::Unspecified, _) => Err(malformed("a set operation has no kind")),
        }
    }
}

fn join_type(theirs: proto::JoinType) -> Result<JoinType> {
    Ok(match theirs {
        proto::JoinType::Inner | proto::JoinType::Cross => JoinType::Inner,
        proto::JoinType::LeftOuter => JoinType::Left,
        proto::JoinType::RightOuter => JoinType::Right,
        proto::JoinType::FullOuter => JoinType::Full,
        proto::JoinType::LeftSemi => JoinType::Semi,
        proto::JoinType::LeftAnti => JoinType::Anti,
        proto::JoinType::Unspecified => return Err(malformed("a join has no type")),
    })
}

fn row_count(rows: i32) -> Result<usize> {
    let negative = |_| {
        Error::new(
            "INVALID_LIMIT_LIKE_EXPRESSION.IS_NEGATIVE",
            "a number of rows cannot be negative",
        )
    };
    usize::try_from(rows).map_err(negative)
}

fn partition_count(count: i32) -> Result<usize> {
    let count = usize::try_from(count).ok().filter(|it| *it > 0);
    count.ok_or_else(|| Error::plain("the number of partitions must be positive"))
}

/// Each rename sees the result of those before it.
fn renamed(
    input: &DataFrame,
    renames: impl Iterator<Item = (String, String)>,
) -> Result<DataFrame> {
    let (fields, mut names) = (input.fields(), input.columns());
    for (old, new) in renames {
        names
            .iter_mut()
            .filter(|it| same_name(it, &old))
            .for_each(|it| it.clone_from(&new));
    }
    let items = fields
        .into_iter()
        .zip(names)
        .map(|((field, column), name)| match *field.name == name {
            true => column,
            false => column.alias(&name),
        });
    input.select(items)
}

pub(super) fn deduplicated(input: &DataFrame, it: &Deduplicate) -> Result<DataFrame> {
    if it.all_columns_as_keys() {
        return input.distinct();
    }
    // Without keys all rows are one group, but no rows are none.
    if it.column_names.is_empty() {
        return input.limit(1);
    }
    it.column_names
        .iter()
        .try_for_each(|name| named(input, name).map(drop))?;
    input.drop_duplicates(it.column_names.iter().map(String::as_str))
}

fn aliases_among(expressions: &[EncodedExpression]) -> Result<Vec<Alias>> {
    let mut aliases = Vec::new();
    for encoded in expressions {
        if let Some(ExpressionKind::Alias(alias)) = decode::<ProtoExpression>(encoded)?.kind {
            aliases.push(alias);
        }
    }
    Ok(aliases)
}

/// Gives the frame's columns the metadata that their aliases have.
fn with_metadata(mut frame: DataFrame, aliases: &[Alias]) -> Result<DataFrame> {
    for alias in aliases {
        if let ([name], Some(json)) = (&alias.name[..], &alias.metadata) {
            frame = frame.with_metadata(name, &metadata_of(json)?);
        }
    }
    Ok(frame)
}
