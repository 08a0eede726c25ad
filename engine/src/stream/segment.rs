//! A segment of state on disk: an Arrow stream, whose checksum the checkpoint's record holds.

use std::fs::File;
use std::io::{self, BufWriter, Cursor, Write};
use std::path::Path;

use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use serde::{Deserialize, Serialize};
use tributary_io::EarlySync;
use tributary_plan::{Batch, Result, Schema, arrow_schema, to_record_batch};

use super::disk::{damaged, write_durably};
use crate::formats::memory::batch_of;

const BUFFER_BYTES: usize = 512 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SegmentFile {
    pub name: String,
    crc32: u32,
}

impl SegmentFile {
    /// Writes a segment. If the batches have more columns than `schema`, only the first are stored.
    pub fn write(path: &Path, schema: &Schema, batches: &[Batch]) -> Result<Self> {
        let schema = arrow_schema(schema);
        let records = batches.iter().map(|batch| to_record_batch(batch, &schema));
        let records = records.collect::<Result<Vec<_>>>()?;
        let crc32 = write_durably(path, |file| {
            let out = Checksummed {
                file,
                checksum: crc32fast::Hasher::new(),
                early_sync: EarlySync::default(),
            };
            let write = || {
                let out = BufWriter::with_capacity(BUFFER_BYTES, out);
                let mut writer = StreamWriter::try_new(out, &schema)?;
                records.iter().try_for_each(|it| writer.write(it))?;
                writer.into_inner()
            };
            let out = write().map_err(io::Error::other)?;
            let mut out = out.into_inner().map_err(|error| error.into_error())?;
            out.early_sync.finish()?;
            Ok(out.checksum.finalize())
        })?;
        let name = path.file_name().unwrap_or_default().display().to_string();
        Ok(Self { name, crc32 })
    }

    pub fn read(&self, folder: &Path) -> Result<Vec<Batch>> {
        let path = folder.join(&self.name);
        let bytes = std::fs::read(&path).map_err(|error| damaged(&path, error))?;
        if crc32fast::hash(&bytes) != self.crc32 {
            return Err(damaged(&path, "its checksum is wrong"));
        }
        let decode = || {
            let reader = StreamReader::try_new(Cursor::new(&bytes), None)?;
            reader.map(|it| batch_of(&it?)).collect::<Result<_>>()
        };
        decode().map_err(|error| damaged(&path, error))
    }
}

struct Checksummed<'a> {
    file: &'a File,
    checksum: crc32fast::Hasher,
    early_sync: EarlySync,
}

impl Write for Checksummed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.checksum.update(&bytes[..written]);
        self.early_sync.note_write(self.file, written)?;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
