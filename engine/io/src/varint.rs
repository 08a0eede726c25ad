//! Numbers of variable length, seven bits to a byte, as Thrift, snappy, Avro and ORC all have them.

pub(crate) fn write_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Takes a number off the front.
#[inline]
pub(crate) fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// Writes a signed number in the zigzag encoding, which has the sign in the lowest bit.
pub(crate) fn write_zigzag(out: &mut Vec<u8>, number: i64) {
    write_varint(out, (number << 1 ^ number >> 63) as u64);
}

#[inline]
pub(crate) fn take_zigzag(bytes: &mut &[u8]) -> Option<i64> {
    take_varint(bytes).map(unzigzag)
}

#[inline]
pub(crate) fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}
