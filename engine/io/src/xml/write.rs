//! Writes XML files as Spark lays them out: a declaration, a root, and an element for each row.

use tributary_plan::text::xml::{
    self, Parser, Source, WriteOptions, XmlStyle, check_writable, declared_encoding,
};
use tributary_plan::{Batch, DataType, Error, Flat, Result, Schema, Settings};

use super::options::{READING_ONLY, read_row_tag};
use crate::encode::RowWriter;
use crate::options::{OptionReader, invalid};
use crate::values::ValueFormat;

const DECLARATION: &str = r#"version="1.0" encoding="UTF-8" standalone="yes""#;

pub(crate) struct XmlWriter {
    schema: Schema,
    options: WriteOptions,
    values: ValueFormat,
    header: String,
    footer: String,
}

impl XmlWriter {
    pub fn new(schema: &Schema, options: &mut OptionReader, settings: &Settings) -> Result<Self> {
        check_writable(schema, Source::File)?;
        let row_tag = read_row_tag(options)?;
        let (root, root_name) = read_root(options)?;
        if root_name == row_tag {
            return Err(Error::plain(
                "the options `rootTag` and `rowTag` must differ",
            ));
        }
        options.accept(READING_ONLY);
        options.accept(&["header"]);
        let writer = Self {
            schema: schema.clone(),
            header: format!("{}<{root}>\n", read_declaration(options)?),
            footer: format!("</{root_name}>\n"),
            options: WriteOptions::read(Source::File, |name| options.text(name))?,
            values: ValueFormat::for_writing(options, settings)?,
        };
        // This checks the columns' names before any row is computed.
        let empty = Vec::from_iter(schema.iter().map(|field| Flat::null(&field.data_type, 0)));
        xml::RowWriter::new(&empty, schema, &writer.options, &writer)?;
        Ok(writer)
    }
}

/// Reads `rootTag`, which may have attributes after its name. Gives all of it, and the name.
fn read_root<'a>(options: &mut OptionReader<'a>) -> Result<(&'a str, String)> {
    let root = options.text("rootTag").unwrap_or("ROWS").trim();
    match Parser::new(usize::MAX).parse_document(&format!("<{root}/>")) {
        Ok(document) if !root.contains(['<', '>']) => {
            Ok((root, document.name(document.element).into()))
        }
        _ => Err(invalid(
            "rootTag",
            "a name, perhaps with attributes such as id=\"1\"",
            root,
        )),
    }
}

/// Gives the file's first line, or nothing if `declaration` is empty.
fn read_declaration(options: &mut OptionReader) -> Result<String> {
    let declaration = options.text("declaration").unwrap_or(DECLARATION);
    let line = format!("<?xml {declaration}?>\n");
    let is_utf8 = declared_encoding(&line).is_none_or(|it| it.eq_ignore_ascii_case("UTF-8"));
    match declaration {
        "" => Ok(String::new()),
        _ if is_utf8 && !declaration.contains(['<', '>']) => Ok(line),
        _ => Err(invalid(
            "declaration",
            "without angle brackets, and for UTF-8",
            declaration,
        )),
    }
}

impl XmlStyle for XmlWriter {
    fn write_text(&self, out: &mut Vec<u8>, flat: &Flat, row: usize, data_type: &DataType) {
        self.values.write(out, flat, row, data_type);
    }
}

impl RowWriter for XmlWriter {
    fn header(&self) -> Vec<u8> {
        self.header.clone().into()
    }

    fn footer(&self) -> Option<Vec<u8>> {
        Some(self.footer.clone().into())
    }

    fn write(&self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        let columns = Vec::from_iter(batch.columns.iter().map(|it| it.flat().into_owned()));
        let writer = xml::RowWriter::new(&columns, &self.schema, &self.options, self)?;
        for row in 0..batch.rows {
            writer.write(out, row, 1)?;
            out.push(b'\n');
        }
        Ok(())
    }
}
