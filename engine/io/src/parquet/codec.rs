//! Compression of pages.

use std::io::{self, Read, Write};

use parquet::basic::CompressionCodec;

use super::snappy::{self, Content};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Codec {
    Uncompressed,
    Snappy,
    Gzip,
    Zstd,
}

impl Codec {
    /// `None` for one that only the `parquet` crate reads.
    pub fn of(codec: CompressionCodec) -> Option<Self> {
        let all = [Self::Uncompressed, Self::Snappy, Self::Gzip, Self::Zstd];
        all.into_iter().find(|ours| ours.in_footer() == codec)
    }

    pub fn in_footer(self) -> CompressionCodec {
        match self {
            Self::Uncompressed => CompressionCodec::UNCOMPRESSED,
            Self::Snappy => CompressionCodec::SNAPPY,
            Self::Gzip => CompressionCodec::GZIP,
            Self::Zstd => CompressionCodec::ZSTD,
        }
    }

    /// Adds exactly `bytes` bytes to `out`.
    pub fn decompress(
        self,
        stored: &[u8],
        bytes: usize,
        content: Content,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let start = out.len();
        out.reserve(bytes);
        match self {
            _ if bytes == 0 => {}
            Self::Uncompressed => out.extend_from_slice(stored),
            Self::Snappy => {
                snappy::decompress(stored, bytes, content, out).ok_or(io::ErrorKind::InvalidData)?
            }
            Self::Gzip => {
                let decoder = flate2::bufread::MultiGzDecoder::new(stored);
                decoder.take(bytes as u64 + 1).read_to_end(out)?;
            }
            Self::Zstd => {
                let mut end = io::Cursor::new(&mut *out);
                end.set_position(start as u64);
                zstd::bulk::Decompressor::new()?.decompress_to_buffer(stored, &mut end)?;
            }
        }
        match out.len() - start == bytes {
            true => Ok(()),
            false => Err(io::Error::other("it has another size than its header says")),
        }
    }

    pub fn compress(self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        let start = out.len();
        match self {
            Self::Uncompressed => out.extend_from_slice(plain),
            Self::Snappy => {
                out.resize(start + snap::raw::max_compress_len(plain.len()), 0);
                let written = snap::raw::Encoder::new().compress(plain, &mut out[start..])?;
                out.truncate(start + written);
            }
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, Default::default());
                encoder.write_all(plain)?;
                encoder.finish()?;
            }
            Self::Zstd => out.extend(zstd::bulk::compress(plain, 0)?),
        }
        Ok(())
    }
}
