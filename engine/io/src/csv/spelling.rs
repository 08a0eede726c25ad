//! How a file that comes with no options spells its numbers and dates.
//!
//! A spelling is taken only if the first rows leave no doubt of it. Inference then holds every
//! value to it, so a column that breaks it further down stays a string.

use tributary_plan::{DataType, Result, Settings};

use crate::files::DataFile;
use crate::text::{Shape, ValueFormat};
use crate::{OptionReader, Options};

/// A value of an option, and a character that a column must hold somewhere to be a sign of it.
type Spelling = (&'static str, u8);

/// Without a fraction, grouped digits may as well be a telephone number or an IP address.
const DECIMAL_COMMA: Spelling = ("de-DE", b',');
const LOCALES: [Spelling; 2] = [DECIMAL_COMMA, ("en-US", b'.')];
const DATE_FORMATS: [Spelling; 8] = [
    ("d.M.yyyy", b'.'),
    ("d/M/yyyy", b'/'),
    ("M/d/yyyy", b'/'),
    ("yyyy/M/d", b'/'),
    ("d-M-yyyy", b'-'),
    ("M-d-yyyy", b'-'),
    ("d-MMM-yyyy", b'-'),
    ("d MMM yyyy", b' '),
];

/// What spreadsheets call a row of totals.
const TOTALS: [&str; 6] = ["total", "totals", "grand total", "sum", "summe", "gesamt"];

pub(super) type Row = Vec<Vec<u8>>;

/// The first rows of a file.
pub(super) struct Sample<'a> {
    file: &'a DataFile,
    header: Row,
    rows: Vec<Row>,
    /// What the columns are in the usual spellings.
    types: Vec<DataType>,
    settings: &'a Settings,
}

/// What a spelling makes of the sample.
struct Reading {
    spelling: Spelling,
    /// The string columns that it gives a type, and that are a sign of it.
    explained: Vec<usize>,
    /// It changes some other column too.
    has_side_effects: bool,
}

impl<'a> Sample<'a> {
    pub fn new(
        file: &'a DataFile,
        header: Row,
        mut rows: Vec<Row>,
        settings: &'a Settings,
    ) -> Self {
        rows.retain(|row| row.len() == header.len());
        let mut sample = Self {
            file,
            header,
            rows,
            types: Vec::new(),
            settings,
        };
        let usual = ValueFormat::plain(settings);
        let types = (0..sample.header.len()).map(|at| sample.shape(at, &usual).data_type());
        sample.types = types.collect();
        sample
    }

    pub fn guess_spellings(&self, separator: u8, options: &mut Options) -> Result<()> {
        for (option, spellings) in [("locale", &LOCALES[..]), ("dateFormat", &DATE_FORMATS)] {
            let readings = self.readings(option, spellings)?;
            let Some(best) = readings.iter().max_by_key(|it| it.explained.len()) else {
                continue;
            };
            // Spreadsheets that write a decimal comma write semicolons. Elsewhere `3,4` may be a list.
            let is_unsure = best.spelling == DECIMAL_COMMA
                && (separator != b';' || self.may_group_thousands(&best.explained)?);
            let mut others = readings.iter().filter(|it| it.spelling != best.spelling);
            if others.all(|it| best.outdoes(it)) && !best.has_side_effects && !is_unsure {
                options.set(option, best.spelling.0);
                continue;
            }
            let (file, name) = (self.file, &self.header[best.explained[0]]);
            let values = Vec::from_iter(readings.iter().map(|it| it.spelling.0)).join(" or ");
            log::warn!(
                "{file}: `{}` is read as STRING, since its spelling is in doubt; \
                 a view or a job can set `{option}` to {values}",
                String::from_utf8_lossy(name)
            );
        }
        Ok(())
    }

    /// Rows that may or may not be data are read as Spark reads them.
    pub fn warn_of_doubtful_rows(&self, options: &Options) -> Result<()> {
        let (file, format) = (self.file, self.format(options)?);
        if self.header.len() > 1 && self.rows.iter().any(|row| row.iter().all(Vec::is_empty)) {
            log::warn!(
                "{file} has rows of nothing but separators, which are read as rows of nulls"
            );
        }
        let is_typed = |shape: &Shape| shape.data_type() != DataType::String;
        let columns = self.header.iter().enumerate();
        let columns = columns.map(|(at, name)| (self.shape(at, &format), name));
        let mut typed = columns.filter(|(shape, _)| is_typed(shape)).peekable();
        let name_fits = |(mut shape, name): (Shape, &Vec<u8>)| {
            shape.observe(name, &format);
            is_typed(&shape)
        };
        if typed.peek().is_some() && typed.all(name_fits) {
            log::warn!(
                "{file}: the first line looks like data, but is read as the header; \
                 a view or a job can set `header` to false"
            );
        }
        if self.has_second_header(&format) {
            log::warn!(
                "{file}: the line below the header looks like more of it, such as units, \
                 but is read as a row, so the numbers below it are strings"
            );
        }
        Ok(())
    }

    /// Whether the first row has text, and nothing else, above the numbers and dates.
    fn has_second_header(&self, format: &ValueFormat) -> bool {
        let [first, below @ ..] = &self.rows[..] else {
            return false;
        };
        let is_typed = |rows, at| shape(rows, at, format).data_type() != DataType::String;
        let filled = (0..first.len()).filter(|&at| !first[at].is_empty());
        let mut typed = filled.filter(|&at| is_typed(below, at)).peekable();
        below.len() > 1 && typed.peek().is_some() && typed.all(|at| !is_typed(&self.rows, at))
    }

    /// For the file's last row, if it alone has a label such as `Total`.
    pub fn warn_of_totals(&self, last: &Row) {
        let is_label = |cell: &Vec<u8>| {
            let cell = cell.strip_suffix(b":").unwrap_or(cell).trim_ascii();
            TOTALS
                .iter()
                .any(|it| it.as_bytes().eq_ignore_ascii_case(cell))
        };
        let mut others = self.rows.iter().filter(|row| *row != last);
        if last.len() > 1
            && last.iter().any(is_label)
            && !others.any(|row| row.iter().any(is_label))
        {
            let file = self.file;
            log::warn!("{file}: the last line looks like totals, but is read as a row");
        }
    }

    /// Whether all these columns are also numbers if `1,234` is above a thousand.
    fn may_group_thousands(&self, columns: &[usize]) -> Result<bool> {
        let format = self.format(&Options::from_iter([("locale", "en-US")]))?;
        Ok(columns.iter().all(|&at| !self.shape(at, &format).is_text()))
    }

    /// Those that explain any column.
    fn readings(&self, option: &str, spellings: &[Spelling]) -> Result<Vec<Reading>> {
        let mut readings = Vec::new();
        for &spelling @ (value, sign) in spellings {
            let format = self.format(&Options::from_iter([(option, value)]))?;
            let is_changed = |&at: &usize| self.shape(at, &format).data_type() != self.types[at];
            let is_explained = |at: &usize| {
                self.types[*at] == DataType::String
                    && is_changed(at)
                    && self.rows.iter().any(|row| row[*at].contains(&sign))
            };
            let (explained, others): (Vec<_>, Vec<_>) =
                (0..self.types.len()).partition(is_explained);
            if !explained.is_empty() {
                let has_side_effects = others.iter().any(is_changed);
                readings.push(Reading {
                    spelling,
                    explained,
                    has_side_effects,
                });
            }
        }
        Ok(readings)
    }

    fn format(&self, options: &Options) -> Result<ValueFormat> {
        ValueFormat::read(&mut OptionReader::new(options), self.settings)
    }

    fn shape(&self, column: usize, format: &ValueFormat) -> Shape {
        shape(&self.rows, column, format)
    }
}

fn shape(rows: &[Row], column: usize, format: &ValueFormat) -> Shape {
    let mut shape = Shape::default();
    let mut values = rows
        .iter()
        .map(|row| &row[column])
        .filter(|it| !it.is_empty());
    while let Some(value) = values.next().filter(|_| !shape.is_text()) {
        shape.observe(value, format);
    }
    shape
}

impl Reading {
    fn outdoes(&self, other: &Self) -> bool {
        self.explained.len() > other.explained.len()
            && other.explained.iter().all(|it| self.explained.contains(it))
    }
}
