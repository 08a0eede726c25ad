//! The expressions and relations that call Python functions.

use tributary::ast::{Kind, Query, TableArgument};
use tributary::functions::{call, lit};
use tributary::{Column, DataFrame, Error, Result};
use tributary_connect_proto::common::EncodedRelation;
use tributary_connect_proto::expressions::{SubqueryExpression, UserFunction};
use tributary_connect_proto::relations::{
    CoGroupMap, GroupMap, MapPartitions, Relation, RelationKind, UserTableFunction,
};

use super::Planner;
use crate::server::errors::{decode, malformed};

/// How many partitions `repartition` makes by keys, if the program does not say.
const DEFAULT_PARTITIONS: i32 = 32;

fn required(function: Option<UserFunction>) -> Result<UserFunction> {
    function.ok_or_else(|| malformed("a Python function is missing"))
}

impl Planner<'_> {
    pub(super) fn python_call(&mut self, it: UserFunction) -> Result<Column> {
        if it.is_distinct {
            return Err(Error::unsupported("a Python function of DISTINCT values"));
        }
        let function = self.client.python.function(&it)?;
        Ok(Column::external_call(
            function,
            self.columns(&it.arguments)?,
        ))
    }

    pub(super) fn python_table_function(&mut self, it: UserTableFunction) -> Result<DataFrame> {
        let function = self.client.python.table_function(&it)?;
        let args = self.columns(&it.arguments)?;
        self.session.external_table(function, args)
    }

    pub(super) fn table_argument(&mut self, query: Query, it: &SubqueryExpression) -> Result<Kind> {
        let options = it.table_arg_options.clone().unwrap_or_default();
        let keys = self.expressions(&options.partition_spec)?;
        let order = options.order_spec.iter().map(|key| self.sort_order(key));
        let argument = TableArgument {
            query,
            order_by: order.collect::<Result<_>>()?,
            partition_by: (options.with_single_partition() || !keys.is_empty()).then_some(keys),
        };
        Ok(Kind::Table(argument.into()))
    }

    pub(super) fn map_partitions(&mut self, it: MapPartitions) -> Result<DataFrame> {
        let input = self.frame(&it.input)?;
        let keys = self.partition_keys(&it.input)?;
        (self.client.python).map_partitions(&input, keys, &required(it.func)?)
    }

    /// A function of partitions can tell how the rows have been partitioned, so here a `repartition`
    /// below it has its effect. Returns keys that are equal for the rows of one partition.
    fn partition_keys(&mut self, input: &EncodedRelation) -> Result<Option<Vec<Column>>> {
        use RelationKind as R;
        let numbered = |value, count: i32| Some(vec![call("pmod", [value, lit(count)])]);
        let (mut relation, mut has_same_columns) = (input.clone(), true);
        loop {
            let (below, keeps_columns) = match decode::<Relation>(&relation)?.kind {
                Some(R::Repartition(it)) if it.num_partitions == 1 => return Ok(Some(Vec::new())),
                // A sort within the partitions holds for any part of the sorted rows.
                Some(R::Repartition(it)) if it.shuffle() => {
                    let row = call("monotonically_increasing_id", Vec::<Column>::new());
                    return Ok(numbered(row, it.num_partitions));
                }
                Some(R::RepartitionByExpression(it)) => {
                    let keys = self.expressions(&it.partition_exprs)?;
                    let is_by_range = keys.iter().any(|it| matches!(it.kind(), Kind::Ordered(..)));
                    // One partition of all rows keeps any rows together that should be.
                    if is_by_range || !has_same_columns {
                        return Ok(Some(Vec::new()));
                    }
                    let hash = call("hash", keys.into_iter().map(Column::from));
                    return Ok(numbered(
                        hash,
                        it.num_partitions.unwrap_or(DEFAULT_PARTITIONS),
                    ));
                }
                Some(R::Sort(it)) if !it.is_global() => (it.input, true),
                Some(R::Filter(it)) => (it.input, true),
                Some(R::Hint(it)) => (it.input, true),
                Some(R::WithRelations(it)) => (it.root, true),
                Some(R::Project(it)) => (it.input, false),
                Some(R::WithColumns(it)) => (it.input, false),
                Some(R::WithColumnsRenamed(it)) => (it.input, false),
                Some(R::ToDf(it)) => (it.input, false),
                Some(R::Drop(it)) => (it.input, false),
                Some(R::DropNa(it)) => (it.input, true),
                Some(R::FillNa(it)) => (it.input, false),
                Some(R::SubqueryAlias(it)) => (it.input, false),
                Some(R::MapPartitions(it)) => (it.input, false),
                _ => return Ok(None),
            };
            (relation, has_same_columns) = (below, has_same_columns && keeps_columns);
        }
    }

    pub(super) fn map_groups(&mut self, it: GroupMap) -> Result<DataFrame> {
        let input = self.frame(&it.input)?;
        let keys = self.columns(&it.grouping_expressions)?;
        (self.client.python).map_groups(&input, keys, &required(it.func)?)
    }

    pub(super) fn map_cogroups(&mut self, it: CoGroupMap) -> Result<DataFrame> {
        let (left, right) = (self.frame(&it.input)?, self.frame(&it.other)?);
        let sides = [
            (&left, self.columns(&it.input_grouping_expressions)?),
            (&right, self.columns(&it.other_grouping_expressions)?),
        ];
        self.client.python.map_cogroups(sides, &required(it.func)?)
    }

    pub fn register_function(&mut self, it: UserFunction) -> Result<()> {
        (self.session).register_external(self.client.python.function(&it)?);
        Ok(())
    }

    pub fn register_table_function(&mut self, it: UserTableFunction) -> Result<()> {
        (self.session).register_external(self.client.python.table_function(&it)?);
        Ok(())
    }
}
