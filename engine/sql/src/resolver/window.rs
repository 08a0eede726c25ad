//! Window functions.

use tributary_functions::{FunctionKind, coerce};
use tributary_plan::{
    ColumnSet, DataType, Error, Expr, Frame, Named, Node, Origin, Plan, Result, SortKey, Value,
    Window, WindowCall,
};

use super::binder::{Binder, Clause, WindowedCall};
use super::call::{WINDOW_FUNCTIONS, check_modifiers, needs_window};
use super::frame::{check_fixed_frame, mismatch};
use super::wrong_argument_count;
use crate::ast::{Call, Expression, Over, WindowSpec, same_name};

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

fn check_is_ordered(function: &str, order_by: &[SortKey]) -> Result<()> {
    if order_by.is_empty() {
        let message = format!("`{function}` needs a window with an ORDER BY");
        return Err(Error::new("WINDOW_FUNCTION_FRAME_NOT_ORDERED", message));
    }
    Ok(())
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
        let bound = match name.as_str() {
            "counter_diff" => self.counter_diff(call, &spec),
            _ => (self.windowed_call(call, &spec))
                .map(|(bound, data_type)| self.windows.add(self.text_of(whole), data_type, bound)),
        };
        self.in_window = was_in_window;
        bound
    }

    /// Compares each row with the last one before it whose counter is not null, which `lag` finds.
    fn counter_diff(&mut self, call: &Call, spec: &WindowSpec) -> Result<Expr> {
        check_modifiers(call, false)?;
        let (partition_by, order_by) = self.window_keys(spec)?;
        check_is_ordered(&call.name, &order_by)?;
        check_fixed_frame(&call.name, spec.frame.as_ref())?;
        let args = self.arguments(&call.name, &call.args)?;
        let settings = self.settings();
        let previous = |value: Expr| {
            let data_type = value.data_type().clone();
            let call = WindowCall::Offset {
                value,
                offset: -1,
                default: Expr::null(data_type.clone()),
                ignore_nulls: true,
            };
            let call = WindowedCall {
                partition_by,
                order_by,
                call,
            };
            self.windows.add("previous".into(), data_type, call)
        };
        tributary_functions::counter_diff(args, previous, settings)
    }

    /// What a window partitions and sorts its rows by.
    fn window_keys(&mut self, spec: &WindowSpec) -> Result<(Vec<Expr>, Vec<SortKey>)> {
        let partition_by = self.bind_all(&spec.partition_by)?.into_iter();
        let partition_by = partition_by
            .map(coerce::comparison_key)
            .collect::<Result<_>>()?;
        let order_by = spec.order_by.iter().map(|key| self.sort_key(key));
        Ok((partition_by, order_by.collect::<Result<_>>()?))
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
        let (partition_by, mut order_by) = self.window_keys(spec)?;
        let frame = self.frame(spec.frame.as_ref(), &mut order_by)?;
        let is_first_or_last = matches!(name, "first" | "first_value" | "last" | "last_value");
        let (call, data_type) = if needs_window(name) {
            check_modifiers(call, false)?;
            check_is_ordered(name, &order_by)?;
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
        match self.resolver.kind_of(call) {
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
        let mut args = self.bind_all(&call.args)?;
        let mut ignore_nulls = call.ignore_nulls == Some(true);
        let flag_position = match name {
            "lag" | "lead" => Some(3),
            "nth_value" => Some(2),
            _ => (!needs_window(name)).then_some(1),
        };
        if let Some(position) = flag_position.filter(|position| args.len() == position + 1) {
            let flag = coerce::condition(args.remove(position), self.settings())?;
            let flag =
                self.resolver
                    .constant(&flag, "DATATYPE_MISMATCH", "whether to ignore nulls")?;
            ignore_nulls |= flag == Value::Boolean(true);
        }
        let nth = |value: &Expr, nth| {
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
            ("nth_value", [value, position]) => nth(value, self.positive(position)?),
            ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
                let call = self.offset_call(name, value, rest, ignore_nulls)?;
                (call, value.data_type().clone())
            }
            (_, [value]) if !needs_window(name) => nth(value, 1),
            _ => {
                let wanted = match name {
                    "ntile" => "one argument",
                    "nth_value" => "2 or 3 arguments",
                    "lag" | "lead" => "1 to 4 arguments",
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

    fn positive(&self, count: &Expr) -> Result<usize> {
        match self.row_distance(count)? {
            positive @ 1.. => Ok(positive as usize),
            _ => Err(mismatch("this must be at least 1").at(count.origin())),
        }
    }
}
