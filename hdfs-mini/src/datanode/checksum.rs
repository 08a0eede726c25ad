//! The CRC that guards each chunk of a block, on the wire and on disk.

use std::io;

use crate::proto::transfer::ChecksumInfo;
use crate::wire::invalid;

/// The largest chunk that one CRC may cover. A whole chunk must fit in one packet.
const MAX_CHUNK_SIZE: u32 = 1 << 20;

pub(super) const CRC_SIZE: u64 = 4;

#[derive(Clone, Copy)]
pub(crate) struct Checksum {
    pub(super) algorithm: Algorithm,
    chunk_size: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Algorithm {
    None = 0,
    Crc32 = 1,
    Crc32c = 2,
}

impl Checksum {
    pub(crate) const DEFAULT: Self = Self {
        algorithm: Algorithm::Crc32c,
        chunk_size: 512,
    };

    pub(super) fn new(info: &ChecksumInfo) -> io::Result<Self> {
        let algorithm = match info.algorithm {
            0 => Algorithm::None,
            1 => Algorithm::Crc32,
            2 => Algorithm::Crc32c,
            other => return Err(invalid(format!("unknown checksum type {other}"))),
        };
        match info.chunk_size {
            chunk_size @ 1..=MAX_CHUNK_SIZE => Ok(Self {
                algorithm,
                chunk_size,
            }),
            other => Err(invalid(format!(
                "a checksum covers 1 to {MAX_CHUNK_SIZE} bytes, not {other}"
            ))),
        }
    }

    pub(crate) fn info(self) -> ChecksumInfo {
        ChecksumInfo {
            algorithm: self.algorithm as i32,
            chunk_size: self.chunk_size,
        }
    }

    pub(crate) fn chunk_size(self) -> u64 {
        self.chunk_size.into()
    }

    /// Extends `crc`, the CRC of some bytes, to cover `data` after them. The CRC of no bytes is 0.
    pub(super) fn extend(self, crc: u32, data: &[u8]) -> u32 {
        match self.algorithm {
            Algorithm::None => 0,
            Algorithm::Crc32c => crc32c::crc32c_append(crc, data),
            Algorithm::Crc32 => {
                let mut hasher = crc32fast::Hasher::new_with_initial(crc);
                hasher.update(data);
                hasher.finalize()
            }
        }
    }

    pub(super) fn of_chunks(self, data: &[u8]) -> Vec<u8> {
        data.chunks(self.chunk_size as usize)
            .flat_map(|chunk| self.extend(0, chunk).to_be_bytes())
            .collect()
    }

    pub(super) fn verifies(self, data: &[u8], crcs: &[u8]) -> bool {
        self.algorithm == Algorithm::None || self.of_chunks(data) == crcs
    }
}
