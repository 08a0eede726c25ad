//! The XML functions. Those that map XML to structs and back share their logic with XML files, in
//! [`tributary_plan::text::xml`].

mod from_xml;
mod schema;
mod to_xml;
mod xpath;

use tributary_plan::text::xml::{Parser, Source, XmlOptions};
use tributary_plan::{DataType, Error, Result};

use super::text_options::TextOptions;
use crate::bind::{Builtins, Call};

/// Each function takes the options of the others and of files, as in Spark, where one map often
/// serves them all.
const OPTIONS: [&str; 18] = [
    "arrayelementname",
    "attributeprefix",
    "declaration",
    "excludeattribute",
    "ignorenamespace",
    "ignoresurroundingspaces",
    "indent",
    "inferschema",
    "multiline",
    "nullvalue",
    "preferdate",
    "prefersdecimal",
    "roottag",
    "rowtag",
    "samplingratio",
    "validatename",
    "valuetag",
    "wildcardcolname",
];

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("from_xml", from_xml::bind);
    functions.binder("to_xml", to_xml::bind);
    functions.binder("schema_of_xml", schema::bind);
    xpath::register(functions);
}

/// Reads the options from the constant map at `index`, if the call has one.
fn read_options(
    call: &Call,
    index: usize,
    data_type: Option<&DataType>,
) -> Result<(TextOptions, XmlOptions)> {
    let given = TextOptions::of(call, index, &OPTIONS, data_type)?;
    let xml = XmlOptions::read(Source::Function, |name| given.get(&name.to_lowercase()))?;
    Ok((given, xml))
}

/// In Spark, a comment divides a text in two.
fn new_parser(call: &Call) -> Parser {
    Parser::new(call.settings.memory.max_value_bytes()).keeping_comments()
}

/// The error for a text that passes one of the parser's limits. Spark could read it, so it must not
/// count as malformed and become null.
fn over_limit(problem: &str) -> Error {
    Error::plain(format!("cannot read the XML: {problem}"))
}
