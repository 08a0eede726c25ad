//! Finds the columns of a plan that hold an event time, and the rows of an input that advance its
//! watermark.

use tributary_plan::{Column, ColumnId, Expr, HashMap, Op, Value};

/// The kinds of grouping key that a watermark can close.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum EventTime {
    /// A struct of `start` and `end`, as the function `window` makes it.
    Window,
    Instant,
}

/// A watermark on one of a view's columns.
#[derive(Clone, Copy)]
pub(super) struct Watermark {
    pub column: usize,
    /// How far the watermark stays behind the latest event time, in microseconds.
    pub delay: i64,
}

/// The columns of a plan that hold an input's event time, or a window of it.
#[derive(Clone, Default)]
pub(super) struct EventTimes(HashMap<ColumnId, EventTime>);

impl FromIterator<(ColumnId, EventTime)> for EventTimes {
    fn from_iter<I: IntoIterator<Item = (ColumnId, EventTime)>>(columns: I) -> Self {
        Self(columns.into_iter().collect())
    }
}

impl EventTimes {
    pub fn get(&self, column: &Column) -> Option<EventTime> {
        self.0.get(&column.id).copied()
    }

    /// The first of these that is a window of an event time, or else the first that is an event time.
    pub fn first_among(&self, exprs: impl IntoIterator<Item = Expr>) -> Option<(EventTime, Expr)> {
        let timed = exprs
            .into_iter()
            .filter_map(|expr| Some((self.of(&expr)?, expr)));
        timed.min_by_key(|(kind, _)| *kind)
    }

    pub fn after<'a>(&self, outputs: impl IntoIterator<Item = (&'a Column, &'a Expr)>) -> Self {
        let timed = |(column, value): (&Column, &Expr)| {
            let time = match self.of(value) {
                None if &*column.name == "window" && self.is_new_window(value) => EventTime::Window,
                known => known?,
            };
            Some((column.id, time))
        };
        outputs.into_iter().filter_map(timed).collect()
    }

    pub fn of(&self, expr: &Expr) -> Option<EventTime> {
        match (expr.op(), expr.args()) {
            (Op::Column(column), _) => self.get(column),
            (Op::Cast(_), [value]) if value.data_type() == expr.data_type() => self.of(value),
            _ => self.is_window_time(expr).then_some(EventTime::Instant),
        }
    }

    /// Whether the expression is `window_time(w)`, which the resolver writes as `w.end` less a
    /// microsecond.
    fn is_window_time(&self, expr: &Expr) -> bool {
        let (Some("-"), [end, tick, ..]) = (function_name(expr), expr.args()) else {
            return false;
        };
        *end.op() == Op::Field(1)
            && self.of(&end.args()[0]) == Some(EventTime::Window)
            && tick.as_literal() == Some(&Value::Integer(1))
    }

    /// Whether the expression is a `window` of an event time. The resolver writes that as a struct
    /// whose end is computed from the time's microseconds.
    fn is_new_window(&self, expr: &Expr) -> bool {
        let (Some("named_struct"), [_, _, _, end]) = (function_name(expr), expr.args()) else {
            return false;
        };
        let mut is_timed = false;
        end.walk(&mut |part| {
            if let (Some("unix_micros" | "timestampdiff"), [.., time]) =
                (function_name(part), part.args())
            {
                is_timed |= self.of(time) == Some(EventTime::Instant);
            }
        });
        is_timed
    }
}

fn function_name(expr: &Expr) -> Option<&str> {
    match expr.op() {
        Op::Call(function) => Some(&function.name),
        _ => None,
    }
}

/// Collects the filters that decide which of an input's rows advance its watermark.
///
/// Spark pushes a filter below the watermark if it does not read the event time, so the rows that
/// it drops do not advance the watermark. We find the same filters by following the input up
/// through projections and filters, until another kind of node is reached.
#[derive(Clone)]
pub(super) struct WatermarkFilter {
    /// The position of the watermark among the query's.
    pub watermark: usize,
    /// The columns that are plain copies of the input's columns, each with its original. The event
    /// time is left out.
    copies: HashMap<ColumnId, Expr>,
    conditions: Vec<Expr>,
}

impl WatermarkFilter {
    pub fn new(watermark: usize, columns: &[Column], time: usize) -> Self {
        let others = columns.iter().filter(|column| **column != columns[time]);
        Self {
            watermark,
            copies: others.map(|column| (column.id, column.expr())).collect(),
            conditions: Vec::new(),
        }
    }

    pub fn after<'a>(self, outputs: impl IntoIterator<Item = (&'a Column, &'a Expr)>) -> Self {
        let copy = |(column, value): (&Column, &Expr)| {
            let original = self.copies.get(&value.as_column()?.id)?;
            Some((column.id, original.clone()))
        };
        let copies = outputs.into_iter().filter_map(copy).collect();
        Self { copies, ..self }
    }

    pub fn filtered(mut self, predicate: &Expr) -> Self {
        let known = self.copies.keys().copied().collect();
        let can_move =
            |term: &&Expr| term.reads_only(&known) && term.is_deterministic() && !term.can_fail();
        let terms = predicate.conjuncts().iter().filter(can_move);
        let terms: Vec<_> = terms.map(|term| term.substitute(&self.copies)).collect();
        self.conditions.extend(terms);
        self
    }

    /// All the collected filters, as one condition on the input's own columns.
    pub fn condition(&self) -> Expr {
        Expr::all(self.conditions.iter().cloned())
    }
}
