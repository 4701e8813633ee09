use crate::trial::{declare, read};

fn refusal(statement: &str) -> String {
    let sources =
        declare("STREAM s", "k STRING KEY, n INT, t STRING") + &declare("TABLE u", "k INT PRIMARY KEY, n INT");
    read(&(sources + statement)).err().unwrap_or_else(|| panic!("it accepts {statement}"))
}

#[test]
fn a_mistake_is_shown_at_its_line_and_column() {
    // `^` stands before the place.
    let wrong = [
        ("CREATE STREAM o AS SELECT k, ^m FROM s;", "`M`"),
        ("CREATE STREAM o AS SELECT k, 'é', ^n + t FROM s;", "STRING"),
        ("CREATE STREAM o AS SELECT k, ^UCAES(t) FROM s;", "did you mean `UCASE`"),
        ("CREATE STREAM o AS SELECT k, ^UCASE(n) FROM s;", "INT"),
        ("CREATE STREAM o AS SELECT * FROM s WHERE ^n;", "BOOLEAN"),
        ("CREATE STREAM o AS SELECT * FROM ^v;", "`V`"),
        ("CREATE STREAM o AS SELECT k, ^SUM(n) FROM s;", "GROUP BY"),
        ("CREATE TABLE o AS SELECT k, ^n, COUNT(*) FROM s GROUP BY k;", "GROUP BY"),
        ("CREATE STREAM ^o AS SELECT k, COUNT(*) FROM s GROUP BY k;", "CREATE TABLE"),
        ("CREATE STREAM o AS SELECT * FROM s JOIN u ON ^s.k = u.k;", "CAST"),
        ("CREATE STREAM o AS SELECT k, ^RANDOM() FROM s;", "RANDOM"),
        ("CREATE STREAM o WITH (^kafka_topc = 'o') AS SELECT * FROM s;", "did you mean `KAFKA_TOPIC`"),
        ("CREATE STREAM o AS SELECT * FROM s WHERE ^;", "expected"),
        ("INSERT INTO ^s SELECT k, n FROM s;", "`T` STRING"),
        ("^INSERT INTO s (n) VALUES (1);", "rillway sql"),
        ("SET 'guarantee' = ^'mostly';", "exactly_once"),
    ]
    .into_iter()
    .filter_map(|(marked, cause)| {
        let column = marked.chars().position(|c| c == '^').unwrap() + 1;
        let said = refusal(&marked.replace('^', ""));
        let first_line = said.lines().next().unwrap();
        (!first_line.starts_with(&format!("test.sql:3:{column}: ")) || !first_line.contains(cause)).then_some(said)
    });
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
}

#[test]
fn size_and_nesting_have_limits() {
    let select = |expression: String| format!("CREATE STREAM o AS SELECT k, {expression} FROM s;");
    for (statement, limit) in [
        (select(format!("{}n{}", "(".repeat(20_000), ")".repeat(20_000))), "40 levels"),
        (select(format!("n{}", " + n".repeat(20_000))), "40 levels"),
        (select(format!("{}true", "NOT ".repeat(20_000))), "40 levels"),
        (select(format!("CAST(NULL AS {}INT{})", "ARRAY<".repeat(20_000), ">".repeat(20_000))), "20 levels"),
        (select(format!("n{}", ", n".repeat(2_000))), "2000"),
        ("SET 'standbys' = '1';".repeat(1_000), "1000"),
        (" ".repeat(1 << 20), "bytes"),
    ] {
        let said = refusal(&statement);
        assert!(said.lines().next().unwrap().replace(',', "").contains(limit), "{}", said.lines().next().unwrap());
    }
}

#[test]
fn no_beginning_of_a_script_causes_a_panic() {
    let script = "CREATE STREAM s (k STRING KEY, a ARRAY<STRUCT<é INT>>) WITH (kafka_topic = 's', value_format = 'JSON'); /* ü */
                  CREATE TABLE o AS SELECT k, SUM(a[1]->é) FROM s WINDOW SESSION (5 SECONDS) WHERE k LIKE 'ß%' GROUP BY k;"
        .replace('é', "`é`");
    let accepted = script.char_indices().filter(|(end, _)| read(&script[..*end]).is_ok()).count();
    assert!(read(&script).is_ok() && (1..script.len() / 4).contains(&accepted), "{accepted}");
}
