//! From some input rows to the rows of any plan that were made from them. It reads the same links
//! as `backward` does, so the two agree.

use std::sync::Arc;

use tributary_plan::{
    Column, Comparison, DataType, Expr, HashMap, JoinKind, Named, Plan, Result, Source, Value,
};

use super::annotate::{Annotator, Link, Target, Traced};
use super::{InputRow, exprs, int, pairwise, shared, union};

/// An input row that is asked about, with the tag that it is followed by.
pub(super) struct Asked<'a> {
    pub tag: usize,
    pub source: &'a Arc<dyn Source>,
    pub row: &'a InputRow,
}

pub(super) struct Carrier<'a> {
    annotator: Annotator,
    asked: Vec<Asked<'a>>,
    pub tag: Column,
    /// For a step that numbers its rows: tags and the numbers of the rows that carry them.
    numbered: HashMap<usize, Option<Plan>>,
}

impl<'a> Carrier<'a> {
    pub fn new(asked: Vec<Asked<'a>>) -> Self {
        Self {
            annotator: Annotator::default(),
            asked,
            tag: Column::new("tag", DataType::Int),
            numbered: HashMap::default(),
        }
    }

    /// The rows of `plan` that were made from an asked row, each after that row's tag.
    /// `None` if no asked row could get there.
    pub fn carried(&mut self, plan: &Plan) -> Result<Option<Plan>> {
        let traced = self.annotator.trace(plan)?;
        let tag = self.tag.clone();
        Ok(self
            .carry(&traced, &tag, plan.columns())
            .map(|carried| shared(&carried)))
    }

    fn carry(&mut self, traced: &Traced, tag: &Column, columns: &[Column]) -> Option<Plan> {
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

    /// Adds plans whose first column is a tag, each with how it joins the rows that have the link.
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
            Target::Input(input) => joins.extend(self.asked_of(*input, link).map(by_key)),
            Target::Step(step) if self.annotator.steps[*step].is_numbered => {
                joins.extend(
                    self.numbers_in(*step)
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
                let tags = self.carry(&lookup.traced, &self.tag.fresh(), &[]);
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

    fn asked_of(&self, input: usize, link: &Link) -> Option<Plan> {
        let source = &self.annotator.inputs[input].source;
        let cells = |asked: &Asked| {
            let url = match asked.row.file.as_deref() {
                Some(path) if path.starts_with('/') => format!("file://{path}"),
                url => url.unwrap_or_default().to_owned(),
            };
            vec![
                int(asked.tag),
                Expr::literal(
                    Value::Integer(asked.row.row as i64),
                    link.columns[0].data_type.clone(),
                ),
                Expr::literal(url.as_str().into(), DataType::String),
            ]
        };
        let rows: Vec<_> = self
            .asked
            .iter()
            .filter(|asked| Arc::ptr_eq(asked.source, source))
            .map(cells)
            .collect();
        let columns = [&self.tag]
            .into_iter()
            .chain(&link.columns)
            .map(Column::fresh);
        (!rows.is_empty()).then(|| Plan::values(columns.collect(), rows))
    }

    fn numbers_in(&mut self, number: usize) -> Option<Plan> {
        if !self.numbered.contains_key(&number) {
            let step = &self.annotator.steps[number];
            let traced = Traced {
                plan: Plan::reference(&step.view).renamed(step.view.plan.columns()),
                links: step.links.clone(),
            };
            let carried = self.carry(&traced, &self.tag.fresh(), &step.key.clone());
            self.numbered
                .insert(number, carried.map(|carried| shared(&carried.distinct())));
        }
        self.numbered[&number].clone()
    }
}
