//! The names that Spark gives to calls without an alias, such as `round(price, 0)`.

use tributary_plan::{DataType, Expr};

use super::binder::Binder;
use super::naming::lambda_text;
use crate::ast::{Bound, Call, Expression, Kind, WindowSpec};

/// Default arguments that Spark shows in a column's name. Each entry has the function, the number
/// of arguments before the defaults, and the defaults.
const DEFAULT_ARGUMENTS: &[(&str, usize, &[&str])] = &[
    ("aes_decrypt", 2, &["GCM", "DEFAULT", ""]),
    ("aes_encrypt", 2, &["GCM", "DEFAULT", "", ""]),
    ("approx_percentile", 2, &["10000"]),
    ("approx_top_k", 1, &["5", "10000"]),
    ("approx_top_k_accumulate", 1, &["10000"]),
    ("approx_top_k_combine", 1, &["-1"]),
    ("approx_top_k_estimate", 1, &["5"]),
    ("bround", 1, &["0"]),
    ("current_time", 0, &["6"]),
    ("from_unixtime", 1, &["yyyy-MM-dd HH:mm:ss"]),
    ("hll_sketch_agg", 1, &["12"]),
    ("hll_union", 2, &["false"]),
    ("hll_union_agg", 1, &["false"]),
    ("hmac", 2, &["SHA-256"]),
    ("lag", 1, &["1", "NULL"]),
    ("lead", 1, &["1", "NULL"]),
    ("listagg", 1, &["NULL"]),
    ("localtime", 0, &["6"]),
    ("locate", 2, &["1"]),
    ("lpad", 2, &[" "]),
    ("make_dt_interval", 0, &["0", "0", "0", "0.000000"]),
    (
        "make_interval",
        0,
        &["0", "0", "0", "0", "0", "0", "0.000000"],
    ),
    ("make_ym_interval", 0, &["0", "0"]),
    ("mask", 1, &["X", "x", "n", "NULL"]),
    ("months_between", 2, &["true"]),
    ("ntile", 0, &["1"]),
    ("overlay", 3, &["-1"]),
    ("percentile", 2, &["1"]),
    ("percentile_approx", 2, &["10000"]),
    ("position", 2, &["1"]),
    ("regexp_extract", 2, &["1"]),
    ("regexp_extract_all", 2, &["1"]),
    ("regexp_instr", 2, &["0"]),
    ("regexp_replace", 3, &["1"]),
    ("replace", 2, &[""]),
    ("round", 1, &["0"]),
    ("rpad", 2, &[" "]),
    ("sentences", 1, &["", ""]),
    ("sort_array", 1, &["true"]),
    ("split", 2, &["-1"]),
    ("str_to_map", 1, &[",", ":"]),
    ("string_agg", 1, &["NULL"]),
    ("substr", 2, &["2147483647"]),
    ("substring", 2, &["2147483647"]),
    ("theta_sketch_agg", 1, &["12"]),
    ("theta_union", 2, &["12"]),
    ("theta_union_agg", 1, &["12"]),
    ("time_bucket", 2, &["TIMESTAMP '1970-01-01 00:00:00'"]),
    ("to_unix_timestamp", 1, &["yyyy-MM-dd HH:mm:ss"]),
    ("try_aes_decrypt", 2, &["GCM", "DEFAULT", ""]),
    (
        "try_make_interval",
        0,
        &["0", "0", "0", "0", "0", "0", "0.000000"],
    ),
    ("try_variant_set", 3, &["true"]),
    ("tuple_intersection_agg_double", 1, &["sum"]),
    ("tuple_intersection_agg_integer", 1, &["sum"]),
    ("tuple_intersection_double", 2, &["sum"]),
    ("tuple_intersection_integer", 2, &["sum"]),
    ("tuple_intersection_theta_double", 2, &["sum"]),
    ("tuple_intersection_theta_integer", 2, &["sum"]),
    ("tuple_sketch_agg_double", 2, &["12", "sum"]),
    ("tuple_sketch_agg_integer", 2, &["12", "sum"]),
    ("tuple_sketch_summary_double", 1, &["sum"]),
    ("tuple_sketch_summary_integer", 1, &["sum"]),
    ("tuple_union_agg_double", 1, &["12", "sum"]),
    ("tuple_union_agg_integer", 1, &["12", "sum"]),
    ("tuple_union_double", 2, &["12", "sum"]),
    ("tuple_union_integer", 2, &["12", "sum"]),
    ("tuple_union_theta_double", 2, &["12", "sum"]),
    ("tuple_union_theta_integer", 2, &["12", "sum"]),
    (
        "unix_timestamp",
        0,
        &["current_timestamp()", "yyyy-MM-dd HH:mm:ss"],
    ),
    ("variant_set", 3, &["true"]),
    ("variant_strip_nulls", 1, &["true"]),
    ("vector_norm", 1, &["2.0"]),
    ("vector_normalize", 1, &["2.0"]),
];

/// The comparator that Spark gives an `array_sort` without one.
const DEFAULT_COMPARATOR: &str = "(IF(((a IS NULL) AND (b IS NULL)), 0, (IF((a IS NULL), 1, \
    (IF((b IS NULL), -1, (IF((a < b), -1, (IF((a > b), 1, 0))))))))))";

/// The functions whose names depend on the type of their first argument.
const NAMED_BY_TYPE: [&str; 4] = ["lpad", "rpad", "to_char", "to_varchar"];

/// Functions whose names Spark writes in capitals.
const CAPITALIZED: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh cot csc \
    degrees dense_rank e exp expm1 floor hypot log log10 log1p log2 percent_rank pi power radians \
    rank regexp regexp_like rlike sec signum sin sinh spark_partition_id sqrt tan tanh";

/// Returns how many arguments Spark shows in the name. It leaves out the later ones of some
/// functions, which are options.
fn shown_arguments(function: &str, args: &[Expression]) -> usize {
    match function {
        "rank" | "dense_rank" | "percent_rank" | "uuid" => 0,
        "first"
        | "first_value"
        | "last"
        | "last_value"
        | "any_value"
        | "approx_count_distinct"
        | "from_json"
        | "from_csv"
        | "from_protobuf"
        | "to_protobuf"
        | "to_json"
        | "to_csv"
        | "shuffle"
        | "from_xml"
        | "to_xml"
        | "schema_of_xml"
        | "schema_of_json"
        | "schema_of_csv" => 1,
        // Spark always shows the key, but a column's name goes into files and lineage.
        "aes_encrypt" | "aes_decrypt" | "try_aes_decrypt"
            if !args.get(1).is_some_and(is_column) =>
        {
            1
        }
        "try_make_timestamp" => 6,
        "ilike" | "nth_value" | "variant_get" | "try_variant_get" => 2,
        "lag" | "lead" => 3,
        _ => usize::MAX,
    }
}

fn is_column(expression: &Expression) -> bool {
    matches!(
        expression.kind(),
        Kind::Name(_) | Kind::Marked(..) | Kind::Position(_)
    )
}

fn shown_name(call: &Call) -> String {
    match call.name.as_str() {
        "array_agg" => "collect_list".into(),
        "curdate" => "current_date".into(),
        "current_database" => "current_schema".into(),
        "localtime" => "current_time".into(),
        "make_timestamp_ltz" | "try_make_timestamp_ltz" if call.args.len() <= 3 => {
            "make_timestamp".into()
        }
        "random" => "rand".into(),
        "dateadd" => "date_add".into(),
        "to_varchar" => "to_char".into(),
        "string_agg" if !call.within_group.is_empty() => "listagg".into(),
        "floor" | "ceil" if call.args.len() == 2 => call.name.clone(),
        name if CAPITALIZED.split(' ').any(|known| known == name) => name.to_uppercase(),
        name => name.into(),
    }
}

/// Returns the name of a call that Spark does not write as `name(arguments)`.
fn special_text(function: &str, args: &[String], subject: Option<&DataType>) -> Option<String> {
    let is_binary = subject == Some(&DataType::Binary);
    let is_time = subject.is_some_and(|it| it.is_datetime() || it.is_time());
    Some(match (function, args) {
        ("to_char" | "to_varchar", [at, pattern]) if is_time => {
            format!("date_format({at}, {pattern})")
        }
        ("to_char" | "to_varchar", [bytes, encoding]) if is_binary => {
            match (function, encoding.to_lowercase().as_str()) {
                ("to_char", "utf-8") => format!("decode({bytes}, {encoding})"),
                ("to_char", encoding) => format!("{encoding}({bytes})"),
                (_, "utf-8") => format!("{function}({bytes}, {encoding})"),
                _ => format!("{function}({bytes})"),
            }
        }
        ("mode", [value, is_deterministic]) => match is_deterministic.as_str() {
            "true" => format!("mode() WITHIN GROUP (ORDER BY {value} DESC)"),
            _ => format!("mode({value})"),
        },
        ("try_make_timestamp_ntz", [date, time]) => {
            format!("{function}(make_timestamp_ntz({date}, {time}))")
        }
        ("like", [value, pattern]) => format!("{value} LIKE {pattern}"),
        ("like", [value, pattern, escape]) => format!("{value} LIKE {pattern} ESCAPE '{escape}'"),
        ("if", _) => format!("(IF({}))", args.join(", ")),
        ("isnull", [value]) => format!("({value} IS NULL)"),
        ("isnotnull", [value]) => format!("({value} IS NOT NULL)"),
        ("positive", [value]) => format!("(+ {value})"),
        ("log", [value]) => format!("LOG(E(), {value})"),
        ("extract" | "datepart", [field, source]) => format!("{function}({field} FROM {source})"),
        ("trim", [cut, text]) => format!("TRIM(BOTH {cut} FROM {text})"),
        ("ltrim", [cut, text]) => format!("TRIM(LEADING {cut} FROM {text})"),
        ("rtrim", [cut, text]) => format!("TRIM(TRAILING {cut} FROM {text})"),
        _ => return None,
    })
}

impl Binder<'_, '_> {
    pub fn call_text(&self, call: &Call) -> String {
        let args = self.argument_texts(call);
        let distinct = if call.distinct { "DISTINCT " } else { "" };
        let mut text = match self.resolver.external_function(call) {
            Some(function) => format!("{}({})", function.name, self.joined(&call.args, ", ")),
            None => special_text(&call.name, &args, self.subject_type(call))
                .unwrap_or_else(|| format!("{}({distinct}{})", shown_name(call), args.join(", "))),
        };
        if !call.within_group.is_empty() {
            text += &format!(" WITHIN GROUP (ORDER BY {})", self.group_order_text(call));
        }
        if call.ignore_nulls == Some(false) && super::call::collects(&call.name) {
            text += " RESPECT NULLS";
        }
        let is_true = |flag: &Expression| self.text_of(flag) == "true";
        if call.name == "nth_value"
            && (call.ignore_nulls == Some(true) || call.args.get(2).is_some_and(is_true))
        {
            text += " ignore nulls";
        }
        if let Some(filter) = &call.filter {
            text += &format!(" FILTER (WHERE {})", self.text_of(filter));
        }
        if let Some(Ok(spec)) = call.over.as_ref().map(|over| self.window_spec(over)) {
            text += &format!(" OVER ({})", self.window_text(call, spec));
        }
        text
    }

    /// Records the type of a call's first argument, if its name depends on that. The expression is
    /// stored too, so that no other call can get the same address.
    pub fn note_subject(&mut self, call: &Call, whole: &Expression, args: &[Expr]) {
        if let Some(subject) = args
            .first()
            .filter(|_| NAMED_BY_TYPE.contains(&&*call.name))
        {
            let noted = (whole.clone(), subject.data_type().clone());
            self.subject_types.insert(call, noted);
        }
    }

    fn subject_type(&self, call: &Call) -> Option<&DataType> {
        let noted = self.subject_types.get(&std::ptr::from_ref(call));
        noted.map(|(_, data_type)| data_type)
    }

    fn argument_texts(&self, call: &Call) -> Vec<String> {
        let function = call.name.as_str();
        let args = self
            .resolver
            .by_position(function, &call.args)
            .unwrap_or_default();
        let shown = args.iter().take(shown_arguments(function, &args));
        let mut args: Vec<_> = shown.map(|arg| self.text_of(arg)).collect();
        let defaults = DEFAULT_ARGUMENTS
            .iter()
            .find(|(known, ..)| *known == function);
        if let Some((_, required, defaults)) = defaults
            && let Some(optional) = args.len().checked_sub(*required)
        {
            let left_out = defaults.iter().skip(optional);
            args.extend(left_out.map(ToString::to_string));
        }
        match (function, &mut args[..]) {
            ("count", [star]) if star == "*" => *star = "1".to_owned(),
            ("aggregate" | "reduce", [_, _, _]) => args.push(lambda_text(&["x".into()], "x")),
            ("convert_timezone", [_, _]) => args.insert(0, "current_timezone()".into()),
            ("instr", [_, _, _]) => args.push("1".into()),
            ("assert_true", [test]) => {
                let message = format!("'{test}' is not true!");
                args.push(message);
            }
            ("array_sort", [_]) => {
                args.push(lambda_text(&["a".into(), "b".into()], DEFAULT_COMPARATOR))
            }
            ("lpad" | "rpad", [_, _, pad])
                if call.args.len() == 2 && self.subject_type(call) == Some(&DataType::Binary) =>
            {
                *pad = "X'00'".into();
            }
            _ => {}
        }
        args
    }

    /// Writes the `WITHIN GROUP` clause of a name. For `mode`, Spark shows the opposite direction,
    /// and so do we.
    fn group_order_text(&self, call: &Call) -> String {
        match (call.name.as_str(), &call.within_group[..]) {
            ("mode" | "percentile_cont" | "percentile_disc", [key]) => {
                let (value, direction) = key.without_direction();
                let shows_descending = direction.descending != (call.name == "mode");
                self.text_of(value) + if shows_descending { " DESC" } else { "" }
            }
            (_, keys) => self.sort_keys_text(keys),
        }
    }

    pub fn sort_keys_text(&self, keys: &[Expression]) -> String {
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
            let rows = call.args.get(1).map_or("1".into(), |it| self.text_of(it));
            let offset = match rows.strip_prefix('-') {
                _ if function == "lead" || rows == "0" => rows,
                Some(ahead) => ahead.to_owned(),
                None => format!("-{rows}"),
            };
            parts.push(format!(
                "ROWS BETWEEN {offset} FOLLOWING AND {offset} FOLLOWING"
            ));
            return parts.join(" ");
        }
        let is_ranking =
            super::call::needs_window(function) && !matches!(function, "cume_dist" | "nth_value");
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
