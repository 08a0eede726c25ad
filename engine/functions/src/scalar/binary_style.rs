//! Binary values as text, in the styles of `spark.sql.binaryOutputStyle`.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use tributary_plan::Settings;

#[derive(Clone, Copy)]
pub(super) enum BinaryStyle {
    /// `[4A 6F]`
    HexDiscrete,
    /// `4A6F`
    Hex,
    /// `[74, 111]`
    Basic,
    Base64,
    Utf8,
}

impl BinaryStyle {
    pub fn of(settings: &Settings) -> Self {
        let name = settings.given.get("spark.sql.binaryOutputStyle");
        match name.unwrap_or_default().to_uppercase().as_str() {
            "UTF-8" => Self::Utf8,
            "BASIC" => Self::Basic,
            "BASE64" => Self::Base64,
            "HEX" => Self::Hex,
            _ => Self::HexDiscrete,
        }
    }

    pub fn text(self, bytes: &[u8]) -> String {
        match self {
            Self::HexDiscrete => {
                let pairs = Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02X}")));
                format!("[{}]", pairs.join(" "))
            }
            Self::Hex => const_hex::encode_upper(bytes),
            Self::Basic => format!("{:?}", Vec::from_iter(bytes.iter().map(|it| *it as i8))),
            Self::Base64 => BASE64_STANDARD_NO_PAD.encode(bytes),
            Self::Utf8 => String::from_utf8_lossy(bytes).into_owned(),
        }
    }

    pub fn parse(self, text: &str) -> Option<Vec<u8>> {
        let items = |separator| {
            let inside = text.trim_start_matches('[').trim_end_matches(']');
            inside.split_terminator(separator).map(str::trim)
        };
        match self {
            Self::HexDiscrete => items(' ')
                .map(|it| u8::from_str_radix(it, 16).ok())
                .collect(),
            Self::Hex => const_hex::decode(text).ok(),
            Self::Basic => items(',')
                .map(|it| it.parse().ok().map(i8::cast_unsigned))
                .collect(),
            Self::Base64 => BASE64_STANDARD_NO_PAD
                .decode(text.trim_end_matches('='))
                .ok(),
            Self::Utf8 => Some(text.into()),
        }
    }
}
