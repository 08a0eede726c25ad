//! The functions that look for a part of a string, under a collation.

use std::ops::Range;
use std::sync::Arc;

use tributary_plan::{Collation, Error, Expr, Result};
use unicode_segmentation::UnicodeSegmentation;

use super::unfit_collation;
use crate::bind::{Call, Text, int, string};
use crate::kernels::collator::Collator;
use crate::scalar::letter_case::initcap;

type Bind = fn(Call, Searcher) -> Result<Expr>;

pub(super) fn binder(call: &Call) -> Option<Bind> {
    Some(match call.name {
        "contains" | "startswith" | "endswith" => test,
        "instr" => |call, mut searcher| {
            call.apply(move |text: &str, part: &str| searcher.position(text, part, 1))
        },
        "locate" | "position" => |call, mut searcher| {
            let call = call.defaults(2, [int(1)])?;
            call.apply(move |part: &str, text: &str, from: Option<i32>| {
                searcher.position(text, part, from.unwrap_or(0))
            })
        },
        "replace" => |call, mut searcher| {
            let call = call.defaults(2, [string("")])?;
            call.apply(move |text: &str, old: &str, new: &str| searcher.split(text, old).join(new))
        },
        "split_part" => split_part,
        "substring_index" => substring_index,
        "find_in_set" => find_in_set,
        "translate" => translate,
        // With a collation, Spark starts a word wherever Unicode does, and not only after a space.
        "initcap" => |call, _| {
            call.write(|out: &mut Vec<u8>, text: &str| {
                text.split_word_bounds()
                    .for_each(|word| initcap(out, Text(word.as_bytes())))
            })
        },
        "trim" | "ltrim" | "rtrim" | "btrim" if call.args.len() == 2 => trim,
        _ => return None,
    })
}

pub(super) fn searcher(function: &str, collation: Collation) -> Result<Searcher> {
    let ignores_accents = collation.ignores_accents;
    match function {
        "find_in_set" | "initcap" | "trim" | "ltrim" | "rtrim" | "btrim" => {}
        _ if ignores_accents => return Err(unfit_collation(function, collation)),
        _ => {}
    }
    Collator::new(collation).map(Searcher::new)
}

/// Compares strings a character at a time, by each character's key. Under ICU's rules, a letter
/// with the accents that follow it is one character.
#[derive(Clone)]
pub(super) struct Searcher {
    collator: Collator,
    /// Most characters are ASCII, and ICU takes long over each key.
    ascii_keys: Arc<[Vec<u8>]>,
    /// What was last looked for, with its keys. It is usually a constant.
    needle: Option<(String, Arc<Keys>)>,
}

/// The keys of a text's characters, one after another.
struct Keys {
    bytes: Vec<u8>,
    /// Where each character starts among the bytes and in the text, and then where the last ends.
    starts: Vec<(usize, usize)>,
}

impl Keys {
    /// If `part` stands at a character and ends with one, the number of the character after it.
    fn match_at(&self, character: usize, part: &[u8]) -> Option<usize> {
        let start = self.starts[character].0;
        self.bytes[start..].starts_with(part).then_some(())?;
        let end = start + part.len();
        self.starts.binary_search_by_key(&end, |it| it.0).ok()
    }

    fn text_range(&self, characters: Range<usize>) -> Range<usize> {
        self.starts[characters.start].1..self.starts[characters.end].1
    }

    fn each(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.starts
            .windows(2)
            .map(|it| &self.bytes[it[0].0..it[1].0])
    }

    fn count(&self) -> usize {
        self.starts.len() - 1
    }
}

impl Searcher {
    fn new(collator: Collator) -> Self {
        let key = |byte: u8| {
            let mut key = Vec::new();
            write_character_key(
                &collator,
                &mut key,
                char::from(byte).encode_utf8(&mut [0; 4]),
            );
            key
        };
        let ascii_keys = (0..0x80).map(key).collect();
        Self {
            collator,
            ascii_keys,
            needle: None,
        }
    }

    fn needle_keys(&mut self, needle: &str) -> Arc<Keys> {
        if let Some((_, keys)) = self.needle.as_ref().filter(|(last, _)| last == needle) {
            return keys.clone();
        }
        let keys = Arc::new(self.keys(needle));
        self.needle = Some((needle.to_owned(), keys.clone()));
        keys
    }

    fn keys(&self, text: &str) -> Keys {
        let mut bytes = Vec::with_capacity(text.len() * self.ascii_keys[usize::from(b'a')].len());
        let (mut starts, mut end) = (Vec::with_capacity(text.len() + 1), 0);
        starts.push((0, 0));
        while end < text.len() {
            let character = self.first_character(&text[end..]);
            match character.as_bytes() {
                [byte] => bytes.extend_from_slice(&self.ascii_keys[usize::from(*byte)]),
                _ => write_character_key(&self.collator, &mut bytes, character),
            }
            end += character.len();
            starts.push((bytes.len(), end));
        }
        Keys { bytes, starts }
    }

    #[inline]
    fn first_character<'a>(&self, text: &'a str) -> &'a str {
        // Of two ASCII characters, only CR and LF belong together.
        if text.bytes().take(2).all(|byte| byte.is_ascii()) && !text.starts_with('\r') {
            return &text[..1];
        }
        match self.collator.collation.locale() {
            Some(_) => text.graphemes(true).next().unwrap_or(text),
            None => &text[..text.ceil_char_boundary(1)],
        }
    }

    /// Every place of `part` in the text, even those that overlap.
    fn matches(&mut self, text: &str, part: &str) -> Vec<Range<usize>> {
        let (text, part) = (self.keys(text), self.needle_keys(part));
        if memchr::memmem::find(&text.bytes, &part.bytes).is_none() {
            return Vec::new();
        }
        let at = |first| Some(text.text_range(first..text.match_at(first, &part.bytes)?));
        (0..=text.count()).filter_map(at).collect()
    }

    /// Counts characters from 1, and gives 0 if there is no match.
    fn position(&mut self, text: &str, part: &str, from: i32) -> i32 {
        let part = self.collator.trimmed(part);
        if from < 1 || part.is_empty() {
            return i32::from(from >= 1);
        }
        let (mut counted, mut position) = (0, 1);
        let mut positions = self.matches(text, part).into_iter().map(|found| {
            position += text[counted..found.start].chars().count() as i32;
            counted = found.start;
            position
        });
        positions.find(|it| *it >= from).unwrap_or(0)
    }

    fn split<'a>(&mut self, text: &'a str, separator: &str) -> Vec<&'a str> {
        let (mut parts, mut start) = (Vec::new(), 0);
        for found in self.matches(text, separator) {
            if found.start >= start && !found.is_empty() {
                parts.push(&text[start..found.start]);
                start = found.end;
            }
        }
        parts.push(&text[start..]);
        parts
    }
}

fn write_character_key(collator: &Collator, out: &mut Vec<u8>, character: &str) {
    collator.write_untrimmed_key(out, character);
    // ICU's keys hold no zero, so one ends each, and none is the start of another.
    out.extend(collator.collation.locale().map(|_| 0));
}

fn test(call: Call, mut searcher: Searcher) -> Result<Expr> {
    let (at_start, at_end) = (call.name == "startswith", call.name == "endswith");
    call.apply(move |text: &str, part: &str| {
        let (text, part) = (
            searcher.collator.trimmed(text),
            searcher.collator.trimmed(part),
        );
        let fits =
            |it: &Range<usize>| (!at_start || it.start == 0) && (!at_end || it.end == text.len());
        searcher.matches(text, part).iter().any(fits)
    })
}

fn split_part(call: Call, mut searcher: Searcher) -> Result<Expr> {
    call.apply(move |text: &str, separator: &str, number: i32| {
        let mut parts = searcher
            .split(text, searcher.collator.trimmed(separator))
            .into_iter();
        let part = match number {
            0 => {
                return Err(Error::new(
                    "INVALID_INDEX_OF_ZERO",
                    "parts are counted from 1",
                ));
            }
            1.. => parts.nth(number as usize - 1),
            _ => parts.nth_back(number.unsigned_abs() as usize - 1),
        };
        Ok(part.unwrap_or_default().to_owned())
    })
}

fn substring_index(call: Call, mut searcher: Searcher) -> Result<Expr> {
    call.apply(move |text: &str, separator: &str, count: i32| {
        let separator = searcher.collator.trimmed(separator);
        let mut matches = searcher.matches(text, separator).into_iter();
        let part = match count {
            _ if count == 0 || separator.is_empty() => Some(""),
            1.. => matches.nth(count as usize - 1).map(|it| &text[..it.start]),
            _ => (matches.nth_back(count.unsigned_abs() as usize - 1)).map(|it| &text[it.end..]),
        };
        part.unwrap_or(text).to_owned()
    })
}

fn find_in_set(call: Call, Searcher { collator, .. }: Searcher) -> Result<Expr> {
    call.apply(move |item: &str, set: &str| {
        let key = |text| {
            let mut key = Vec::new();
            collator.write_key(&mut key, text);
            key
        };
        let wanted = key(item);
        let position = set.split(',').position(|it| key(it) == wanted);
        position.map_or(0, |at| at as i32 + 1)
    })
}

fn translate(call: Call, mut searcher: Searcher) -> Result<Expr> {
    call.apply(move |text: &str, from: &str, to: &str| {
        let (keys, from) = (searcher.keys(text), searcher.needle_keys(from));
        let (mut translated, mut at) = (String::new(), 0);
        while at < keys.count() {
            // The longest match wins, and of equal ones the first.
            let matches = from.each().enumerate();
            let matches = matches.filter_map(|(index, key)| Some((keys.match_at(at, key)?, index)));
            let found = matches.min_by_key(|(end, _)| std::cmp::Reverse(*end));
            match found {
                Some((_, index)) => translated.extend(to.chars().nth(index)),
                None => translated.push_str(&text[keys.text_range(at..at + 1)]),
            }
            at = found.map_or(at + 1, |(end, _)| end);
        }
        translated
    })
}

fn trim(mut call: Call, mut searcher: Searcher) -> Result<Expr> {
    let (from_start, from_end) = (call.name != "rtrim", call.name != "ltrim");
    if call.name == "btrim" {
        call.args.reverse();
        call.name = "trim";
    }
    call.apply(move |unwanted: &str, text: &str| {
        // Spaces that the collation ignores do not stop the trimming, and stay.
        let body = match from_end && !unwanted.contains(' ') {
            true => searcher.collator.trimmed(text),
            false => text,
        };
        let (keys, unwanted) = (searcher.keys(body), searcher.needle_keys(unwanted));
        let ends_at = |first| {
            unwanted
                .each()
                .filter_map(|key| keys.match_at(first, key))
                .max()
        };
        let (mut start, mut end) = (0, keys.count());
        while from_start && let Some(next) = ends_at(start) {
            start = next;
        }
        // The small form of one character is at most two.
        let before = |end: usize| {
            (end.saturating_sub(2).max(start)..end).find(|at| ends_at(*at) == Some(end))
        };
        while from_end && let Some(previous) = before(end) {
            end = previous;
        }
        [&body[keys.text_range(start..end)], &text[body.len()..]].concat()
    })
}
