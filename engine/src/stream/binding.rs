//! Makes the plan of a streaming DataFrame into that of one batch.
//!
//! The frame was resolved once, before its query started. Each batch puts its own rows in place of
//! the streams, and as in Spark it has its own time, its own random values, and the latest version of
//! each table that has a log.

use std::sync::Arc;

use tributary_functions::Registry;
use tributary_plan::{
    DataType, Error, Expr, HashMap, Node, Op, Plan, Reference, Result, Settings, TableScan, Value,
    View,
};

use super::plans::{unsupported, view_like};
use crate::session::streaming::DeclaredStream;
use crate::session::{Session, catalog};

/// The functions whose last argument is a seed.
const SEEDED_FUNCTIONS: [&str; 6] = ["rand", "randn", "random", "randstr", "shuffle", "uniform"];

/// The scans of the different streams that a plan reads, from left to right.
pub(super) fn streams_of(plan: &Plan) -> Vec<Plan> {
    fn visit(plan: &Plan, seen: &mut Vec<*const View>, found: &mut Vec<Plan>) {
        plan.walk(
            &mut |node| match (node.node(), DeclaredStream::scanned_by(node)) {
                (_, Some(stream)) if position_of(stream, found).is_none() => {
                    found.push(node.clone())
                }
                (Node::Reference(Reference { view, .. }), _)
                    if !seen.contains(&Arc::as_ptr(view)) =>
                {
                    seen.push(Arc::as_ptr(view));
                    visit(&view.plan, seen, found);
                }
                _ => {}
            },
        );
    }
    let mut found = Vec::new();
    visit(plan, &mut Vec::new(), &mut found);
    found
}

fn position_of(stream: &DeclaredStream, scans: &[Plan]) -> Option<usize> {
    (scans.iter())
        .position(|it| DeclaredStream::scanned_by(it).is_some_and(|it| it.is_like(stream)))
}

/// `streams` are those of [`streams_of`], and `rows` gives the batch's rows of each by its position.
pub(super) fn bind(
    session: &Session,
    plan: &Plan,
    streams: &[Plan],
    rows: &dyn Fn(usize) -> Plan,
) -> Result<Plan> {
    let mut binder = Binder {
        session,
        settings: session.settings(),
        streams,
        rows,
        views: HashMap::default(),
    };
    binder.plan(plan)
}

struct Binder<'a> {
    session: &'a Session,
    settings: Arc<Settings>,
    streams: &'a [Plan],
    rows: &'a dyn Fn(usize) -> Plan,
    /// Each view is bound once, so that all of its uses still share it.
    views: HashMap<*const View, Arc<View>>,
}

impl Binder<'_> {
    fn plan(&mut self, plan: &Plan) -> Result<Plan> {
        if let Some(at) =
            DeclaredStream::scanned_by(plan).and_then(|it| position_of(it, self.streams))
        {
            return Ok((self.rows)(at).renamed(plan.columns()).at(plan.origin()));
        }
        match plan.node() {
            Node::Scan(scan) => self.latest_version(plan, scan),
            Node::Reference(reference) => {
                let (view, columns) = (self.view(&reference.view)?, reference.columns.clone());
                Ok(plan.with_node(Node::Reference(Reference { view, columns })))
            }
            _ => {
                let mut failure = None;
                let bound = plan
                    .try_map_inputs(|input| self.plan(input))?
                    .map_exprs(|expr| {
                        expr.transform(&mut |part| {
                            self.expr(part).map_err(|it| failure = Some(it)).ok()?
                        })
                    });
                failure.map_or(Ok(bound), Err)
            }
        }
    }

    fn view(&mut self, view: &Arc<View>) -> Result<Arc<View>> {
        if let Some(bound) = self.views.get(&Arc::as_ptr(view)) {
            return Ok(bound.clone());
        }
        let bound = view_like(view, self.plan(&view.plan)?);
        self.views.insert(Arc::as_ptr(view), bound.clone());
        Ok(bound)
    }

    /// What stands for one node of an expression in this batch, if that is something else.
    fn expr(&mut self, expr: &Expr) -> Result<Option<Expr>> {
        let (name, args) = match (expr.clock_function(), expr.op(), expr.data_type()) {
            (Some(clock), _, DataType::Time(places)) => (
                clock,
                vec![Expr::literal(
                    Value::Integer(i64::from(*places)),
                    DataType::Int,
                )],
            ),
            (Some(clock), ..) => (clock, Vec::new()),
            (_, Op::Subquery(_, plan), _) => return Ok(Some(expr.with_subquery(self.plan(plan)?))),
            (_, Op::Call(function), _)
                if function.lambdas.iter().any(|it| differs_by_batch(&it.body)) =>
            {
                return Err(
                    unsupported("a lambda reads the clock or draws a random value")
                        .with_help("compute that in a column of its own")
                        .at(expr.origin()),
                );
            }
            (_, Op::Call(function), _) if is_seeded(expr) => (
                &*function.name,
                expr.args()[..expr.args().len() - 1].to_vec(),
            ),
            _ => return Ok(None),
        };
        let bound = Registry::builtin().bind_scalar(name, args, &self.settings)?;
        Ok(Some(bound.at(expr.origin())))
    }

    fn latest_version(&self, plan: &Plan, scan: &TableScan) -> Result<Plan> {
        let old = &scan.source;
        let Some(dataset) = old
            .dataset()
            .filter(|_| old.version().is_some() && !old.is_time_travel())
        else {
            return Ok(plan.clone());
        };
        let source = catalog::of(self.session).path(&dataset.url(), &self.settings)?;
        if source.version() == old.version() {
            return Ok(plan.clone());
        }
        if source.schema() != old.schema() {
            let message = format!(
                "the columns of {} have changed while the stream ran",
                dataset.name
            );
            return Err(Error::plain(message).with_help("start the stream again"));
        }
        Ok(plan.with_node(Node::Scan(TableScan {
            source,
            ..scan.clone()
        })))
    }
}

fn is_seeded(expr: &Expr) -> bool {
    matches!(expr.op(), Op::Call(it) if !it.is_deterministic && SEEDED_FUNCTIONS.contains(&&*it.name))
}

fn differs_by_batch(expr: &Expr) -> bool {
    let mut differs = false;
    expr.walk(&mut |part| {
        differs |= part.clock_function().is_some() || is_seeded(part);
        if let Op::Call(function) = part.op() {
            differs |= function.lambdas.iter().any(|it| differs_by_batch(&it.body));
        }
    });
    differs
}
