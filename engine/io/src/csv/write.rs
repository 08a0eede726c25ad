//! Writes CSV by RFC 4180, so that it reads back the same here and in other programs.

use tributary_plan::{Batch, DataType, Error, Result, Schema, Settings, Values};

use super::dialect::{Dialect, Escape};
use crate::encode::RowWriter;
use crate::options::OptionReader;
use crate::text;
use crate::values::ValueFormat;

pub(crate) struct CsvWriter {
    schema: Schema,
    dialect: Dialect,
    has_header: bool,
    quotes_all: bool,
    null_value: String,
    empty_value: Option<String>,
    line_end: &'static [u8],
    values: ValueFormat,
    /// For each byte, whether a field that holds it needs quotes.
    is_special: [bool; 256],
}

impl CsvWriter {
    pub fn new(schema: &Schema, options: &mut OptionReader, settings: &Settings) -> Result<Self> {
        let dialect = Dialect::read(options)?;
        let mut is_special = [false; 256];
        let specials = dialect
            .separator
            .iter()
            .chain(b"\r\n")
            .chain(&dialect.quote);
        specials.for_each(|&byte| is_special[usize::from(byte)] = true);
        if let Escape::Character(escape) = dialect.escape {
            is_special[usize::from(escape)] = true;
        }
        options.only("escapeQuotes", "true")?;
        options.accept(&["multiLine", "inferSchema"]);
        let writer = Self {
            schema: schema.clone(),
            dialect,
            has_header: options.is_on("header")?,
            quotes_all: options.is_on("quoteAll")?,
            null_value: options.text("nullValue").unwrap_or("").to_owned(),
            empty_value: options.text("emptyValue").map(str::to_owned),
            line_end: text::read_line_end(options)?,
            values: ValueFormat::for_writing(options, settings)?,
            is_special,
        };
        if writer.has_header && writer.dialect.quote.is_none() {
            for (column, field) in schema.iter().enumerate() {
                writer.check_unquoted("the name", column, field.name.as_bytes())?;
            }
        }
        Ok(writer)
    }

    /// Refuses a field that was written without quotes, if a reader would split or skip its row.
    fn check_unquoted(&self, subject: &str, column: usize, field: &[u8]) -> Result<()> {
        if !self.needs_quotes(field) {
            return Ok(());
        }
        let separator = &self.dialect.separator[..];
        // A separator of several bytes may also begin in the field and end after it, as `||` does
        // after `a|`.
        let is_last = column + 1 == self.schema.len();
        let followed = [field, if is_last { &[] } else { separator }].concat();
        let problem =
            if memchr::memmem::find(&followed, separator).is_some_and(|at| at < field.len()) {
                "holds the separator"
            } else if memchr::memchr2(b'\r', b'\n', field).is_some() {
                "holds a line end"
            } else if column == 0
                && self
                    .dialect
                    .comment
                    .is_some_and(|it| field.starts_with(&[it]))
            {
                "starts with the `comment` character"
            } else {
                return Ok(());
            };
        let name = &self.schema[column].name;
        Err(Error::plain(format!(
            "{subject} of the column `{name}` {problem}, which CSV cannot hold with an empty `quote`"
        ))
        .with_help("leave `quote` out or choose another `sep`; the format text writes ready-made lines"))
    }

    #[inline]
    fn needs_quotes(&self, field: &[u8]) -> bool {
        let (Some(&first), Some(&last)) = (field.first(), field.last()) else {
            return true;
        };
        let is_special = |found, &byte: &u8| found | self.is_special[usize::from(byte)];
        self.quotes_all
            || first <= b' '
            || last <= b' '
            || Some(first) == self.dialect.comment
            || field.iter().fold(false, is_special)
    }

    fn write_text(&self, out: &mut Vec<u8>, mut field: &[u8]) {
        if self.dialect.trims_start {
            field = field.trim_ascii_start();
        }
        if self.dialect.trims_end {
            field = field.trim_ascii_end();
        }
        if let (Some(empty), []) = (&self.empty_value, field) {
            return out.extend_from_slice(empty.as_bytes());
        }
        let Some(quote) = self.dialect.quote.filter(|_| self.needs_quotes(field)) else {
            return out.extend_from_slice(field);
        };
        let escape = match self.dialect.escape {
            Escape::Character(escape) => escape,
            Escape::Unstated | Escape::Doubled => quote,
        };
        out.push(quote);
        let mut written = 0;
        for found in memchr::memchr2_iter(quote, escape, field) {
            out.extend_from_slice(&field[written..found]);
            out.push(escape);
            written = found;
        }
        out.extend_from_slice(&field[written..]);
        out.push(quote);
    }

    #[inline]
    fn separate(&self, out: &mut Vec<u8>, column: usize) {
        match (column, &self.dialect.separator[..]) {
            (0, _) => {}
            (_, &[byte]) => out.push(byte),
            (_, several) => out.extend_from_slice(several),
        }
    }
}

impl RowWriter for CsvWriter {
    fn header(&self) -> Vec<u8> {
        let mut out = Vec::new();
        if self.has_header {
            for (column, field) in self.schema.iter().enumerate() {
                self.separate(&mut out, column);
                self.write_text(&mut out, field.name.as_bytes());
            }
            out.extend_from_slice(self.line_end);
        }
        out
    }

    fn write(&self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        let has_quote = self.dialect.quote.is_some();
        let columns: Vec<_> = batch.columns.iter().map(|column| column.flat()).collect();
        for row in 0..batch.rows {
            for (column, (flat, field)) in columns.iter().zip(self.schema.iter()).enumerate() {
                self.separate(out, column);
                let start = out.len();
                match (&flat.values, &field.data_type) {
                    _ if flat.is_null(row) => out.extend_from_slice(self.null_value.as_bytes()),
                    (Values::Bytes(strings), DataType::String) => {
                        self.write_text(out, strings.get(row))
                    }
                    (_, data_type) => {
                        self.values.write(out, flat, row, data_type);
                        if self.needs_quotes(&out[start..]) {
                            let written = out.split_off(start);
                            self.write_text(out, &written);
                        }
                    }
                }
                if !has_quote {
                    self.check_unquoted("a value", column, &out[start..])?;
                }
            }
            out.extend_from_slice(self.line_end);
        }
        Ok(())
    }
}
