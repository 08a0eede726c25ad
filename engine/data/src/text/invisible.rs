//! Characters that look like a space, or like nothing, and that come in with text that is pasted
//! from a web page or a chat.

/// Such as "a no-break space (U+00A0)". `None` for a character that is what it looks like.
pub fn describe_invisible(character: char) -> Option<String> {
    let name = match character {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => "a no-break space",
        '\u{200b}' | '\u{2060}' | '\u{feff}' => "a zero-width space",
        '\u{ad}' => "a soft hyphen",
        '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' => "a mark of the writing direction",
        _ if character.is_whitespace() && !character.is_ascii() => "a typographic space",
        _ => return None,
    };
    Some(format!("{name} (U+{:04X})", u32::from(character)))
}
