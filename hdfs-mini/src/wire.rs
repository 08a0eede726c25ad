//! Reads from a socket, within limits.

use std::io::{self, Read, Write};

use prost::Message;

/// The most bytes in one call or packet. Hadoop's DataNode has the same limit for packets.
const MAX_FRAME: u64 = 16 << 20;

pub(crate) fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

pub(crate) fn read_array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Reads `length` bytes. The buffer grows as they arrive, so a false length cannot make us allocate
/// much.
pub(crate) fn read_frame(input: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    if length > MAX_FRAME {
        return Err(invalid(format!(
            "a message of {length} bytes is above the limit of {MAX_FRAME}"
        )));
    }
    let mut bytes = Vec::new();
    if input.take(length).read_to_end(&mut bytes)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes)
}

/// Reads a protobuf message that is preceded by its length as a varint.
pub(crate) fn read_message<M: Message + Default>(input: &mut impl Read) -> io::Result<M> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let [byte] = read_array(input)?;
        length |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(M::decode(&*read_frame(input, length)?)?);
        }
    }
    Err(invalid("a message's length has more than five bytes"))
}

pub(crate) fn write_message(output: &mut impl Write, message: &impl Message) -> io::Result<()> {
    output.write_all(&message.encode_length_delimited_to_vec())
}
