//! `nearestByJoin` and as-of joins, which match each left row with the right rows that rank first.

use tributary::functions::{abs, call, col, lit, row_number};
use tributary::{Column, DataFrame, Error, JoinType, Result, Window};
use tributary_connect_proto::relations::{AsOfJoin, NearestByJoin};

use super::Planner;

impl Planner<'_> {
    pub(super) fn nearest_by_join(&mut self, it: &NearestByJoin) -> Result<DataFrame> {
        let (left, right) = (self.frame(&it.left)?, self.frame(&it.right)?);
        let rank = self.column(&it.ranking_expression)?;
        let order = match it.direction.to_lowercase().as_str() {
            "distance" => rank.clone().asc(),
            "similarity" => rank.clone().desc(),
            other => {
                return Err(Error::unsupported(format!(
                    "the direction `{other}` of `nearestByJoin`"
                )));
            }
        };
        first_matches(
            [&left, &right],
            rank.is_not_null(),
            &it.join_type,
            order,
            it.num_results,
        )
    }

    pub(super) fn as_of_join(&mut self, it: &AsOfJoin) -> Result<DataFrame> {
        let (left, right) = (self.frame(&it.left)?, self.frame(&it.right)?);
        let (own, other) = (self.column(&it.left_as_of)?, self.column(&it.right_as_of)?);
        let (mut on, distance) = match it.direction.to_lowercase().as_str() {
            "backward" => (own.clone().ge(other.clone()), own.clone() - other.clone()),
            "forward" => (own.clone().le(other.clone()), other.clone() - own.clone()),
            "nearest" => (
                own.clone().is_not_null() & other.clone().is_not_null(),
                abs(own.clone() - other.clone()),
            ),
            other => {
                return Err(Error::unsupported(format!(
                    "the direction `{other}` of an as-of join"
                )));
            }
        };
        if !it.allow_exact_matches {
            on = on & own.ne(other);
        }
        if let Some(tolerance) = self.optional_column(&it.tolerance)? {
            let within = if it.allow_exact_matches {
                Column::le
            } else {
                Column::lt
            };
            on = on & within(distance.clone(), tolerance);
        }
        let keys = it
            .using_columns
            .iter()
            .map(|name| left.col(name).eq(right.col(name)));
        let on = keys
            .chain(self.optional_column(&it.join_expr)?)
            .fold(on, Column::and);
        first_matches([&left, &right], on, &it.join_type, distance.asc(), 1)
    }
}

/// Joins the sides, and keeps for each left row the first `most` of its matches in this order.
fn first_matches(
    [left, right]: [&DataFrame; 2],
    on: Column,
    how: &str,
    order: Column,
    most: i32,
) -> Result<DataFrame> {
    const ROW: &str = "row on the left";
    const RANK: &str = "rank of the match";
    let how = match how.to_lowercase().replace('_', "").as_str() {
        "inner" => JoinType::Inner,
        "left" | "leftouter" => JoinType::Left,
        other => {
            return Err(Error::unsupported(format!(
                "a join of the type `{other}` by the nearest rows"
            )));
        }
    };
    let numbered = left.with_column(ROW, call("monotonically_increasing_id", []))?;
    let rank = row_number().over(&Window::partition_by([ROW]).order_by([order]));
    let ranked = numbered.join(right, on, how)?.with_column(RANK, rank)?;
    ranked.filter(col(RANK).le(lit(most)))?.drop([ROW, RANK])
}
