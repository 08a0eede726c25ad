//! The options that say which field an element, an attribute or a text belongs to.

use super::names::local_name;
use crate::{DataType, Error, Field, Result};

/// Who reads or writes the XML. A function gives Spark's answer even where that drops data, and a
/// file does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Function,
    File,
}

#[derive(Clone, Debug)]
pub struct XmlOptions {
    pub source: Source,
    pub attribute_prefix: String,
    /// The field for the text of an element that has attributes or children too.
    pub value_tag: String,
    pub null_value: Option<String>,
    /// The field for the elements that have none of their own.
    pub wildcard_name: String,
    pub ignores_surrounding_spaces: bool,
    pub excludes_attributes: bool,
    pub ignores_namespaces: bool,
}

impl XmlOptions {
    /// Takes the options from `get`, which is asked for each by Spark's name.
    pub fn read<'a>(
        source: Source,
        mut get: impl FnMut(&'static str) -> Option<&'a str>,
    ) -> Result<Self> {
        let mut flag = |name, default| match get(name) {
            None => Ok(default),
            Some(text) => (text.to_lowercase().parse())
                .map_err(|_| Error::plain(format!("the option `{name}` must be true or false"))),
        };
        let options = Self {
            source,
            ignores_surrounding_spaces: flag("ignoreSurroundingSpaces", true)?,
            excludes_attributes: flag("excludeAttribute", false)?,
            ignores_namespaces: flag("ignoreNamespace", false)?,
            attribute_prefix: get("attributePrefix").unwrap_or("_").into(),
            value_tag: get("valueTag").unwrap_or("_VALUE").into(),
            null_value: get("nullValue").map(String::from),
            wildcard_name: get("wildcardColName").unwrap_or("xs_any").into(),
        };
        if options.value_tag.is_empty() || options.value_tag == options.attribute_prefix {
            return Err(Error::plain(
                "the option `valueTag` must be neither empty nor the same as `attributePrefix`",
            ));
        }
        Ok(options)
    }

    /// The name of the field for an element.
    #[inline]
    pub fn element_field<'a>(&self, name: &'a str) -> &'a str {
        match self.ignores_namespaces {
            true => local_name(name),
            false => name,
        }
    }

    /// Puts the name of the field for an attribute into `out`.
    pub(super) fn attribute_field(&self, name: &str, out: &mut String) {
        out.clear();
        out.push_str(&self.attribute_prefix);
        out.push_str(self.element_field(name));
    }

    /// The part of a text that is its value, or `None` if it stands for null.
    #[inline]
    pub(super) fn value_of<'a>(&self, text: &'a str) -> Option<&'a str> {
        let text = match self.ignores_surrounding_spaces {
            true => text.trim_ascii(),
            false => text,
        };
        (self.null_value.as_deref() != Some(text)).then_some(text)
    }
}

/// Whether an element's text can hold a value of this type. Only the functions take binary values,
/// whose text depends on a setting of the session.
fn is_scalar(data_type: &DataType, source: Source) -> bool {
    use DataType::{Boolean, Date, String, Time, Timestamp, TimestampNtz, Void};
    data_type.is_numeric()
        || *data_type == DataType::Binary && source == Source::Function
        || matches!(
            data_type,
            Void | Boolean | String | Date | Timestamp | TimestampNtz | Time(_)
        )
}

/// Refuses the types that Spark cannot read from XML. An array is an element that repeats within a
/// struct, so it can stand nowhere else.
pub fn check_readable(fields: &[Field], source: Source) -> Result<()> {
    fn is_field(data_type: &DataType, source: Source) -> bool {
        match data_type {
            DataType::Array(item) => is_element(item, source),
            other => is_element(other, source),
        }
    }
    fn is_element(data_type: &DataType, source: Source) -> bool {
        match data_type {
            DataType::Struct(fields) => fields.iter().all(|it| is_field(&it.data_type, source)),
            DataType::Map(key, value) => **key == DataType::String && is_element(value, source),
            other => is_scalar(other, source),
        }
    }
    match fields
        .iter()
        .find(|field| !is_field(&field.data_type, source))
    {
        None => Ok(()),
        Some(field) => Err(Error::unsupported(format!(
            "reading `{}` from XML as {}",
            field.name,
            field.data_type.sql()
        ))),
    }
}

/// Refuses the types that could not be read again.
pub fn check_writable(fields: &[Field], source: Source) -> Result<()> {
    fn is_writable(data_type: &DataType, source: Source) -> bool {
        match data_type {
            DataType::Struct(fields) => fields.iter().all(|it| is_writable(&it.data_type, source)),
            DataType::Array(item) => is_writable(item, source),
            DataType::Map(key, value) => is_scalar(key, source) && is_writable(value, source),
            other => is_scalar(other, source),
        }
    }
    match fields
        .iter()
        .find(|field| !is_writable(&field.data_type, source))
    {
        None => Ok(()),
        Some(field) => {
            let (name, data_type) = (&field.name, field.data_type.sql());
            let error =
                Error::unsupported(format!("writing `{name}`, of type {data_type}, as XML"));
            Err(error.with_help("make it text with a cast or base64"))
        }
    }
}
