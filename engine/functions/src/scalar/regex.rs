//! Functions of regular expressions.

use std::borrow::Cow;

use tributary_plan::{Error, Expr, Result, Value};

use super::string::{char_offset, count_chars};
use crate::bind::{Builtins, Call, Compiled, Text, int};
use crate::errors::{check_string_size, invalid_parameter};
use crate::java_regex::JavaRegex;

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("rlike regexp regexp_like", |call| {
        let (call, mut patterns) = Patterns::bind(call.defaults(2, [])?, |_, _| true)?;
        call.apply(move |text: &str, pattern: Text| patterns.get(pattern)?.is_match(text))
    });
    functions.binder("regexp_count", |call| {
        let (call, mut patterns) = Patterns::bind(call.defaults(2, [])?, |_, _| true)?;
        call.apply(move |text: &str, pattern: Text| {
            let mut count = 0;
            let counted = patterns.get(pattern)?.for_each_match(text, |_| {
                count += 1;
                true
            });
            counted.map(|()| count)
        })
    });
    functions.binder("regexp_instr", |call| {
        let (call, mut patterns) = Patterns::bind(call.defaults(2, [int(0)])?, |_, _| true)?;
        call.apply(move |text: &str, pattern: Text, _: i32| {
            let mut position = 0;
            let searched = patterns.get(pattern)?.for_each_match(text, |found| {
                position = count_chars(&text.as_bytes()[..found.start]) as i32 + 1;
                false
            });
            searched.map(|()| position)
        })
    });
    functions.binder("regexp_substr", |call| {
        let (call, mut patterns) = Patterns::bind(call.defaults(2, [])?, |_, _| true)?;
        call.apply(move |text: &str, pattern: Text| -> Result<_> {
            let first = extract(patterns.get(pattern)?, text, 0, false)?.pop();
            Ok(first.filter(|found| !found.is_empty()))
        })
    });
    functions.binder("regexp_extract", |call| {
        let (call, mut patterns) = Patterns::bind(call.defaults(2, [int(1)])?, has_group)?;
        call.apply(move |text: &str, pattern: Text, group: i32| -> Result<_> {
            Ok(extract(patterns.get(pattern)?, text, group, false)?
                .pop()
                .unwrap_or_default())
        })
    });
    functions.binder("regexp_extract_all", |call| {
        let (call, mut patterns) = Patterns::bind(call.defaults(2, [int(1)])?, has_group)?;
        call.apply(move |text: &str, pattern: Text, group: i32| {
            extract(patterns.get(pattern)?, text, group, true)
        })
    });
    functions.binder("regexp_replace", regexp_replace);
}

/// The pattern in a call's second argument.
#[derive(Clone)]
struct Patterns {
    compiled: Compiled<JavaRegex>,
    function: String,
}

impl Patterns {
    /// Compiles the pattern now if it is a constant. `suits` says whether the other arguments are
    /// known to be valid for it, in which case the call cannot fail.
    fn bind(mut call: Call, suits: fn(&Call, &JavaRegex) -> bool) -> Result<(Call, Self)> {
        let name = call.name;
        let (compiled, is_constant) = call.compile(1, |pattern| JavaRegex::new(name, pattern))?;
        let is_safe = compiled
            .last()
            .is_none_or(|regex| !regex.can_fail() && suits(&call, regex));
        let function = name.to_owned();
        Ok((
            call.can_fail(!is_constant || !is_safe),
            Self { compiled, function },
        ))
    }

    fn get(&mut self, pattern: Text) -> Result<&JavaRegex> {
        let compile = |pattern: &str| JavaRegex::new(&self.function, pattern);
        Ok(self.compiled.get(pattern, compile)?)
    }
}

fn has_group(call: &Call, regex: &JavaRegex) -> bool {
    let group = call.known(2).and_then(|group| group.as_integer());
    group.is_some_and(|group| (0..=regex.groups() as i64).contains(&group))
}

/// Returns one group of the first match, or of every match if `all` is set. A group that took no
/// part in a match is empty.
fn extract(regex: &JavaRegex, text: &str, group: i32, all: bool) -> Result<Vec<String>> {
    let mut found = Vec::new();
    match group {
        0 => regex.for_each_match(text, |whole| {
            found.push(text[whole].to_owned());
            all
        })?,
        _ => regex.for_each_capture(text, |groups| {
            found.push(
                groups
                    .get(group as usize)
                    .map_or("", |part| part.as_str())
                    .to_owned(),
            );
            all
        })?,
    }
    if !found.is_empty() && group as usize > regex.groups() {
        let problem = format!(
            "the group must be from 0 to {}, but is {group}",
            regex.groups()
        );
        return Err(invalid_parameter("regexp_extract", problem));
    }
    Ok(found)
}

/// A parsed replacement string: pairs of literal text and the group that follows it, and then the
/// text after the last group.
struct Replacement<'a>(Vec<(String, usize)>, Cow<'a, str>);

impl<'a> Replacement<'a> {
    fn parse(text: &'a str, regex: &JavaRegex) -> Option<Self> {
        if !text.contains(['$', '\\']) {
            return Some(Self(Vec::new(), text.into()));
        }
        let (mut groups, mut literal, mut rest) =
            (Vec::new(), String::new(), text.chars().peekable());
        while let Some(next) = rest.next() {
            match next {
                '\\' => literal.push(rest.next()?),
                '$' if rest.next_if_eq(&'{').is_some() => {
                    let name: String = rest.by_ref().take_while(|c| *c != '}').collect();
                    groups.push((std::mem::take(&mut literal), regex.group_named(&name)?));
                }
                '$' => {
                    // As in Java, a further digit belongs to the group's number only if the pattern
                    // has a group with that number.
                    let extended = |number: usize, digit: &char| {
                        Some(number * 10 + digit.to_digit(10)? as usize)
                            .filter(|number| *number <= regex.groups())
                    };
                    let mut number = extended(0, &rest.next()?)?;
                    while let Some(longer) = rest.peek().and_then(|digit| extended(number, digit)) {
                        number = longer;
                        rest.next();
                    }
                    groups.push((std::mem::take(&mut literal), number));
                }
                _ => literal.push(next),
            }
        }
        Some(Self(groups, literal.into()))
    }
}

fn regexp_replace(call: Call) -> Result<Expr> {
    let is_valid = |call: &Call, regex: &JavaRegex| match call.known(2) {
        Some(Value::String(text)) => Replacement::parse(&text, regex).is_some(),
        _ => false,
    };
    let (call, mut patterns) = Patterns::bind(call.defaults(3, [int(1)])?, is_valid)?;
    if call
        .constant(3)?
        .as_integer()
        .is_some_and(|position| position < 1)
    {
        return Err(call.mismatch("needs a position of 1 or more"));
    }
    call.apply(
        move |text: &str, pattern: Text, replacement: &str, position: i32| {
            let (kept, rest) =
                text.split_at(char_offset(text.as_bytes(), position.max(1) as usize - 1));
            match rest.is_empty() && position > 1 {
                true => Ok(kept.to_owned()),
                false => replace_all(kept.to_owned(), patterns.get(pattern)?, rest, replacement),
            }
        },
    )
}

fn replace_all(
    mut out: String,
    regex: &JavaRegex,
    text: &str,
    replacement: &str,
) -> Result<String> {
    let mut copied = 0;
    out.reserve(text.len());
    match Replacement::parse(replacement, regex) {
        Some(Replacement(groups, last)) if groups.is_empty() => {
            regex.for_each_match(text, |found| {
                out.extend([&text[copied..found.start], &last]);
                copied = found.end;
                check_string_size(out.len()).is_ok()
            })?
        }
        Some(Replacement(groups, last)) => regex.for_each_capture(text, |found| {
            let whole = found.get(0).map_or(copied..copied, |whole| whole.range());
            out.push_str(&text[copied..whole.start]);
            for (before, group) in &groups {
                out.extend([
                    before.as_str(),
                    found.get(*group).map_or("", |part| part.as_str()),
                ]);
            }
            out.push_str(&last);
            copied = whole.end;
            check_string_size(out.len()).is_ok()
        })?,
        None if regex.is_match(text)? => {
            let message =
                "the replacement refers to a group that the pattern lacks, or ends in `\\`";
            return Err(Error::new("INVALID_REGEXP_REPLACE", message)
                .with_help("write a dollar sign as \\$"));
        }
        None => {}
    }
    check_string_size(out.len())?;
    Ok(out + &text[copied..])
}
