//! Reads ORC. A part is a stripe, of which only the wanted columns are read.

mod column;
mod footer;
mod messages;
mod streams;

use tributary_plan::{Batch, Error, Field, Flow, Result, Schema, Value, Vector};

use self::column::{ColumnReader, Input};
use self::footer::{Footer, Stripe};
use crate::calendar::{Calendar, is_utc};
use crate::files::DataFile;
use crate::scan::{
    BlockConsumer, DecodedBlock, Opening, SchemaMapping, Table, conform, map_in_parallel,
    unreadable_column,
};

fn damaged(problem: impl std::fmt::Display) -> Error {
    Error::new("FAILED_READ_FILE", format!("damaged ORC: {problem}"))
}

pub(crate) struct OrcTable {
    mapping: SchemaMapping,
    files: Vec<(DataFile, Footer)>,
    batch_rows: usize,
}

impl OrcTable {
    pub fn open(mut opening: Opening) -> Result<Self> {
        opening.finish_options("orc")?;
        let (files, declared, settings) = (opening.files, opening.declared, opening.settings);
        let footers = map_in_parallel(&files, |file| {
            Footer::read(&file.open()?).map_err(|it| it.context(file))
        })?;
        let named =
            |footer: &Footer| with_names(&footer.fields, declared.as_deref().unwrap_or(&[]));
        let stored: Vec<Schema> = footers.iter().map(named).collect();
        let mapping = SchemaMapping::new(&files, &stored, declared)?;
        for ((file, footer), positions) in files.iter().zip(&footers).zip(&mapping.positions) {
            check_types(footer, positions).map_err(|error| error.context(file))?;
        }
        Ok(Self {
            mapping,
            files: files.iter().cloned().zip(footers).collect(),
            batch_rows: settings.batch_rows,
        })
    }
}

/// A column of a type that we lack is an error only if the table has it.
fn check_types(footer: &Footer, positions: &[Option<usize>]) -> Result<()> {
    for &position in positions.iter().flatten() {
        if let Some(error) = footer.columns[position].unsupported.clone() {
            return Err(unreadable_column(&footer.fields[position].name, error));
        }
    }
    Ok(())
}

/// Old Hive names columns `_col0` and on, which then take the declared names by position.
fn with_names(stored: &[Field], declared: &[Field]) -> Schema {
    let mut fields = stored.to_vec();
    if fields.iter().all(|field| field.name.starts_with("_col")) {
        fields
            .iter_mut()
            .zip(declared)
            .for_each(|(field, named)| field.name = named.name.clone());
    }
    fields.into()
}

impl Table for OrcTable {
    fn schema(&self) -> &Schema {
        &self.mapping.schema
    }

    fn estimated_rows(&self) -> f64 {
        let stripes = self.files.iter().flat_map(|(_, footer)| &footer.stripes);
        stripes.map(|stripe| stripe.rows as f64).sum()
    }

    fn parts(&self, file: usize) -> Result<usize> {
        Ok(self.files[file].1.stripes.len())
    }

    fn read(
        &self,
        index: usize,
        part: usize,
        columns: &[usize],
        consume: BlockConsumer,
    ) -> Result<Flow> {
        let (file, footer) = &self.files[index];
        let (open, place) = (file.open()?, &footer.stripes[part]);
        let stripe = Stripe::read(&open, footer.codec, place).map_err(|it| it.context(file))?;
        let calendar = match footer.is_hybrid {
            true => Calendar::Hybrid {
                is_utc: stripe.writer_zone.as_ref().is_none_or(is_utc),
            },
            false => Calendar::Gregorian,
        };
        let mut input = Input {
            file: &open,
            codec: footer.codec,
            stripe: &stripe,
            bytes_read: 0,
        };
        let failed = |field: &Field| {
            damaged(format!("the column `{}` cannot be decoded", field.name)).context(file)
        };
        let mut readers = Vec::new();
        for &column in columns {
            let field = &self.mapping.schema[column];
            let stored = self.mapping.positions[index][column].map(|at| &footer.columns[at]);
            let open = |stored| ColumnReader::new(stored, &mut input).ok_or_else(|| failed(field));
            readers.push((field, stored.map(open).transpose()?.zip(stored)));
        }
        let mut bytes = input.bytes_read;
        for start in (0..place.rows).step_by(self.batch_rows) {
            let (rows, mut vectors) = (self.batch_rows.min(place.rows - start), Vec::new());
            for (field, reader) in &mut readers {
                vectors.push(match reader {
                    None => Vector::constant(&Value::Null, &field.data_type, rows),
                    Some((reader, stored)) => {
                        let flat = reader.read(rows).ok_or_else(|| failed(field))?;
                        let flat = calendar
                            .rebase(flat, &stored.data_type)
                            .map_err(|it| it.context(file))?;
                        conform(flat, &stored.data_type, &field.data_type).into()
                    }
                });
            }
            let (batch, bytes) = (Batch::new(vectors, rows), std::mem::take(&mut bytes));
            if consume(&mut DecodedBlock::new(columns, batch, bytes))? == Flow::Stop {
                return Ok(Flow::Stop);
            }
        }
        Ok(Flow::Continue)
    }
}
