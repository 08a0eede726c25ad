//! What a front end such as the Spark Connect server needs, in order to build frames from another
//! program's description of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use tributary_plan::{Batch, Field, Metadata, Node, Origin, Result, Schema};
use tributary_sql::Relation;
use tributary_sql::ast::Query;

use super::DataFrame;
use super::column::Column;
use crate::formats::memory::MemorySource;
use crate::session::views::Definition;
use crate::session::{Session, lookup};

impl DataFrame {
    /// Gives the frame a number. What [`DataFrame::col`] takes from it then means the same column
    /// in every frame of that number, so a frame may be built twice.
    #[must_use]
    pub fn numbered(&self, number: u32) -> Self {
        self.with_relation(self.relation.marked_as(number.into()))
    }

    /// Says where the steps that have no place yet were written, for errors and `why-not` to show.
    #[must_use]
    pub fn placed(&self, origin: &Origin) -> Self {
        self.with_relation(self.relation.placed(origin))
    }

    /// The very same frame, whose next steps find their names and settings in `session`.
    #[must_use]
    pub fn in_session(&self, session: &Session) -> Self {
        Self {
            session: session.clone(),
            ..self.clone()
        }
    }

    /// Replaces the metadata of the columns of this name.
    #[must_use]
    pub fn with_metadata(&self, name: &str, metadata: &Metadata) -> Self {
        self.with_relation(self.relation.with_metadata(name, metadata))
    }

    /// The same rows, which a run computes once for all the frames that are made from this result.
    #[must_use]
    pub fn shared(&self) -> Self {
        Self::new(&self.session, &self.as_input())
    }

    /// Each column, with an expression that means it in the next step even if it shares its name.
    /// The fields are all nullable: only [`DataFrame::schema`] works out which are not.
    pub fn fields(&self) -> Vec<(Field, Column)> {
        let columns = self.relation.columns().map(|(_, column)| Column(column));
        self.relation
            .schema()
            .iter()
            .cloned()
            .zip(columns)
            .collect()
    }

    /// What [`DataFrame::col`] gives for each column.
    pub fn cols(&self) -> Vec<Column> {
        let columns = self.relation.marked_columns();
        columns.map(|(_, column)| Column(column)).collect()
    }

    fn with_relation(&self, relation: Relation) -> Self {
        Self {
            relation,
            view: Arc::default(),
            ..self.clone()
        }
    }
}

impl Session {
    /// The frame of a query that was put together from syntax trees.
    pub fn query(&self, query: &Query) -> Result<DataFrame> {
        DataFrame::resolved(self, |resolver| resolver.query(query))
    }

    /// Rows that the program holds in our own batches. They must have the schema's types, and no
    /// null where it forbids one.
    pub fn from_batches(&self, schema: Schema, batches: Vec<Batch>) -> Result<DataFrame> {
        self.from_source(Arc::new(MemorySource::checked(schema, batches)))
    }

    /// As [`Session::fork`], with only the temporary views that `frame` reads. The frame can be
    /// built there again, whatever views this session goes on to replace.
    pub fn fork_for(&self, frame: &DataFrame) -> Session {
        let (fork, read) = (self.fork(), self.views_read_by(frame));
        fork.views().retain(&read);
        fork
    }

    /// The names, in lower case, of the temporary views that the frame reads at any depth.
    pub fn views_read_by(&self, frame: &DataFrame) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        frame.plan().walk_with_views(&mut |plan| {
            if let Node::Reference(reference) = plan.node() {
                names.insert(reference.view.name.to_lowercase());
            }
        });
        names.retain(|name| self.views().contains(name));
        names
    }

    /// Defines a temporary view of the frame that `build` gives. It is called at once, and again
    /// after the session has written to what the frame reads. A global view is in `global_temp`.
    pub fn define_view(
        &self,
        name: &str,
        is_global: bool,
        replace: bool,
        build: impl Fn() -> Result<DataFrame> + Send + Sync + 'static,
    ) -> Result<()> {
        let definition = Definition::Rebuilt(Arc::new(move || Ok(build()?.plan())));
        match is_global {
            true => {
                let name = format!("{}.{name}", lookup::GLOBAL_DATABASE);
                lookup::define_global_view(self, &name, definition, replace)
            }
            false => lookup::define_view(self, name, definition, replace),
        }
    }
}
