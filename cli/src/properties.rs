//! Spark's `spark-defaults.conf`, which has the format of Java's properties files.

use std::path::Path;

use tributary::{Error, Result};
use tributary_etl::read_source;

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

/// As with `spark-submit`, keys that do not begin with `spark.` are passed over with a warning.
pub fn read(path: &Path) -> Result<Vec<(String, String)>> {
    let at_line = |number| {
        let place = format!("{}:{number}", path.display());
        Error::plain("`\\u` must be followed by four hexadecimal digits").context(place)
    };
    let mut pairs = parse(&read_source(path)?.text).map_err(at_line)?;
    pairs.retain(|(key, _)| {
        if !key.starts_with("spark.") {
            log::warn!(
                "{}: `{key}` is not a key of Spark's, and is ignored",
                path.display()
            );
        }
        key.starts_with("spark.")
    });
    Ok(pairs)
}

/// Fails with the number of a line that has an invalid escape.
fn parse(text: &str) -> Result<Vec<(String, String)>, usize> {
    let lines = text.lines().map(|line| line.trim_start_matches(BLANKS));
    let (mut lines, mut pairs) = (lines.zip(1_usize..), Vec::new());
    while let Some((line, number)) = lines.next() {
        if line.is_empty() || line.starts_with(['#', '!']) {
            continue;
        }
        let mut line = line.to_owned();
        while (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
            line.pop();
            line.extend(lines.next().map(|(next, _)| next));
        }
        let mut is_escaped = false;
        let key_end = line.find(|c| {
            let ends_key = !is_escaped && (c == '=' || c == ':' || BLANKS.contains(&c));
            is_escaped = !is_escaped && c == '\\';
            ends_key
        });
        let (key, rest) = line.split_at(key_end.unwrap_or(line.len()));
        let rest = rest.trim_start_matches(BLANKS);
        let value = rest.strip_prefix(['=', ':']).unwrap_or(rest);
        // Spark trims values, but leaves line breaks, which may be a separator's.
        let value = unescaped(value)
            .ok_or(number)?
            .trim_matches(BLANKS)
            .to_owned();
        pairs.push((unescaped(key).ok_or(number)?, value));
    }
    Ok(pairs)
}

fn unescaped(text: &str) -> Option<String> {
    let (mut units, mut chars) = (Vec::new(), text.chars());
    while let Some(c) = chars.next() {
        let c = match (c == '\\').then(|| chars.next()).flatten() {
            Some('u') => {
                let digits = String::from_iter(chars.by_ref().take(4));
                units.push(
                    u16::from_str_radix(&digits, 16)
                        .ok()
                        .filter(|_| digits.len() == 4)?,
                );
                continue;
            }
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\x0c',
            escaped => escaped.unwrap_or(c),
        };
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}
