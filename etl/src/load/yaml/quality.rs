//! The key `dq`.

use tributary::{Error, Result};

use super::file::QualityEntry;
use super::shapes::{RuleEntry, SpannedRules, Text};
use super::{LEVELS, Loader};
use crate::quality::rules::{ANALYZERS, CHECKS, Rule};
use crate::quality::{Check, OPERATORS};
use crate::{Quality, substitutions};

impl Loader<'_> {
    pub(super) fn quality(&self, id: &Text, entry: &QualityEntry) -> Result<Quality> {
        let mut quality = Quality::default();
        let nothing = |what| Err(Error::plain(format!("`dq` has no {what}")).at(&self.origin(id)));
        if let Some(analysis) = &entry.analysis {
            quality.analysis = self.optional(&analysis.name)?;
            for (name, many) in &analysis.analyzers {
                let rules = self.rules("analyzer", &ANALYZERS, name, many)?;
                quality.analyzers.extend(rules);
            }
            if quality.analyzers.is_empty() {
                return nothing("analyzers");
            }
        }
        for check in entry.verification.iter().flat_map(|it| &it.checks) {
            let is_error = self.choice("level", &check.level, &LEVELS)? == "error";
            let description = check.description.as_ref().map_or("check", |it| &it.0.value);
            for (name, many) in &check.rules {
                let rules = self.rules("check", &CHECKS, name, many)?;
                for (rule, entry) in rules.into_iter().zip(&many.0.value.0) {
                    let (description, size) = (description.to_owned(), self.size(entry)?);
                    quality.checks.push(Check {
                        rule,
                        description,
                        is_error,
                        size,
                    });
                }
            }
        }
        if quality.checks.is_empty() && (entry.verification.is_some() || entry.analysis.is_none()) {
            return nothing("checks");
        }
        if let Some(verification) = &entry.verification {
            quality.verification = self.optional(&verification.name)?;
        }
        Ok(quality)
    }

    fn size(&self, entry: &RuleEntry) -> Result<Option<(&'static str, f64)>> {
        let Some(value) = &entry.value else {
            return Ok(None);
        };
        let number = self
            .text(value)?
            .trim()
            .parse::<f64>()
            .ok()
            .filter(|it| it.is_finite());
        let number =
            number.ok_or_else(|| Error::plain("expected a number").at(&self.origin(value)))?;
        Ok(Some((self.choice("op", &entry.op, &OPERATORS)?, number)))
    }

    fn rules(
        &self,
        kind: &str,
        known: &[(&'static str, &[&str])],
        name: &str,
        many: &SpannedRules,
    ) -> Result<Vec<Rule>> {
        let origin = self.place(many.0.referenced);
        let Some((name, keys)) = known
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
        else {
            let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
            let error = Error::plain(format!("unknown {kind} `{name}`"));
            let error = error.with_help(format!("it may be {}", names.join(", ")));
            return Err(error.suggesting(name, names).at(&origin));
        };
        let rule = |entry: &RuleEntry| {
            check_keys(name, keys, entry).map_err(|error| error.at(&origin))?;
            let one = |text: &Text| Ok(substitutions::encode(&self.expand(text)?));
            let optional = |text: &Option<Text>| text.as_ref().map(one).transpose();
            let single = [&entry.column, &entry.column_a, &entry.column_b]
                .into_iter()
                .flatten();
            let columns = single.chain(entry.columns.iter().flatten());
            let first = columns.clone().chain(&entry.predicate).next();
            Ok(Rule {
                name,
                columns: columns.map(one).collect::<Result<_>>()?,
                instance: optional(&entry.instance)?.unwrap_or_default(),
                predicate: optional(&entry.predicate)?,
                filter: optional(&entry.filter)?,
                pattern: optional(&entry.pattern)?.unwrap_or_default(),
                allowed: entry
                    .allowed_values
                    .iter()
                    .flatten()
                    .map(one)
                    .collect::<Result<_>>()?,
                origin: first.map_or(origin.clone(), |it| self.origin(it)),
            })
        };
        many.0.value.0.iter().map(rule).collect()
    }
}

fn check_keys(name: &str, wanted: &[&str], entry: &RuleEntry) -> Result<()> {
    let length = |list: &Option<Vec<Text>>| list.as_ref().map_or(0, Vec::len);
    let given = [
        ("column", entry.column.is_some()),
        ("columns", length(&entry.columns) > 0),
        ("columnA", entry.column_a.is_some()),
        ("columnB", entry.column_b.is_some()),
        ("instance", entry.instance.is_some()),
        ("predicate", entry.predicate.is_some()),
        ("op", entry.op.is_some()),
        ("value", entry.value.is_some()),
        ("allowedValues", length(&entry.allowed_values) > 0),
        ("pattern", entry.pattern.is_some()),
    ];
    let message = match given
        .iter()
        .find(|(key, is_given)| *is_given != wanted.contains(key))
    {
        Some((key, true)) => format!("`{name}` does not take `{key}`"),
        Some((key, false)) => format!("`{name}` needs `{key}`"),
        None if name == "mutualInformation" && length(&entry.columns) != 2 => {
            format!("`{name}` needs two columns")
        }
        None => return Ok(()),
    };
    Err(Error::plain(message).with_help(format!(
        "its keys are {}",
        [wanted, &["where"]].concat().join(", ")
    )))
}
