//! Rows as a table for people to read.

use comfy_table::{CellAlignment, Table, presets};
use tributary_lineage::printable;
use tributary_plan::text::format_value;
use tributary_plan::{Field, Settings, Value};

/// Draws the rows as a table, and cuts each cell to at most `width` characters.
pub(crate) fn render_within(
    schema: &[Field],
    rows: &[Vec<Value>],
    settings: &Settings,
    width: usize,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::ASCII_FULL_CONDENSED);
    table.set_header(schema.iter().map(|field| cell(&field.name)));
    for row in rows {
        let cells = row.iter().zip(schema).map(|(value, field)| {
            let mut text = format_value(value, &field.data_type, &settings.time_zone);
            if text.chars().nth(width).is_some() {
                text = text
                    .chars()
                    .take(width.saturating_sub(3))
                    .chain(['.'; 3])
                    .collect();
            }
            cell(&text)
        });
        table.add_row(cells);
    }
    for (column, field) in table.column_iter_mut().zip(schema) {
        if field.data_type.is_numeric() {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    format!("{table}\n")
}

/// Escapes control characters. A line feed is kept, since it only makes a cell taller, but a tab
/// would break the table's columns.
fn cell(text: &str) -> String {
    printable(text).replace('\t', "\\t")
}
