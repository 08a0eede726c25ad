//! A plan, with the names by which a query can reach its columns.
//!
//! This is what the resolver makes of a syntax tree. It is also a leaf of one, since a DataFrame that
//! is already resolved can be a table in a new query.

use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use tributary_plan::{
    Column, ColumnSet, Error, Field, HashMap, Metadata, NameIndex, Named, Node, Origin, Plan,
    Result, Schema, View,
};

use super::{Expression, Kind, Mark, Name, TableAlias, same_name};
use crate::limits::{MAX_PLAN_DEPTH, exceeded};

/// A plan and its named columns. It is cheap to clone. The plan may have columns that no name
/// reaches, and two names may refer to one column.
#[derive(Clone, Debug)]
pub struct Relation {
    pub(crate) plan: Plan,
    pub(crate) attributes: Attributes,
}

#[derive(Clone, Debug)]
pub(crate) struct Attribute {
    pub name: Name,
    /// The table's name, after any database and catalog that it was written with.
    pub qualifier: Arc<[Name]>,
    pub column: Column,
    /// Whether this is one side's own key after a `USING` join. Only a qualified name or a mark can
    /// reach such a column.
    pub is_hidden: bool,
    /// Whether the query selected the same column earlier, as in `SELECT a, a`. Its name then means
    /// the earlier one, even after a union or a CTE has given this one an id of its own.
    pub is_repeat: bool,
    pub marks: Option<Arc<Marks>>,
}

/// Up to this many attributes, comparing a name with each is quicker than building an index.
const FEW_ATTRIBUTES: usize = 64;

/// The attributes of a relation or a scope, in order. It is cheap to clone.
#[derive(Clone, Debug, Default)]
pub(crate) struct Attributes {
    list: Arc<[Attribute]>,
    /// It is built when a name is first looked for.
    index: Arc<OnceLock<NameIndex>>,
}

impl Attributes {
    /// The attributes of this name, in order and with their positions.
    pub fn named(&self, name: &str) -> Vec<(usize, &Attribute)> {
        let if_named = |position: usize| {
            let attribute = &self.list[position];
            same_name(&attribute.name, name).then_some((position, attribute))
        };
        if self.list.len() <= FEW_ATTRIBUTES {
            return (0..self.list.len()).filter_map(if_named).collect();
        }
        let names = || NameIndex::new(self.list.iter().map(|it| &it.name));
        let positions = self.index.get_or_init(names).positions(name);
        positions.iter().copied().filter_map(if_named).collect()
    }
}

impl Deref for Attributes {
    type Target = [Attribute];

    fn deref(&self) -> &[Attribute] {
        &self.list
    }
}

impl FromIterator<Attribute> for Attributes {
    fn from_iter<I: IntoIterator<Item = Attribute>>(attributes: I) -> Self {
        Self {
            list: attributes.into_iter().collect(),
            index: Arc::default(),
        }
    }
}

/// The DataFrame columns that an attribute is a copy of, the latest first.
#[derive(Debug)]
pub(crate) struct Marks {
    mark: Mark,
    earlier: Option<Arc<Marks>>,
}

impl Attribute {
    pub fn new(column: &Column) -> Self {
        Self {
            name: column.name.clone(),
            qualifier: Arc::default(),
            column: column.clone(),
            is_hidden: false,
            is_repeat: false,
            marks: None,
        }
    }

    pub fn full_name(&self) -> String {
        let parts = self.qualifier.iter().chain([&self.name]);
        parts.cloned().collect::<Vec<_>>().join(".")
    }

    /// Whether `table` is its table's name, with or without the database.
    pub fn is_in(&self, table: &[Name]) -> bool {
        let mut pairs = self.qualifier.iter().rev().zip(table.iter().rev());
        table.len() <= self.qualifier.len() && pairs.all(|(own, given)| same_name(own, given))
    }

    pub fn latest_mark(&self) -> Option<Mark> {
        Some(self.marks.as_ref()?.mark)
    }

    /// How many DataFrames were made on the way from the one that `mark` belongs to.
    pub fn distance_from(&self, mark: Mark) -> Option<usize> {
        self.latest_marks().position(|it| it == mark)
    }

    /// How many of the latest DataFrames have had both attributes, as those after a join have.
    pub fn frames_in_common(&self, other: &Self) -> usize {
        let pairs = self.latest_marks().zip(other.latest_marks());
        pairs
            .take_while(|(own, other)| own.frame == other.frame)
            .count()
    }

    fn latest_marks(&self) -> impl Iterator<Item = Mark> {
        let marks = std::iter::successors(self.marks.as_deref(), |marks| marks.earlier.as_deref());
        marks.map(|marks| marks.mark)
    }
}

impl From<Plan> for Relation {
    fn from(plan: Plan) -> Self {
        let attributes = plan.columns().iter().map(Attribute::new).collect();
        Self { plan, attributes }
    }
}

impl Relation {
    /// A plan with just the relation's columns, in order and under their names.
    pub fn plan(&self) -> Plan {
        let mut seen = ColumnSet::default();
        let outputs = self.visible().map(|Attribute { name, column, .. }| {
            match *name == column.name && seen.insert(column.id) {
                true => Named::kept(column),
                false => Named::new(name.clone(), column.expr()),
            }
        });
        let outputs: Vec<_> = outputs.collect();
        let columns = outputs.iter().map(|output| &output.column);
        match columns.eq(self.plan.columns()) {
            true => self.plan.clone(),
            false => self.plan.project(outputs).at(self.plan.origin()),
        }
    }

    pub fn schema(&self) -> Schema {
        let field = |attribute: &Attribute| Field {
            name: attribute.name.clone(),
            ..attribute.column.field()
        };
        self.visible().map(field).collect()
    }

    /// Each column's name, and an expression that means it in the next step.
    pub fn columns(&self) -> impl Iterator<Item = (&Name, Expression)> {
        let attributes = self.attributes.iter().enumerate();
        attributes
            .filter(|(_, attribute)| !attribute.is_hidden)
            .map(|(position, attribute)| (&attribute.name, Kind::Position(position).into()))
    }

    /// Each column's name, and the column of the plan that holds it.
    pub fn plan_columns(&self) -> impl Iterator<Item = (&Name, &Column)> {
        self.visible().map(|it| (&it.name, &it.column))
    }

    /// The rows that meet a condition on [`Relation::plan_columns`].
    pub fn filtered(&self, predicate: tributary_plan::Expr) -> Self {
        self.over(self.plan.filter(predicate))
    }

    /// The same rows under a table name.
    pub fn named(&self, name: &str) -> Self {
        self.qualified(&[name.into()])
    }

    pub fn limit(&self, offset: usize, count: Option<usize>) -> Self {
        self.over(self.plan.limit(offset, count))
    }

    /// Makes the columns those of a new DataFrame, while they remain those of earlier ones.
    pub fn marked(&self) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(Mark::NUMBERED_FRAMES);
        self.marked_as(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// As [`Relation::marked`], for a frame whose number the caller chooses.
    pub fn marked_as(&self, frame: u64) -> Self {
        let mark = |(position, attribute): (usize, &Attribute)| Attribute {
            marks: Some(Arc::new(Marks {
                mark: Mark { frame, position },
                earlier: attribute.marks.clone(),
            })),
            ..attribute.clone()
        };
        Self {
            plan: self.plan.clone(),
            attributes: self.attributes.iter().enumerate().map(mark).collect(),
        }
    }

    /// Says where the newest nodes were written: those above every node that already knows its place.
    pub fn placed(&self, origin: &Origin) -> Self {
        fn place(plan: &Plan, origin: &Origin) -> Plan {
            match plan.origin().span() {
                Some(_) => plan.clone(),
                None => plan.map_inputs(|input| place(input, origin)).at(origin),
            }
        }
        self.over(place(&self.plan, origin))
    }

    /// Gives the columns of this name other metadata.
    pub fn with_metadata(&self, name: &str, metadata: &Metadata) -> Self {
        let (mut attributes, mut added) = (self.attributes.to_vec(), Vec::new());
        for attribute in attributes.iter_mut().filter(|it| same_name(&it.name, name)) {
            let mut copy = Named::new(attribute.name.clone(), attribute.column.expr());
            copy.column.metadata = metadata.clone();
            attribute.column = copy.column.clone();
            added.push(copy);
        }
        Self {
            plan: self.plan.extend(added),
            attributes: attributes.into_iter().collect(),
        }
    }

    /// Lets each column be reached as the one at its position in `other` is: by that one's table
    /// name, and as a column of that one's frames.
    pub fn standing_for(&self, other: &Relation) -> Self {
        let attributes = self
            .visible()
            .zip(other.visible())
            .map(|(own, other)| Attribute {
                qualifier: other.qualifier.clone(),
                marks: other.marks.clone(),
                ..own.clone()
            });
        Self {
            plan: self.plan.clone(),
            attributes: attributes.collect(),
        }
    }

    /// Whether it reads columns of a query around it.
    pub fn is_correlated(&self) -> bool {
        !self.plan.outer_columns().is_empty()
    }

    /// The plan as a view, for [`Relation::through`].
    pub fn view(&self, name: &str) -> Arc<View> {
        Arc::new(View {
            name: name.into(),
            plan: self.plan.clone(),
        })
    }

    /// Reads the relation through a view, which gives it new column ids, so that it can be joined
    /// with itself.
    pub fn through(&self, view: &Arc<View>) -> Self {
        let plan = Plan::reference(view);
        let old = view.plan.columns().iter().map(|column| column.id);
        let renamed: HashMap<_, _> = old.zip(plan.columns()).collect();
        let attributes = self.attributes.iter().map(|attribute| Attribute {
            column: renamed[&attribute.column.id].clone(),
            ..attribute.clone()
        });
        let attributes = attributes.collect();
        Self { plan, attributes }
    }

    /// Adds the columns that the `earlier` steps had, the latest step first, as far as only
    /// projections have dropped them since. One whose name is now another's is hidden.
    pub fn with_dropped_columns<'a>(&self, earlier: impl Iterator<Item = &'a Relation>) -> Self {
        let plan = passing_all_columns(&self.plan);
        let mut missing = plan.column_ids();
        let mut attributes = self.attributes.to_vec();
        for attribute in &attributes {
            missing.remove(&attribute.column.id);
        }
        for step in earlier {
            let later = attributes.len();
            for old in step
                .attributes
                .iter()
                .filter(|it| missing.remove(&it.column.id))
            {
                let mut visible = attributes[..later].iter().filter(|it| !it.is_hidden);
                let is_hidden = old.is_hidden || visible.any(|it| same_name(&it.name, &old.name));
                attributes.push(Attribute {
                    is_hidden,
                    ..old.clone()
                });
            }
        }
        let attributes = attributes.into_iter().collect();
        Self { plan, attributes }
    }

    /// The columns of both relations side by side, if both only compute columns from the same rows.
    pub fn zipped(&self, other: &Relation) -> Option<Self> {
        fn projections(plan: &Plan) -> impl Iterator<Item = &Plan> {
            std::iter::successors(Some(plan), |plan| match plan.node() {
                Node::Project(_) | Node::Window(_) => plan.inputs().pop(),
                _ => None,
            })
        }
        let is_common = |node: &Plan| projections(&self.plan).any(|own| own.is(node));
        let mut steps = Vec::from_iter(projections(&other.plan));
        steps.truncate(steps.iter().position(|it| is_common(it))?);
        let mut plan = passing_all_columns(&self.plan);
        for step in steps.into_iter().rev() {
            plan = match step.node() {
                Node::Project(project) => {
                    let new = project.outputs.iter().filter(|it| !it.is_kept());
                    plan.extend(new.cloned().collect()).at(step.origin())
                }
                _ => step.with_input(plan),
            };
        }
        Some(self.with(plan, other.attributes.iter().cloned()))
    }

    /// The names of `other`, over this relation's rows.
    pub fn with_columns_of(&self, other: &Relation) -> Self {
        other.over(self.plan.clone())
    }

    /// Gives each column a new name.
    pub fn renamed(&self, names: &[Name], class: &'static str) -> Result<Self> {
        let count = self.visible().count();
        if names.len() != count {
            let message = format!("{} names are given for {count} columns", names.len());
            return Err(Error::new(class, message));
        }
        let rename = |(attribute, name): (&Attribute, &Name)| Attribute {
            name: name.clone(),
            is_repeat: false,
            ..attribute.clone()
        };
        let attributes = self.visible().zip(names).map(rename).collect();
        let plan = self.plan.clone();
        let renamed = Self { plan, attributes };
        // The plan's own columns are renamed too, since lineage and `explain` use those names.
        let plan = renamed.plan();
        let rebind = |(attribute, column): (&Attribute, &Column)| Attribute {
            column: column.clone(),
            ..attribute.clone()
        };
        let attributes = renamed.visible().zip(plan.columns()).map(rebind).collect();
        Ok(Self { plan, attributes })
    }

    /// Refuses a plan too deep for the passes that come after.
    pub fn within_limits(self) -> Result<Self> {
        match self.plan.depth() > MAX_PLAN_DEPTH {
            true => Err(exceeded("the depth of the plan", MAX_PLAN_DEPTH).at(self.plan.origin())),
            false => Ok(self),
        }
    }

    pub(crate) fn visible(&self) -> impl Iterator<Item = &Attribute> {
        let attributes = self.attributes.iter();
        attributes.filter(|attribute| !attribute.is_hidden)
    }

    /// For each visible column, what [`Attribute::is_repeat`] must be once it has an id of its own.
    pub(crate) fn repeats(&self) -> Vec<bool> {
        let mut seen = ColumnSet::default();
        let repeats = self.visible();
        (repeats.map(|it| !seen.insert(it.column.id) || it.is_repeat)).collect()
    }

    pub(crate) fn with_repeats(self, repeats: &[bool]) -> Self {
        if !repeats.contains(&true) {
            return self;
        }
        let pairs = self.attributes.iter().zip(repeats);
        let attributes = pairs.map(|(attribute, &is_repeat)| Attribute {
            is_repeat,
            ..attribute.clone()
        });
        let attributes = attributes.collect();
        Self { attributes, ..self }
    }

    /// Returns a relation with the same names over another plan, which must pass their columns
    /// through.
    pub(crate) fn over(&self, plan: Plan) -> Self {
        let attributes = self.attributes.clone();
        Self { plan, attributes }
    }

    pub(crate) fn at(self, origin: &Origin) -> Self {
        let plan = self.plan.at(origin);
        Self { plan, ..self }
    }

    pub(crate) fn with(&self, plan: Plan, added: impl IntoIterator<Item = Attribute>) -> Self {
        let attributes = self.attributes.iter().cloned().chain(added).collect();
        Self { plan, attributes }
    }

    pub(crate) fn qualified(&self, qualifier: &[Name]) -> Self {
        let qualifier = Arc::<[Name]>::from(qualifier);
        let qualify = |attribute: &Attribute| Attribute {
            qualifier: qualifier.clone(),
            ..attribute.clone()
        };
        Self {
            plan: self.plan.clone(),
            attributes: self.visible().map(qualify).collect(),
        }
    }

    pub(crate) fn aliased(&self, alias: &TableAlias) -> Result<Self> {
        let named = self.named(&alias.name);
        match alias.columns.is_empty() {
            true => Ok(named),
            false => named.renamed(&alias.columns, "ASSIGNMENT_ARITY_MISMATCH"),
        }
    }
}

/// The same rows, with no projection dropping a column, down to the first node that makes rows of
/// its own.
fn passing_all_columns(plan: &Plan) -> Plan {
    match plan.node() {
        Node::Project(project) => {
            let (input, kept) = (passing_all_columns(&project.input), plan.column_ids());
            let dropped = input.columns().iter().filter(|it| !kept.contains(&it.id));
            let outputs = project
                .outputs
                .iter()
                .cloned()
                .chain(dropped.map(Named::kept));
            input.project(outputs.collect()).at(plan.origin())
        }
        Node::Filter(_) | Node::Sort(_) | Node::Limit(_) | Node::Window(_) | Node::Generate(_) => {
            plan.map_inputs(passing_all_columns)
        }
        _ => plan.clone(),
    }
}
