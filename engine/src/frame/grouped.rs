//! Grouping and pivoting.

use tributary_plan::{Error, Origin, Result};
use tributary_sql::ast::{Arrangement, Expression, GroupBy, Grouping, Pivot, Select};

use super::DataFrame;
use super::column::{Column, ColumnOrName, expressions};
use super::functions;

/// A frame and its group keys, which wait for their aggregates.
///
/// ```
/// use tributary::functions::sum;
///
/// let session = tributary::Session::new()?;
/// let sales = session.sql("VALUES ('Oslo', 'tea', 3), ('Oslo', 'jam', 4) AS t(city, item, n)")?;
/// assert_eq!(sales.group_by(["city"]).agg([sum("n")])?.count()?, 1);
/// // Each city and item, each city, each item, and all.
/// assert_eq!(sales.cube(["city", "item"]).agg([sum("n")])?.count()?, 2 + 1 + 2 + 1);
/// # Ok::<(), tributary::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct GroupedData {
    frame: DataFrame,
    keys: Vec<Expression>,
    sets: Option<Grouping>,
    /// The column to pivot on, and its values that become columns.
    pivot: Option<(Expression, Vec<Expression>)>,
}

impl DataFrame {
    /// Groups the rows by these keys. Null is a key like any other.
    pub fn group_by(&self, keys: impl IntoIterator<Item = impl ColumnOrName>) -> GroupedData {
        GroupedData {
            frame: self.clone(),
            keys: expressions(keys),
            sets: None,
            pivot: None,
        }
    }

    /// Groups by all the keys, by all but the last, and so on down to none.
    pub fn rollup(&self, keys: impl IntoIterator<Item = impl ColumnOrName>) -> GroupedData {
        self.group_by(keys).in_sets(Grouping::Rollup)
    }

    /// Groups by every subset of the keys.
    pub fn cube(&self, keys: impl IntoIterator<Item = impl ColumnOrName>) -> GroupedData {
        self.group_by(keys).in_sets(Grouping::Cube)
    }

    /// Groups by each of the sets. The result starts with `keys`.
    pub fn grouping_sets(
        &self,
        sets: impl IntoIterator<Item = impl IntoIterator<Item = impl ColumnOrName>>,
        keys: impl IntoIterator<Item = impl ColumnOrName>,
    ) -> GroupedData {
        let sets = sets.into_iter().map(|set| Grouping::Set(expressions(set)));
        self.group_by(keys)
            .in_sets(|_| Grouping::Union(sets.collect()))
    }

    /// Aggregates all rows into one.
    pub fn agg(&self, aggregates: impl IntoIterator<Item = Column>) -> Result<Self> {
        self.group_by(Vec::<Column>::new()).agg(aggregates)
    }
}

impl GroupedData {
    fn in_sets(mut self, sets: impl FnOnce(Vec<Vec<Expression>>) -> Grouping) -> Self {
        self.sets = Some(sets(
            self.keys.iter().map(|key| vec![key.clone()]).collect(),
        ));
        self
    }

    /// Gives each aggregate a column for each of these values of `column`.
    pub fn pivot(
        mut self,
        column: impl ColumnOrName,
        values: impl IntoIterator<Item = impl Into<Column>>,
    ) -> Self {
        let values = expressions(values.into_iter().map(Into::<Column>::into));
        self.pivot = Some((column.into_column().0, values));
        self
    }

    /// Computes a row for each group, with the keys and then the aggregates.
    pub fn agg(self, aggregates: impl IntoIterator<Item = Column>) -> Result<DataFrame> {
        let (frame, keys, aggregates) = (self.frame, self.keys, expressions(aggregates));
        let items = [keys.clone(), aggregates.clone()].concat();
        let group_by = Some(match (self.pivot, self.sets) {
            (None, None) => GroupBy::Keys(keys),
            (None, Some(sets)) => GroupBy::Sets(vec![Grouping::Declared(keys), sets]),
            (Some(_), Some(_)) => return Err(Error::unsupported("a pivot of grouping sets")),
            (Some((column, values)), None) => {
                let pivot = Pivot {
                    keys: Some(keys),
                    aggregates,
                    columns: vec![column],
                    values,
                };
                return frame
                    .derive(|resolver, input| resolver.pivot(input, &pivot, &Origin::default()));
            }
        });
        let select = Select {
            items,
            group_by,
            ..Select::default()
        };
        let unordered = Arrangement::default();
        let grouped =
            frame.derive(|resolver, input| resolver.select_from(input, &select, &unordered))?;
        Ok(grouped.made_from(&frame, Some(select)))
    }

    /// The keys, and each group's number of rows in `count`.
    pub fn count(self) -> Result<DataFrame> {
        self.agg([functions::count("*").alias("count")])
    }
}
