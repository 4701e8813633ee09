//! Decides what each column holds, and reads its cells.

use anyhow::{Result, bail};
use rillway_record::{Value, key};

use super::rows::{Row, trim};
use super::{date, number};
use crate::files::options::{ColumnType, DateOrder, Decimal};
use crate::files::{Options, quote};

/// What stands for no value, except in a column of text.
const MISSING: [&str; 9] = ["", "NA", "N/A", "#N/A", "NULL", "NaN", "None", "\\N", "-"];

/// A column stops being tried as dates once its other cells lead by this many.
const DATE_TOLERANCE: usize = 20;

const TIME_WORDS: [&str; 8] = ["date", "day", "time", "datetime", "timestamp", "at", "created", "updated"];
/// From 1982 to 2064, in a spreadsheet's count of days.
const RECENT_SERIALS: std::ops::Range<f64> = 30_000.0..60_000.0;

pub struct Column {
    pub name: String,
    pub index: usize,
    /// Unknown while no cell has held a value.
    holds: Option<ColumnType>,
    /// The conventions that the cells so far allow. While there are two, they must agree.
    decimals: Vec<Decimal>,
    orders: Vec<DateOrder>,
    /// `1.234` needs no further evidence. It does where semicolons hint at decimal commas.
    point_is_decimal: bool,
    /// The type is the user's, so `007` may be a number.
    declared: bool,
}

impl Column {
    /// Gives a note as well if a few cells keep a column of numbers from being read as numbers.
    pub fn guess(name: String, index: usize, sample: &[Row], options: &Options) -> (Self, Option<String>) {
        let cells = sample.iter().map(|row| (row.line, trim(row.cell(index))));
        let cells: Vec<_> = cells.filter(|(_, cell)| !is_missing(cell)).collect();
        let holds = options.types.iter().rfind(|(named, _)| *named == name).map(|(_, holds)| *holds);
        let mut column = Self {
            holds,
            declared: holds.is_some(),
            point_is_decimal: true,
            name,
            index,
            decimals: options.decimal.map_or(vec![Decimal::Point, Decimal::Comma], |decimal| vec![decimal]),
            orders: options.date_order.map_or(vec![DateOrder::Dmy, DateOrder::Mdy], |order| vec![order]),
        };
        let mut note = None;
        if column.holds.is_none() && !cells.is_empty() {
            column.holds = Some(type_of(&cells));
            note = column.why_text(&cells, &options.scope).or_else(|| column.serial_dates(&cells, &options.scope));
        }
        match column.holds {
            Some(ColumnType::Number | ColumnType::Integer) => {
                narrow(&mut column.decimals, &cells, number::parse_amount)
            }
            Some(ColumnType::Date) => narrow(&mut column.orders, &cells, date::parse),
            _ => {}
        }
        (column, note)
    }

    fn why_text(&self, cells: &[(u64, &str)], scope: &str) -> Option<String> {
        let name = &self.name;
        let others: Vec<_> = cells.iter().filter(|(_, cell)| !is_number(cell)).collect();
        let (line, cell) = others.first().map(|(line, cell)| (line, quote(cell)))?;
        let reason = if others.iter().all(|(_, cell)| is_number(&number::without_currency(cell))) {
            format!("line {line} has {cell}; --types {scope}{name}:number drops the currency signs")
        } else if others.len() * 2 < cells.len() && !others.iter().any(|(_, cell)| number::is_code(cell)) {
            format!("line {line} has {cell} among its numbers")
        } else {
            return None;
        };
        Some(format!("the column `{name}` is read as text, because {reason}"))
    }

    /// As timestamps, these would be the first minute of 1970.
    fn serial_dates(&self, cells: &[(u64, &str)], scope: &str) -> Option<String> {
        let name = &self.name;
        let names_a_time = name.to_lowercase().split(['_', ' ', '-']).any(|word| TIME_WORDS.contains(&word));
        let is_recent =
            |cell: &str| cell.replace(',', ".").parse().is_ok_and(|days: f64| RECENT_SERIALS.contains(&days));
        (names_a_time && cells.iter().all(|(_, cell)| is_recent(cell))).then(|| {
            format!("the column `{name}` is read as numbers; if they are a spreadsheet's dates, add --types {scope}{name}:date")
        })
    }

    /// Whether `cell` would pass for one of this column's values, if they are not just any text.
    pub fn resembles(&self, cell: &str) -> Option<bool> {
        match self.holds? {
            ColumnType::Number | ColumnType::Integer => Some(is_number(cell)),
            ColumnType::Date => Some(is_date(cell)),
            ColumnType::Text | ColumnType::Boolean => None,
        }
    }

    pub fn read(&mut self, row: &Row, scope: &str) -> Result<Value> {
        let written = row.cell(self.index);
        if self.holds == Some(ColumnType::Text) {
            return Ok(written.into());
        }
        let cell = trim(written);
        if is_missing(cell) {
            return Ok(Value::Null);
        }
        let holds = self.holds.unwrap_or_else(|| type_of(&[(row.line, cell)]));
        self.holds = Some(holds);
        let declared = |holds| format!("--types {scope}{}:{holds}", self.name);
        let misfit = |expected| {
            let (name, cell, as_text) = (&self.name, quote(cell), declared("text"));
            format!("the column `{name}` holds {expected}, and {cell} is not one; {as_text} reads it as text")
        };
        let parse_number = if self.declared { number::parse_amount } else { number::parse };
        Ok(match holds {
            ColumnType::Text => written.into(),
            ColumnType::Boolean => match cell.to_ascii_lowercase().as_str() {
                "true" | "yes" | "1" => true.into(),
                "false" | "no" | "0" => false.into(),
                _ => bail!(misfit("booleans")),
            },
            ColumnType::Number | ColumnType::Integer => match settle(&mut self.decimals, cell, parse_number) {
                _ if number::is_code(cell) && !self.declared => bail!(misfit("numbers")),
                Reading::Either(point, _)
                    if self.point_is_decimal && cell.contains('.') && holds == ColumnType::Number =>
                {
                    point
                }
                Reading::Either(point, comma) => bail!(
                    "{} in the column `{}` may be {point} or {comma}; say which with --decimal point or --decimal comma",
                    quote(cell),
                    self.name
                ),
                Reading::One(number) if holds == ColumnType::Integer => match key::canonical(number)? {
                    whole @ (Value::Int(_) | Value::BigInt(_)) => whole,
                    _ => bail!(misfit("integers")),
                },
                Reading::One(number) => number,
                Reading::None if is_number(cell) => bail!(misfit("numbers with the other decimal mark")),
                Reading::None => bail!(misfit("numbers")),
            },
            ColumnType::Date => match settle(&mut self.orders, cell, date::parse) {
                Reading::Either(day_first, month_first) => bail!(
                    "{} in the column `{}` may be {day_first} or {month_first}; say which with --date-order dmy or \
                     --date-order mdy, or keep it as it is with {}",
                    quote(cell),
                    self.name,
                    declared("text")
                ),
                Reading::One(date) => date,
                Reading::None if is_date(cell) => bail!(misfit("dates with day and month in the other order")),
                Reading::None
                    if self.declared
                        && let Some(date) = date::from_serial(cell) =>
                {
                    date
                }
                // Whatever uses it as a time will refuse that one record.
                Reading::None => written.into(),
            },
        })
    }
}

/// One file has one convention, so columns that show it settle those that do not.
pub fn share_conventions(columns: &mut [Column], separator: u8) {
    fn agreed<T: Copy + PartialEq>(all: impl Iterator<Item = Vec<T>>) -> Option<T> {
        let shown: Vec<T> = all.filter(|allowed| allowed.len() == 1).flatten().collect();
        shown.first().copied().filter(|first| shown.iter().all(|other| other == first))
    }
    let decimal = agreed(columns.iter().map(|column| column.decimals.clone()));
    let order = agreed(columns.iter().map(|column| column.orders.clone()));
    for column in columns {
        if let Some(decimal) = decimal.filter(|_| column.decimals.len() > 1) {
            column.decimals = vec![decimal];
        }
        if let Some(order) = order.filter(|_| column.orders.len() > 1) {
            column.orders = vec![order];
        }
        column.point_is_decimal = separator != b';';
    }
}

fn type_of(cells: &[(u64, &str)]) -> ColumnType {
    if cells.iter().all(|(_, cell)| is_number(cell)) {
        return ColumnType::Number;
    }
    let (mut dates, mut others) = (0, 0);
    for (_, cell) in cells {
        *if is_date(cell) { &mut dates } else { &mut others } += 1;
        if others > dates + DATE_TOLERANCE {
            break;
        }
    }
    if dates > others { ColumnType::Date } else { ColumnType::Text }
}

pub fn is_number(cell: &str) -> bool {
    !number::is_code(cell) && [Decimal::Point, Decimal::Comma].iter().any(|mark| number::parse(cell, *mark).is_some())
}

pub fn is_missing(cell: &str) -> bool {
    cell.len() <= 4 && MISSING.iter().any(|missing| missing.eq_ignore_ascii_case(cell))
}

fn is_date(cell: &str) -> bool {
    [DateOrder::Dmy, DateOrder::Mdy].iter().any(|order| date::parse(cell, *order).is_some())
}

enum Reading {
    None,
    One(Value),
    Either(Value, Value),
}

/// Reads a cell under each convention that is allowed, and drops one that the cell rules out.
fn settle<T: Copy>(allowed: &mut Vec<T>, cell: &str, parse: fn(&str, T) -> Option<Value>) -> Reading {
    let mut readings = allowed.iter().map(|convention| parse(cell, *convention));
    let (value, kept) = match (readings.next().flatten(), readings.next().flatten()) {
        (None, None) => return Reading::None,
        (Some(first), Some(second)) if first == second => return Reading::One(first),
        (Some(first), Some(second)) => return Reading::Either(first, second),
        (Some(value), None) => (value, allowed[0]),
        (None, Some(value)) => (value, allowed[1]),
    };
    allowed.clear();
    allowed.push(kept);
    Reading::One(value)
}

fn narrow<T: Copy>(allowed: &mut Vec<T>, cells: &[(u64, &str)], parse: fn(&str, T) -> Option<Value>) {
    for (_, cell) in cells {
        if allowed.len() == 1 {
            break;
        }
        settle(allowed, cell, parse);
    }
}
