//! Prints rows as they come: as an aligned table, or each as a line of JSON.

use anyhow::Result;
use rillway_record::{Object, Value, json, time};
use rillway_schema::{Column, Type};
use rillway_sql::shell::Listing;
use unicode_width::UnicodeWidthStr;

use crate::cli::escape::printable;
use crate::cli::output;

/// Rows wait until there are so many, or until the input pauses, so that their columns can be measured.
const BLOCK_ROWS: usize = 1000;

pub struct Rows<'a> {
    columns: &'a [Column],
    as_json: bool,
    table: Table,
    pub count: u64,
}

#[derive(Default)]
struct Table {
    /// The lines that are yet to be printed, of which the first is the header at first.
    waiting: Vec<Vec<String>>,
    /// They only grow.
    widths: Vec<usize>,
}

impl Table {
    fn flush(&mut self) -> Result<()> {
        let lines = Vec::from_iter(
            self.waiting.drain(..).map(|cells| Vec::from_iter(cells.iter().map(|cell| printable(cell)))),
        );
        for cells in &lines {
            self.widths.resize(self.widths.len().max(cells.len()), 0);
            // A line with fewer cells is a remark.
            if cells.len() == self.widths.len() {
                self.widths.iter_mut().zip(cells).for_each(|(width, cell)| *width = cell.width().max(*width));
            }
        }
        let padded =
            |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width()) + 2));
        lines.iter().try_for_each(|cells| {
            output::line(String::from_iter(cells.iter().zip(&self.widths).map(padded)).trim_end())
        })
    }
}

pub fn print_listing(Listing { header, rows }: Listing, as_json: bool) -> Result<()> {
    if as_json {
        let object = |row: Vec<String>| {
            Value::from(Object::from_iter(header.iter().map(String::as_str).zip(row.into_iter().map(Value::from))))
        };
        return rows.into_iter().try_for_each(|row| output::line(json::to_string(&object(row))?));
    }
    Table { waiting: [vec![header], rows].concat(), ..Table::default() }.flush()
}

fn cell(value: &Value, of: &Type) -> String {
    match (of, value) {
        (Type::Timestamp, Value::Int(millis)) => time::format_timestamp(*millis),
        (Type::Date, Value::Int(days)) => time::format_date(*days as i32),
        (Type::Time, Value::Int(millis)) => time::format_timestamp(*millis).replace("1970-01-01T", "").replace('Z', ""),
        _ => value.to_string(),
    }
}

impl<'a> Rows<'a> {
    pub fn new(columns: &'a [Column], as_json: bool) -> Self {
        let header = Vec::from_iter((!as_json).then(|| columns.iter().map(|column| column.name.clone()).collect()));
        Self { columns, as_json, table: Table { waiting: header, ..Table::default() }, count: 0 }
    }

    /// A null value says that the row with this key is deleted.
    pub fn add(&mut self, key: &Value, value: &Value) -> Result<()> {
        self.count += 1;
        let cells = match value {
            Value::Null if self.as_json => {
                return output::line(format_args!(r#"{{"deleted":{}}}"#, json::to_string(key)?));
            }
            _ if self.as_json => return output::line(json::to_string(value)?),
            Value::Object(row) => {
                self.columns.iter().map(|it| Ok(cell(&*row.get(&it.name)?, &it.of))).collect::<Result<_>>()?
            }
            _ => vec![format!("({key} is deleted)")],
        };
        self.table.waiting.push(cells);
        if self.table.waiting.len() < BLOCK_ROWS { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.table.flush()
    }
}
