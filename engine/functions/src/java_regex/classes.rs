//! The named classes of Java's regular expressions, `\p{...}`, as members of one of Rust's classes.

use unicode_blocks::find_unicode_block;

const IDENTIFIER_START: &str = r"\p{L}\p{Nl}\p{Sc}\p{Pc}";
const IDENTIFIER_IGNORABLE: &str = r"\x00-\x08\x0e-\x1b\x7f-\x9f\p{Cf}";

/// `None` for a block that does not exist. Any other unknown name is left for Rust to refuse.
/// With `is_unicode`, the POSIX classes reach beyond ASCII.
pub(super) fn class_members(name: &str, is_unicode: bool) -> Option<String> {
    let mut block_prefixes = ["In", "block=", "blk="].iter();
    if let Some(block) = block_prefixes.find_map(|prefix| name.strip_prefix(prefix)) {
        return block_range(block);
    }
    let known = match name.strip_prefix("Is") {
        Some(property) => unicode_posix_class(property).or(java_class(property)),
        None if is_unicode => unicode_posix_class(name).or(java_class(name)),
        None => ascii_posix_class(name).or(java_class(name)),
    };
    Some(match (known, name) {
        (Some(members), _) => members.to_owned(),
        (None, "javaJavaIdentifierPart") => {
            format!(r"{IDENTIFIER_START}\p{{Nd}}\p{{Mc}}\p{{Mn}}{IDENTIFIER_IGNORABLE}")
        }
        (None, _) => format!(r"\p{{{}}}", name.strip_prefix("Is").unwrap_or(name)),
    })
}

fn ascii_posix_class(name: &str) -> Option<&'static str> {
    Some(match name {
        "Lower" => "a-z",
        "Upper" => "A-Z",
        "Alpha" => "A-Za-z",
        "Digit" => "0-9",
        "Alnum" => "0-9A-Za-z",
        "XDigit" => "0-9A-Fa-f",
        "Punct" => r"\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e",
        "Graph" => r"\x21-\x7e",
        "Print" => r"\x20-\x7e",
        "Blank" => r"\x20\t",
        "Cntrl" => r"\x00-\x1f\x7f",
        "Space" => r"\x20\t-\r",
        _ => return None,
    })
}

fn unicode_posix_class(name: &str) -> Option<&'static str> {
    Some(match name.to_ascii_uppercase().as_str() {
        "LOWER" => r"\p{Lowercase}",
        "UPPER" => r"\p{Uppercase}",
        "ALPHA" => r"\p{Alphabetic}",
        "DIGIT" => r"\p{Nd}",
        "ALNUM" => r"\p{Alphabetic}\p{Nd}",
        "XDIGIT" | "HEX_DIGIT" | "HEXDIGIT" => r"\p{Nd}\p{Hex_Digit}",
        "PUNCT" => r"\p{P}",
        "GRAPH" => r"\p{L}\p{M}\p{N}\p{P}\p{S}\p{Cf}\p{Co}",
        "PRINT" => r"\p{L}\p{M}\p{N}\p{P}\p{S}\p{Cf}\p{Co}\p{Zs}",
        "BLANK" => r"\t\p{Zs}",
        "CNTRL" => r"\p{Cc}",
        "SPACE" => r"\p{White_Space}",
        "WORD" => r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200c}\x{200d}",
        _ => return None,
    })
}

/// The classes that only Java has, most of which are methods of its `Character`.
fn java_class(name: &str) -> Option<&'static str> {
    Some(match name {
        "all" => r"\x00-\x{10ffff}",
        "ASCII" => r"\x00-\x7f",
        "L1" => r"\x00-\x{ff}",
        "LD" | "javaLetterOrDigit" => r"\p{L}\p{Nd}",
        "javaLowerCase" => r"\p{Lowercase}",
        "javaUpperCase" => r"\p{Uppercase}",
        "javaTitleCase" => r"\p{Lt}",
        "javaAlphabetic" => r"\p{Alphabetic}",
        "javaIdeographic" => r"\p{Ideographic}",
        "javaLetter" => r"\p{L}",
        "javaDigit" => r"\p{Nd}",
        "javaDefined" => r"\P{Cn}",
        "javaMirrored" => r"\p{Bidi_Mirrored}",
        "javaSpaceChar" => r"\p{Z}",
        "javaISOControl" => r"\p{Cc}",
        "javaWhitespace" => r"\t-\r\x1c-\x1f[\p{Z}&&[^\x{a0}\x{2007}\x{202f}]]",
        "javaJavaIdentifierStart" => IDENTIFIER_START,
        "javaIdentifierIgnorable" => IDENTIFIER_IGNORABLE,
        _ => return None,
    })
}

/// Java takes a block's name in any letter case, with or without what separates its words.
fn block_range(name: &str) -> Option<String> {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        let letters = name.bytes().filter(u8::is_ascii_alphanumeric);
        letters.map(|letter| letter.to_ascii_lowercase())
    }
    let name = match Vec::from_iter(letters(name)).as_slice() {
        b"greek" => "Greek and Coptic",
        b"cyrillicsupplementary" => "Cyrillic Supplement",
        b"combiningmarksforsymbols" => "Combining Diacritical Marks for Symbols",
        _ => name,
    };
    // Every block starts at a multiple of 16.
    let starts = (0..=u32::from(char::MAX)).step_by(16);
    let mut blocks = starts.filter_map(|code| find_unicode_block(char::from_u32(code)?));
    let block = blocks.find(|block| letters(block.name()).eq(letters(name)))?;
    Some(format!(
        r"\x{{{:x}}}-\x{{{:x}}}",
        block.start(),
        block.end()
    ))
}
