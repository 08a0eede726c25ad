//! The file formats, by name and by extension.

use std::fmt;
use std::path::Path;

use tributary_plan::{Error, Result};

use crate::capabilities::{Capabilities, HiveStorage};
use crate::files::DataFile;
use crate::text::Compression;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Avro,
    Csv,
    Excel,
    HiveText,
    Json,
    Orc,
    Parquet,
    Text,
    Xml,
}

const NAMES: [(&str, Format); 10] = [
    ("avro", Format::Avro),
    ("csv", Format::Csv),
    ("excel", Format::Excel),
    ("hivetext", Format::HiveText),
    ("json", Format::Json),
    ("orc", Format::Orc),
    ("parquet", Format::Parquet),
    ("text", Format::Text),
    ("xlsx", Format::Excel),
    ("xml", Format::Xml),
];

/// The names of the formats that a run on Spark reads and writes with our checks and defaults.
pub const FILE_FORMATS: [&str; 6] = ["avro", "csv", "json", "orc", "parquet", "text"];

/// The name of the format that a file's name stands for, if any.
pub fn format_of_name(name: &str) -> Result<Option<String>> {
    let format = Format::of_extension(Path::new(name))?;
    Ok(format.map(|it| it.to_string()))
}

impl Format {
    pub fn named(name: &str) -> Result<Self> {
        let packages = [
            "com.databricks.spark.",
            "com.crealytics.spark.",
            "dev.mauch.spark.",
        ];
        let short = packages.iter().find_map(|it| name.strip_prefix(it));
        let name = short.unwrap_or(name);
        let is_it = |(known, _): &(&str, Self)| known.eq_ignore_ascii_case(name);
        let found = NAMES.into_iter().find(is_it);
        found.map(|(_, format)| format).ok_or_else(|| {
            let names = NAMES.map(|(name, _)| name);
            Error::new("DATA_SOURCE_NOT_FOUND", format!("unknown format `{name}`"))
                .with_help(format!("the file formats are {}", names.join(", ")))
                .suggesting(name, names)
        })
    }

    pub fn capabilities(self) -> Capabilities {
        let inferring = |name_in_plans| Capabilities {
            infers_schema: true,
            name_in_plans,
            ..Capabilities::default()
        };
        let own = match self {
            Self::Csv => Capabilities {
                lacks_columns_with: Some("allowMissingColumns"),
                ..inferring(Some("CSV"))
            },
            Self::Excel => inferring(None),
            Self::Json => inferring(Some("JSON")),
            Self::Xml => inferring(Some("XML")),
            Self::Orc => Capabilities {
                name_in_plans: Some("ORC"),
                ..Capabilities::default()
            },
            Self::Avro | Self::HiveText | Self::Parquet | Self::Text => Capabilities::default(),
        };
        Capabilities {
            in_hive: self.hive_storage(),
            ..own
        }
    }

    fn hive_storage(self) -> Option<HiveStorage> {
        let stored_as = |keyword| HiveStorage {
            keyword,
            serde: None,
            property_prefixes: &[],
            has_spark_writer: matches!(self, Self::Orc | Self::Parquet),
            is_in_version_1: matches!(self, Self::Avro | Self::Orc | Self::Parquet),
        };
        match self {
            Self::Avro => Some(stored_as("AVRO")),
            Self::HiveText => Some(HiveStorage {
                serde: Some("org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"),
                property_prefixes: &[
                    "skip.",
                    "serialization.",
                    "field.delim",
                    "timestamp.formats",
                ],
                ..stored_as("TEXTFILE")
            }),
            Self::Json => Some(stored_as("JSONFILE")),
            Self::Orc => Some(stored_as("ORC")),
            Self::Parquet => Some(stored_as("PARQUET")),
            Self::Csv | Self::Excel | Self::Text | Self::Xml => None,
        }
    }

    /// Whether its columns are known without a file to look at.
    pub fn has_fixed_schema(self) -> bool {
        self == Self::Text
    }

    pub fn holds_variants(self) -> bool {
        matches!(self, Self::Json | Self::Parquet)
    }

    /// The format that all the files have.
    pub fn of_files(files: &[DataFile]) -> Result<Option<Self>> {
        let Some((first, others)) = files.split_first() else {
            return Ok(None);
        };
        let format = Self::of_file(first)?;
        for other in others {
            if Self::of_file(other)? != format {
                return Err(
                    Error::plain(format!("{first} and {other} have different formats"))
                        .with_help("choose the files with a pattern, such as `*.csv`"),
                );
            }
        }
        Ok(Some(format))
    }

    /// The format that a file's extension stands for, looking through that of any compression.
    fn of_extension(path: &Path) -> Result<Option<Self>> {
        let path = match Compression::of(path)? {
            Compression::None => path.to_owned(),
            _ => path.with_extension(""),
        };
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        Ok(Some(match extension.as_encoded_bytes() {
            b"csv" | b"tsv" | b"psv" => Self::Csv,
            b"json" | b"jsonl" | b"ndjson" => Self::Json,
            b"avro" => Self::Avro,
            b"xlsx" | b"xlsm" | b"xlsb" | b"xls" | b"ods" => Self::Excel,
            b"xml" => Self::Xml,
            b"orc" => Self::Orc,
            b"parquet" => Self::Parquet,
            b"txt" | b"text" | b"log" => Self::Text,
            _ => return Ok(None),
        }))
    }

    fn of_file(file: &DataFile) -> Result<Self> {
        match Self::of_extension(file.path())? {
            Some(format) => Ok(format),
            // Hive and Impala give their files no extension, or one of their own.
            None => match &file.open()?.read(0..file.bytes.min(4))?[..] {
                b"PAR1" => Ok(Self::Parquet),
                b"Obj\x01" => Ok(Self::Avro),
                [b'O', b'R', b'C', _] => Ok(Self::Orc),
                _ => Err(
                    Error::plain(format!("the name of {file} does not tell its format")).with_help(
                        "choose other files with a pattern, such as `*.csv`, or name the format: \
                     CREATE TEMP VIEW t USING csv OPTIONS (path '...')",
                    ),
                ),
            },
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let found = NAMES.iter().find(|(_, format)| format == self);
        f.write_str(found.map_or("", |(name, _)| name))
    }
}
