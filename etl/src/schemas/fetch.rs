//! Getting a schema's text.

use std::time::Duration;

use tributary::lineage::{Redactor, http_client};
use tributary::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(30);

/// The text at a path, or at a `file:`, `http:` or `https:` URL.
pub(crate) fn fetch(place: &str) -> Result<String> {
    let text = if place.starts_with("http://") || place.starts_with("https://") {
        download(place).map_err(|error| cannot_read(place, error))?
    } else {
        let path = place
            .strip_prefix("file://")
            .or(place.strip_prefix("file:"));
        std::fs::read_to_string(path.unwrap_or(place)).map_err(|error| cannot_read(place, error))?
    };
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The cause may repeat the URL.
pub(super) fn cannot_read(place: &str, why: impl std::fmt::Display) -> Error {
    let [place, why] = [place, &why.to_string()].map(|text| Redactor::default().redact(text));
    Error::plain(format!("cannot read the schema at {place}: {why}"))
}

pub(super) fn download(url: &str) -> Result<String, ureq::Error> {
    let request = http_client(url).get(url).config();
    let mut response = request.timeout_global(Some(TIMEOUT)).build().call()?;
    response.body_mut().read_to_string()
}
