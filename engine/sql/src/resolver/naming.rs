//! The names that Spark gives to columns without an alias, such as `(price * 2)`.

use tributary_plan::text::{format_value, sql_literal};
use tributary_plan::{Comparison, DataType, Value, parse_data_type};

use super::binder::Binder;
use super::lookup::find;
use crate::ast::*;

/// The arguments that Spark's name shows though they were left out, and how many come before them.
const DEFAULT_ARGUMENTS: [(&str, usize, &[&str]); 24] = [
    ("approx_percentile", 2, &["10000"]),
    ("bround", 1, &["0"]),
    ("from_unixtime", 1, &["yyyy-MM-dd HH:mm:ss"]),
    ("lag", 1, &["1", "NULL"]),
    ("lead", 1, &["1", "NULL"]),
    ("listagg", 1, &["NULL"]),
    ("locate", 2, &["1"]),
    ("lpad", 2, &[" "]),
    ("months_between", 2, &["true"]),
    ("overlay", 3, &["-1"]),
    ("percentile", 2, &["1"]),
    ("percentile_approx", 2, &["10000"]),
    ("position", 2, &["1"]),
    ("regexp_extract", 2, &["1"]),
    ("regexp_extract_all", 2, &["1"]),
    ("regexp_replace", 3, &["1"]),
    ("replace", 2, &[""]),
    ("round", 1, &["0"]),
    ("rpad", 2, &[" "]),
    ("sort_array", 1, &["true"]),
    ("split", 2, &["-1"]),
    ("substr", 2, &["2147483647"]),
    ("substring", 2, &["2147483647"]),
    ("unix_timestamp", 1, &["yyyy-MM-dd HH:mm:ss"]),
];

/// Functions whose names Spark writes in capitals.
const CAPITALIZED: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh cot degrees \
    dense_rank e exp expm1 floor hypot log log10 log1p log2 percent_rank pi power radians rank \
    rlike signum sin sinh sqrt tan tanh";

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
            Kind::Call(call) if call.args.len() == 1 && parse_data_type(&call.name).is_ok() => {
                Some(self.column_name(&call.args[0]))
            }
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
                let parsed = self.resolver.typed_text(data_type, written).ok();
                match parsed.as_ref().and_then(|parsed| parsed.as_literal()) {
                    Some(value) => self.literal_text(value, data_type),
                    None => format!("{} '{written}'", data_type.sql()),
                }
            }
            Kind::Name(parts) => self.name_text(parts),
            Kind::Marked(_, name) => name.to_string(),
            Kind::Position(position) => self.input[*position].name.to_string(),
            Kind::Star(_) => "*".to_owned(),
            Kind::Alias(value, names) => format!("{} AS {}", text(value), names.join(", ")),
            Kind::Ordered(..) => self.sort_keys_text(std::slice::from_ref(expression)),
            Kind::Call(call) => self.call_text(call),
            Kind::Operator(name, args) => match (*name, &args[..]) {
                ("negative", [value]) => format!("(- {})", text(value)),
                ("positive", [value]) => format!("(+ {})", text(value)),
                (_, [value]) => format!("{name}{}", text(value)),
                _ => format!("({})", self.joined(args, &format!(" {name} "))),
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
                let prefix = if *is_try { "TRY_" } else { "" };
                format!("{prefix}CAST({} AS {})", text(value), to.sql())
            }
            Kind::Field(value, name) => format!("{}.{name}", text(value)),
            Kind::Subscript(value, index) => format!("{}[{}]", text(value), text(index)),
            Kind::Lambda(names, body) => lambda_text(names, &text(body)),
            Kind::Invalid(_) => String::new(),
        }
    }

    fn joined(&self, parts: &[Expression], separator: &str) -> String {
        let texts: Vec<_> = parts.iter().map(|part| self.text_of(part)).collect();
        texts.join(separator)
    }

    /// Spark makes a balanced tree of a chain of `AND`s or `OR`s.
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
            DataType::Binary | DataType::Date | DataType::Timestamp | DataType::TimestampNtz => {
                sql_literal(value, data_type, zone)
            }
            _ => format_value(value, data_type, zone),
        }
    }

    /// Without the table's name.
    fn name_text(&self, parts: &[Name]) -> String {
        if self.is_bare_function(parts) {
            return format!("{}()", parts[0].to_lowercase().replace("__", "_"));
        }
        match find(&self.input, parts) {
            Ok(Some((_, fields))) => parts[parts.len() - fields.len() - 1..].join("."),
            _ => parts.join("."),
        }
    }

    fn call_text(&self, call: &Call) -> String {
        let mut name = call.name.clone();
        let mut args: Vec<_> = call.args.iter().map(|arg| self.text_of(arg)).collect();
        let defaults = DEFAULT_ARGUMENTS.iter().find(|(known, ..)| *known == name);
        if let Some((_, required, defaults)) = defaults {
            let left_out = defaults.iter().skip(args.len().saturating_sub(*required));
            args.extend(left_out.map(ToString::to_string));
        }
        match (call.name.as_str(), &mut args[..]) {
            ("like", [value, pattern]) => return format!("{value} LIKE {pattern}"),
            ("like", [value, pattern, escape]) => {
                return format!("{value} LIKE {pattern} ESCAPE '{escape}'");
            }
            ("if", _) => return format!("(IF({}))", args.join(", ")),
            ("isnull", [value]) => return format!("({value} IS NULL)"),
            ("isnotnull", [value]) => return format!("({value} IS NOT NULL)"),
            ("log", [value]) => return format!("LOG(E(), {value})"),
            ("extract", [field, source]) => return format!("extract({field} FROM {source})"),
            ("trim", [cut, text]) => return format!("TRIM(BOTH {cut} FROM {text})"),
            ("ltrim", [cut, text]) => return format!("TRIM(LEADING {cut} FROM {text})"),
            ("rtrim", [cut, text]) => return format!("TRIM(TRAILING {cut} FROM {text})"),
            ("count", [star]) if star == "*" => *star = "1".to_owned(),
            ("first" | "last" | "any_value" | "from_json" | "from_csv" | "to_json", _) => {
                args.truncate(1);
            }
            ("floor" | "ceil", [_, _]) => {}
            _ if CAPITALIZED.split(' ').any(|known| known == name) => name.make_ascii_uppercase(),
            _ => {}
        }
        let distinct = if call.distinct { "DISTINCT " } else { "" };
        let mut text = format!("{name}({distinct}{})", args.join(", "));
        if !call.within_group.is_empty() {
            let keys = self.sort_keys_text(&call.within_group);
            text += &format!(" WITHIN GROUP (ORDER BY {keys})");
        }
        if let Some(filter) = &call.filter {
            text += &format!(" FILTER (WHERE {})", self.text_of(filter));
        }
        if let Some(Ok(spec)) = call.over.as_ref().map(|over| self.window_spec(over)) {
            text += &format!(" OVER ({})", self.window_text(call, spec));
        }
        text
    }

    fn sort_keys_text(&self, keys: &[Expression]) -> String {
        let key_text = |key: &Expression| {
            let (value, direction) = key.without_direction();
            let order = if direction.descending { "DESC" } else { "ASC" };
            let nulls = if direction.nulls_first {
                "FIRST"
            } else {
                "LAST"
            };
            format!("{} {order} NULLS {nulls}", self.text_of(value))
        };
        keys.iter().map(key_text).collect::<Vec<_>>().join(", ")
    }

    fn window_text(&self, call: &Call, spec: &WindowSpec) -> String {
        let mut parts = Vec::new();
        if !spec.partition_by.is_empty() {
            parts.push(format!(
                "PARTITION BY {}",
                self.joined(&spec.partition_by, ", ")
            ));
        }
        if !spec.order_by.is_empty() {
            parts.push(format!("ORDER BY {}", self.sort_keys_text(&spec.order_by)));
        }
        let bound = |bound: &Bound| match bound {
            Bound::UnboundedPreceding => "UNBOUNDED PRECEDING".to_owned(),
            Bound::Preceding(distance) => format!("{} PRECEDING", self.text_of(distance)),
            Bound::CurrentRow => "CURRENT ROW".to_owned(),
            Bound::Following(distance) => format!("{} FOLLOWING", self.text_of(distance)),
            Bound::UnboundedFollowing => "UNBOUNDED FOLLOWING".to_owned(),
        };
        let function = call.name.as_str();
        if matches!(function, "lag" | "lead") {
            let sign = if function == "lag" { "-" } else { "" };
            let rows = call.args.get(1).map_or("1".into(), |it| self.text_of(it));
            parts.push(format!(
                "ROWS BETWEEN {sign}{rows} FOLLOWING AND {sign}{rows} FOLLOWING"
            ));
            return parts.join(" ");
        }
        let is_ranking = super::window::needs_window(function) && function != "cume_dist";
        let (is_range, start, end) = match &spec.frame {
            Some(frame) => (frame.is_range, &frame.start, &frame.end),
            None if spec.order_by.is_empty() => (
                false,
                &Bound::UnboundedPreceding,
                &Bound::UnboundedFollowing,
            ),
            None => (!is_ranking, &Bound::UnboundedPreceding, &Bound::CurrentRow),
        };
        let unit = if is_range { "RANGE" } else { "ROWS" };
        parts.push(format!(
            "{unit} BETWEEN {} AND {}",
            bound(start),
            bound(end)
        ));
        parts.join(" ")
    }
}

fn is_literal(expression: &Expression) -> bool {
    matches!(expression.kind(), Kind::Literal(..) | Kind::TypedText(..))
}

/// Spark does not show the names of parameters.
fn lambda_text(names: &[Name], body: &str) -> String {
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
