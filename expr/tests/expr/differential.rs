//! Seeded random expressions give the same results here and in DuckDB.
//!
//! What `docs/expressions.md` lists under "Differences from DuckDB" is left out by [`Generator`], or
//! excused by [`is_listed`]. `RILLWAY_DUCKDB_SEED` picks other expressions.

use fastrand::Rng;
use rillway_expr::{Expr, Scope, Variable};
use rillway_record::{Value, json};

use crate::duckdb::in_duckdb;
use crate::fixture::record;

const CASES: usize = 3000;

const ZONES: [&str; 8] = [
    "UTC",
    "Europe/Berlin",
    "America/New_York",
    "America/St_Johns",
    "America/Sao_Paulo",
    "Asia/Kathmandu",
    "Australia/Lord_Howe",
    "Pacific/Apia",
];

/// Days on which one of those zones moves its clocks, and ends of months and years.
const DAYS: [&str; 12] = [
    "2024-03-31",
    "2024-10-27",
    "2024-03-10",
    "2024-11-03",
    "2018-11-04",
    "2024-04-06",
    "2024-10-05",
    "2011-12-30",
    "2024-02-29",
    "2023-01-31",
    "2020-12-31",
    "1999-01-01",
];

const UNITS: [&str; 10] =
    ["year", "quarter", "month", "week", "day", "hour", "minute", "second", "millisecond", "microsecond"];

struct Generator(Rng);

impl Generator {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        self.0.choice(choices).unwrap()
    }

    /// Fills one of the templates, or of the leaves once `depth` is used up. Each `$` and letter stands for a part.
    fn one_of(&mut self, depth: u8, leaves: &[&str], templates: &[&str]) -> String {
        let template = self.pick(if depth == 0 { leaves } else { templates });
        let mut pieces = template.split('$');
        let mut text = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let depth = self.0.u8(..depth.max(1));
            text += &self.part(piece.as_bytes()[0], depth);
            text += &piece[1..];
        }
        text
    }

    fn digits(&mut self, count: usize) -> String {
        (0..count).map(|_| self.pick(&["0", "1", "2", "3", "4", "5", "5", "5", "6", "7", "8", "9", "9"])).collect()
    }

    fn part(&mut self, kind: u8, depth: u8) -> String {
        match kind {
            b'l' => {
                let size = if self.0.u8(..8) == 0 { 17 } else { 4 };
                let (whole, scale) = (self.0.u32(..size as u32), self.0.usize(1..size));
                format!("{}{}.{}", self.pick(&["", "", "-"]), self.0.u64(..10u64.pow(whole)), self.digits(scale))
            }
            b'i' => self.0.i32(-40..40).to_string(),
            b's' => self.0.u8(..6).to_string(),
            b'c' => self.pick(&["=", "<>", "<", "<=", ">", ">="]).into(),
            b'u' => self.pick(&UNITS).into(),
            b'z' => format!("'{}'", self.pick(&ZONES)),
            b'w' => format!("'{}'", self.pick(&["ada", "bob", "Zoe", "é"])),
            b'k' => {
                let (day, minute) = (self.pick(&DAYS), self.pick(&["00:00", "29:59", "30:00", "59:59"]));
                let (hour, places) = (self.0.choice([0, 1, 2, 3, 5, 6, 7, 10, 15, 23]).unwrap(), self.0.usize(1..=6));
                format!("{day} {hour:02}:{minute}.{}", self.digits(places))
            }
            // Decimals, at a scale that both engines agree on.
            b'd' => self.one_of(
                depth,
                &["($l)", "value.a", "value.b", "CAST($i AS DECIMAL(9, $s))", "CAST('$l' AS DECIMAL(30, $s))"],
                &[
                    "($d + $d)",
                    "($d - $d)",
                    "($d * $d)",
                    "(CAST($d AS DECIMAL(22, $s)) % ($l))",
                    "($d * ($i))",
                    "(($i) - $d)",
                    "(-$d)",
                    "abs($d)",
                    "round($d)",
                    "round($d, $s)",
                    "round($d, -$s)",
                    "trunc($d)",
                    "trunc($d, $s)",
                    "floor($d)",
                    "ceil($d)",
                    "CAST($d AS DECIMAL(38, $s))",
                    "TRY_CAST($d AS DECIMAL(6, $s))",
                    "CAST(($i) / 7 AS DECIMAL(18, $s))",
                ],
            ),
            // DuckDB rounds the decimals of a list to one type.
            b'e' => format!("CAST({} AS DECIMAL(30, 4))", self.part(b'd', depth)),
            // Instants.
            b't' => self.one_of(
                depth,
                &["TIMESTAMPTZ '$k'", "CAST('$k+05:30' AS TIMESTAMPTZ)", "CAST(value.at AS TIMESTAMPTZ)"],
                &[
                    "($t + INTERVAL ($i) $u)",
                    "($t - INTERVAL $s $u)",
                    "($t + INTERVAL '$s months $s hours')",
                    "date_trunc('$u', $t)",
                    "time_bucket(INTERVAL 15 MINUTE, $t)",
                    "to_timestamp(1711846$s9$s.$s$s$s$s$s$s)",
                    "CAST('$k ' || $z AS TIMESTAMPTZ)",
                    "timezone($z, date_trunc('$u', timezone($z, $t)))",
                    "((($t AT TIME ZONE $z) + INTERVAL ($i) $u) AT TIME ZONE $z)",
                    "greatest($t, $t)",
                ],
            ),
            // Instants or local times.
            b'a' => self.one_of(0, &["$T", "timezone($z, $T)", "($T AT TIME ZONE $z)"], &[]),
            b'T' => {
                let depth = self.0.u8(..3);
                self.part(b't', depth)
            }
            // Objects of one shape, whose fields are not in the order of their names.
            b'o' => self.one_of(
                depth,
                &["{score: $s.5, name: $w}", "value.player", "struct_pack(score := $s.0, name := $w)"],
                &[
                    "struct_update($o, name := $w)",
                    "struct_update($o, score := $s.25)",
                    "struct_insert({score: ($o).score}, name := $w)",
                    "greatest($o, $o)",
                    "least($o, $o, $o)",
                    "list_max([$o, $o, $o])",
                    "list_sort([$o, $o, $o])[2]",
                    "CASE WHEN $o $c $o THEN $o ELSE $o END",
                ],
            ),
            other => panic!("no part is named {}", char::from(other)),
        }
    }

    fn expression(&mut self) -> String {
        let decimals = [
            "CAST($d AS VARCHAR)",
            "CAST($d AS VARCHAR)",
            "$d",
            "$d $c $d",
            "$d $c ($i)",
            "$d / $d",
            "$d // $d",
            "$d * 1.5e0",
            "sign($d)",
            "CAST($d AS BIGINT)",
            "CAST($d AS DOUBLE)",
            "list_sum([$e, $e, $e])",
            "list_avg([$e, $e, $e])",
            "list_sort([$e, $e, $e])",
        ];
        let times = [
            "epoch_us($a)",
            "epoch_us($a)",
            "epoch($a)",
            "strftime($a, '%Y-%m-%d %H:%M:%S.%f %j %a')",
            "CAST(CAST($a AS DATE) AS VARCHAR)",
            "date_part('$u', $a)",
            "date_diff('$u', timezone($z, $t), timezone($z, $t))",
            "$t $c $t",
        ];
        let objects = [
            "$o",
            "$o $c $o",
            "[$o, $o] $c [$o, $o]",
            "{name: $w, score: $s.50} = $o",
            "list_contains([$o, $o], $o)",
            "list_sort([$o, $o, $o, $o])",
            "list_reverse_sort([{z: $s, a: $o}, {z: $s, a: $o}, {z: $s, a: $o}])",
            "struct_insert($o, extra := $d, also := $o)",
            "struct_update($o, extra := $i, score := $w)",
            "json_extract_string(to_json($o), '/name')",
            "json_keys(to_json(struct_insert($o, a := 1)))",
        ];
        let templates = self.0.choice([&decimals[..], &decimals, &times, &objects]).unwrap();
        self.one_of(4, &[], templates)
    }

    /// JSON that is also a DuckDB literal, but for its quotes.
    fn record(&mut self) -> String {
        let template = r#"{"a": $l, "b": $l, "at": "$k-03:00", "player": {"score": $s.5, "name": $w}}"#;
        self.one_of(0, &[template], &[]).replace('\'', "\"")
    }
}

fn in_rillway(value: &str, text: &str) -> Result<Value, String> {
    let expr = Expr::compile(text, Variable::RECORD).map_err(|error| error.message)?;
    expr.eval(&Scope::new(&record(value))).map_err(|error| error.to_string())
}

/// Fields must have the same order, and only doubles may differ, in their last bits.
fn agree(ours: &Value, theirs: &Value) -> bool {
    match (ours.plain(), theirs.plain()) {
        (Value::Float(ours), Value::Float(theirs)) => (ours - theirs).abs() <= 4.0 * f64::EPSILON * ours.abs(),
        (Value::Float(_), _) | (_, Value::Float(_)) => false,
        (Value::List(ours), Value::List(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs.iter()).all(|(a, b)| agree(a, b))
        }
        (Value::Object(ours), Value::Object(theirs)) => {
            let (ours, theirs) = (ours.entries().unwrap(), theirs.entries().unwrap());
            ours.len() == theirs.len() && ours.iter().zip(&theirs).all(|(a, b)| a.0 == b.0 && agree(&a.1, &b.1))
        }
        (ours, theirs) => ours == theirs,
    }
}

/// The differences that the generator cannot foresee.
fn is_listed(ours: &Result<Value, String>, theirs: &str) -> bool {
    // DuckDB fails where a decimal outgrows its declared width, which may be 18 digits.
    let outgrows_its_type = ["Overflow in", "out of range", "Out of Range", "Could not cast value", "Needed scale"];
    match ours {
        Err(message) => message.contains("division by zero"),
        Ok(_) => theirs.starts_with("error:") && outgrows_its_type.iter().any(|part| theirs.contains(part)),
    }
}

#[test]
fn random_expressions_agree_with_duckdb() {
    let seed = std::env::var("RILLWAY_DUCKDB_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut generator = Generator(Rng::with_seed(seed));
    let cases: Vec<_> = (0..CASES).map(|_| (generator.record(), generator.expression())).collect();
    let answers = in_duckdb(&cases);
    assert_eq!(answers.len(), CASES);
    let (mut agreed, mut differences) = (0, Vec::new());
    for ((value, text), theirs) in cases.iter().zip(&answers) {
        match (in_rillway(value, text), json::parse(theirs)) {
            (Ok(ours), Ok(theirs)) if agree(&ours, &theirs) => agreed += 1,
            (Err(_), Err(_)) => {}
            (ours, _) if is_listed(&ours, theirs) => {}
            (ours, _) => differences.push(format!("{text}\n  on {value}\n  gives {ours:?}\n  and not {theirs}")),
        }
    }
    differences.sort_by_key(String::len);
    assert!(
        differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences[..differences.len().min(25)].join("\n")
    );
    assert!(agreed * 10 > CASES * 9, "only {agreed} of {CASES} had a result on both sides");
}
