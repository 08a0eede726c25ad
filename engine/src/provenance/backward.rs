//! Follows links backward, from some output rows to the rows of each step and input that they were
//! made from.
//!
//! Every set of rows on the way is itself a plan. The whole trace is therefore one run within the
//! memory limit, and the optimizer pushes its keys down to the scans as it does for any join. Each
//! row that is found carries the tag of the output row that it is behind.

use std::sync::Arc;

use tributary_plan::{
    Column, Comparison, Expr, Flow, JoinKind, Named, Plan, Result, SortKey, Source, Value, View,
};

use super::annotate::{Annotator, Input, Link, Target, link_columns};
use super::{InputRow, exprs, int, number, pairwise, shared, union};
use crate::run::Computation;
use crate::session::Session;

/// The rows that some output rows were made from.
///
/// There is an entry for each input and each step of the [`Annotator`], which is `None` if no link
/// leads there. An entry is a plan of distinct rows: a tag, and then the key of a row.
pub(super) struct Ancestors {
    pub inputs: Vec<Option<Plan>>,
    pub steps: Vec<Option<Plan>>,
}

/// Collects a plan of tags and keys for each link that leads to an input or a step.
struct BackwardTracer {
    inputs: Vec<Vec<Plan>>,
    steps: Vec<Vec<Plan>>,
}

impl Ancestors {
    /// Finds the ancestors of `rows`, which must have the column `tag` and those of the links.
    pub fn of(rows: &Plan, tag: &Column, links: &[Link], annotator: &Annotator) -> Self {
        let mut tracer = BackwardTracer {
            inputs: vec![Vec::new(); annotator.inputs.len()],
            steps: vec![Vec::new(); annotator.steps.len()],
        };
        tracer.follow(rows, tag, links);
        let mut steps = vec![None; annotator.steps.len()];
        // Steps come after those that they read, so in reverse each has all its keys by its turn.
        for (number, step) in annotator.steps.iter().enumerate().rev() {
            let Some(keys) = union(&tracer.steps[number]) else {
                continue;
            };
            let tag = tag.fresh();
            let columns = [std::slice::from_ref(&tag), &step.key].concat();
            let mut rows = shared(&keys.renamed(&columns));
            steps[number] = Some(rows.distinct());
            if step.is_numbered {
                // A row number does not contain the step's links, so the step is read to get them.
                let key = step.key[0].fresh();
                let all = Plan::reference(&step.view).renamed(step.view.plan.columns());
                let has_key = pairwise(Comparison::Equal, &[key.expr()], &step.key);
                let keys = shared(&keys.renamed(&[tag.clone(), key]).distinct());
                rows = keys.join(JoinKind::Inner, &all, has_key);
            }
            tracer.follow(&rows, &tag, &step.links);
        }
        let inputs = tracer
            .inputs
            .iter()
            .map(|keys| Some(shared(&union(keys)?.distinct())));
        Self {
            inputs: inputs.collect(),
            steps,
        }
    }
}

impl BackwardTracer {
    /// Notes the keys that `rows` hold in each link. A link to a lookup is followed at once, by a
    /// lateral join with it.
    fn follow(&mut self, rows: &Plan, tag: &Column, links: &[Link]) {
        let view = Arc::new(View {
            name: "trace".into(),
            plan: rows.keep(&[std::slice::from_ref(tag), &link_columns(links)].concat()),
        });
        let mut next = 1;
        for link in links {
            let all = Plan::reference(&view);
            let own = &all.columns()[next..next + link.columns.len()];
            next += own.len();
            let keys = all
                .filter(own[0].expr().is_not_null())
                .keep(&[&all.columns()[..1], own].concat());
            match &link.target {
                Target::Input(number) => self.inputs[*number].push(keys),
                Target::Step(number) => self.steps[*number].push(keys),
                Target::Rows(lookup) => {
                    let tag = tag.fresh();
                    let columns = [&[tag.clone(), own[0].fresh()], &lookup.parameters[..]].concat();
                    let keys = shared(&keys.distinct().renamed(&columns));
                    let found =
                        keys.join(JoinKind::Inner, &lookup.traced.plan, Expr::boolean(true));
                    self.follow(&found, &tag, &lookup.traced.links);
                }
                Target::Nothing => {}
            }
        }
    }
}

impl Input {
    /// Reads the rows that `keys` names by tag, row number and file. The result has those three
    /// columns and then the input's own, and is sorted by tag, file and row number.
    pub fn fetch(&self, keys: &Plan) -> Plan {
        let (all, keys) = (self.with_positions(), keys.fresh_copy());
        let (values, position) = all.columns().split_at(self.source.schema().len());
        let [tag, row, file] = [0, 1, 2].map(|at| keys.columns()[at].clone());
        let has_key = pairwise(Comparison::Equal, &exprs(position), &keys.columns()[1..]);
        let order = [&tag, &file, &row].map(|key| SortKey::ascending(key.expr()));
        let rows = all
            .join(JoinKind::Inner, &keys, has_key)
            .sort(order.to_vec());
        rows.keep(&[&[tag, row, file], values].concat())
    }

    /// Converts a row of [`Input::fetch`]'s result.
    pub fn row(&self, mut fetched: Vec<Value>) -> InputRow {
        let url = fetched[2].as_str().filter(|url| !url.is_empty());
        InputRow {
            input: self.name.clone(),
            file: url.map(|url| url.strip_prefix("file://").unwrap_or(url).into()),
            row: number(&fetched[1]) as u64,
            schema: self.source.schema().clone(),
            values: fetched.split_off(3),
        }
    }
}

pub(super) type Visit<'a> = &'a mut (dyn FnMut(&Arc<dyn Source>, InputRow) -> Result<Flow> + Send);

/// Visits the input rows behind all rows of `plan`, input by input.
pub(super) fn input_rows(session: &Session, plan: &Plan, visit: Visit) -> Result<()> {
    let mut annotator = Annotator::default();
    let traced = annotator.trace(plan)?;
    let tag = Named::new("tag", int(0));
    let ancestors = Ancestors::of(
        &traced.plan.extend(vec![tag.clone()]),
        &tag.column,
        &traced.links,
        &annotator,
    );
    let keys = annotator.inputs.iter().zip(&ancestors.inputs);
    let (inputs, roots): (Vec<_>, Vec<_>) = keys
        .filter_map(|(input, keys)| Some((input, input.fetch(keys.as_ref()?))))
        .unzip();
    let run = Computation::new(session, &roots)?;
    let mut flow = Flow::Continue;
    for (root, input) in inputs.into_iter().enumerate() {
        if flow == Flow::Continue {
            run.for_each_row(root, |row| {
                visit(&input.source, input.row(row)).inspect(|next| flow = *next)
            })?;
        }
    }
    Ok(())
}
