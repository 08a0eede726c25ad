//! Window functions and their frames.

use tributary_functions::{FunctionKind, coerce};
use tributary_plan::*;

use super::binder::{Binder, Clause};
use super::call::check_modifiers;
use super::wrong_argument_count;
use crate::ast::*;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct WindowedCall {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub call: WindowCall,
}

pub(super) const WINDOW_FUNCTIONS: [&str; 9] = [
    "cume_dist",
    "dense_rank",
    "lag",
    "lead",
    "nth_value",
    "ntile",
    "percent_rank",
    "rank",
    "row_number",
];

pub(super) fn needs_window(name: &str) -> bool {
    WINDOW_FUNCTIONS.contains(&name)
}

impl WindowedCall {
    pub fn map_exprs(&self, map: &mut dyn FnMut(&Expr) -> Expr) -> Self {
        let order_by = self.order_by.iter();
        Self {
            order_by: order_by.map(|key| key.with_expr(map(&key.expr))).collect(),
            partition_by: self.partition_by.iter().map(&mut *map).collect(),
            call: self.call.map_exprs(map),
        }
    }

    fn column_ids(&self) -> ColumnSet {
        let mut ids = ColumnSet::default();
        self.map_exprs(&mut |expr| {
            ids.extend(expr.column_ids());
            expr.clone()
        });
        ids
    }
}

/// Adds the calls' columns, with one node for each way to partition and order the rows.
/// A call that reads another's result goes in a later node.
pub(super) fn add_windows(mut plan: Plan, calls: Vec<Named<WindowedCall>>, at: &Origin) -> Plan {
    let mut nodes: Vec<Window> = Vec::new();
    for Named { column, value } in calls {
        let read = value.column_ids();
        let is_read = |node: &Window| node.calls.iter().any(|it| read.contains(&it.column.id));
        let earliest = nodes.iter().rposition(is_read).map_or(0, |last| last + 1);
        let shared = (earliest..nodes.len()).find(|&at| {
            nodes[at].partition_by == value.partition_by && nodes[at].order_by == value.order_by
        });
        let index = shared.unwrap_or_else(|| {
            nodes.push(Window {
                input: plan.clone(),
                partition_by: value.partition_by,
                order_by: value.order_by,
                calls: Vec::new(),
            });
            nodes.len() - 1
        });
        let value = value.call;
        nodes[index].calls.push(Named { column, value });
    }
    for node in nodes {
        plan = Plan::new(Node::Window(Window {
            input: plan,
            ..node
        }))
        .at(at);
    }
    plan
}

impl Binder<'_, '_> {
    pub fn window_call(&mut self, call: &Call, over: &Over, whole: &Expression) -> Result<Expr> {
        let name = &call.name;
        let place = match self.clause {
            _ if self.in_aggregate => Some("inside an aggregate"),
            Clause::Select | Clause::Qualify | Clause::OrderBy => None,
            Clause::Where | Clause::Having { .. } => Some("in a filter; select it in a subquery"),
            Clause::Plain | Clause::GroupBy => Some("here"),
        };
        if let Some(place) = place {
            let message = format!("the window function `{name}` cannot stand {place}");
            return Err(Error::new("WINDOW_FUNCTION_NOT_ALLOWED_IN_CLAUSE", message));
        }
        let spec = self.window_spec(over)?.clone();
        let was_in_window = std::mem::replace(&mut self.in_window, true);
        let bound = self.windowed_call(call, &spec);
        self.in_window = was_in_window;
        let (bound, data_type) = bound?;
        Ok(self.windows.add(self.text_of(whole), data_type, bound))
    }

    pub fn window_spec<'w>(&'w self, mut over: &'w Over) -> Result<&'w WindowSpec> {
        for _ in 0..=self.named_windows.len() {
            let name = match over {
                Over::Spec(spec) => return Ok(spec),
                Over::Named(name) => name,
            };
            let mut windows = self.named_windows.iter();
            let Some((_, defined)) = windows.find(|(known, _)| same_name(known, name)) else {
                let names = self.named_windows.iter().map(|(name, _)| name);
                let message = format!("no WINDOW clause defines `{name}`");
                let error = Error::new("MISSING_WINDOW_SPECIFICATION", message);
                return Err(error.suggesting(name, names));
            };
            over = defined;
        }
        let message = "the named windows are defined by each other";
        Err(Error::new("INVALID_SQL_SYNTAX", message))
    }

    fn windowed_call(
        &mut self,
        call: &Call,
        spec: &WindowSpec,
    ) -> Result<(WindowedCall, DataType)> {
        let name = call.name.as_str();
        let partition_by = self.bind_all(&spec.partition_by)?;
        if partition_by
            .iter()
            .any(|key| !key.data_type().is_orderable())
        {
            return Err(Error::unsupported("partitioning a window by a map"));
        }
        let order_by = spec.order_by.iter().map(|key| self.sort_key(key));
        let mut order_by = order_by.collect::<Result<Vec<_>>>()?;
        let frame = self.frame(spec.frame.as_ref(), &mut order_by)?;
        let is_first_or_last = matches!(name, "first" | "first_value" | "last" | "last_value");
        let (call, data_type) = if needs_window(name) {
            check_modifiers(call, false)?;
            if order_by.is_empty() {
                let message = format!("`{name}` needs a window with an ORDER BY");
                return Err(Error::new("WINDOW_FUNCTION_FRAME_NOT_ORDERED", message));
            }
            check_fixed_frame(name, spec.frame.as_ref())?;
            self.window_function(call, frame)?
        } else if is_first_or_last && call.filter.is_none() && !call.distinct {
            self.window_function(call, frame)?
        } else {
            self.windowed_aggregate(call, frame)?
        };
        let call = WindowedCall {
            partition_by,
            order_by,
            call,
        };
        Ok((call, data_type))
    }

    fn windowed_aggregate(&mut self, call: &Call, frame: Frame) -> Result<(WindowCall, DataType)> {
        match self.resolver.functions.kind(&call.name) {
            Some(FunctionKind::Aggregate) if call.distinct => Err(Error::new(
                "DISTINCT_WINDOW_FUNCTION_UNSUPPORTED",
                "an aggregate over a window cannot be DISTINCT",
            )),
            Some(FunctionKind::Aggregate) => {
                let call = self.aggregate(call)?;
                let data_type = call.function.data_type.clone();
                Ok((WindowCall::Aggregate { call, frame }, data_type))
            }
            Some(_) => Err(Error::new(
                "UNSUPPORTED_EXPR_FOR_WINDOW",
                format!(
                    "`{}` is neither an aggregate nor a window function",
                    call.name
                ),
            )),
            None => {
                let error = self.resolver.functions.unknown(&call.name);
                Err(error.suggesting(&call.name, WINDOW_FUNCTIONS))
            }
        }
    }

    fn window_function(&mut self, call: &Call, frame: Frame) -> Result<(WindowCall, DataType)> {
        let name = call.name.as_str();
        let args = self.bind_all(&call.args)?;
        let ignore_nulls = call.ignore_nulls == Some(true);
        let nth = |value: &Expr, nth, ignore_nulls| {
            let call = WindowCall::Nth {
                value: value.clone(),
                nth,
                from_end: name.starts_with("last"),
                ignore_nulls,
                frame: frame.clone(),
            };
            (call, value.data_type().clone())
        };
        Ok(match (name, &args[..]) {
            ("row_number", []) => (WindowCall::RowNumber, DataType::Int),
            // Spark takes arguments here, and ranks by the window's order all the same.
            ("rank", _) => (WindowCall::Rank, DataType::Int),
            ("dense_rank", _) => (WindowCall::DenseRank, DataType::Int),
            ("percent_rank", _) => (WindowCall::PercentRank, DataType::Double),
            ("cume_dist", []) => (WindowCall::CumeDist, DataType::Double),
            ("ntile", []) => (WindowCall::Ntile(1), DataType::Int),
            ("ntile", [count]) => (WindowCall::Ntile(self.positive(count)?), DataType::Int),
            ("nth_value", [value, position]) => nth(value, self.positive(position)?, ignore_nulls),
            ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
                let call = self.offset_call(name, value, rest, ignore_nulls)?;
                (call, value.data_type().clone())
            }
            (_, [value]) if !needs_window(name) => nth(value, 1, ignore_nulls),
            (_, [value, flag]) if !needs_window(name) => {
                let what = "whether to ignore nulls";
                let flag = coerce::condition(flag.clone(), self.settings())?;
                let flag = self.resolver.constant(&flag, "DATATYPE_MISMATCH", what)?;
                nth(value, 1, ignore_nulls || flag == Value::Boolean(true))
            }
            _ => {
                let wanted = match name {
                    "ntile" => "one argument",
                    "nth_value" => "2 arguments",
                    "lag" | "lead" => "1 to 3 arguments",
                    _ if needs_window(name) => "no arguments",
                    _ => "1 or 2 arguments",
                };
                return Err(wrong_argument_count(name, wanted, args.len()));
            }
        })
    }

    fn offset_call(
        &self,
        name: &str,
        value: &Expr,
        rest: &[Expr],
        ignore_nulls: bool,
    ) -> Result<WindowCall> {
        let distance = match rest.first() {
            Some(rows) => self.row_distance(rows)?,
            None => 1,
        };
        let default = match rest.get(1) {
            Some(default) => self.resolver.cast(default.clone(), value.data_type())?,
            None => Expr::null(value.data_type().clone()),
        };
        Ok(WindowCall::Offset {
            value: value.clone(),
            offset: if name == "lag" { -distance } else { distance },
            default,
            ignore_nulls,
        })
    }

    /// It fits an int, as in Spark, so that adding it to a row's position cannot overflow.
    fn row_distance(&self, rows: &Expr) -> Result<i64> {
        let what = "a number of rows";
        let distance = self
            .resolver
            .constant_integer(rows, "DATATYPE_MISMATCH", what)?;
        match i32::try_from(distance) {
            Ok(_) => Ok(distance),
            Err(_) => Err(mismatch("a number of rows must fit an INT").at(rows.origin())),
        }
    }

    fn positive(&self, count: &Expr) -> Result<usize> {
        match self.row_distance(count)? {
            positive @ 1.. => Ok(positive as usize),
            _ => Err(mismatch("this must be at least 1").at(count.origin())),
        }
    }

    fn frame(&mut self, spec: Option<&FrameSpec>, order_by: &mut [SortKey]) -> Result<Frame> {
        let Some(spec) = spec else {
            let end = match order_by {
                [] => FrameBound::Unbounded,
                _ => FrameBound::Peers,
            };
            let start = FrameBound::Unbounded;
            return Ok(Frame { start, end });
        };
        if matches!(spec.start, Bound::UnboundedFollowing)
            || matches!(spec.end, Bound::UnboundedPreceding)
        {
            return Err(backward_frame());
        }
        let mut bounds = [
            self.frame_bound(&spec.start, spec, order_by)?,
            self.frame_bound(&spec.end, spec, order_by)?,
        ];
        if let [FrameBound::Rows(start), FrameBound::Rows(end)] = bounds
            && start > end
        {
            return Err(backward_frame());
        }
        if let [key] = order_by {
            self.widen_range(key, &mut bounds)?;
        }
        let [start, end] = bounds;
        Ok(Frame { start, end })
    }

    fn frame_bound(
        &mut self,
        bound: &Bound,
        spec: &FrameSpec,
        order_by: &[SortKey],
    ) -> Result<FrameBound> {
        let (distance, is_before) = match bound {
            Bound::UnboundedPreceding | Bound::UnboundedFollowing => {
                return Ok(FrameBound::Unbounded);
            }
            _ if spec.is_range && order_by.is_empty() => {
                return Err(mismatch("a RANGE frame needs an ORDER BY"));
            }
            Bound::CurrentRow if spec.is_range => return Ok(FrameBound::Peers),
            Bound::CurrentRow => return Ok(FrameBound::Rows(0)),
            Bound::Preceding(distance) => (self.bind(distance)?, true),
            Bound::Following(distance) => (self.bind(distance)?, false),
        };
        if !spec.is_range {
            let rows = self.row_distance(&distance)?;
            return Ok(FrameBound::Rows(if is_before { -rows } else { rows }));
        }
        let [key] = order_by else {
            return Err(mismatch(
                "a RANGE frame with a distance needs exactly one sort key",
            ));
        };
        let resolver = &*self.resolver;
        if resolver
            .constant(&distance, "DATATYPE_MISMATCH", "a frame's distance")?
            .is_null()
        {
            return Err(mismatch("a frame's distance cannot be null"));
        }
        let key_type = key.expr.data_type();
        let is_interval = matches!(
            distance.data_type(),
            DataType::DayTimeInterval(..) | DataType::YearMonthInterval(..)
        );
        let distance = match key_type {
            // In a bigint, a bound past the key's own range is no overflow.
            _ if key_type.is_integer() && !is_interval => {
                resolver.cast(distance, &DataType::BigInt)?
            }
            _ if key_type.is_numeric() && !is_interval => resolver.cast(distance, key_type)?,
            DataType::Date if distance.data_type().is_integer() => {
                resolver.cast(distance, &DataType::Int)?
            }
            _ if is_interval && *key_type != DataType::String => distance,
            _ => {
                let (key, distance) = (key_type.sql(), distance.data_type().sql());
                let message = format!("a RANGE over {key} cannot have a distance in {distance}");
                return Err(mismatch(&message));
            }
        };
        let operator = if is_before == key.descending {
            "+"
        } else {
            "-"
        };
        let edge = resolver.call(operator, vec![key.expr.clone(), distance])?;
        Ok(FrameBound::Value(edge))
    }

    /// Gives the key and the values at the frame's edges one type, which keeps the key's order.
    fn widen_range(&self, key: &mut SortKey, bounds: &mut [FrameBound; 2]) -> Result<()> {
        let edges = bounds.iter_mut().filter_map(|bound| match bound {
            FrameBound::Value(edge) => Some(edge),
            _ => None,
        });
        let exprs: Vec<_> = edges.chain([&mut key.expr]).collect();
        let common = self
            .resolver
            .common_type(exprs.iter().map(|expr| expr.data_type()));
        let common = common.ok_or_else(|| mismatch("the frame's edges share no type"))?;
        for expr in exprs {
            *expr = self.resolver.cast(expr.clone(), &common)?;
        }
        Ok(())
    }
}

/// Ranks and offsets have no use for a frame. Spark accepts only the one that it would assume.
fn check_fixed_frame(name: &str, frame: Option<&FrameSpec>) -> Result<()> {
    let is_accepted = frame.is_none_or(|frame| match name {
        "nth_value" => true,
        "lag" | "lead" => false,
        _ => {
            frame.is_range == (name == "cume_dist")
                && matches!(frame.start, Bound::UnboundedPreceding)
                && matches!(frame.end, Bound::CurrentRow)
        }
    });
    match is_accepted {
        true => Ok(()),
        false => Err(Error::plain(format!("`{name}` does not take a frame"))),
    }
}

fn mismatch(message: &str) -> Error {
    Error::new("DATATYPE_MISMATCH", message)
}

fn backward_frame() -> Error {
    mismatch("the frame starts after its end")
}
