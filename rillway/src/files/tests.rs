use std::io::{Cursor, Read, Write};

use encoding_rs::{SHIFT_JIS, UTF_16BE, UTF_16LE, WINDOWS_1252};
use rillway_record::{Format, Formats, MAX_RECORD_BYTES};
use rillway_schema::{Column, Columns, Declaration, Encoding, Language, Type};

use super::options::{ColumnType, DateOrder, Decimal};
use super::{Kind, Options, read_bytes};

/// Hands over a few bytes at a time, as a pipe may.
struct Trickle(Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
        let length = out.len().min(self.1);
        self.0.read(&mut out[..length])
    }
}

/// Each record as `key value` or `value`, or else the error. How the bytes arrive must not matter.
fn read_as(kind: Kind, bytes: impl AsRef<[u8]>, options: &Options, formats: &Formats) -> Result<Vec<String>, String> {
    let in_pieces = |size| {
        let mut records = Vec::new();
        let bytes = Box::new(Trickle(Cursor::new(bytes.as_ref().to_vec()), size));
        let outcome = read_bytes(bytes, Some(kind), options, formats, &mut |key, value| {
            let parts = key.into_iter().chain(value).map(String::from_utf8_lossy);
            records.push(parts.collect::<Vec<_>>().join(" "));
            Ok(())
        });
        outcome.map(|_| records).map_err(|error| format!("{error:#}"))
    };
    let whole = in_pieces(usize::MAX);
    if bytes.as_ref().len() < 1000 {
        assert_eq!(whole, in_pieces(1));
    }
    whole
}

fn read(kind: Kind, bytes: impl AsRef<[u8]>, options: &Options) -> Result<Vec<String>, String> {
    read_as(kind, bytes, options, &Formats::default())
}

fn csv(bytes: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    read(Kind::Csv, bytes, &Options::default())
}

fn keyed(key: &str) -> Options {
    Options { key: Some(key.into()), ..Options::default() }
}

fn header_at(line: u64) -> Options {
    Options { header_line: Some(line), ..Options::default() }
}

#[track_caller]
fn assert_refused(outcome: Result<Vec<String>, String>, parts: &[&str]) {
    let message = outcome.expect_err("the file is refused");
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

const CLEAN: &str = "city,zip,price,day\nZürich,08001,1234.5,2024-03-25\nKöln,50667,NA,2024-04-03\n";
const CLEAN_RECORDS: [&str; 2] = [
    r#"{"city":"Zürich","zip":"08001","price":1234.5,"day":"2024-03-25"}"#,
    r#"{"city":"Köln","zip":"50667","price":null,"day":"2024-04-03"}"#,
];

#[test]
fn every_way_of_saving_a_table_gives_the_same_records() {
    let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<u8>>();
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(CLEAN.as_bytes()).unwrap();
    let dated = |first, second| CLEAN.replace("2024-03-25", first).replace("2024-04-03", second);
    let texts = [
        CLEAN.to_owned(),
        CLEAN.trim_end().into(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', " , "),
        CLEAN.replace(',', ";").replace("1234.5", "1.234,5"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        CLEAN.replace("1234.5", " \"1,234.5\""),
        CLEAN.replace("NA", ""),
        CLEAN.replace('\n', ",,\n\n,,,\n  \n"),
        CLEAN.replace("1234.5", "１２３４．５"),
        dated("3/25/2024", "4/3/2024"),
        dated("25/03/24", "03/04/24"),
        dated("25.03.2024", "3.4.2024"),
        dated("2024/03/25", "3-Apr-24"),
        dated("\"Monday, March 25th, 2024\"", "3 April 2024"),
    ];
    let encoded = [
        zipped.finish().unwrap(),
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes),
    ];
    for file in texts.into_iter().map(String::into_bytes).chain(encoded) {
        assert_eq!(csv(&file), Ok(CLEAN_RECORDS.map(String::from).into()), "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn cells_keep_what_makes_them_text_or_exact() {
    let file = "note,country,id,phone,version\n\"a, \"\"b\"\"\r\nc \",NA,9007199254740993,+4930123456,1.2.10\n,DE,123456789012345678901,+4930123457,1.3.11\n";
    let expected = [
        r#"{"note":"a, \"b\"\nc ","country":"NA","id":9007199254740993,"phone":"+4930123456","version":"1.2.10"}"#,
        r#"{"note":"","country":"DE","id":123456789012345678901,"phone":"+4930123457","version":"1.3.11"}"#,
    ];
    assert_eq!(csv(file).unwrap(), expected);
    assert_eq!(csv(",a,a\n0,1,2\n").unwrap(), [r#"{"column1":0,"a":1,"a_3":2}"#]);
    assert_eq!(csv("tags\na|b\nc|d\n").unwrap(), [r#"{"tags":"a|b"}"#, r#"{"tags":"c|d"}"#]);
}

#[test]
fn no_row_is_left_out_on_a_guess() {
    let skipping = |lines: &[u64]| Options { skip_lines: lines.into(), ..Options::default() };
    let keeping = |line| Options { keep_lines: vec![line], ..Options::default() };
    let (total, units) = (format!("{CLEAN}Total,,1234.5,\n"), "n,price\n,EUR\n1,2\n3,4\n");
    assert_refused(csv(&total), &["line 4 may be the total", "--skip-lines 4", "--keep-lines 4"]);
    assert_eq!(read(Kind::Csv, &total, &skipping(&[4])).unwrap(), CLEAN_RECORDS);
    assert_eq!(read(Kind::Csv, &total, &keeping(4)).unwrap().len(), 3);
    assert_refused(csv(units), &["line 2 may be a row of units", "--skip-lines 2"]);
    assert_eq!(read(Kind::Csv, units, &skipping(&[2])).unwrap()[0], r#"{"n":1,"price":2}"#);
    assert_eq!(read(Kind::Csv, units, &keeping(2)).unwrap()[0], r#"{"n":null,"price":"EUR"}"#);
    assert_refused(csv(units.replace("EUR", "-")), &["line 2 may be a row of units"]);
    // The answer for one line is none for another.
    assert_refused(read(Kind::Csv, format!("{units}Total,6\n"), &skipping(&[2])), &["line 5 may be the total"]);
    assert_refused(read(Kind::Csv, units, &header_at(1)), &["line 2 may be a row of units"]);
    let wrapped = units.replace("EUR", "\"EUR\nper kg\"");
    assert_refused(csv(&wrapped), &["--skip-lines 2,3 "]);
    assert_eq!(read(Kind::Csv, wrapped, &skipping(&[2, 3])).unwrap().len(), 2);

    let firms = |last: &str| csv(format!("firm,n\n{}{last}", "a,1\n".repeat(10_005))).map(|records| records.len());
    assert_eq!(firms("Total,10005\nb,1\n"), Ok(10_007));
    assert!(firms("Total,10005\n").unwrap_err().contains("line 10007"));
    assert_eq!(csv("a,b\nNA,NA\n1,2\n3,4\n").unwrap().len(), 3);

    let remarked = CLEAN.replace("Köln", "# checked,\"once\nKöln");
    assert_refused(csv(remarked.replace(",\"once", "")), &["line 3", "--comment"]);
    assert_eq!(
        read(Kind::Csv, remarked, &Options { comment: Some(b'#'), ..Options::default() }).unwrap(),
        CLEAN_RECORDS
    );
    assert_eq!(csv("tag,n\n# one,1\n").unwrap(), [r##"{"tag":"# one","n":1}"##]);
    assert_refused(read(Kind::Csv, format!("```csv\n{CLEAN}```\n"), &header_at(2)), &["line 5", "--skip-lines"]);
}

#[test]
fn titles_and_repeated_headers_are_left_out_only_when_asked() {
    for (titles, line) in [("Prices\nExported by Ada, in March\n\n", 4), ("Prices,,,\n,,,\n", 3)] {
        let file = format!("{titles}{CLEAN}");
        assert_refused(csv(&file), &["line 1 may be a title", &format!("--header-line {line} ")]);
        assert_eq!(read(Kind::Csv, &file, &header_at(line)).unwrap(), CLEAN_RECORDS);
    }
    let sparse = "name,,\nada,x,y\nbob,z,w\n";
    assert_refused(csv(sparse), &["--header-line 1 "]);
    assert_eq!(read(Kind::Csv, sparse, &header_at(1)).unwrap()[0], r#"{"name":"ada","column2":"x","column3":"y"}"#);

    let skipping = Options { skip_headers: true, ..Options::default() };
    for header in ["city,zip,price,day", "\u{feff}\"city\",\"zip\",\"price\",\"day\""] {
        let joined = CLEAN.replace("Köln", &format!("{header}\nKöln"));
        assert_refused(csv(&joined), &["line 3 may be a repeat", "--skip-lines headers", "--keep-lines 3"]);
        assert_eq!(read(Kind::Csv, &joined, &skipping).unwrap(), CLEAN_RECORDS);
    }
    let long = format!("from,to\n{}from,to\n", "a,b\n".repeat(10_005));
    assert_refused(csv(&long), &["line 10007 may be a repeat"]);
    assert_eq!(read(Kind::Csv, &long, &skipping).unwrap().len(), 10_005);
    let keeping = Options { keep_lines: vec![10_007], ..Options::default() };
    assert_eq!(read(Kind::Csv, &long, &keeping).unwrap()[10_005], r#"{"from":"from","to":"to"}"#);
}

#[test]
fn accountants_numbers_and_serial_dates_are_read() {
    assert_eq!(csv("n\n(7.25)\n3-\n2\n").unwrap(), [r#"{"n":-7.25}"#, r#"{"n":-3}"#, r#"{"n":2}"#]);
    let file = "price,at\n\"$1,234.50\",45376.4270833333\n-$2,45376\n";
    assert_eq!(csv(file).unwrap()[1], r#"{"price":"-$2","at":45376}"#);
    let types = vec![("price".into(), ColumnType::Number), ("at".into(), ColumnType::Date)];
    assert_eq!(
        read(Kind::Csv, file, &Options { types, ..Options::default() }).unwrap(),
        [r#"{"price":1234.50,"at":"2024-03-25T10:15:00"}"#, r#"{"price":-2,"at":"2024-03-25"}"#]
    );
}

#[test]
fn doubtful_columns_get_a_note_and_nested_fields_are_known() {
    let summary = |kind, file: &'static str| {
        read_bytes(Box::new(file.as_bytes()), Some(kind), &Options::default(), &Formats::default(), &mut |_, _| Ok(()))
            .unwrap()
    };
    let notes =
        summary(Kind::Csv, "price,n,paid_at,salary\n$1,1,45376,45376\n$2,x,45377,45377\n$3,3,45378,45378\n").notes;
    let parts = ["--types price:number", "line 3 has `x`", "--types paid_at:date"];
    assert!(notes.len() == 3 && notes.iter().zip(parts).all(|(note, part)| note.contains(part)), "{notes:?}");
    assert!(summary(Kind::Jsonl, r#"{"key": 1, "value": null}"#).notes[0].ends_with("use --records"));
    assert!(summary(Kind::Jsonl, r#"{"key": 1, "value": 2, "unit": "kg"}"#).notes.is_empty());
    let dumped = r#"{"topic":"t","partition":0,"offset":0,"key":null,"payload":"1"}"#;
    assert!(summary(Kind::Jsonl, dumped).notes[0].ends_with("use --records"));
    let found = summary(Kind::Jsonl, r#"{"items": [{"sku": 1}]}"#);
    assert_eq!(found.fields, ["items".into()].into());
}

#[test]
fn times_become_iso_8601() {
    let file =
        "at\n3/25/2024 12:05 AM\n3/25/2024 1:05:09.5 PM\n2024-03-25 14:00:00 UTC\n25 Mar 2024 14:00 +0100\nsoon\n";
    let times =
        ["2024-03-25T00:05:00", "2024-03-25T13:05:09.5", "2024-03-25T14:00:00Z", "2024-03-25T14:00:00+01:00", "soon"];
    assert_eq!(csv(file).unwrap(), times.map(|at| format!(r#"{{"at":"{at}"}}"#)));
}

#[test]
fn what_is_ambiguous_names_the_flag_that_settles_it() {
    let (dates, numbers, headless) = ("n,day\n1,03/04/2024\n", "n;price\n1;1.234\n", "ada,1.5\nbob,2\n");
    assert_refused(csv(dates), &["line 2", "03/04/2024", "--date-order"]);
    let options = Options { date_order: Some(DateOrder::Mdy), ..Options::default() };
    assert_eq!(read(Kind::Csv, dates, &options).unwrap(), [r#"{"n":1,"day":"2024-03-04"}"#]);

    assert_refused(csv(numbers), &["line 2", "1.234", "--decimal"]);
    assert_refused(csv("n,price\n1,\"1,234\"\n"), &["--decimal"]);
    let options = Options { decimal: Some(Decimal::Comma), ..Options::default() };
    assert_eq!(read(Kind::Csv, numbers, &options).unwrap(), [r#"{"n":1,"price":1234}"#]);
    assert_eq!(csv("n;price\n0,5;1.234\n").unwrap(), [r#"{"n":0.5,"price":1234}"#]);
    assert_eq!(csv("n,price\n1,1.234\n").unwrap(), [r#"{"n":1,"price":1.234}"#]);

    assert_refused(csv(headless), &["line 1", "--columns"]);
    let options = Options { columns: Some(vec!["who".into(), "n".into()]), ..Options::default() };
    assert_eq!(read(Kind::Csv, headless, &options).unwrap(), [r#"{"who":"ada","n":1.5}"#, r#"{"who":"bob","n":2}"#]);
}

#[test]
fn an_encoding_is_marked_or_named_and_never_guessed() {
    let named = |encoding| Options { encoding: Some(encoding), ..Options::default() };
    let unmarked = |order: fn(u16) -> [u8; 2]| CLEAN.encode_utf16().flat_map(order).collect::<Vec<u8>>();
    let western = WINDOWS_1252.encode(CLEAN).0.into_owned();
    for (file, encoding) in [
        (western.clone(), WINDOWS_1252),
        (unmarked(u16::to_le_bytes), UTF_16LE),
        (unmarked(u16::to_be_bytes), UTF_16BE),
    ] {
        assert_refused(csv(&file), &["--encoding"]);
        assert_refused(read(Kind::Txt, &file, &Options::default()), &["--encoding"]);
        assert_eq!(read(Kind::Csv, &file, &named(encoding)).unwrap(), CLEAN_RECORDS);
    }
    assert_eq!(read(Kind::Csv, format!("\u{feff}{CLEAN}"), &named(WINDOWS_1252)).unwrap(), CLEAN_RECORDS);
    assert_refused(read(Kind::Csv, western, &named(SHIFT_JIS)), &["not valid Shift_JIS", "--encoding"]);
    assert_refused(csv(b"\xff\xfea\0\n\0b"), &["not valid UTF-16LE"]);
}

#[test]
fn the_first_ten_thousand_rows_decide_the_types() {
    let file = |numbers: usize, last: &str| format!("n\n{}{last}\n", "1\n".repeat(numbers));
    assert_eq!(csv(file(9_999, "x")).unwrap()[0], r#"{"n":"1"}"#);
    assert_refused(csv(file(10_000, "x")), &["line 10002", "`x`", "--types n:text"]);
    assert_refused(csv(file(10_000, "007")), &["line 10002", "--types n:text"]);
    assert_eq!(csv(file(10_000, "2.5")).unwrap()[10_000], r#"{"n":2.5}"#);
    let options = Options { types: vec![("n".into(), ColumnType::Text)], ..Options::default() };
    assert_eq!(read(Kind::Csv, file(10_000, "x"), &options).unwrap()[10_000], r#"{"n":"x"}"#);
}

#[test]
fn a_broken_table_is_refused_with_its_line() {
    assert_refused(csv("a,b\n\"x\ny\",1\nz,2\nz,2,3\n"), &["line 5", "3 cells"]);
    assert_refused(csv("a,b\nx,1\ny,2\nz"), &["line 4", "1 cell"]);
    assert_refused(csv("a,b\nx,1\ny,\"2\nz,3\n"), &["line 3", "never closed"]);
    assert_refused(csv(format!("a,b\nx,\"{}", "y\n".repeat(MAX_RECORD_BYTES))), &["line 2", "limit"]);
    assert_refused(csv(b"a,b\n\xc3\xbc\xc3\xbc,1\n\xfc,2\n"), &["line 3", "UTF-8"]);
    assert_refused(csv(b"PK\x03\x04"), &["spreadsheet"]);
    assert_refused(read(Kind::Csv, CLEAN, &keyed("citi")), &["--key", "did you mean `city`"]);
}

#[test]
fn keys_and_values_take_the_topic_formats() {
    let formats = |key, value| Formats { key, value, window: None };
    let table = |formats| read_as(Kind::Csv, "id,n\n65,66\n", &keyed("id"), &formats).unwrap();
    assert_eq!(table(formats(Format::String, Format::Json)), [r#"65 {"id":65,"n":66}"#]);
    assert_eq!(table(formats(Format::Int, Format::Long)), ["\0\0\0A \0\0\0\0\0\0\0B"]);
    let text = |file, value| read_as(Kind::Txt, file, &Options::default(), &formats(Format::String, value));
    assert_eq!(text("a \"b\"\r\n\nc\n\n", Format::String).unwrap(), ["a \"b\"", "", "c"]);
    assert_eq!(text("a \"b\"", Format::Json).unwrap(), [r#""a \"b\"""#]);
    assert_eq!(text("65\n", Format::Int).unwrap(), ["\0\0\0A"]);
    assert_refused(text("65\nx\n", Format::Int), &["line 2", "`int`"]);
}

#[test]
fn a_table_of_two_columns_fills_a_schemas_fields_unless_it_has_none() {
    let read = |value| {
        let formats = Formats { value, ..Formats::default() };
        read_as(Kind::Csv, "id,n\nk,33\n", &keyed("id"), &formats).unwrap()
    };
    let avro = |schema: &str| {
        Declaration { schema: Some(schema.into()), plain: true, ..Declaration::of(Language::Avro) }.build().unwrap()
    };
    // Avro writes 33 as the byte of `B`, and a length of one as 2.
    assert_eq!(read(avro(r#""long""#)), ["k B"]);
    let row = r#"{"type":"record","name":"R","fields":[{"name":"id","type":"string"},{"name":"n","type":"long"}]}"#;
    assert_eq!(read(avro(row)), ["k \u{2}kB"]);
    let (columns, encoding) = (vec![Column { name: "N".into(), of: Type::Int }], Encoding::Delimited(','));
    let declared = Columns { columns, encoding, is_key: false, is_bare: false, schema_name: None, unread: Vec::new() };
    assert_eq!(read(declared.build().unwrap()), ["k 33"]);
}

#[test]
fn json_lines_pass_through_unchanged() {
    let file = "{\"user\": {\"id\": 7}, \"n\": 1.50}\r\n\n{broken\n{\"n\":2}";
    assert_eq!(read(Kind::Jsonl, "[\n  {\"n\": 1}\n]\n", &Options::default()).unwrap(), [r#"{"n":1}"#]);
    let options = keyed("user.id");
    assert_eq!(
        read(Kind::Jsonl, file, &options).unwrap(),
        [r#"7 {"user": {"id": 7}, "n": 1.50}"#, "{broken", r#"{"n":2}"#]
    );
    assert_refused(read(Kind::Jsonl, "{\"user\":1}", &keyed("usr")), &["did you mean `user`"]);
    assert_refused(read(Kind::Jsonl, format!("\"{}\"", "x".repeat(MAX_RECORD_BYTES)), &Options::default()), &["limit"]);
}

#[test]
fn a_json_file_is_a_list_or_a_sequence() {
    let json = |file: &str| read(Kind::Json, file, &keyed("k"));
    let expected = [r#"a b {"k":"a b","s":"\" \\"}"#, r#"2 {"k":2}"#];
    assert_eq!(json("\n[\n  {\"k\": \"a b\", \"s\": \"\\\" \\\\\"},\n  {\"k\": 2}\n]\n").unwrap(), expected);
    assert_eq!(json("{\n\"k\": \"a b\", \"s\": \"\\\" \\\\\"}\n{\"k\": 2}").unwrap(), expected);
    assert_refused(json("\n[{\"k\": 1},\n{\"k\" 2}]"), &["line 3"]);
    assert_refused(json("[{\"k\": 1}"), &["not valid JSON"]);
}

#[test]
fn damaged_files_never_panic() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut refused = 0;
    for _ in 0..300 {
        let mut file = CLEAN.as_bytes().to_vec();
        for _ in 0..random.usize(1..6) {
            let at = random.usize(..file.len());
            file[at] = *random.choice(b"\",;\n\r .-/e0\xff\xc3\0[{").unwrap();
        }
        let kind = random.choice([Kind::Csv, Kind::Csv, Kind::Json, Kind::Jsonl, Kind::Txt]).unwrap();
        let outcome = read_bytes(
            Box::new(Cursor::new(file)),
            Some(kind),
            &Options::default(),
            &Formats::default(),
            &mut |_, _| Ok(()),
        );
        refused += usize::from(outcome.is_err());
    }
    assert!((1..300).contains(&refused));
}
