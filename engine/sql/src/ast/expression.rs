//! Expressions as written.

use std::sync::Arc;

use tributary_plan::{
    Comparison, DataType, Error, ExternalFunction, Origin, Result, Value, WrittenType,
};

use super::{Name, Query};
use crate::limits::{MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_SIZE, exceeded};

/// A node of the syntax tree, with its place in the source. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Expression {
    kind: Arc<Kind>,
    pub origin: Origin,
    depth: usize,
    size: usize,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Literal(Value, DataType),
    /// A typed literal such as `DATE '2024-01-01'`. It stays text until it is resolved, since its
    /// meaning may depend on the session's time zone.
    TypedText(WrittenType, String),
    /// A string such as `'it''s'`, with what it means if a doubled quote is an escape, and if it only
    /// divides two adjacent strings.
    DoubledQuotes {
        escaped: String,
        adjacent: String,
    },
    /// A column, perhaps with a table before it and fields after it.
    Name(Vec<Name>),
    /// A column of one particular DataFrame.
    Marked(Mark, Name),
    /// The input's column at this position, which may share its name with others.
    Position(usize),
    Star(Star),
    /// An expression with an alias. A generator may have several, one for each of its columns.
    Alias(Expression, Vec<Name>),
    /// A sort key.
    Ordered(Expression, Direction),
    Call(Call),
    /// A prefix or infix operator, by the name that the function registry knows.
    Operator(&'static str, Vec<Expression>),
    Compare(Expression, Comparison, Expression),
    And(Vec<Expression>),
    Or(Vec<Expression>),
    Not(Expression),
    IsNull {
        value: Expression,
        negated: bool,
    },
    /// The value, then the two bounds.
    Between([Expression; 3]),
    InList(Expression, Vec<Expression>),
    InQuery(Expression, Arc<Query>),
    Exists(Arc<Query>),
    Subquery(Arc<Query>),
    Case {
        branches: Vec<(Expression, Expression)>,
        otherwise: Option<Expression>,
    },
    Cast {
        value: Expression,
        to: WrittenType,
        is_try: bool,
    },
    /// `value:a.b[0]`, with the path as `variant_get` takes it, and the last key in that.
    VariantPath {
        value: Expression,
        path: String,
        last_key: Option<Name>,
    },
    /// `name => value`
    NamedArgument(Name, Expression),
    /// `TABLE (...)`, as the argument of a table function.
    Table(Arc<TableArgument>),
    Field(Expression, Name),
    Subscript(Expression, Expression),
    /// A struct in which the field at `path` is replaced or added, or without a `value`, dropped.
    UpdateField {
        of: Expression,
        path: Vec<Name>,
        value: Option<Expression>,
    },
    Lambda(Vec<Name>, Expression),
    /// A mistake made while a DataFrame's column was built, reported when the column is used.
    Invalid(Error),
}

/// Identifies one column of one DataFrame, as Spark's expression ids do. Frames that are derived
/// from that one keep the mark on their copy of the column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub(crate) frame: u64,
    pub(crate) position: usize,
}

impl Mark {
    /// The frames below this have numbers that their makers chose. The others are counted from here.
    pub(crate) const NUMBERED_FRAMES: u64 = 1 << 32;

    pub(crate) fn is_numbered(self) -> bool {
        self.frame < Self::NUMBERED_FRAMES
    }
}

/// `[target.]* [EXCEPT (...)]`
#[derive(Clone, Debug, Default)]
pub struct Star {
    pub target: Vec<Name>,
    pub except: Vec<Vec<Name>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Direction {
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Call {
    /// The function's name, in lower case.
    pub name: String,
    /// The function itself, if it is not to be looked up. The name is then empty.
    pub function: Option<Arc<ExternalFunction>>,
    pub args: Vec<Expression>,
    pub distinct: bool,
    pub ignore_nulls: Option<bool>,
    pub within_group: Vec<Expression>,
    pub filter: Option<Expression>,
    pub over: Option<Over>,
}

#[derive(Clone, Debug)]
pub struct TableArgument {
    pub query: Query,
    /// The keys of the groups that the function is given. With no keys, the whole table is one group.
    pub partition_by: Option<Vec<Expression>>,
    pub order_by: Vec<Expression>,
}

#[derive(Clone, Debug)]
pub enum Over {
    Named(Name),
    Spec(WindowSpec),
}

#[derive(Clone, Debug, Default)]
pub struct WindowSpec {
    pub partition_by: Vec<Expression>,
    pub order_by: Vec<Expression>,
    pub frame: Option<FrameSpec>,
}

#[derive(Clone, Debug)]
pub struct FrameSpec {
    pub is_range: bool,
    pub start: Bound,
    pub end: Bound,
}

#[derive(Clone, Debug)]
pub enum Bound {
    UnboundedPreceding,
    Preceding(Expression),
    CurrentRow,
    Following(Expression),
    UnboundedFollowing,
}

impl Expression {
    pub fn new(kind: Kind, origin: Origin) -> Self {
        let (mut depth, mut size) = (0, 1);
        for child in kind.children() {
            (depth, size) = (child.depth.max(depth), child.size.saturating_add(size));
        }
        Self {
            depth: depth + 1,
            size,
            kind: Arc::new(kind),
            origin,
        }
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// Refuses an expression that is too deep or too large to work on.
    pub fn check_limits(&self) -> Result<()> {
        if self.depth > MAX_EXPRESSION_DEPTH {
            return Err(exceeded("the depth of an expression", MAX_EXPRESSION_DEPTH));
        }
        if self.size > MAX_EXPRESSION_SIZE {
            return Err(exceeded("the size of an expression", MAX_EXPRESSION_SIZE));
        }
        Ok(())
    }

    pub fn as_call(&self) -> Option<&Call> {
        match self.kind() {
            Kind::Call(call) => Some(call),
            _ => None,
        }
    }

    /// Whether it is the word `DEFAULT`, which in some places stands for a declared default.
    pub fn is_default_keyword(&self) -> bool {
        let is_quoted = || {
            self.origin
                .span()
                .is_some_and(|it| it.source.text[it.range.clone()].contains('`'))
        };
        matches!(self.kind(), Kind::Name(parts) if parts.len() == 1 && parts[0].eq_ignore_ascii_case("default"))
            && !is_quoted()
    }

    pub fn aliased(self, name: impl Into<Name>) -> Self {
        let origin = self.origin.clone();
        Self::new(Kind::Alias(self, vec![name.into()]), origin)
    }

    /// The expression under any aliases, and the outermost of those.
    pub fn without_alias(&self) -> (&Expression, &[Name]) {
        match self.kind() {
            Kind::Alias(value, names) => (value.without_alias().0, names),
            _ => (self, &[]),
        }
    }

    /// A sort key's expression and direction.
    pub fn without_direction(&self) -> (&Expression, Direction) {
        match self.kind() {
            Kind::Ordered(value, direction) => (value.without_direction().0, *direction),
            _ => (self, Direction::ASCENDING),
        }
    }

    /// Visits every node, parents first. It does not enter subqueries.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Expression)) {
        visit(self);
        for child in self.kind.children() {
            child.walk(visit);
        }
    }
}

impl From<Kind> for Expression {
    fn from(kind: Kind) -> Self {
        Self::new(kind, Origin::default())
    }
}

impl Direction {
    pub const ASCENDING: Self = Self {
        descending: false,
        nulls_first: true,
    };
}

impl Kind {
    pub fn call(name: &str, args: Vec<Expression>) -> Self {
        Self::Call(Call {
            name: name.to_lowercase(),
            args,
            ..Call::default()
        })
    }

    pub fn external_call(function: Arc<ExternalFunction>, args: Vec<Expression>) -> Self {
        Self::Call(Call {
            function: Some(function),
            args,
            ..Call::default()
        })
    }

    pub fn integer(value: i64, data_type: DataType) -> Self {
        Self::Literal(Value::Integer(value), data_type)
    }

    pub fn string(text: &str) -> Self {
        Self::Literal(text.into(), DataType::String)
    }

    fn children(&self) -> Vec<&Expression> {
        match self {
            Self::Literal(..)
            | Self::TypedText(..)
            | Self::DoubledQuotes { .. }
            | Self::Name(_)
            | Self::Marked(..)
            | Self::Position(_)
            | Self::Star(_)
            | Self::Exists(_)
            | Self::Subquery(_)
            | Self::Table(_)
            | Self::Invalid(_) => Vec::new(),
            Self::Alias(value, _)
            | Self::Ordered(value, _)
            | Self::Not(value)
            | Self::IsNull { value, .. }
            | Self::InQuery(value, _)
            | Self::Cast { value, .. }
            | Self::VariantPath { value, .. }
            | Self::NamedArgument(_, value)
            | Self::Field(value, _)
            | Self::Lambda(_, value) => vec![value],
            Self::Compare(left, _, right) | Self::Subscript(left, right) => vec![left, right],
            Self::Operator(_, args) | Self::And(args) | Self::Or(args) => args.iter().collect(),
            Self::UpdateField { of, value, .. } => [of].into_iter().chain(value).collect(),
            Self::Between(parts) => parts.iter().collect(),
            Self::InList(value, items) => [value].into_iter().chain(items).collect(),
            Self::Case {
                branches,
                otherwise,
            } => {
                let parts = branches.iter().flat_map(|(when, then)| [when, then]);
                parts.chain(otherwise).collect()
            }
            Self::Call(call) => {
                let mut children: Vec<_> = call.args.iter().collect();
                children.extend(call.within_group.iter().chain(&call.filter));
                if let Some(Over::Spec(spec)) = &call.over {
                    children.extend(spec.partition_by.iter().chain(&spec.order_by));
                }
                children
            }
        }
    }
}
