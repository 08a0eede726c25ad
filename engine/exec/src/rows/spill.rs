//! Spills batches to disk, with their buffers written just as they lie in memory.
//!
//! The file never has a name, so it is gone when the process ends, however it ends.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_buffer::{
    ArrowNativeType, BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer,
};
use tributary_plan::{Batch, Error, Flat, List, Result, Strings, Values, Vector};

/// Every buffer starts at a multiple of this, so that it can be used in place once it is read.
const ALIGNMENT: usize = size_of::<u128>();

pub(super) struct SpillFile {
    file: File,
    folder: PathBuf,
    end: AtomicUsize,
}

/// Where one batch is in a spill file.
pub(super) struct Extent {
    file: Arc<SpillFile>,
    offset: usize,
    bytes: usize,
    rows: usize,
    columns: usize,
}

impl SpillFile {
    pub fn create(folder: &Path) -> Result<Self> {
        Ok(Self {
            file: tempfile::tempfile_in(folder).map_err(|error| failure(folder, error))?,
            folder: folder.to_owned(),
            end: AtomicUsize::new(0),
        })
    }

    pub fn write(self: Arc<Self>, batch: &Batch) -> Result<Extent> {
        let mut writer = Writer(Vec::with_capacity(crate::compact::held_bytes(batch)));
        batch
            .columns
            .iter()
            .for_each(|column| writer.vector(column));
        let Writer(bytes) = writer;
        let offset = self.end.fetch_add(bytes.len(), Relaxed);
        let written = self.file.write_all_at(&bytes, offset as u64);
        written.map_err(|error| failure(&self.folder, error))?;
        Ok(Extent {
            file: self,
            offset,
            bytes: bytes.len(),
            rows: batch.rows,
            columns: batch.columns.len(),
        })
    }
}

fn failure(folder: &Path, error: std::io::Error) -> Error {
    let folder = folder.display();
    Error::plain(format!("cannot spill to `{folder}`: {error}")).with_help(
        "free some space there, name another folder with --conf spark.local.dir=FOLDER, \
         or raise --memory-limit",
    )
}

impl Extent {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn read(&self) -> Result<Batch> {
        let mut aligned = vec![0_u128; self.bytes / ALIGNMENT];
        let bytes = bytemuck::cast_slice_mut(&mut aligned);
        let read = self.file.file.read_exact_at(bytes, self.offset as u64);
        read.map_err(|error| failure(&self.file.folder, error))?;
        let mut reader = Reader {
            bytes: Buffer::from_vec(aligned),
            at: 0,
        };
        let columns = (0..self.columns).map(|_| reader.vector(self.rows));
        Ok(Batch::new(columns.collect(), self.rows))
    }
}

mod tag {
    pub const FLAT: usize = 0;
    pub const CONSTANT: usize = 1;
    pub const DICTIONARY: usize = 2;

    pub const BOOL: usize = 0;
    pub const I8: usize = 1;
    pub const I16: usize = 2;
    pub const I32: usize = 3;
    pub const I64: usize = 4;
    pub const I128: usize = 5;
    pub const F32: usize = 6;
    pub const F64: usize = 7;
    pub const BYTES: usize = 8;
    pub const LIST: usize = 9;
    pub const STRUCT: usize = 10;
}

struct Writer(Vec<u8>);

impl Writer {
    fn number(&mut self, number: usize) {
        self.0.extend((number as u128).to_ne_bytes());
    }

    fn buffer(&mut self, bytes: &[u8]) {
        self.number(bytes.len());
        self.0.extend_from_slice(bytes);
        self.0.resize(self.0.len().next_multiple_of(ALIGNMENT), 0);
    }

    fn tagged(&mut self, tag: usize, bytes: &[u8]) {
        self.number(tag);
        self.buffer(bytes);
    }

    fn vector(&mut self, vector: &Vector) {
        match vector {
            Vector::Flat(_) => self.number(tag::FLAT),
            Vector::Constant { .. } => self.number(tag::CONSTANT),
            Vector::Dictionary { codes, .. } => self.tagged(tag::DICTIONARY, codes.inner()),
        }
        self.flat(vector.base());
    }

    fn flat(&mut self, flat: &Flat) {
        self.number(flat.len());
        match &flat.nulls {
            Some(nulls) => self.buffer(&nulls.inner().sliced()),
            None => self.buffer(&[]),
        }
        match &flat.values {
            Values::Bool(bits) => self.tagged(tag::BOOL, &bits.sliced()),
            Values::I8(numbers) => self.tagged(tag::I8, numbers.inner()),
            Values::I16(numbers) => self.tagged(tag::I16, numbers.inner()),
            Values::I32(numbers) => self.tagged(tag::I32, numbers.inner()),
            Values::I64(numbers) => self.tagged(tag::I64, numbers.inner()),
            Values::I128(numbers) => self.tagged(tag::I128, numbers.inner()),
            Values::F32(numbers) => self.tagged(tag::F32, numbers.inner()),
            Values::F64(numbers) => self.tagged(tag::F64, numbers.inner()),
            Values::Bytes(strings) => {
                self.tagged(tag::BYTES, strings.views.inner());
                self.number(strings.buffers.len());
                strings
                    .buffers
                    .iter()
                    .for_each(|buffer| self.buffer(buffer));
            }
            Values::List(list) => {
                self.tagged(tag::LIST, list.offsets.inner().inner());
                self.flat(&list.items);
            }
            Values::Struct { fields, .. } => {
                self.number(tag::STRUCT);
                self.number(fields.len());
                fields.iter().for_each(|field| self.flat(field));
            }
        }
    }
}

struct Reader {
    bytes: Buffer,
    at: usize,
}

impl Reader {
    fn number(&mut self) -> usize {
        self.at += ALIGNMENT;
        self.bytes.typed_data::<u128>()[self.at / ALIGNMENT - 1] as usize
    }

    fn buffer(&mut self) -> Buffer {
        let len = self.number();
        let buffer = self.bytes.slice_with_length(self.at, len);
        self.at += len.next_multiple_of(ALIGNMENT);
        buffer
    }

    fn numbers<T: ArrowNativeType>(&mut self) -> ScalarBuffer<T> {
        self.buffer().into()
    }

    fn vector(&mut self, rows: usize) -> Vector {
        match self.number() {
            tag::FLAT => self.flat().into(),
            tag::CONSTANT => Vector::Constant {
                value: Arc::new(self.flat()),
                rows,
            },
            _ => Vector::Dictionary {
                codes: self.numbers(),
                values: Arc::new(self.flat()),
            },
        }
    }

    fn flat(&mut self) -> Flat {
        let rows = self.number();
        let valid = Some(self.buffer()).filter(|valid| !valid.is_empty());
        let nulls = valid.map(|valid| NullBuffer::new(BooleanBuffer::new(valid, 0, rows)));
        let values = match self.number() {
            tag::BOOL => Values::Bool(BooleanBuffer::new(self.buffer(), 0, rows)),
            tag::I8 => Values::I8(self.numbers()),
            tag::I16 => Values::I16(self.numbers()),
            tag::I32 => Values::I32(self.numbers()),
            tag::I64 => Values::I64(self.numbers()),
            tag::I128 => Values::I128(self.numbers()),
            tag::F32 => Values::F32(self.numbers()),
            tag::F64 => Values::F64(self.numbers()),
            tag::BYTES => Values::Bytes(Strings {
                views: self.numbers(),
                buffers: (0..self.number()).map(|_| self.buffer()).collect(),
            }),
            tag::LIST => Values::List(List {
                offsets: OffsetBuffer::new(self.numbers()),
                items: Arc::new(self.flat()),
            }),
            _ => Values::Struct {
                fields: (0..self.number()).map(|_| self.flat()).collect(),
                rows,
            },
        };
        Flat::new(values, nulls)
    }
}

#[cfg(test)]
mod tests {
    use tributary_plan::{DataType, Value};

    use super::*;

    #[test]
    fn every_layout_reads_back() {
        let data_type = DataType::map(DataType::String, DataType::decimal(38, 0));
        let entry = |key: &str, value| Value::Struct([key.into(), value].into());
        let maps = [
            Value::List([entry("longer than twelve bytes", Value::Decimal(1 << 90))].into()),
            Value::Null,
            Value::List([entry("a", Value::Null), entry("b", Value::Decimal(-1))].into()),
        ];
        let flat = Vector::from(Flat::from_values(&data_type, &maps));
        let columns = vec![
            flat.slice(1, 2),
            flat.select(&vec![2, 0].into()),
            Vector::constant(&maps[0], &data_type, 2),
        ];
        let batch = Batch::new(columns, 2);
        let file = Arc::new(SpillFile::create(&std::env::temp_dir()).unwrap());
        let read = file.write(&batch).unwrap().read().unwrap();
        for (before, after) in batch.columns.iter().zip(&read.columns) {
            for row in 0..2 {
                assert_eq!(before.value(row, &data_type), after.value(row, &data_type));
            }
        }
    }

    #[test]
    fn a_missing_folder_is_named() {
        let error = SpillFile::create(Path::new("/no/such/folder"))
            .err()
            .unwrap();
        assert!(
            error
                .to_string()
                .contains("cannot spill to `/no/such/folder`")
        );
    }
}
