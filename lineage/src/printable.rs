//! Text from data, names and files, made safe to show on a terminal.

use std::fmt::Write;

/// The text with an escape, such as `\u001b`, for each character that a terminal would act on or that
/// would reorder the text around it. Line feeds and tabs stay.
/// The escapes are JSON's, so JSON stays valid.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\r' => shown.push_str("\\r"),
            _ if needs_escape(character) => _ = write!(shown, "\\u{:04x}", u32::from(character)),
            _ => shown.push(character),
        }
    }
    shown
}

/// As [`printable`], for text that must not pass for a line of ours.
pub fn printable_line(text: &str) -> String {
    printable(text).replace('\n', "\\n").replace('\t', "\\t")
}

fn needs_escape(character: char) -> bool {
    match character {
        '\n' | '\t' => false,
        // The bidirectional controls.
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
            true
        }
        // Unicode's own line breaks, and the two codes that XML forbids.
        '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}' => true,
        _ => character.is_control(),
    }
}
