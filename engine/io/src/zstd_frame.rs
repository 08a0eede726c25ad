//! Zstandard, as all our formats write it.

use std::io;

/// One frame, which ends in a checksum. Without that, most flipped bits decompress without an error.
pub(crate) fn compress(plain: &[u8]) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
    compressor.include_checksum(true)?;
    compressor.compress(plain)
}
