//! Joins and set operations.

use tributary_plan::{Error, JoinKind, Origin, Result, SetKind};
use tributary_sql::Relation;
use tributary_sql::ast::{JoinCriteria, Kind, Name, SetOperator};

use super::DataFrame;
use super::column::Column;

/// Which rows a join gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinType {
    /// The pairs that match.
    Inner,
    /// The matching pairs, and the left rows without a match.
    Left,
    /// The matching pairs, and the right rows without a match.
    Right,
    /// The matching pairs, and the rows of both sides without a match.
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have no match.
    Anti,
}

impl From<JoinType> for JoinKind {
    fn from(how: JoinType) -> Self {
        match how {
            JoinType::Inner => Self::Inner,
            JoinType::Left => Self::Left,
            JoinType::Right => Self::Right,
            JoinType::Full => Self::Full,
            JoinType::Semi => Self::Semi,
            JoinType::Anti => Self::Anti,
        }
    }
}

impl DataFrame {
    /// Keeps the columns of both sides. [`DataFrame::col`] tells apart those that share a name.
    pub fn join(&self, right: &DataFrame, on: Column, how: JoinType) -> Result<Self> {
        self.joined(right, JoinCriteria::On(on.0), how)
    }

    /// Joins on columns that both sides have, which come first and once in the result.
    pub fn join_using<'a>(
        &self,
        right: &DataFrame,
        keys: impl IntoIterator<Item = &'a str>,
        how: JoinType,
    ) -> Result<Self> {
        let keys = keys.into_iter().map(Name::from).collect();
        self.joined(right, JoinCriteria::Using(keys), how)
    }

    /// Each row with each of the other frame.
    pub fn cross_join(&self, right: &DataFrame) -> Result<Self> {
        self.joined(right, JoinCriteria::None, JoinType::Inner)
    }

    /// The columns of both frames side by side. Both must have been made from one frame, by steps
    /// that only select or add columns.
    pub fn zip(&self, other: &DataFrame) -> Result<Self> {
        self.derive(|_, own| {
            own.zipped(&other.relation).ok_or_else(|| {
                let message = "`zip` needs two frames that only select from the same rows";
                Error::new("ZIP_PLANS_NOT_MERGEABLE", message)
            })
        })
    }

    /// Matches columns by position and keeps duplicates, as `UNION ALL` does.
    pub fn union(&self, other: &DataFrame) -> Result<Self> {
        self.combined(SetKind::UnionAll, other)
    }

    /// As [`DataFrame::union`], but matches columns by name.
    pub fn union_by_name(&self, other: &DataFrame) -> Result<Self> {
        let (own, others) = (self.columns().len(), other.columns().len());
        if own != others {
            let message = format!("one side of the union has {own} columns, the other {others}");
            return Err(Error::new("NUM_COLUMNS_MISMATCH", message));
        }
        let names = self.relation.columns();
        let names = names.map(|(name, _)| Kind::Name(vec![name.clone()]).into());
        self.union(&other.project(names.collect())?)
    }

    /// The distinct rows that both have. Columns are matched by position.
    pub fn intersect(&self, other: &DataFrame) -> Result<Self> {
        self.combined(SetKind::Intersect, other)
    }

    /// The rows that both have. A row that is here m times and there n times is kept min(m, n)
    /// times.
    pub fn intersect_all(&self, other: &DataFrame) -> Result<Self> {
        self.combined(SetKind::IntersectAll, other)
    }

    /// The distinct rows that the other lacks. Columns are matched by position.
    pub fn except(&self, other: &DataFrame) -> Result<Self> {
        self.combined(SetKind::Except, other)
    }

    /// The rows that the other lacks. A row that is here m times and there n times is kept m - n
    /// times.
    pub fn except_all(&self, other: &DataFrame) -> Result<Self> {
        self.combined(SetKind::ExceptAll, other)
    }

    fn joined(&self, right: &DataFrame, criteria: JoinCriteria, how: JoinType) -> Result<Self> {
        let (left, right) = (self.as_input(), right.as_input());
        Self::resolved(&self.session, |resolver| {
            resolver.join(&left, &how.into(), &right, &criteria, &Origin::default())
        })
    }

    fn combined(&self, kind: SetKind, other: &DataFrame) -> Result<Self> {
        let operator = SetOperator::Plain(kind);
        let inputs = [self.as_input(), other.as_input()];
        Self::resolved(&self.session, |resolver| {
            let combined = resolver.set_operation(operator, &inputs, &Origin::default())?;
            Ok(combined.standing_for(&self.relation))
        })
    }

    /// Reads the frame through its view, which gives the columns new ids. The other input of a join
    /// or a union may come from the same frame, and the two must not share ids.
    pub(super) fn as_input(&self) -> Relation {
        match self.relation.is_correlated() {
            true => self.relation.clone(),
            false => self.relation.through(self.view()),
        }
    }
}
