//! `show`, `tail` and a notebook's HTML, each of which is a relation that holds its own result.

use std::collections::VecDeque;

use tributary::plan::text::format_value;
use tributary::plan::{Batch, Flow, Settings};
use tributary::{DataFrame, DataType, Error, Field, Output, Result, Value};
use tributary_connect_proto::common::EncodedRelation;
use tributary_connect_proto::relations::ShowString;
use unicode_width::UnicodeWidthChar;

use super::Planner;
use super::build::frame_of_rows;
use crate::server::limits::{MAX_MESSAGE_BYTES, exceeded};

/// The first rows of a frame as text.
struct Table {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
    /// Whether the frame has more rows.
    is_cut: bool,
}

impl Planner<'_> {
    pub(super) fn show(&mut self, it: &ShowString) -> Result<DataFrame> {
        let table = self.first_rows(it)?;
        let mut text = if it.vertical {
            table.as_records()
        } else {
            table.as_grid(it.truncate > 0)
        };
        if it.vertical && table.rows.is_empty() {
            text += "(0 rows)";
        } else {
            text += &table.footer();
        }
        self.one_string("show_string", &text)
    }

    pub(super) fn show_as_html(&mut self, it: &ShowString) -> Result<DataFrame> {
        let table = self.first_rows(it)?;
        let row = |cells: &[String], tag: &str| {
            let escape = |it: &str| {
                it.replace('&', "&amp;")
                    .replace('<', "&lt;")
                    .replace('>', "&gt;")
                    .replace('"', "&quot;")
            };
            format!(
                "<tr>{}</tr>\n",
                String::from_iter(
                    cells
                        .iter()
                        .map(|it| format!("<{tag}>{}</{tag}>", escape(it)))
                )
            )
        };
        let rows = String::from_iter(table.rows.iter().map(|it| row(it, "td")));
        let footer = if table.is_cut {
            table.footer() + "\n"
        } else {
            String::new()
        };
        let html = format!(
            "<table border='1'>\n{}{rows}</table>\n{footer}",
            row(&table.header, "th")
        );
        self.one_string("html_string", &html)
    }

    fn one_string(&self, name: &str, text: &str) -> Result<DataFrame> {
        frame_of_rows(
            &self.session,
            [Field::new(name, DataType::String)].into(),
            &[vec![text.into()]],
        )
    }

    fn first_rows(&mut self, it: &ShowString) -> Result<Table> {
        let (wanted, width) = (
            it.num_rows.max(0) as usize,
            usize::try_from(it.truncate).ok().filter(|it| *it > 0),
        );
        let input = self.frame(&it.input)?;
        let (frame, settings) = (input.limit(wanted + 1)?, self.session.settings());
        let (schema, mut rows) = (frame.schema(), Vec::new());
        // Each cell is padded to the width of the widest in its column.
        let mut widths = vec![0; schema.len()];
        let add = |batch: Batch| {
            for row in 0..batch.rows {
                let values = batch.row(row, &schema).into_iter().zip(&*schema);
                let cells = values.map(|(value, field)| {
                    cut(
                        escaped(&text_of(&value, &field.data_type, &settings)),
                        width,
                    )
                });
                let cells = Vec::from_iter(cells);
                widths
                    .iter_mut()
                    .zip(&cells)
                    .for_each(|(width, cell)| *width = (cell.len() + 1).max(*width));
                rows.push(cells);
                if rows.len() * widths.iter().sum::<usize>().max(1) > MAX_MESSAGE_BYTES {
                    return Err(exceeded(
                        "the size in bytes of the table to show",
                        MAX_MESSAGE_BYTES,
                    ));
                }
            }
            Ok(Flow::Continue)
        };
        self.run(&input, || Ok(Output::to_rows(&frame, add)))?;
        let is_cut = rows.len() > wanted;
        rows.truncate(wanted);
        Ok(Table {
            header: schema.iter().map(|it| escaped(&it.name)).collect(),
            rows,
            is_cut,
        })
    }

    pub(super) fn tail(&mut self, input: &EncodedRelation, wanted: usize) -> Result<DataFrame> {
        let frame = self.frame(input)?;
        let most_bytes = self.session.settings().memory.max_value_bytes();
        let (mut last, mut rows, mut bytes) = (VecDeque::<Batch>::new(), 0, 0);
        let add = |batch: Batch| {
            (rows, bytes) = (rows + batch.rows, bytes + batch.expanded_bytes());
            last.push_back(batch);
            while let Some(first) = last.pop_front_if(|first| rows - first.rows >= wanted) {
                (rows, bytes) = (rows - first.rows, bytes - first.expanded_bytes());
            }
            match last.len() > 2 && bytes > most_bytes {
                true => Err(Error::new(
                    tributary::plan::OUT_OF_MEMORY,
                    "the rows of `tail` take too much of the memory limit",
                )),
                false => Ok(Flow::Continue),
            }
        };
        self.run(&frame, || Ok(Output::to_rows(&frame, add)))?;
        self.session
            .from_batches(frame.schema(), last.into())?
            .offset(rows.saturating_sub(wanted))
    }
}

/// As a cast to a string gives it, but with `NULL` in capitals and bytes in hexadecimal at any depth.
fn text_of(value: &Value, data_type: &DataType, settings: &Settings) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match (value, data_type) {
        (Value::Binary(bytes), DataType::Binary) => {
            format!(
                "[{}]",
                Vec::from_iter(bytes.iter().map(|it| format!("{it:02X}"))).join(" ")
            )
        }
        (Value::List(items), DataType::Array(element)) => {
            format!(
                "[{}]",
                joined(
                    items
                        .iter()
                        .map(|it| text_of(it, element, settings))
                        .collect()
                )
            )
        }
        (Value::List(entries), DataType::Map(key, value)) => {
            let entry = |entry: &Value| match entry {
                Value::Struct(pair) => format!(
                    "{} -> {}",
                    text_of(&pair[0], key, settings),
                    text_of(&pair[1], value, settings)
                ),
                _ => "NULL".into(),
            };
            format!("{{{}}}", joined(entries.iter().map(entry).collect()))
        }
        (Value::Struct(values), DataType::Struct(fields)) => {
            let members = values
                .iter()
                .zip(&**fields)
                .map(|(it, field)| text_of(it, &field.data_type, settings));
            format!("{{{}}}", joined(members.collect()))
        }
        _ => format_value(value, data_type, &settings.time_zone),
    }
}

/// Escapes the control characters that Spark does, and the one that begins a terminal's commands.
fn escaped(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' => escaped += "\\n",
            '\r' => escaped += "\\r",
            '\t' => escaped += "\\t",
            '\u{c}' => escaped += "\\f",
            '\u{8}' => escaped += "\\b",
            '\u{b}' => escaped += "\\v",
            '\u{7}' => escaped += "\\a",
            '\u{1b}' | '\u{9b}' => escaped.extend(character.escape_unicode()),
            _ => escaped.push(character),
        }
    }
    escaped
}

fn cut(text: String, width: Option<usize>) -> String {
    match width {
        Some(width) if text.chars().nth(width).is_none() => text,
        Some(width @ ..4) => text.chars().take(width).collect(),
        Some(width) => text.chars().take(width - 3).chain("...".chars()).collect(),
        None => text,
    }
}

/// The columns of a terminal that the text takes, where a Chinese character takes two.
fn width(text: &str) -> usize {
    text.chars().map(|it| it.width().unwrap_or(1).max(1)).sum()
}

fn padding(text: &str, to: usize) -> String {
    " ".repeat(to.saturating_sub(width(text)))
}

impl Table {
    const MIN_WIDTH: usize = 3;

    fn as_grid(&self, is_right_aligned: bool) -> String {
        let all = || [&self.header].into_iter().chain(&self.rows);
        let widest = |column: usize| {
            all()
                .map(|row| width(&row[column]))
                .fold(Self::MIN_WIDTH, usize::max)
        };
        let widths = Vec::from_iter((0..self.header.len()).map(widest));
        let rule = format!(
            "+{}+\n",
            Vec::from_iter(widths.iter().map(|it| "-".repeat(*it))).join("+")
        );
        let line = |row: &Vec<String>| {
            let cells = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| match is_right_aligned {
                    true => padding(cell, *width) + cell,
                    false => cell.clone() + &padding(cell, *width),
                });
            format!("|{}|\n", Vec::from_iter(cells).join("|"))
        };
        let rows = String::from_iter(self.rows.iter().map(line));
        format!("{rule}{}{rule}{rows}{rule}", line(&self.header))
    }

    fn as_records(&self) -> String {
        let widest = |cells: &mut dyn Iterator<Item = &String>| {
            cells.map(|it| width(it)).fold(Self::MIN_WIDTH, usize::max)
        };
        let (names, values) = (
            widest(&mut self.header.iter()),
            widest(&mut self.rows.iter().flatten()),
        );
        let mut text = String::new();
        for (number, row) in self.rows.iter().enumerate() {
            let title = format!("-RECORD {number}");
            text += &format!(
                "{title}{}\n",
                "-".repeat((names + values + 5).saturating_sub(title.len()))
            );
            for (name, value) in self.header.iter().zip(row) {
                text += &format!(
                    " {name}{} | {value}{} \n",
                    padding(name, names),
                    padding(value, values)
                );
            }
        }
        text
    }

    fn footer(&self) -> String {
        match (self.is_cut, self.rows.len()) {
            (false, _) => String::new(),
            (true, 1) => "only showing top 1 row".into(),
            (true, rows) => format!("only showing top {rows} rows"),
        }
    }
}
