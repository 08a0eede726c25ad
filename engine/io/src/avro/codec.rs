//! Compression of a file's blocks.

use std::io::{self, Read, Write};

/// No writer puts this many bytes in a block. The limit keeps a damaged block from using up memory.
const LARGEST_BLOCK: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
    Bzip2,
    Xz,
}

impl Codec {
    const NAMES: [(&str, Self); 6] = [
        ("null", Self::Null),
        ("deflate", Self::Deflate),
        ("snappy", Self::Snappy),
        ("zstandard", Self::Zstandard),
        ("bzip2", Self::Bzip2),
        ("xz", Self::Xz),
    ];

    pub fn named(name: &str) -> Option<Self> {
        let found = Self::NAMES.iter().find(|(known, _)| *known == name);
        found.map(|(_, codec)| *codec)
    }

    pub fn name(self) -> &'static str {
        let found = Self::NAMES.iter().find(|(_, codec)| *codec == self);
        found.map_or("", |(name, _)| name)
    }

    /// Gives a block's plain bytes, which are in `out` unless they were stored as they are.
    pub fn decompress<'a>(self, stored: &'a [u8], out: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        out.clear();
        let decoder: Box<dyn Read> = match self {
            Self::Null => return Ok(stored),
            Self::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(stored)),
            Self::Zstandard => Box::new(zstd::Decoder::with_buffer(stored)?),
            Self::Bzip2 => Box::new(bzip2::bufread::BzDecoder::new(stored)),
            Self::Xz => Box::new(lzma_rust2::XzReader::new(stored, false)),
            Self::Snappy => {
                let (stored, checksum) = stored
                    .split_last_chunk()
                    .ok_or(io::ErrorKind::InvalidData)?;
                let len = snap::raw::decompress_len(stored)?;
                if len as u64 > LARGEST_BLOCK {
                    return Err(io::ErrorKind::InvalidData.into());
                }
                out.resize(len, 0);
                snap::raw::Decoder::new().decompress(stored, out)?;
                if crc32fast::hash(out) != u32::from_be_bytes(*checksum) {
                    return Err(io::Error::other("its checksum is wrong"));
                }
                return Ok(out);
            }
        };
        decoder.take(LARGEST_BLOCK).read_to_end(out)?;
        Ok(out)
    }

    pub fn compress(self, plain: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Null => Ok(plain.into()),
            Self::Deflate => {
                let mut encoder =
                    flate2::write::DeflateEncoder::new(Vec::new(), Default::default());
                encoder.write_all(plain)?;
                encoder.finish()
            }
            Self::Snappy => {
                let mut stored = snap::raw::Encoder::new().compress_vec(plain)?;
                stored.extend(crc32fast::hash(plain).to_be_bytes());
                Ok(stored)
            }
            Self::Zstandard => crate::zstd_frame::compress(plain),
            Self::Bzip2 => {
                let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
                encoder.write_all(plain)?;
                encoder.finish()
            }
            Self::Xz => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}
