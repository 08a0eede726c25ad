//! Downloads a schema's text.

use std::time::Duration;

use tributary::Error;
use tributary::lineage::{Redactor, http_client};

const TIMEOUT: Duration = Duration::from_secs(30);

/// The error for a schema that cannot be read. The cause is redacted too, since it may repeat a URL
/// with its password.
pub(crate) fn cannot_read(place: &str, why: impl std::fmt::Display) -> Error {
    let [place, why] = [place, &why.to_string()].map(|text| Redactor::default().redact(text));
    Error::plain(format!("cannot read the schema at {place}: {why}"))
}

pub(crate) fn download(url: &str) -> Result<String, ureq::Error> {
    let request = http_client(url).get(url).config();
    let mut response = request.timeout_global(Some(TIMEOUT)).build().call()?;
    response.body_mut().read_to_string()
}
