//! The names that Spark gives to columns without an alias, such as `(price * 2)`.

use tributary_plan::text::{format_value, sql_literal};
use tributary_plan::{Comparison, DataType, Expr, IntervalUnit, Value, parse_data_type};

use super::binder::Binder;
use super::lookup::find;
use crate::ast::{Call, Expression, Kind, Name, same_name};

impl Binder<'_, '_> {
    pub fn column_name(&self, item: &Expression) -> Name {
        self.name_under_casts(item)
            .unwrap_or_else(|| self.text_of(item).into())
    }

    fn name_under_casts(&self, item: &Expression) -> Option<Name> {
        match item.kind() {
            Kind::Cast { value, .. } if !matches!(value.kind(), Kind::Cast { .. }) => {
                self.own_name(value)
            }
            Kind::Call(call) if is_conversion(call) => Some(self.column_name(&call.args[0])),
            Kind::Call(call) if super::time_window::is_time_window(call) => {
                Some(call.name.as_str().into())
            }
            _ => self.own_name(item),
        }
    }

    /// The name of an alias, a column or a field.
    pub fn own_name(&self, item: &Expression) -> Option<Name> {
        match item.kind() {
            Kind::Alias(_, names) => names.first().cloned(),
            Kind::Name(parts) if self.is_bare_function(parts) => None,
            Kind::Name(parts) => parts.last().cloned(),
            Kind::Marked(_, name) => Some(name.clone()),
            Kind::Position(position) => Some(self.input[*position].name.clone()),
            Kind::VariantPath { last_key, .. } => last_key.clone(),
            Kind::Field(value, name) => self.own_name(value).map(|_| name.clone()),
            _ => None,
        }
    }

    fn is_bare_function(&self, parts: &[Name]) -> bool {
        super::lookup::is_bare_function(parts) && matches!(find(&self.input, parts), Ok(None))
    }

    pub fn text_of(&self, expression: &Expression) -> String {
        let text = |part| self.text_of(part);
        match expression.kind() {
            // A variable's value may be a secret, and names go into lineage.
            _ if expression.origin.is_from_variable() && is_literal(expression) => {
                let span = expression.origin.span();
                span.map(|span| span.as_written()).unwrap_or_default()
            }
            Kind::Literal(value, data_type) => self.literal_text(value, data_type),
            Kind::TypedText(data_type, written) => {
                let data_type = self.resolver.meaning(data_type);
                let parsed = self.resolver.typed_text(data_type, written).ok();
                match parsed.as_ref().and_then(|parsed| parsed.as_literal()) {
                    Some(value) => self.literal_text(value, data_type),
                    None => format!("{} '{written}'", data_type.sql()),
                }
            }
            Kind::DoubledQuotes { escaped, adjacent } => {
                self.resolver.doubled_quotes(escaped, adjacent).to_owned()
            }
            Kind::Name(parts) => self.name_text(parts),
            Kind::Marked(_, name) => name.to_string(),
            Kind::Position(position) => self.input[*position].name.to_string(),
            Kind::Star(_) => match self.star_texts.get(&std::ptr::from_ref(expression.kind())) {
                Some((_, columns)) => columns.clone(),
                None => "*".to_owned(),
            },
            Kind::Alias(value, names) => format!("{} AS {}", text(value), names.join(", ")),
            Kind::Ordered(..) => self.sort_keys_text(std::slice::from_ref(expression)),
            Kind::Call(call) if is_conversion(call) => text(&call.args[0]),
            Kind::Call(call) => self.call_text(call),
            Kind::Operator(name, args) => match (*name, &args[..]) {
                ("negative", [value]) => format!("(- {})", text(value)),
                ("positive", [value]) => format!("(+ {})", text(value)),
                (_, [value]) => format!("{name}{}", text(value)),
                (_, [left, right]) => {
                    let types = self
                        .operand_types
                        .get(&std::ptr::from_ref(expression.kind()));
                    match types {
                        Some((_, [a, b])) => {
                            time_arithmetic_text((&text(left), a), name, (&text(right), b))
                        }
                        None => format!("({} {name} {})", text(left), text(right)),
                    }
                }
                _ => format!("{name}({})", self.joined(args, ", ")),
            },
            Kind::Compare(a, Comparison::NotEqual, b) => {
                format!("(NOT ({} = {}))", text(a), text(b))
            }
            Kind::Compare(a, test, b) => format!("({} {} {})", text(a), test.symbol(), text(b)),
            Kind::And(terms) => self.balanced(terms, "AND"),
            Kind::Or(terms) => self.balanced(terms, "OR"),
            Kind::Not(value) => format!("(NOT {})", text(value)),
            Kind::IsNull { value, negated } => {
                let not = if *negated { "NOT " } else { "" };
                format!("({} IS {not}NULL)", text(value))
            }
            Kind::Between(parts) => format!("between({})", self.joined(parts, ", ")),
            Kind::InList(value, items) => {
                format!("({} IN ({}))", text(value), self.joined(items, ", "))
            }
            Kind::InQuery(value, _) => format!("({} IN (listquery()))", text(value)),
            Kind::Exists(_) => "exists()".to_owned(),
            Kind::Subquery(_) => "scalarsubquery()".to_owned(),
            Kind::Case {
                branches,
                otherwise,
            } => {
                let branch = |(when, then): &(_, _)| {
                    format!(" WHEN {} THEN {}", self.text_of(when), self.text_of(then))
                };
                let branches: String = branches.iter().map(branch).collect();
                let otherwise = otherwise.as_ref().map(|it| format!(" ELSE {}", text(it)));
                format!("CASE{branches}{} END", otherwise.unwrap_or_default())
            }
            Kind::Cast { value, to, is_try } => {
                cast_text(&text(value), &self.resolver.meaning(to).sql(), *is_try)
            }
            Kind::VariantPath { value, path, .. } => {
                format!("variant_get({}, {path})", text(value))
            }
            Kind::NamedArgument(name, value) => format!("{name} => {}", text(value)),
            Kind::Field(value, name) => format!("{}.{name}", text(value)),
            Kind::Subscript(value, name) if self.takes_field(expression) => {
                format!("{}.{}", text(value), text(name))
            }
            Kind::Subscript(value, index) => format!("{}[{}]", text(value), text(index)),
            Kind::UpdateField { of, value, .. } => match value {
                Some(value) => format!("update_fields({}, WithField({}))", text(of), text(value)),
                None => format!("update_fields({}, dropfield())", text(of)),
            },
            Kind::Lambda(names, body) => lambda_text(names, &text(body)),
            Kind::Table(_) | Kind::Invalid(_) => String::new(),
        }
    }

    /// Records the operand types of an operation under its address. The expression is stored too,
    /// so that no other can get the same address.
    pub fn note_operands(&mut self, operation: &Expression, args: &[Expr]) {
        let is_time = |arg: &Expr| {
            let data_type = arg.data_type();
            data_type.is_datetime()
                || data_type.is_interval()
                || *data_type == DataType::CalendarInterval
        };
        if let [left, right] = args
            && (args.iter().any(is_time) || has_fields(left.data_type(), right.data_type()))
        {
            let types = [left, right].map(|arg| arg.data_type().clone());
            self.operand_types
                .insert(operation.kind(), (operation.clone(), types));
        }
    }

    fn takes_field(&self, subscript: &Expression) -> bool {
        let types = self
            .operand_types
            .get(&std::ptr::from_ref(subscript.kind()));
        types.is_some_and(|(_, [value, index])| has_fields(value, index))
    }

    pub fn joined(&self, parts: &[Expression], separator: &str) -> String {
        let texts: Vec<_> = parts.iter().map(|part| self.text_of(part)).collect();
        texts.join(separator)
    }

    /// Writes a chain of `AND`s or `OR`s with the brackets of a balanced tree, as Spark does.
    fn balanced(&self, terms: &[Expression], word: &str) -> String {
        if terms.len() < 2 {
            return self.joined(terms, "");
        }
        let (left, right) = terms.split_at(terms.len().div_ceil(2));
        let (left, right) = (self.balanced(left, word), self.balanced(right, word));
        format!("({left} {word} {right})")
    }

    fn literal_text(&self, value: &Value, data_type: &DataType) -> String {
        let zone = &self.settings().time_zone;
        match data_type {
            _ if data_type.is_datetime()
                || data_type.is_time()
                || *data_type == DataType::Binary =>
            {
                sql_literal(value, data_type, zone)
            }
            _ => format_value(value, data_type, zone),
        }
    }

    /// Writes a column's name without its table's.
    fn name_text(&self, parts: &[Name]) -> String {
        if self.is_bare_function(parts) {
            let name = parts[0].to_lowercase().replace("__", "_");
            return self.text_of(&Kind::call(&name, Vec::new()).into());
        }
        match find(&self.input, parts) {
            Ok(Some((_, fields))) => parts[parts.len() - fields.len() - 1..].join("."),
            _ => parts.join("."),
        }
    }
}

/// Whether a subscript takes a field: of a struct, or of each struct of an array.
fn has_fields(value: &DataType, index: &DataType) -> bool {
    match value {
        DataType::Array(element) => index.is_string() && matches!(**element, DataType::Struct(_)),
        other => matches!(other, DataType::Struct(_)),
    }
}

/// Whether the call is a cast written as a function, such as `string(id)`.
fn is_conversion(call: &Call) -> bool {
    call.args.len() == 1 && parse_data_type(&call.name).is_ok()
}

/// Writes arithmetic on times. Spark names that after the function that it turns the operator into.
fn time_arithmetic_text(
    left: (&str, &DataType),
    operator: &str,
    right: (&str, &DataType),
) -> String {
    const DAYS: DataType = DataType::DayTimeInterval(IntervalUnit::Day, IntervalUnit::Day);
    let is_swapped = match operator {
        "+" => right.1.is_datetime() || *right.1 == DataType::String,
        "*" => right.1.is_interval(),
        _ => false,
    };
    let ((a, a_type), (b, b_type)) = if is_swapped {
        (right, left)
    } else {
        (left, right)
    };
    let is_point = |it: &DataType| it.is_datetime() || *it == DataType::String;
    match (a_type, operator) {
        (DataType::Date, "+") if b_type.is_integer() => format!("date_add({a}, {b})"),
        (DataType::Date, "-") if b_type.is_integer() => format!("date_sub({a}, {b})"),
        (DataType::Date, "+") if *b_type == DAYS => {
            format!("date_add({a}, extractansiintervaldays({b}))")
        }
        (DataType::Date, "-") if *b_type == DAYS => {
            format!("date_add({a}, (- extractansiintervaldays({b})))")
        }
        _ if is_point(a_type) && !is_point(b_type) => format!("{a} {operator} {b}"),
        _ => format!("({a} {operator} {b})"),
    }
}

fn cast_text(value: &str, to: &str, is_try: bool) -> String {
    let prefix = if is_try { "TRY_" } else { "" };
    format!("{prefix}CAST({value} AS {to})")
}

fn is_literal(expression: &Expression) -> bool {
    matches!(
        expression.kind(),
        Kind::Literal(..) | Kind::TypedText(..) | Kind::DoubledQuotes { .. }
    )
}

/// Writes a lambda as Spark does, which does not show the names of its parameters.
pub(super) fn lambda_text(names: &[Name], body: &str) -> String {
    const PARAMETER: &str = "namedlambdavariable()";
    let words = body.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
    let anonymous = words.map(|word| {
        let bare = word.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '_');
        match names.iter().any(|name| same_name(name, bare)) {
            true => word.replacen(bare, PARAMETER, 1),
            false => word.to_owned(),
        }
    });
    let parameters = vec![PARAMETER; names.len()].join(", ");
    format!(
        "lambdafunction({}, {parameters})",
        anonymous.collect::<String>()
    )
}
