//! The names of collations, and how a stored schema holds them.
//!
//! Readers and writers know nothing of collations. As in Spark, a stored field has plain strings in
//! its type, and names their collations in its metadata. A scan puts them back into the type.

use std::fmt;
use std::sync::Arc;

use serde_json::{Map, Value as Json};

use crate::{DataType, Error, Field, Metadata, Result};

/// Spark's key for a field's collations. Its value is an object such as
/// `{"tags.element": "icu.UNICODE_CI"}`.
const COLLATIONS: &str = "__COLLATIONS";

const BINARY: &str = "UTF8_BINARY";
const LOWERCASE: &str = "UTF8_LCASE";
const INDETERMINATE: &str = "null";

/// ICU's locales that have rules for sorting, as Spark spells them. `UNICODE` is the root locale.
const LOCALES: &str = "UNICODE af am ar ar_SAU as az be bg blo bn bo br bs bs_Cyrl ca ceb chr cs \
    cy da de de_AUT dsb dz ee el en en_USA eo es et fa fa_AFG ff ff_Adlm fi fil fo fr fr_CAN fy ga \
    gl gu ha haw he he_ISR hi hr hsb hu hy id id_IDN ig is it ja ka kk kk_Arab kl km kn ko kok ku \
    ky lb lij lkt ln lo lt lv mk ml mn mr ms mt my nb nb_NOR ne nl nn no nso om or pa pa_Guru \
    pa_Guru_IND pl ps pt ro ru sa se si sk sl smn sq sr sr_Cyrl sr_Cyrl_BIH sr_Cyrl_MNE \
    sr_Cyrl_SRB sr_Latn sr_Latn_BIH sr_Latn_SRB st sv sw ta te th tk tn to tr ug uk ur uz vi wae \
    wo xh yi yo zh zh_Hans zh_Hans_CHN zh_Hans_SGP zh_Hant zh_Hant_HKG zh_Hant_MAC zh_Hant_TWN zu";

/// Rules for comparing strings, other than by their bytes alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Collation {
    /// The name without its specifiers. It is a reference to a reference, to keep types small.
    base: &'static &'static str,
    /// `CI`. It is not set for `UTF8_LCASE`, which ignores case by other rules.
    pub ignores_case: bool,
    /// `AI`
    pub ignores_accents: bool,
    /// `RTRIM`
    pub ignores_trailing_spaces: bool,
}

static BASES: std::sync::LazyLock<Vec<&str>> = std::sync::LazyLock::new(|| {
    let own = [BINARY, LOWERCASE].into_iter();
    own.chain(LOCALES.split(' ')).collect()
});

impl Collation {
    /// That of a value made from strings whose collations differ. Such values cannot be compared.
    pub const INDETERMINATE: Self = Self::plain(&INDETERMINATE);

    const fn plain(base: &'static &'static str) -> Self {
        Self {
            base,
            ignores_case: false,
            ignores_accents: false,
            ignores_trailing_spaces: false,
        }
    }

    /// The type of strings with the collation of this name, such as `unicode_ci`.
    pub fn string_type(name: &str) -> Result<DataType> {
        let uppercase = name.to_uppercase();
        let unqualified = uppercase.strip_prefix("SYSTEM.BUILTIN.");
        match Self::parse(unqualified.unwrap_or(&uppercase)) {
            Some(collation) if collation == Self::plain(&BINARY) => Ok(DataType::String),
            Some(collation) => Ok(DataType::Collated(collation)),
            None => {
                let message = format!("there is no collation `{name}`");
                Err(Error::new("COLLATION_INVALID_NAME", message).suggesting(name, BASES.iter()))
            }
        }
    }

    fn parse(uppercase: &str) -> Option<Self> {
        const SPECIFIERS: [&str; 5] = ["CI", "CS", "AI", "AS", "RTRIM"];
        let (mut rest, mut given) = (uppercase, Vec::new());
        while let Some((before, last)) = rest.rsplit_once('_')
            && SPECIFIERS.contains(&last)
        {
            // The first letter tells what a specifier is about, which may be said only once.
            if given.iter().any(|it: &&str| it[..1] == last[..1]) {
                return None;
            }
            given.push(last);
            rest = before;
        }
        let collation = Self {
            base: BASES.iter().find(|it| it.eq_ignore_ascii_case(rest))?,
            ignores_case: given.contains(&"CI"),
            ignores_accents: given.contains(&"AI"),
            ignores_trailing_spaces: given.contains(&"RTRIM"),
        };
        (collation.locale().is_some() || given.iter().all(|it| *it == "RTRIM")).then_some(collation)
    }

    /// Every collation, with `UTF8_BINARY`, in the order in which Spark lists them.
    pub fn all() -> impl Iterator<Item = Self> {
        let own =
            ["", "_RTRIM"].map(|rest| [BINARY, LOWERCASE].map(|base| format!("{base}{rest}")));
        let specifiers =
            ["", "_AI", "_CI", "_CI_AI"].map(|it| [it.to_owned(), format!("{it}_RTRIM")]);
        let of_locale = |locale| {
            specifiers
                .as_flattened()
                .iter()
                .map(move |it| format!("{locale}{it}"))
        };
        let mut of_icu = Vec::from_iter(LOCALES.split(' ').flat_map(of_locale));
        of_icu.sort_unstable();
        let names = own.into_iter().flatten().chain(of_icu);
        names.filter_map(|name| Self::parse(&name.to_uppercase()))
    }

    /// Whether it compares the lower case of each character.
    pub fn is_lowercase(self) -> bool {
        *self.base == LOWERCASE
    }

    /// The locale whose rules ICU follows, such as `sr_Cyrl_SRB`.
    pub fn locale(self) -> Option<&'static str> {
        Some(*self.base).filter(|base| ![BINARY, LOWERCASE, INDETERMINATE].contains(base))
    }
}

impl fmt::Display for Collation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let specifiers = [
            (self.ignores_case, "_CI"),
            (self.ignores_accents, "_AI"),
            (self.ignores_trailing_spaces, "_RTRIM"),
        ];
        f.write_str(self.base)?;
        let mut given = specifiers.into_iter().filter(|(is_given, _)| *is_given);
        given.try_for_each(|(_, specifier)| f.write_str(specifier))
    }
}

/// Rebuilds a field's type with what `convert` makes of each type in it that is no array or map.
/// It is also given the path there, as in a field's metadata.
fn map_parts(
    data_type: &DataType,
    path: &str,
    convert: &mut dyn FnMut(&str, &DataType) -> DataType,
) -> DataType {
    let mut part = |name: &str, part| map_parts(part, &format!("{path}.{name}"), convert);
    match data_type {
        DataType::Array(element) => DataType::array(part("element", element)),
        DataType::Map(key, value) => DataType::map(part("key", key), part("value", value)),
        other => convert(path, other),
    }
}

impl Field {
    /// The field as it is stored: with its collations in metadata, and not in its type.
    pub fn stored(&self) -> Self {
        if !self.data_type.has_collation() {
            return self.clone();
        }
        let mut names = Map::new();
        let data_type = map_parts(&self.data_type, &self.name, &mut |path, part| match part {
            DataType::Collated(Collation::INDETERMINATE) => DataType::String,
            DataType::Collated(collation) => {
                let provider = collation.locale().map_or("spark", |_| "icu");
                names.insert(path.into(), format!("{provider}.{collation}").into());
                DataType::String
            }
            DataType::Struct(fields) => DataType::Struct(Self::all_stored(fields)),
            other => other.clone(),
        });
        let mut entries = self.metadata.to_map();
        entries.extend((!names.is_empty()).then(|| (COLLATIONS.into(), names.into())));
        Self {
            data_type,
            metadata: Metadata::new(entries),
            ..self.clone()
        }
    }

    pub fn all_stored(fields: &[Field]) -> Arc<[Field]> {
        fields.iter().map(Self::stored).collect()
    }

    /// The type that a query gives the field's values. See [`DataType::without_declarations`].
    pub fn value_type(&self) -> DataType {
        let plain = self.data_type.without_declarations();
        let Some(names) = self.metadata.get(COLLATIONS) else {
            return plain;
        };
        map_parts(&plain, &self.name, &mut |path, part| {
            let Some(name) = names[path].as_str().filter(|_| part.is_string()) else {
                return part.clone();
            };
            // The provider comes before the name, and ICU's version may come after it. Strings with
            // a collation that we do not know can still be read, but cannot be compared.
            let known = Collation::string_type(name.split('.').nth(1).unwrap_or(name));
            known.unwrap_or(DataType::Collated(Collation::INDETERMINATE))
        })
    }
}

impl Metadata {
    pub fn has_collations(&self) -> bool {
        self.get(COLLATIONS).is_some()
    }

    /// With the collations that the JSON of a field's metadata names, and with no others.
    pub fn with_collations_of(&self, metadata: &Json) -> Self {
        if !self.has_collations() && metadata.get(COLLATIONS).is_none() {
            return self.clone();
        }
        let mut entries = self.to_map();
        entries.remove(COLLATIONS);
        entries.extend((metadata.get(COLLATIONS)).map(|it| (COLLATIONS.into(), it.clone())));
        Self::new(entries)
    }

    pub fn without_collations(&self) -> Self {
        self.with_collations_of(&Json::Null)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse_schema;

    #[test]
    fn names_are_spelled_as_spark_spells_them() {
        let spelled = |name| Collation::string_type(name).map(|it| it.to_string()).ok();
        for (name, expected) in [
            ("utf8_binary", Some("string")),
            ("en_usa_cs_ai_rtrim", Some("string collate en_USA_AI_RTRIM")),
            ("unicode_ai_ci", Some("string collate UNICODE_CI_AI")),
            ("system.builtin.as_as", Some("string collate as")),
            ("utf8_binary_ci", None),
            ("unicode_ci_cs", None),
            ("null", None),
        ] {
            assert_eq!(spelled(name).as_deref(), expected, "{name}");
        }
    }

    #[test]
    fn a_stored_field_gives_its_collations_back() {
        let ddl =
            "m MAP<STRING, ARRAY<STRING COLLATE de_CI>>, s STRUCT<a: STRING COLLATE utf8_lcase>";
        for field in parse_schema(ddl).unwrap().iter() {
            let stored = field.stored();
            assert!(!stored.data_type.has_collation());
            assert_eq!(stored.value_type(), field.data_type);
        }
    }
}
