//! A piece of a block on the wire: two lengths, a header, the chunks' CRCs, and the chunks.

use std::io::{self, Read, Write};

use prost::Message;

use super::store::Chunks;
use crate::proto::transfer::PacketHeader;
use crate::wire::{invalid, read_array, read_frame};

/// The size of a packet's first length field. That length counts itself, the CRCs and the data, but
/// not the header.
const LENGTH_SIZE: usize = 4;

pub(crate) const PACKET_SIZE: u32 = 64 << 10;

pub(super) fn read(input: &mut impl Read) -> io::Result<(PacketHeader, Chunks)> {
    let length = u32::from_be_bytes(read_array(input)?);
    let header_length = u16::from_be_bytes(read_array(input)?);
    let header = PacketHeader::decode(&*read_frame(input, header_length.into())?)?;
    let data_length = u64::from(header.length.cast_unsigned());
    let crcs_length = u64::from(length).checked_sub(LENGTH_SIZE as u64 + data_length);
    let crcs_length = crcs_length.ok_or_else(|| invalid("a packet is shorter than its data"))?;
    let crcs = read_frame(input, crcs_length)?;
    let data = read_frame(input, data_length)?;
    Ok((header, Chunks { data, crcs }))
}

/// Writes one packet. A packet without data tells the client that the read has ended.
pub(super) fn write(
    output: &mut impl Write,
    sequence: i64,
    offset: u64,
    crcs: &[u8],
    data: &[u8],
) -> io::Result<()> {
    let header = PacketHeader {
        offset: offset.cast_signed(),
        sequence,
        is_last: data.is_empty(),
        length: data.len() as i32,
    }
    .encode_to_vec();
    let length = ((LENGTH_SIZE + crcs.len() + data.len()) as u32).to_be_bytes();
    let header_length = (header.len() as u16).to_be_bytes();
    output.write_all(&[&length[..], &header_length, &header, crcs, data].concat())
}
