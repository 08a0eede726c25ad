//! Expressions for DataFrames.

use std::ops;

use tributary_plan::{Comparison, DataType, Error, Result, Value, WrittenType};
use tributary_sql::ast::{Call, Direction, Expression, Kind, Name, Star};

use crate::session::names::name_parts;

/// An expression that is not yet tied to a DataFrame. It is resolved, and any mistake in it
/// reported, by the method that it is given to.
///
/// Numbers, strings and booleans convert into literals, so `col("n") + 1` and `col("s").eq("x")`
/// work. `&`, `|` and `!` are AND, OR and NOT.
#[derive(Clone, Debug)]
#[must_use]
pub struct Column(pub(crate) Expression);

/// A [`Column`], or a string that is the name of one.
pub trait ColumnOrName {
    /// A name is read as [`crate::functions::col`] reads it.
    fn into_column(self) -> Column;
}

impl ColumnOrName for Column {
    fn into_column(self) -> Column {
        self
    }
}

impl<S: AsRef<str>> ColumnOrName for S {
    fn into_column(self) -> Column {
        Column::named(self.as_ref())
    }
}

pub(crate) fn expressions(columns: impl IntoIterator<Item = impl ColumnOrName>) -> Vec<Expression> {
    let columns = columns.into_iter();
    columns.map(|column| column.into_column().0).collect()
}

impl Column {
    pub(crate) fn new(kind: Kind) -> Self {
        Expression::from(kind).into()
    }

    pub(crate) fn or_invalid(expression: Result<Expression>) -> Self {
        Self(expression.unwrap_or_else(|error| Kind::Invalid(error).into()))
    }

    fn invalid(message: &str) -> Self {
        Self::new(Kind::Invalid(Error::plain(message)))
    }

    pub(crate) fn named(name: &str) -> Self {
        let mut parts = name_parts(name);
        if name != "*" && !name.ends_with(".*") {
            return Self::new(Kind::Name(parts));
        }
        parts.pop();
        Self::new(Kind::Star(Star {
            target: parts,
            except: Vec::new(),
        }))
    }

    pub(crate) fn call(name: &str, args: impl IntoIterator<Item = Column>) -> Self {
        Self::new(Kind::call(name, expressions(args)))
    }

    /// Names the result.
    pub fn alias(self, name: &str) -> Self {
        self.aliases([name])
    }

    /// Names for the several columns of a generator, such as `posexplode`.
    pub fn aliases<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(Kind::Alias(
            self.0,
            names.into_iter().map(Name::from).collect(),
        ))
    }

    /// To a type as SQL writes it, such as `"decimal(9,2)"`.
    pub fn cast(self, to: &str) -> Self {
        self.converted(to, false)
    }

    /// Null where [`Column::cast`] would fail.
    pub fn try_cast(self, to: &str) -> Self {
        self.converted(to, true)
    }

    fn converted(self, to: &str, is_try: bool) -> Self {
        let value = self.0;
        let cast = WrittenType::parse(to).map(|to| Kind::Cast { value, to, is_try });
        Self::new(cast.unwrap_or_else(Kind::Invalid))
    }

    /// An array's element, counting from 0, or a map's value.
    pub fn get_item(self, key: impl Into<Column>) -> Self {
        Self::new(Kind::Subscript(self.0, key.into().0))
    }

    /// A field of a struct.
    pub fn get_field(self, name: &str) -> Self {
        Self::new(Kind::Field(self.0, name.into()))
    }

    /// `IS NULL`.
    pub fn is_null(self) -> Self {
        let (value, negated) = (self.0, false);
        Self::new(Kind::IsNull { value, negated })
    }

    /// `IS NOT NULL`.
    pub fn is_not_null(self) -> Self {
        let (value, negated) = (self.0, true);
        Self::new(Kind::IsNull { value, negated })
    }

    /// Both ends are included.
    pub fn between(self, low: impl Into<Column>, high: impl Into<Column>) -> Self {
        Self::new(Kind::Between([self.0, low.into().0, high.into().0]))
    }

    /// Null if nothing matches and the value or an item is null, as in SQL.
    pub fn is_in(self, items: impl IntoIterator<Item = impl Into<Column>>) -> Self {
        match expressions(items.into_iter().map(Into::<Column>::into)) {
            none if none.is_empty() => false.into(),
            items => Self::new(Kind::InList(self.0, items)),
        }
    }

    /// Also written `a & b`.
    pub fn and(self, other: impl Into<Column>) -> Self {
        let mut terms = match self.0.kind() {
            Kind::And(terms) => terms.clone(),
            _ => vec![self.0],
        };
        terms.push(other.into().0);
        Self::new(Kind::And(terms))
    }

    /// Also written `a | b`.
    pub fn or(self, other: impl Into<Column>) -> Self {
        let mut terms = match self.0.kind() {
            Kind::Or(terms) => terms.clone(),
            _ => vec![self.0],
        };
        terms.push(other.into().0);
        Self::new(Kind::Or(terms))
    }

    /// Another branch, after [`crate::functions::when`].
    pub fn when(self, condition: Column, value: impl Into<Column>) -> Self {
        self.with_case(|branches, _| branches.push((condition.0, value.into().0)))
    }

    /// The `ELSE` of a [`crate::functions::when`].
    pub fn otherwise(self, value: impl Into<Column>) -> Self {
        self.with_case(|_, otherwise| *otherwise = Some(value.into().0))
    }

    fn with_case(
        self,
        change: impl FnOnce(&mut Vec<(Expression, Expression)>, &mut Option<Expression>),
    ) -> Self {
        let mut kind = self.0.kind().clone();
        match &mut kind {
            Kind::Case {
                branches,
                otherwise: otherwise @ None,
            } => change(branches, otherwise),
            _ => return Self::invalid("`when` and `otherwise` must follow `when`"),
        }
        Self::new(kind)
    }

    /// An aggregate of the distinct values only.
    pub fn distinct(self) -> Self {
        self.with_call(|call| call.distinct = true)
    }

    /// An aggregate of only the rows that pass the condition.
    pub fn filter(self, condition: Column) -> Self {
        self.with_call(|call| call.filter = Some(condition.0))
    }

    /// For `first`, `last`, `lag`, `lead` and `nth_value`.
    pub fn ignore_nulls(self) -> Self {
        self.with_call(|call| call.ignore_nulls = Some(true))
    }

    /// The order of the values of `listagg`, `mode` and the percentiles.
    pub fn within_group(self, order: impl IntoIterator<Item = impl ColumnOrName>) -> Self {
        self.with_call(|call| call.within_group = expressions(order))
    }

    pub(super) fn with_call(self, change: impl FnOnce(&mut Call)) -> Self {
        let Some(mut call) = self.0.as_call().cloned() else {
            return Self::invalid("only an aggregate or a window function can be modified so");
        };
        change(&mut call);
        Self::new(Kind::Call(call))
    }
}

/// An expression that is too deep or too large is refused where the column is used.
impl From<Expression> for Column {
    fn from(expression: Expression) -> Self {
        Self::or_invalid(expression.check_limits().map(|()| expression))
    }
}

impl From<Column> for Expression {
    fn from(column: Column) -> Self {
        column.0
    }
}

macro_rules! comparisons {
    ($($method:ident: $comparison:ident $symbol:literal),*) => {
        impl Column {$(
            #[doc = concat!("SQL's `", $symbol, "`.")]
            pub fn $method(self, other: impl Into<Column>) -> Self {
                Self::new(Kind::Compare(self.0, Comparison::$comparison, other.into().0))
            }
        )*}
    };
}

comparisons! {
    eq: Equal "=", ne: NotEqual "<>", lt: Less "<", le: LessOrEqual "<=", gt: Greater ">",
    ge: GreaterOrEqual ">=", eq_null_safe: NullSafeEqual "<=>"
}

macro_rules! text_tests {
    ($($method:ident: $function:literal),*) => {
        impl Column {$(
            #[doc = concat!("SQL's `", $function, "`.")]
            pub fn $method(self, other: impl Into<Column>) -> Self {
                Self::call($function, [self, other.into()])
            }
        )*}
    };
}

text_tests! {
    starts_with: "startswith", ends_with: "endswith", contains: "contains",
    like: "like", ilike: "ilike", rlike: "rlike"
}

macro_rules! directions {
    ($($method:ident: $descending:literal $nulls_first:literal),*) => {
        impl Column {$(
            /// As a sort key.
            pub fn $method(self) -> Self {
                let direction = Direction { descending: $descending, nulls_first: $nulls_first };
                Self::new(Kind::Ordered(self.0, direction))
            }
        )*}
    };
}

directions! {
    asc: false true, asc_nulls_last: false false, desc: true false, desc_nulls_first: true true
}

macro_rules! operators {
    ($($operator:ident $method:ident $symbol:literal),*) => {$(
        impl<T: Into<Column>> ops::$operator<T> for Column {
            type Output = Column;

            fn $method(self, other: T) -> Column {
                Column::new(Kind::Operator($symbol, vec![self.0, other.into().0]))
            }
        }
    )*};
}

operators!(Add add "+", Sub sub "-", Mul mul "*", Div div "/", Rem rem "%");

impl ops::BitAnd for Column {
    type Output = Column;

    fn bitand(self, other: Column) -> Column {
        self.and(other)
    }
}

impl ops::BitOr for Column {
    type Output = Column;

    fn bitor(self, other: Column) -> Column {
        self.or(other)
    }
}

impl ops::Not for Column {
    type Output = Column;

    fn not(self) -> Column {
        Column::new(Kind::Not(self.0))
    }
}

impl ops::Neg for Column {
    type Output = Column;

    fn neg(self) -> Column {
        Column::new(Kind::Operator("negative", vec![self.0]))
    }
}

macro_rules! literals {
    ($($rust:ty: $data_type:ident $value:ident),*) => {$(
        impl From<$rust> for Column {
            fn from(value: $rust) -> Self {
                Self::new(Kind::Literal(Value::$value(value.into()), DataType::$data_type))
            }
        }
    )*};
}

literals! {
    bool: Boolean Boolean, i8: TinyInt Integer, i16: SmallInt Integer, i32: Int Integer,
    i64: BigInt Integer, f32: Float Double, f64: Double Double, &str: String String,
    String: String String, &[u8]: Binary Binary
}

/// `None` is `NULL`.
impl<T: Into<Column>> From<Option<T>> for Column {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(
            || Self::new(Kind::Literal(Value::Null, DataType::Void)),
            Into::into,
        )
    }
}
