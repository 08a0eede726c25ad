//! Follows links forward, from some input rows to the rows of any plan that were made from them. It
//! reads the same links as `backward` does, so `why` and `why-not` agree.

use std::sync::Arc;

use tributary_plan::{
    Column, Comparison, DataType, Expr, HashMap, JoinKind, Named, Plan, Result, Source, Value,
};

use super::annotate::{Annotator, Link, Target, Traced};
use super::{InputRow, exprs, int, pairwise, shared, union};

/// An input row that the user asks about, with the tag that marks the rows made from it.
pub(super) struct TaggedRow<'a> {
    pub tag: usize,
    pub source: &'a Arc<dyn Source>,
    pub row: &'a InputRow,
}

/// Builds plans of the descendants of some input rows, which are the rows made from them.
pub(super) struct ForwardTracer<'a> {
    annotator: Annotator,
    rows: Vec<TaggedRow<'a>>,
    pub tag: Column,
    /// The results of [`ForwardTracer::tagged_row_numbers`], by step, so that each is planned once.
    numbered: HashMap<usize, Option<Plan>>,
}

impl<'a> ForwardTracer<'a> {
    pub fn new(rows: Vec<TaggedRow<'a>>) -> Self {
        Self {
            annotator: Annotator::default(),
            rows,
            tag: Column::new("tag", DataType::Int),
            numbered: HashMap::default(),
        }
    }

    /// Plans the rows of `plan` that were made from a tagged row, with that row's tag as their
    /// first column. It gives `None` if `plan` reads no input that has a tagged row.
    pub fn descendants_in(&mut self, plan: &Plan) -> Result<Option<Plan>> {
        let traced = self.annotator.trace(plan)?;
        let tag = self.tag.clone();
        Ok(self
            .tagged_rows(&traced, &tag, plan.columns())
            .map(|carried| shared(&carried)))
    }

    /// Joins a traced plan with the tagged rows behind each of its links, and unites the results.
    /// They have `tag` and then `columns`.
    fn tagged_rows(&mut self, traced: &Traced, tag: &Column, columns: &[Column]) -> Option<Plan> {
        let mut joins = Vec::new();
        traced
            .links
            .iter()
            .for_each(|link| self.add_joins(link, &mut joins));
        let carried = |(tags, condition): (Plan, Expr)| {
            let tagged = Named {
                column: tag.clone(),
                value: tags.columns()[0].expr(),
            };
            let outputs = [tagged].into_iter().chain(columns.iter().map(Named::kept));
            traced
                .plan
                .join(JoinKind::Inner, &tags, condition)
                .project(outputs.collect())
        };
        union(&joins.into_iter().map(carried).collect::<Vec<_>>())
    }

    /// Adds the joins that find the rows in which this link leads to a tagged row. Each is a plan
    /// whose first column is a tag, and the condition on which to join it.
    fn add_joins(&mut self, link: &Link, joins: &mut Vec<(Plan, Expr)>) {
        let by_key = |tags: Plan| {
            let condition = pairwise(
                Comparison::Equal,
                &exprs(&link.columns),
                &tags.columns()[1..],
            );
            (tags, condition)
        };
        match &link.target {
            Target::Input(input) => joins.extend(self.rows_of_input(*input, link).map(by_key)),
            Target::Step(step) if self.annotator.steps[*step].is_numbered => {
                joins.extend(
                    self.tagged_row_numbers(*step)
                        .as_ref()
                        .map(Plan::fresh_copy)
                        .map(by_key),
                );
            }
            Target::Step(step) => {
                let mut own = link.columns[1..].iter().cloned();
                for mut inner in self.annotator.steps[*step].links.clone() {
                    inner.columns = own.by_ref().take(inner.columns.len()).collect();
                    self.add_joins(&inner, joins);
                }
            }
            Target::Rows(lookup) => {
                let values = lookup
                    .parameters
                    .iter()
                    .map(|it| it.id)
                    .zip(exprs(&link.columns[1..]))
                    .collect();
                let tags = self.tagged_rows(&lookup.traced, &self.tag.fresh(), &[]);
                joins.extend(tags.map(|tags| {
                    (
                        tags.fresh_copy().substitute(&values),
                        link.columns[0].expr(),
                    )
                }));
            }
            Target::Nothing => {}
        }
    }

    /// Lists one input's tagged rows as a plan of tags, row numbers and files.
    fn rows_of_input(&self, input: usize, link: &Link) -> Option<Plan> {
        let source = &self.annotator.inputs[input].source;
        let cells = |tagged: &TaggedRow| {
            let url = match tagged.row.file.as_deref() {
                Some(path) if path.starts_with('/') => format!("file://{path}"),
                url => url.unwrap_or_default().to_owned(),
            };
            vec![
                int(tagged.tag),
                Expr::literal(
                    Value::Integer(tagged.row.row as i64),
                    link.columns[0].data_type.clone(),
                ),
                Expr::literal(url.as_str().into(), DataType::String),
            ]
        };
        let rows: Vec<_> = self
            .rows
            .iter()
            .filter(|tagged| Arc::ptr_eq(tagged.source, source))
            .map(cells)
            .collect();
        let columns = [&self.tag]
            .into_iter()
            .chain(&link.columns)
            .map(Column::fresh);
        (!rows.is_empty()).then(|| Plan::values(columns.collect(), rows))
    }

    /// For a step whose rows are numbered, plans the tags and the numbers of the descendants in it.
    fn tagged_row_numbers(&mut self, number: usize) -> Option<Plan> {
        if !self.numbered.contains_key(&number) {
            let step = &self.annotator.steps[number];
            let traced = Traced {
                plan: Plan::reference(&step.view).renamed(step.view.plan.columns()),
                links: step.links.clone(),
            };
            let carried = self.tagged_rows(&traced, &self.tag.fresh(), &step.key.clone());
            self.numbered
                .insert(number, carried.map(|carried| shared(&carried.distinct())));
        }
        self.numbered[&number].clone()
    }
}
