//! Subqueries and lateral joins.

use tributary_plan::{Origin, Result};
use tributary_sql::ast::{
    Body, Expression, JoinCriteria, Kind, Query, Select, Table, TableKind, TableStep,
};

use super::DataFrame;
use super::column::{Column, ColumnOrName, expressions};
use super::combine::JoinType;
use crate::session::Session;

/// A query of a frame that is resolved only where it is used, so that it may read the columns of
/// the frame around it. Whatever the order of the calls, it filters, selects, sorts, then limits.
///
/// ```
/// let session = tributary::Session::new()?;
/// let (people, pets) = (session.range(0..4)?, session.range(2..9)?);
/// let own = pets.subquery().filter(pets.col("id").eq(people.col("id")));
/// assert_eq!(people.filter(own.exists())?.count()?, 2);
/// # Ok::<(), tributary::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Subquery {
    select: Select,
    order_by: Vec<Expression>,
    limit: Option<Expression>,
}

impl DataFrame {
    /// The frame's rows, for use inside an expression or a lateral join.
    pub fn subquery(&self) -> Subquery {
        let select = Select {
            items: expressions(["*"]),
            from: Some(self.as_table()),
            ..Select::default()
        };
        Subquery {
            select,
            order_by: Vec::new(),
            limit: None,
        }
    }

    /// Joins each row with the rows that the subquery gives for it; `how` is inner or left.
    pub fn lateral_join(&self, right: Subquery, how: JoinType) -> Result<Self> {
        let right = Table {
            is_lateral: true,
            ..table(TableKind::Query(Box::new(right.into_query())))
        };
        let join = TableStep::Join(how.into(), right, JoinCriteria::None);
        let chain = TableKind::Chain(Box::new(self.as_table()), vec![(join, Origin::default())]);
        let query = Body::Table(Box::new(table(chain))).into();
        Self::resolved(&self.session, |resolver| resolver.query(&query))
    }

    /// A handle on the session whose frames may read this frame's columns, at any of their steps.
    /// Such a frame can only be a subquery of this one, or the other side of
    /// [`DataFrame::lateral_join_on`].
    ///
    /// ```
    /// use tributary::functions::col;
    ///
    /// let numbers = tributary::Session::new()?.range(0..4)?.to_df(["n"])?;
    /// let smaller = numbers.subquery_session().range(2..9)?.filter(col("id").lt(col("n")))?;
    /// assert_eq!(numbers.filter(smaller.subquery().exists())?.count()?, 1);
    /// # Ok::<(), tributary::Error>(())
    /// ```
    pub fn subquery_session(&self) -> Session {
        let mut session = self.session.clone();
        session.outer_scopes = session.outer_scopes.around(&self.relation);
        session
    }

    /// Joins each row with the rows that a frame of [`DataFrame::subquery_session`] gives for it.
    pub fn lateral_join_on(
        &self,
        right: &DataFrame,
        on: Option<Column>,
        how: JoinType,
    ) -> Result<Self> {
        let right = Table {
            is_lateral: true,
            ..right.as_table()
        };
        let criteria = on.map_or(JoinCriteria::None, |on| JoinCriteria::On(on.0));
        let join = TableStep::Join(how.into(), right, criteria);
        // The right side has read this frame's own column ids, so no view may stand between them.
        let left = table(TableKind::Correlated(self.relation.clone()));
        let chain = TableKind::Chain(Box::new(left), vec![(join, Origin::default())]);
        let query = Body::Table(Box::new(table(chain))).into();
        Self::resolved(&self.session, |resolver| resolver.query(&query))
    }

    /// The frame as what a query may have in its `FROM`.
    pub fn as_table(&self) -> Table {
        table(match self.relation.is_correlated() {
            true => TableKind::Correlated(self.relation.clone()),
            false => TableKind::Frame(self.relation.clone(), self.view().clone()),
        })
    }
}

fn table(kind: TableKind) -> Table {
    Table::new(kind, Origin::default())
}

impl Subquery {
    /// The condition may read the columns of the frame around it.
    pub fn filter(mut self, condition: Column) -> Self {
        self.select.filter = Some(match self.select.filter {
            Some(earlier) => Column(earlier).and(condition).0,
            None => condition.0,
        });
        self
    }

    /// Columns, or aggregates of all its rows.
    pub fn select(mut self, columns: impl IntoIterator<Item = impl ColumnOrName>) -> Self {
        self.select.items = expressions(columns);
        self
    }

    /// Says which rows [`Subquery::limit`] keeps.
    pub fn order_by(mut self, keys: impl IntoIterator<Item = impl ColumnOrName>) -> Self {
        self.order_by = expressions(keys);
        self
    }

    /// The first rows, for each row of the frame around it.
    pub fn limit(mut self, rows: u32) -> Self {
        self.limit = Some(Column::from(i64::from(rows)).0);
        self
    }

    /// Whether it has any row.
    pub fn exists(self) -> Column {
        Column::new(Kind::Exists(self.into_query().into()))
    }

    /// The value of its one column in its one row, or null if it has no row.
    pub fn scalar(self) -> Column {
        Column::new(Kind::Subquery(self.into_query().into()))
    }

    pub(crate) fn into_query(self) -> Query {
        let mut query = Query::from(Body::Select(Box::new(self.select)));
        (query.arrangement.order_by, query.limit) = (self.order_by, self.limit);
        query
    }
}

impl Column {
    /// `IN` a subquery of one column.
    pub fn is_in_query(self, query: Subquery) -> Self {
        Self::new(Kind::InQuery(self.0, query.into_query().into()))
    }
}
