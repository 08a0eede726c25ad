//! The end of a file, which has its types and stripes, and the end of a stripe, which has its streams.

use std::io::Read;
use std::ops::Range;

use jiff::tz::TimeZone;
use tributary_plan::text::parse_time_zone;
use tributary_plan::{DataType, Error, Field, HashMap, MAX_DECIMAL_PRECISION, Result};

use super::damaged;
use super::protobuf::Message;
use crate::files::OpenFile;
use crate::spark;

const DEEPEST_NESTING: usize = 100;
/// A chunk's header has 23 bits for its length.
const LARGEST_CHUNK: usize = 1 << 23;

#[derive(Clone, Copy)]
pub(super) struct Codec {
    kind: u64,
    chunk_bytes: usize,
}

impl Codec {
    pub fn decompress(self, stored: Vec<u8>) -> Option<Vec<u8>> {
        if self.kind == 0 {
            return Some(stored);
        }
        let (mut input, mut out) = (&stored[..], Vec::new());
        while let Some((&[low, middle, high], rest)) = input.split_first_chunk() {
            let header = u32::from_le_bytes([low, middle, high, 0]) as usize;
            let (chunk, start);
            ((chunk, input), start) = (rest.split_at_checked(header >> 1)?, out.len());
            out.resize(start + self.chunk_bytes, 0);
            let mut room = &mut out[start..];
            let len = match self.kind {
                _ if header & 1 == 1 => (&*chunk)
                    .read(room)
                    .ok()
                    .filter(|&len| len == chunk.len())?,
                1 => std::io::copy(&mut flate2::bufread::DeflateDecoder::new(chunk), &mut room)
                    .ok()? as usize,
                2 => snap::raw::Decoder::new().decompress(chunk, room).ok()?,
                4 => lz4_flex::block::decompress_into(chunk, room).ok()?,
                _ => zstd::bulk::decompress_to_buffer(chunk, room).ok()?,
            };
            out.truncate(start + len);
        }
        input.is_empty().then_some(out)
    }

    fn read(self, file: &OpenFile, range: Range<u64>) -> Result<Vec<u8>> {
        self.decompress(file.read(range)?)
            .ok_or_else(|| damaged("a footer cannot be decompressed"))
    }
}

/// A column, at any depth. Columns are numbered depth first.
pub(super) struct Column {
    pub number: u64,
    pub data_type: DataType,
    /// A timestamp that is stored as a time on its writer's clock.
    pub is_local_time: bool,
    pub children: Vec<Column>,
}

pub(super) struct StripePlace {
    start: u64,
    footer: Range<u64>,
    pub rows: usize,
}

pub(super) struct Footer {
    pub codec: Codec,
    pub fields: Vec<Field>,
    pub columns: Vec<Column>,
    pub stripes: Vec<StripePlace>,
    /// Its old dates count in the Julian calendar.
    pub is_hybrid: bool,
}

impl Footer {
    pub fn read(file: &OpenFile) -> Result<Self> {
        let unreadable = || {
            Error::new(
                "FAILED_READ_FILE",
                "it is cut short, or is not ORC: it does not end in a footer",
            )
        };
        let last = file.bytes - 1;
        let end = last
            .checked_sub(file.read(last..file.bytes)?[0].into())
            .ok_or_else(unreadable)?;
        let postscript = file.read(end..last)?;
        let postscript = Message::parse(&postscript)
            .filter(|it| it.texts(8000).eq(["ORC"]))
            .ok_or_else(unreadable)?;
        let codec = Codec {
            kind: postscript.number(2),
            chunk_bytes: (postscript.number(3) as usize).min(LARGEST_CHUNK),
        };
        if !matches!(codec.kind, 0..=2 | 4 | 5) {
            return Err(Error::unsupported("ORC compressed with LZO or Brotli"));
        }
        let footer = codec.read(
            file,
            end.checked_sub(postscript.number(1))
                .ok_or_else(unreadable)?..end,
        )?;
        let footer = Message::parse(&footer).ok_or_else(unreadable)?;
        if footer.texts(10).next().is_some() {
            return Err(Error::unsupported("encrypted ORC"));
        }
        let types = footer.messages(4).ok_or_else(unreadable)?;
        let root = describe(&types, &mut 0, 0)?;
        let DataType::Struct(fields) = root.data_type else {
            return Err(Error::unsupported(
                "an ORC file of values that are not structs",
            ));
        };
        let place = |stripe: &Message| {
            let start = stripe.number(1);
            let footer = start
                .saturating_add(stripe.number(2))
                .saturating_add(stripe.number(3));
            StripePlace {
                start,
                footer: footer..footer.saturating_add(stripe.number(4)),
                rows: stripe.number(5) as usize,
            }
        };
        let (is_from_java, calendar) = (footer.number(9) == 0, footer.number(11));
        Ok(Self {
            codec,
            fields: fields.to_vec(),
            columns: root.children,
            stripes: footer
                .messages(3)
                .ok_or_else(unreadable)?
                .iter()
                .map(place)
                .collect(),
            is_hybrid: calendar == 1 || calendar == 0 && is_from_java,
        })
    }
}

/// The column with the number `next`, which moves past it and its children.
fn describe(types: &[Message], next: &mut usize, depth: usize) -> Result<Column> {
    let number = *next;
    let stored = types.get(number).filter(|_| depth < DEEPEST_NESTING);
    let stored = stored.ok_or_else(|| damaged("a type is missing, or nested too deep"))?;
    *next += 1;
    let children = stored
        .numbers(2)
        .into_iter()
        .map(|_| describe(types, next, depth + 1));
    let children: Vec<Column> = children.collect::<Result<_>>()?;
    let inner: Vec<DataType> = children
        .iter()
        .map(|child| child.data_type.clone())
        .collect();
    let (kind, precision, scale) = (stored.number(1), stored.number(5), stored.number(6));
    let plain = match (kind, &inner[..]) {
        (0, []) => DataType::Boolean,
        (1, []) => DataType::TinyInt,
        (2, []) => DataType::SmallInt,
        (3, []) => DataType::Int,
        (4, []) => DataType::BigInt,
        (5, []) => DataType::Float,
        (6, []) => DataType::Double,
        (7 | 16 | 17, []) => DataType::String,
        (8, []) => DataType::Binary,
        (9 | 18, []) => DataType::Timestamp,
        (10, [item]) => DataType::array(item.clone()),
        (11, [key, value]) => DataType::map(key.clone(), value.clone()),
        (12, _) if stored.texts(3).count() == inner.len() => DataType::Struct(
            stored
                .texts(3)
                .zip(inner)
                .map(|(name, it)| Field::new(name, it))
                .collect(),
        ),
        // Hive 0.11 gave decimals no precision.
        (14, []) if precision == 0 => DataType::decimal(MAX_DECIMAL_PRECISION, 10),
        (14, []) if scale <= precision && precision <= MAX_DECIMAL_PRECISION.into() => {
            DataType::decimal(precision as u8, scale as u8)
        }
        (15, []) => DataType::Date,
        (13, _) => return Err(Error::unsupported("ORC's union type")),
        _ => {
            return Err(Error::unsupported(format!(
                "ORC's type number {kind}, in this form,"
            )));
        }
    };
    let attributes = stored.messages(7).unwrap_or_default();
    let sparks = attributes
        .iter()
        .find(|it| it.texts(1).eq([spark::TYPE_ATTRIBUTE]));
    let sparks = sparks.and_then(|it| spark::named_type(it.texts(2).next()?, &plain));
    Ok(Column {
        number: number as u64,
        data_type: sparks.unwrap_or(plain),
        is_local_time: kind == 9,
        children,
    })
}

pub(super) struct Stripe {
    /// By column and kind.
    pub streams: HashMap<(u64, u64), Range<u64>>,
    /// For each column, its encoding and the size of its dictionary.
    pub encodings: Vec<(u64, usize)>,
    pub writer_zone: Option<TimeZone>,
}

impl Stripe {
    pub fn read(file: &OpenFile, codec: Codec, place: &StripePlace) -> Result<Self> {
        let unreadable = || damaged("a stripe's footer cannot be read");
        let footer = codec.read(file, place.footer.clone())?;
        let footer = Message::parse(&footer).ok_or_else(unreadable)?;
        let (mut streams, mut start) = (HashMap::default(), place.start);
        for stream in footer.messages(1).ok_or_else(unreadable)? {
            let end = start.saturating_add(stream.number(3));
            streams.insert((stream.number(2), stream.number(1)), start..end);
            start = end;
        }
        let encodings = footer.messages(2).ok_or_else(unreadable)?;
        let zone = footer.texts(3).find(|name| !name.is_empty());
        Ok(Self {
            streams,
            encodings: encodings
                .iter()
                .map(|it| (it.number(1), it.number(2) as usize))
                .collect(),
            writer_zone: zone.map(parse_time_zone).transpose()?,
        })
    }
}
