//! CSV and its relatives, as people and spreadsheets save them.

mod column;
mod date;
mod layout;
mod margins;
mod number;
mod rows;

use std::collections::HashSet;
use std::io::{BufRead, Read};

use anyhow::{Context, Result, bail, ensure};
use rillway_record::{FieldNames, Format, Object, Value, did_you_mean};
use rillway_schema::Columns;

use super::{Encoder, Options, quote};
use column::Column;
use rows::{Row, Rows, trim};

/// The rows that decide what each column holds.
const SAMPLE_ROWS: usize = 10_000;
const SAMPLE_BYTES: usize = 64 << 20;

/// The text that decides the separator.
const START_BYTES: u64 = 256 << 10;

pub(super) fn read(mut text: impl BufRead, usual: u8, options: &Options, out: &mut Encoder<'_, '_>) -> Result<()> {
    let mut start = Vec::new();
    text.by_ref().take(START_BYTES).read_to_end(&mut start)?;
    let declared = layout::declared_separator(&start);
    let start = &start[declared.map_or(0, |(_, length)| length)..];
    let separator = options.separator.or(declared.map(|(separator, _)| separator));
    let separator = separator.unwrap_or_else(|| layout::guess_separator(start, usual, options));
    let mut rows = Rows::new(start.chain(text), separator, 1 + u64::from(declared.is_some()), options);

    let mut sample = Vec::new();
    fill(&mut sample, &mut rows, options.header_line.unwrap_or(0))?;
    let Some(first) = sample.first() else {
        ensure!(options.header_line.is_none(), "--header-line is past the last row");
        return Ok(());
    };
    let scope = &options.scope;
    if options.columns.is_none() && options.header_line.is_none() {
        let (first, likely) = (first.line, sample[layout::find_header(&sample)].line);
        ensure!(
            likely == first,
            "line {first} may be a title; --header-line {scope}{likely} takes line {likely} as the header and leaves \
             out those above it, and --header-line {scope}{first} takes this one"
        );
    }
    let header = (options.columns.is_none() || options.header_line.is_some()).then(|| sample.remove(0));
    fill(&mut sample, &mut rows, 0)?;
    let is_doubted = |row: &Row| !options.keep_lines.contains(&row.line);
    let unless_header = |row: Result<Row>| match (row, &header) {
        (Ok(row), Some(header)) if margins::repeats_header(&row, header) && is_doubted(&row) => {
            (!options.skip_headers).then(|| Err(margins::doubt(&row, "a repeat of the header", Some("headers"), scope)))
        }
        (row, _) => Some(row),
    };
    let sample = sample.into_iter().map(Ok).filter_map(unless_header).collect::<Result<Vec<_>>>()?;
    if let [first, below @ ..] = sample.as_slice()
        && is_doubted(first)
        && margins::may_be_units(first, below)
    {
        return Err(margins::doubt(first, "a row of units", None, scope));
    }

    let mut table = Table::new(header.as_ref(), &sample, separator, options, out)?;
    let rest = std::iter::from_fn(|| rows.read().transpose()).filter_map(unless_header);
    // Held back until another row shows that it is not the last.
    let mut total = None;
    for row in sample.into_iter().map(Ok).chain(rest) {
        let row = row?;
        total.take().iter().try_for_each(|row| table.push(row, out))?;
        if margins::may_be_total(&row) && is_doubted(&row) { total = Some(row) } else { table.push(&row, out)? }
    }
    total.map_or(Ok(()), |row| Err(margins::doubt(&row, "the total of the rows above", None, scope)))
}

fn fill(sample: &mut Vec<Row>, rows: &mut Rows<'_, impl BufRead>, first_line: u64) -> Result<()> {
    let mut bytes: usize = sample.iter().map(Row::footprint).sum();
    while sample.len() < SAMPLE_ROWS
        && bytes < SAMPLE_BYTES
        && let Some(row) = rows.read()?
    {
        if row.line >= first_line {
            bytes += row.footprint();
            sample.push(row);
        }
    }
    Ok(())
}

struct Table<'a> {
    columns: Vec<Column>,
    names: FieldNames,
    /// Columns with neither a name nor, so far, a value.
    unused: Vec<usize>,
    width: usize,
    key: Option<usize>,
    /// The one column that is the whole value, in a format that has no fields.
    only: Option<usize>,
    scope: &'a str,
}

impl<'a> Table<'a> {
    fn new(
        header: Option<&Row>,
        sample: &[Row],
        separator: u8,
        options: &'a Options,
        out: &mut Encoder<'_, '_>,
    ) -> Result<Self> {
        let written: Vec<&str> = match (&options.columns, header) {
            (Some(names), _) => names.iter().map(String::as_str).collect(),
            (None, header) => header.into_iter().flat_map(Row::cells).collect(),
        };
        let (mut columns, mut unused, mut taken) = (Vec::new(), Vec::new(), HashSet::new());
        for (index, written) in written.iter().enumerate() {
            // A spreadsheet's header may wrap within its cell.
            let mut name = trim(written).replace('\n', " ");
            if name.is_empty() && sample.iter().all(|row| row.cell(index).is_empty()) {
                unused.push(index);
                continue;
            } else if name.is_empty() {
                name = format!("column{}", index + 1);
            }
            while !taken.insert(name.clone()) {
                let renamed = format!("{name}_{}", index + 1);
                out.note(format!("two columns are named {}; the second is read as {}", quote(&name), quote(&renamed)));
                name = renamed;
            }
            let (column, note) = Column::guess(name, index, sample, options);
            out.summary.notes.extend(note);
            columns.push(column);
        }
        column::share_conventions(&mut columns, separator);
        if let Some(header) = header.filter(|_| options.header_line.is_none()) {
            refuse_data_as_header(header, &columns)?;
        }

        let find = |flag: &str, name: &str| {
            columns.iter().position(|column| column.name == name).with_context(|| {
                let hint = did_you_mean(name, columns.iter().map(|column| column.name.as_str()));
                format!("{flag} names the column `{name}`, which the header lacks{hint}")
            })
        };
        options.types.iter().try_for_each(|(name, _)| find("--types", name).map(drop))?;
        let key = options.key.as_deref().map(|name| find("--key", name)).transpose()?;
        let others: Vec<usize> = (0..columns.len()).filter(|index| Some(*index) != key).collect();
        let only = match others.as_slice() {
            [only] if is_bare(&out.formats.value)? => Some(*only),
            [] if is_bare(&out.formats.value)? => key,
            _ => None,
        };
        out.summary.fields = columns.iter().map(|column| column.name.clone()).collect();
        let names = columns.iter().map(|column| column.name.as_str().into()).collect();
        Ok(Self { width: written.len(), columns, names, unused, key, only, scope: &options.scope })
    }

    fn push(&mut self, row: &Row, out: &mut Encoder<'_, '_>) -> Result<()> {
        self.encode(row, out).with_context(|| format!("line {}", row.line))
    }

    fn encode(&mut self, row: &Row, out: &mut Encoder<'_, '_>) -> Result<()> {
        let needed = self.columns.last().map_or(0, |column| column.index + 1);
        if row.width() < needed || row.extent() > self.width {
            bail!(
                "it has {} cell{}, and the header has {needed}; quote cells that hold the separator, correct the guess \
                 with --separator or --header-line, or leave the line out with --skip-lines or --comment",
                row.width(),
                if row.width() == 1 { "" } else { "s" }
            );
        }
        if let Some(stray) = self.unused.iter().map(|index| row.cell(*index)).find(|cell| !cell.is_empty()) {
            bail!("{} is in a column that has no name in the header", quote(stray));
        }
        let values = self.columns.iter_mut().map(|column| column.read(row, self.scope));
        let mut values = values.collect::<Result<Vec<_>>>()?;
        let key = self.key.filter(|key| !row.cell(self.columns[*key].index).is_empty());
        let key = key.map_or(Value::Null, |key| values[key].clone());
        match self.only {
            Some(only) => out.push(key, &values.swap_remove(only)),
            None => out.push(key, &Object::new(self.names.clone(), values).into()),
        }
    }
}

/// Whether its values are single cells, and not rows.
fn is_bare(format: &Format) -> Result<bool> {
    Ok(match (format, Columns::of(format)) {
        (_, Some(columns)) => columns.is_bare,
        (Format::Schema(schema), _) => schema.outline(true)?.is_some_and(|it| it.has_no_fields()),
        _ => !matches!(format, Format::Json | Format::Custom(_)),
    })
}

/// Taking a first row of data for the header would lose it silently.
fn refuse_data_as_header(header: &Row, columns: &[Column]) -> Result<()> {
    let named = columns.iter().map(|column| (column, header.cell(column.index))).filter(|(_, cell)| !cell.is_empty());
    let typed: Vec<_> = named.filter_map(|(column, cell)| Some((column.resembles(cell)?, cell))).collect();
    let is_year = |cell: &str| cell.parse().is_ok_and(|year: u16| (1900..2100).contains(&year));
    let years = typed.len() > 1 && typed.iter().all(|(_, cell)| is_year(cell));
    ensure!(
        typed.is_empty() || years || typed.iter().any(|(resembles, _)| !resembles),
        "line {line} looks like data and not like a header; name the columns with --columns a,b,c, or confirm the \
         header with --header-line {line}",
        line = header.line
    );
    Ok(())
}
