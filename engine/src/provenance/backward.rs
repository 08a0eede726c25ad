//! From some output rows to the rows of each step and input that they were made from.
//!
//! Every set of rows is itself a plan, so the whole trace is one run within the memory limit, and
//! the keys of the asked rows reach the scans as any join's do. A tag says which output row asks.

use std::sync::Arc;

use tributary_plan::{
    Column, Comparison, Expr, Flow, JoinKind, Named, Plan, Result, SortKey, Source, Value, View,
};

use super::annotate::{Annotator, Input, Link, Target, link_columns};
use super::{InputRow, exprs, int, number, pairwise, shared, union};
use crate::run::Computation;
use crate::session::Session;

/// For each input and each step, a plan of tags and the keys of its rows, each pair once.
pub(super) struct Wanted {
    pub inputs: Vec<Option<Plan>>,
    pub steps: Vec<Option<Plan>>,
}

struct Follower {
    inputs: Vec<Vec<Plan>>,
    steps: Vec<Vec<Plan>>,
}

impl Wanted {
    /// `rows` has the links' columns, and `tag`.
    pub fn by(rows: &Plan, tag: &Column, links: &[Link], annotator: &Annotator) -> Self {
        let mut follower = Follower {
            inputs: vec![Vec::new(); annotator.inputs.len()],
            steps: vec![Vec::new(); annotator.steps.len()],
        };
        follower.follow(rows, tag, links);
        let mut steps = vec![None; annotator.steps.len()];
        for (number, step) in annotator.steps.iter().enumerate().rev() {
            let Some(wanted) = union(&follower.steps[number]) else {
                continue;
            };
            let tag = tag.fresh();
            let columns = [std::slice::from_ref(&tag), &step.key].concat();
            let mut rows = shared(&wanted.renamed(&columns));
            steps[number] = Some(rows.distinct());
            if step.is_numbered {
                let key = step.key[0].fresh();
                let all = Plan::reference(&step.view).renamed(step.view.plan.columns());
                let is_wanted = pairwise(Comparison::Equal, &[key.expr()], &step.key);
                let wanted = shared(&wanted.renamed(&[tag.clone(), key]).distinct());
                rows = wanted.join(JoinKind::Inner, &all, is_wanted);
            }
            follower.follow(&rows, &tag, &step.links);
        }
        let inputs = follower
            .inputs
            .iter()
            .map(|wanted| Some(shared(&union(wanted)?.distinct())));
        Self {
            inputs: inputs.collect(),
            steps,
        }
    }
}

impl Follower {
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
            let wanted = all
                .filter(own[0].expr().is_not_null())
                .keep(&[&all.columns()[..1], own].concat());
            match &link.target {
                Target::Input(number) => self.inputs[*number].push(wanted),
                Target::Step(number) => self.steps[*number].push(wanted),
                Target::Rows(lookup) => {
                    let tag = tag.fresh();
                    let columns = [&[tag.clone(), own[0].fresh()], &lookup.parameters[..]].concat();
                    let keys = shared(&wanted.distinct().renamed(&columns));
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
    /// For a plan of tags, row numbers and files, those three and the rows' values, in order.
    pub fn fetch(&self, wanted: &Plan) -> Plan {
        let (all, wanted) = (self.with_positions(), wanted.fresh_copy());
        let (values, position) = all.columns().split_at(self.source.schema().len());
        let [tag, row, file] = [0, 1, 2].map(|at| wanted.columns()[at].clone());
        let is_wanted = pairwise(Comparison::Equal, &exprs(position), &wanted.columns()[1..]);
        let order = [&tag, &file, &row].map(|key| SortKey::ascending(key.expr()));
        let rows = all
            .join(JoinKind::Inner, &wanted, is_wanted)
            .sort(order.to_vec());
        rows.keep(&[&[tag, row, file], values].concat())
    }

    /// From a row of [`Input::fetch`].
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
    let wanted = Wanted::by(
        &traced.plan.extend(vec![tag.clone()]),
        &tag.column,
        &traced.links,
        &annotator,
    );
    let wanted = annotator.inputs.iter().zip(&wanted.inputs);
    let (inputs, roots): (Vec<_>, Vec<_>) = wanted
        .filter_map(|(input, wanted)| Some((input, input.fetch(wanted.as_ref()?))))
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
