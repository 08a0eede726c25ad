//! The format `mock`, whose options describe random rows.

use tributary::{Error, Result};

use super::Loader;
use super::file::Options;
use crate::Mock;
use crate::load::comma_list;

const DEFAULT_ROWS: usize = 20;

impl Loader<'_> {
    /// Gives `None` for any other format.
    pub(super) fn mock(&self, format: &str, options: &Option<Options>) -> Result<Option<Mock>> {
        if !format.eq_ignore_ascii_case("mock") {
            return Ok(None);
        }
        self.check_options(options, &["numRows", "fakers", "locale", "seed"])?;
        let locale = self.optional(&self.option(options, "locale"))?;
        if locale.is_some_and(|it| !it.to_lowercase().starts_with("en")) {
            log::warn!("`locale` is not used: mock values are in English");
        }
        let mut fakers = Vec::new();
        if let Some(written) = self.option(options, "fakers") {
            for item in comma_list(&self.text(&written)?.replace(';', ",")) {
                let malformed = || {
                    Error::plain("a faker is written `column:Class.method`")
                        .at(&self.origin(&written))
                };
                let (column, faker) = item.split_once(':').ok_or_else(malformed)?;
                fakers.push((column.trim().to_owned(), faker.trim().to_owned()));
            }
        }
        Ok(Some(Mock {
            rows: self
                .number(&self.option(options, "numRows"))?
                .unwrap_or(DEFAULT_ROWS),
            seed: self.number(&self.option(options, "seed"))?,
            fakers,
        }))
    }
}
