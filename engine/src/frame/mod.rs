//! DataFrames: `sources` and `reader` begin one, and `actions` and `writer` compute it. This file
//! has the steps that take one frame.

mod actions;
mod column;
mod combine;
mod earlier_steps;
mod external;
mod front_end;
pub mod functions;
mod grouped;
mod reader;
mod sources;
mod streaming;
mod subquery;
mod window;
pub(crate) mod writer;

use std::sync::{Arc, OnceLock};

use tributary_plan::{DataType, Origin, Plan, Result, Schema, View};
use tributary_sql::ast::{
    Arrangement, Expression, GroupBy, Kind, Name, Sample, Select, Unpivot, same_name,
};
use tributary_sql::{Relation, Resolver};

pub use column::{Column, ColumnOrName};
pub use combine::JoinType;
pub use grouped::GroupedData;
pub use reader::DataFrameReader;
pub use subquery::Subquery;
pub use window::Window;
pub use writer::DataFrameWriter;

use crate::session::names::name_parts;
use crate::session::views::Definition;
use crate::session::{Session, lookup};
use column::expressions;
use earlier_steps::Step;

/// Rows with named, typed columns, as a plan to compute them. Cheap to clone.
///
/// Names ignore letter case. Rows keep their order through every step but joins and grouping.
///
/// ```
/// use tributary::functions::{call, col};
///
/// let session = tributary::Session::new()?;
/// let (digits, twice) = (session.range(0..3)?, session.range(0..2)?);
/// let repeated = digits.cross_join(&twice)?.select([digits.col("id")])?;
/// let once = repeated.except_all(&digits)?;
/// let boxed = once.select([call("struct", [col("id")]).alias("box")])?;
/// assert_eq!(boxed.filter(col("box").get_field("id").gt(0))?.count()?, 2);
/// # Ok::<(), tributary::Error>(())
/// ```
#[derive(Clone)]
pub struct DataFrame {
    session: Session,
    relation: Relation,
    /// The frame as a view, so that it is computed once for all its uses in a plan. The view is
    /// made when the frame is first used in a join, a set operation or a subquery.
    view: Arc<OnceLock<Arc<View>>>,
    /// The step that made this frame from one other. As in Spark, a filter or a sort may still name
    /// what that other had.
    last_step: Option<Arc<Step>>,
    /// Where the SQL that made the frame is written, if SQL made it.
    origin: Origin,
    /// The view whose rows are kept, if [`DataFrame::persist`] made this frame.
    persisted: Option<Arc<View>>,
}

impl std::fmt::Debug for DataFrame {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "DataFrame({})", DataType::Struct(self.schema()))
    }
}

impl DataFrame {
    pub(crate) fn new(session: &Session, relation: &Relation) -> Self {
        Self {
            session: session.clone(),
            relation: relation.marked(),
            view: Arc::default(),
            last_step: None,
            origin: Origin::default(),
            persisted: None,
        }
    }

    /// A frame of what `build` makes with a resolver of the session's names.
    pub(crate) fn resolved(
        session: &Session,
        build: impl FnOnce(&mut Resolver) -> Result<Relation> + Send,
    ) -> Result<Self> {
        let relation = lookup::resolve(session, &session.settings(), build)?;
        Ok(Self::new(session, &relation))
    }

    /// A frame of a plan that needs no names.
    pub(crate) fn of_plan(session: &Session, plan: Plan) -> Result<Self> {
        Self::resolved(session, |_| Ok(plan.into()))
    }

    pub(crate) fn written_at(mut self, origin: &Origin) -> Self {
        self.origin = origin.clone();
        self
    }

    /// The session that it belongs to.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The columns' names and types, and whether they are nullable by Spark's rules.
    pub fn schema(&self) -> Schema {
        self.relation.plan().schema_with_nullability()
    }

    /// The columns' names.
    pub fn columns(&self) -> Vec<String> {
        let columns = self.relation.columns();
        columns.map(|(name, _)| name.to_string()).collect()
    }

    /// The resolved plan, before any optimization.
    pub fn plan(&self) -> Plan {
        self.relation.plan()
    }

    /// This frame's own column, which stays apart from others of its name after a join. To join a
    /// frame with itself, give each side a frame of its own with [`DataFrame::alias`].
    pub fn col(&self, name: &str) -> Column {
        Column::or_invalid(self.relation.column(&name_parts(name)))
    }

    /// The same rows under a table name, as in `col("name.id")`.
    pub fn alias(&self, name: &str) -> DataFrame {
        Self::new(&self.session, &self.relation.named(name))
    }

    /// Columns, expressions, window functions and generators such as `explode`.
    pub fn select(&self, columns: impl IntoIterator<Item = impl ColumnOrName>) -> Result<Self> {
        self.project(expressions(columns))
    }

    /// As [`DataFrame::select`], with each item in SQL.
    pub fn select_expr<'a>(&self, items: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        self.select(items.into_iter().map(functions::expr))
    }

    /// Replaces the column of this name, or adds it at the end.
    pub fn with_column(&self, name: &str, value: Column) -> Result<Self> {
        self.with_columns([(name, value)])
    }

    /// As [`DataFrame::with_column`], for several columns in one step.
    pub fn with_columns<'a>(
        &self,
        columns: impl IntoIterator<Item = (&'a str, Column)>,
    ) -> Result<Self> {
        let own = self.relation.columns();
        let mut items = Vec::from_iter(own.map(|(name, column)| (&**name, column)));
        let mut added = Vec::new();
        for (name, value) in columns {
            let value = value.0.aliased(name);
            let mut replaced = items
                .iter_mut()
                .filter(|(own, _)| same_name(own, name))
                .peekable();
            match replaced.peek() {
                Some(_) => replaced.for_each(|(_, item)| *item = value.clone()),
                None => added.push(value),
            }
        }
        self.project(
            items
                .into_iter()
                .map(|(_, item)| item)
                .chain(added)
                .collect(),
        )
    }

    /// Renames a column. As in Spark, nothing changes if there is no such column.
    pub fn with_column_renamed(&self, old: &str, new: &str) -> Result<Self> {
        let rename = |(own, column): (&Name, Expression)| match same_name(own, old) {
            true => column.aliased(new),
            false => column,
        };
        self.project(self.relation.columns().map(rename).collect())
    }

    /// Gives every column a new name.
    pub fn to_df<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let names: Vec<Name> = names.into_iter().map(Name::from).collect();
        self.derive(|_, input| input.renamed(&names, "ASSIGNMENT_ARITY_MISMATCH"))
    }

    /// Removes columns. As in Spark, a column that is not there is ignored.
    pub fn drop(&self, columns: impl IntoIterator<Item = impl ColumnOrName>) -> Result<Self> {
        let dropped = expressions(columns);
        self.derive(|resolver, input| {
            let kept = resolver.columns_except(input, &dropped);
            select(resolver, input, kept, None)
        })
    }

    /// Keeps the rows for which the condition is true, and drops those for which it is false or
    /// null.
    pub fn filter(&self, condition: Column) -> Result<Self> {
        self.derive_seeing_earlier_steps(
            |resolver, input| resolver.filter(input, &condition.0),
            |resolver, input, grouping| {
                let having = Some(condition.0.clone());
                resolver.select_from(
                    input,
                    &Select {
                        having,
                        ..grouping.clone()
                    },
                    &Arrangement::default(),
                )
            },
        )
    }

    /// Sorts the rows. Rows that tie keep their order.
    pub fn order_by(&self, keys: impl IntoIterator<Item = impl ColumnOrName>) -> Result<Self> {
        let order = Arrangement {
            order_by: expressions(keys),
            distribute_by: Vec::new(),
        };
        self.derive_seeing_earlier_steps(
            |resolver, input| resolver.arrange(input, &order),
            |resolver, input, grouping| resolver.select_from(input, grouping, &order),
        )
    }

    /// The first rows.
    pub fn limit(&self, rows: usize) -> Result<Self> {
        self.derive(|_, input| Ok(input.limit(0, Some(rows))))
    }

    /// All but the first rows.
    pub fn offset(&self, rows: usize) -> Result<Self> {
        self.derive(|_, input| Ok(input.limit(rows, None)))
    }

    /// Each row once. Two nulls are equal here.
    pub fn distinct(&self) -> Result<Self> {
        if self.is_streaming() {
            return self.deduplicate_stream(self.columns().iter().map(String::as_str), false);
        }
        self.derive(|resolver, input| resolver.distinct(input))
    }

    /// The first row for each value of these columns.
    pub fn drop_duplicates<'a>(&self, keys: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        if self.is_streaming() {
            return self.deduplicate_stream(keys, false);
        }
        let names: Vec<_> = keys.into_iter().collect();
        let first_unless_key = |(name, column): (&Name, Expression)| match names
            .iter()
            .any(|key| same_name(key, name))
        {
            true => column,
            false => Expression::from(Kind::call("first", vec![column])).aliased(name.clone()),
        };
        let items = self.relation.columns().map(first_unless_key).collect();
        let keys = names
            .iter()
            .map(|name| Kind::Name(vec![Name::from(*name)]).into());
        let keys = GroupBy::Keys(keys.collect());
        self.derive(|resolver, input| {
            Ok(select(resolver, input, items, Some(keys))?.standing_for(input))
        })
    }

    /// Keeps each row with this probability.
    pub fn sample(&self, fraction: f64, seed: Option<i64>) -> Result<Self> {
        self.derive(|resolver, input| resolver.sample(input, &Sample::Fraction { fraction, seed }))
    }

    /// A row for each of the `values` columns, with its name in `label` and its value in `value`.
    pub fn unpivot(
        &self,
        ids: impl IntoIterator<Item = impl ColumnOrName>,
        values: impl IntoIterator<Item = impl ColumnOrName>,
        label: &str,
        value: &str,
    ) -> Result<Self> {
        let groups = expressions(values).into_iter().map(|it| (vec![it], None));
        let unpivot = Unpivot {
            ids: Some(expressions(ids)),
            include_nulls: true,
            value_names: vec![value.into()],
            label_name: label.into(),
            groups: groups.collect(),
        };
        self.derive(|resolver, input| resolver.unpivot(input, &unpivot, &Origin::default()))
    }

    /// Makes the frame a table for SQL. It is an error if the name is taken.
    pub fn create_temp_view(&self, name: &str) -> Result<()> {
        lookup::define_view(&self.session, name, Definition::Fixed(self.plan()), false)
    }

    /// Makes the frame a table for SQL, in place of any view of this name.
    pub fn create_or_replace_temp_view(&self, name: &str) -> Result<()> {
        lookup::define_view(&self.session, name, Definition::Fixed(self.plan()), true)
    }

    /// The same rows, which the first action computes and keeps for all later ones. They stay in
    /// memory as far as the limit allows, and otherwise on disk, until [`DataFrame::unpersist`] is
    /// called or the last frame that reads them is dropped.
    ///
    /// ```
    /// let session = tributary::Session::new()?;
    /// let ids = session.sql("SELECT uuid() AS id FROM range(3)")?.persist();
    /// assert_eq!(ids.rows()?, ids.rows()?);
    /// # Ok::<(), tributary::Error>(())
    /// ```
    #[must_use = "only the frame that is returned reads the kept rows"]
    pub fn persist(&self) -> Self {
        let view = (self.persisted.clone()).unwrap_or_else(|| self.relation.view("frame"));
        self.session.cache().add_view(&view);
        if self.persisted.is_some() {
            return self.clone();
        }
        let frame = Self::new(&self.session, &self.relation.through(&view));
        let persisted = Some(view);
        Self { persisted, ..frame }.written_at(&self.origin)
    }

    /// Frees the rows that [`DataFrame::persist`] has kept. Later actions compute them again.
    pub fn unpersist(&self) {
        if let Some(view) = &self.persisted {
            self.session.cache().remove_view(view);
        }
    }

    /// Makes the frame that `step` resolves from this frame's relation.
    fn derive(
        &self,
        step: impl FnOnce(&mut Resolver, &Relation) -> Result<Relation> + Send,
    ) -> Result<Self> {
        let frame = Self::resolved(&self.session, |resolver| step(resolver, &self.relation))?;
        Ok(frame.made_from(self, None))
    }

    fn project(&self, items: Vec<Expression>) -> Result<Self> {
        self.derive(|resolver, input| select(resolver, input, items, None))
    }

    /// As `project`, in ANSI mode whatever the session has set, so that a bad cast is an error.
    pub(crate) fn project_strictly(&self, items: Vec<Expression>) -> Result<Self> {
        let mut settings = (*self.session.settings()).clone();
        settings.ansi = true;
        let project = |resolver: &mut Resolver| select(resolver, &self.relation, items, None);
        let relation = lookup::resolve(&self.session, &settings, project)?;
        Ok(Self::new(&self.session, &relation).written_at(&self.origin))
    }

    pub(crate) fn relation(&self) -> &Relation {
        &self.relation
    }

    fn view(&self) -> &Arc<View> {
        self.view.get_or_init(|| self.relation.view("frame"))
    }
}

fn select(
    resolver: &mut Resolver,
    input: &Relation,
    items: Vec<Expression>,
    group_by: Option<GroupBy>,
) -> Result<Relation> {
    let select = Select {
        items,
        group_by,
        ..Select::default()
    };
    resolver.select_from(input, &select, &Arrangement::default())
}
