//! Deequ's analyzers and checks, each as an aggregate in SQL. All text here is encoded as in
//! [`crate::substitutions`].

use tributary::plan::Origin;

use crate::sql::{column, string_literal};
use crate::substitutions::as_written;

const URL: &str = r"(https?|ftp)://[^\s/$.?#].[^\s]*";
const EMAIL: &str = r"[\w!#$%&'*+/=?^`{|}~.-]+@[A-Za-z0-9](?:[A-Za-z0-9-]*\.)+[A-Za-z0-9]+";

/// Each analyzer, with the keys that it needs.
pub const ANALYZERS: [(&str, &[&str]); 16] = [
    ("size", &[]),
    ("completeness", &["column"]),
    ("compliance", &["instance", "predicate"]),
    ("minimum", &["column"]),
    ("maximum", &["column"]),
    ("mean", &["column"]),
    ("sum", &["column"]),
    ("minLength", &["column"]),
    ("maxLength", &["column"]),
    ("countDistinct", &["columns"]),
    ("distinctness", &["columns"]),
    ("uniqueness", &["columns"]),
    ("uniqueValueRatio", &["columns"]),
    ("entropy", &["column"]),
    ("mutualInformation", &["columns"]),
    ("dataType", &["column"]),
];

pub const CHECKS: [(&str, &[&str]); 14] = [
    ("hasSize", &["op", "value"]),
    ("isComplete", &["column"]),
    ("isUnique", &["column"]),
    ("isNonNegative", &["column"]),
    ("isPositive", &["column"]),
    ("containsURL", &["column"]),
    ("containsEmail", &["column"]),
    ("isContainedIn", &["column", "allowedValues"]),
    ("hasPattern", &["column", "pattern"]),
    ("isLessThan", &["columnA", "columnB"]),
    ("isLessThanOrEqualTo", &["columnA", "columnB"]),
    ("isGreaterThan", &["columnA", "columnB"]),
    ("isGreaterThanOrEqualTo", &["columnA", "columnB"]),
    ("satisfies", &["predicate"]),
];

/// One analyzer or check, with the keys that it needs.
pub struct Rule {
    pub name: &'static str,
    pub columns: Vec<String>,
    pub instance: String,
    pub predicate: Option<String>,
    pub filter: Option<String>,
    pub pattern: String,
    pub allowed: Vec<String>,
    pub origin: Origin,
}

/// One pass over the view's rows, which any number of metrics may share.
#[derive(Clone, PartialEq)]
pub enum Pass {
    Rows,
    /// A pass over groups, each with its number of rows in `n`. Rows whose keys are all null are
    /// left out.
    Groups {
        keys: Vec<String>,
        filter: String,
    },
    /// As `Groups` of two keys, with each key's own count in `n0` and `n1`, and all rows in `total`.
    Pairs {
        keys: Vec<String>,
        filter: String,
    },
}

#[derive(Clone)]
pub struct Measure {
    pub entity: &'static str,
    pub instance: String,
    pub name: String,
    pub is_filtered: bool,
    pub pass: Pass,
    pub aggregate: String,
}

impl Rule {
    pub fn needs_numbers(&self) -> bool {
        matches!(self.name, "minimum" | "maximum" | "mean" | "sum")
    }

    fn quoted(&self, position: usize) -> String {
        self.columns
            .get(position)
            .map(|it| column(it))
            .unwrap_or_default()
    }

    fn filter(&self) -> String {
        enclosed(self.filter.as_deref().unwrap_or("true"))
    }

    /// Gives the condition that each row must meet, and Deequ's name for it. A rule about all rows
    /// together has none.
    fn condition(&self) -> Option<(String, String)> {
        let (a, b, names) = (self.quoted(0), self.quoted(1), &self.columns);
        let matches = |pattern: &str| {
            (
                format!("CAST({a} AS STRING) RLIKE {}", string_literal(pattern)),
                names[0].clone(),
            )
        };
        let unless_null = |test: &str, words: &str| {
            (
                format!("({a} IS NULL OR {a} {test})"),
                format!("{} {words}", names[0]),
            )
        };
        let compare = |symbol, words| {
            (
                format!("{a} {symbol} {b}"),
                format!("{} is {words} {}", names[0], names[1]),
            )
        };
        let predicate = self.predicate.as_deref().unwrap_or_default();
        Some(match self.name {
            "completeness" | "isComplete" => (format!("{a} IS NOT NULL"), names[0].clone()),
            "compliance" => (enclosed(predicate), self.instance.clone()),
            "satisfies" => (enclosed(predicate), predicate.to_owned()),
            "isNonNegative" => unless_null(">= 0.0D", "is non-negative"),
            "isPositive" => unless_null("> 0.0D", "is positive"),
            "isContainedIn" => {
                let values: Vec<_> = self.allowed.iter().map(|it| string_literal(it)).collect();
                let words = format!("contained in {}", self.allowed.join(","));
                unless_null(&format!("IN ({})", values.join(", ")), &words)
            }
            "hasPattern" => matches(&self.pattern),
            "containsURL" => matches(URL),
            "containsEmail" => matches(EMAIL),
            "isLessThan" => compare("<", "less than"),
            "isLessThanOrEqualTo" => compare("<=", "less than or equal to"),
            "isGreaterThan" => compare(">", "greater than"),
            "isGreaterThanOrEqualTo" => compare(">=", "greater than or equal to"),
            _ => return None,
        })
    }

    /// A query for the rows of `view` that break the check.
    pub fn failing_rows(&self, view: &str) -> Option<String> {
        let (key, filter) = (self.quoted(0), self.filter());
        if self.name == "isUnique" {
            let rows = format!("{view} WHERE {filter} AND {key} IS NOT NULL");
            return Some(format!(
                "SELECT {key}, count(*) AS `rows` FROM {rows} GROUP BY 1 HAVING count(*) > 1"
            ));
        }
        let (condition, _) = self.condition()?;
        Some(format!(
            "SELECT * FROM {view} WHERE {filter} AND ({condition}) IS NOT TRUE"
        ))
    }

    pub fn measures(&self) -> Vec<Measure> {
        let (a, filter) = (self.quoted(0), self.filter());
        let of = |aggregate: &str| match self.filter {
            Some(_) => format!("{aggregate} FILTER (WHERE {filter})"),
            None => aggregate.to_owned(),
        };
        let share = |condition: &str| {
            let (some, all) = (of(&format!("count_if({condition})")), of("count(*)"));
            format!("try_divide({some}, {all})")
        };
        let measure = |name: &str, pass: Pass, aggregate: String| Measure {
            entity: if self.columns.len() > 1 {
                "Multicolumn"
            } else {
                "Column"
            },
            instance: as_written(&self.columns.join(",")),
            name: name[..1].to_uppercase() + &name[1..],
            is_filtered: self.filter.is_some(),
            pass,
            aggregate,
        };
        if let Some((condition, instance)) = self.condition() {
            let name = match self.name {
                "completeness" | "isComplete" => "Completeness",
                "hasPattern" | "containsURL" | "containsEmail" => "PatternMatch",
                _ => "Compliance",
            };
            let (entity, instance) = ("Column", as_written(&instance));
            return vec![Measure {
                entity,
                instance,
                ..measure(name, Pass::Rows, share(&condition))
            }];
        }
        let keys: Vec<_> = self.columns.iter().map(|it| column(it)).collect();
        let groups = Pass::Groups {
            keys: keys.clone(),
            filter: filter.clone(),
        };
        let of_rows = |aggregate: String| measure(self.name, Pass::Rows, of(&aggregate));
        let of_groups = |aggregate: &str| measure(self.name, groups.clone(), aggregate.into());
        vec![match self.name {
            "size" | "hasSize" => Measure {
                entity: "Dataset",
                instance: "*".into(),
                ..measure("Size", Pass::Rows, of("count(*)"))
            },
            "minimum" => of_rows(format!("min({a})")),
            "maximum" => of_rows(format!("max({a})")),
            "mean" => of_rows(format!("avg(CAST({a} AS DOUBLE))")),
            "sum" => of_rows(format!("sum(CAST({a} AS DOUBLE))")),
            "minLength" => of_rows(format!("min(length({a}))")),
            "maxLength" => of_rows(format!("max(length({a}))")),
            "countDistinct" => of_groups("count(*)"),
            "distinctness" => of_groups("try_divide(count(*), sum(n))"),
            "uniqueValueRatio" => of_groups("try_divide(count_if(n = 1), count(*))"),
            "entropy" => of_groups("ln(sum(n)) - sum(n * ln(n)) / sum(n)"),
            "mutualInformation" => {
                let sum = "sum(n / total * ln(n / n0 * total / n1)) FILTER (WHERE is_whole)";
                measure(
                    self.name,
                    Pass::Pairs {
                        keys,
                        filter: filter.clone(),
                    },
                    sum.into(),
                )
            }
            "dataType" => {
                let mut measures = vec![measure(
                    "Histogram.bins",
                    Pass::Rows,
                    "5 + 0 * count(*)".into(),
                )];
                for (kind, test) in kinds_of_text(&a) {
                    let count = of(&format!("count_if({test})"));
                    measures.push(measure(&format!("Histogram.abs.{kind}"), Pass::Rows, count));
                    measures.push(measure(
                        &format!("Histogram.ratio.{kind}"),
                        Pass::Rows,
                        share(&test),
                    ));
                }
                return measures;
            }
            _ => measure(
                "Uniqueness",
                groups.clone(),
                "try_divide(count_if(n = 1), sum(n))".into(),
            ),
        }]
    }
}

/// Puts a predicate in parentheses. The line break ends any `--` comment in it.
fn enclosed(predicate: &str) -> String {
    format!("({predicate}\n)")
}

fn kinds_of_text(column: &str) -> [(&'static str, String); 5] {
    let [fractional, integral, boolean] = [r"[-+]? ?\d*\.\d*", r"[-+]? ?\d*", "true|false"];
    let is = |pattern: &str| {
        format!(
            "CAST({column} AS STRING) RLIKE {}",
            string_literal(&format!("^(?:{pattern})$"))
        )
    };
    [
        ("Unknown", format!("{column} IS NULL")),
        ("Fractional", is(fractional)),
        ("Integral", is(integral)),
        ("Boolean", is(boolean)),
        (
            "String",
            format!("NOT {}", is(&[fractional, integral, boolean].join("|"))),
        ),
    ]
}

impl Pass {
    /// Gives the SQL that follows `FROM` for this pass.
    pub fn rows(&self, view: &str) -> String {
        let (Self::Groups { keys, filter } | Self::Pairs { keys, filter }) = self else {
            return view.to_owned();
        };
        let joined = |part: fn((usize, &String)) -> String, between| {
            keys.iter()
                .enumerate()
                .map(part)
                .collect::<Vec<_>>()
                .join(between)
        };
        let groups = format!(
            "(SELECT {}, count(*) AS n FROM {view} WHERE {filter} AND ({}) GROUP BY {})",
            joined(|(position, key)| format!("{key} AS k{position}"), ", "),
            joined(|(_, key)| format!("{key} IS NOT NULL"), " OR "),
            keys.join(", ")
        );
        match self {
            Self::Pairs { .. } => format!(
                "(SELECT n, sum(n) OVER (PARTITION BY k0) AS n0, sum(n) OVER (PARTITION BY k1) AS n1, \
                 sum(n) OVER () AS total, k0 IS NOT NULL AND k1 IS NOT NULL AS is_whole FROM {groups})"
            ),
            _ => groups,
        }
    }
}
