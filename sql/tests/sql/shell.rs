use rillway_sql::shell::{Action, Directory, Feed, Session, is_complete, split};

use crate::trial::declare;

/// Carries out declarations and submissions as a cluster would, and gives what the last statement asks for.
fn decide(statements: &str) -> Result<Action, String> {
    let (mut directory, mut last) = (Directory::new(None), None);
    let mut session = Session::new(&|_| Err("there is no registry".into()));
    for statement in split(statements, "input").unwrap() {
        let action = session.decide(&statement, "input", &directory).map_err(|error| error.to_string())?;
        match &action {
            Action::Declare { text: Some(text), .. } => directory.add_declaration(text).unwrap(),
            Action::Submit { script, .. } => {
                directory.add_application(&script.application, "running".into(), &script.text, &script.files).unwrap();
            }
            _ => {}
        }
        last = Some(action);
    }
    Ok(last.unwrap())
}

fn in_shop(statement: &str) -> Result<Action, String> {
    let totals = "CREATE TABLE totals AS SELECT `it``em`, SUM(cents) AS cents FROM sales GROUP BY `it``em`;\n";
    decide(&(declare("STREAM sales", "`it``em` STRING, cents INT") + totals + statement))
}

#[test]
fn a_statement_ends_at_a_semicolon_outside_of_quotes_and_comments() {
    assert_eq!(
        ["SELECT 1;", "SELECT ';", "SELECT 1 -- ;", "SELECT 1; -- done"].map(is_complete),
        [true, false, false, true]
    );
}

#[test]
fn a_query_becomes_an_application_that_stands_alone() {
    let Ok(Action::Submit { script, .. }) =
        in_shop("SET 'standbys' = '3'; CREATE TABLE big AS SELECT * FROM totals WHERE cents > 9;")
    else {
        panic!("it is not submitted")
    };
    let topology =
        rillway_sql::read_files(&script.text, &format!("{}.sql", script.application), &script.files).unwrap();
    assert_eq!((topology.application(), topology.settings().standbys), ("sql-BIG", 3));
    assert!(!script.text.contains("SUM"), "{}", script.text);
}

#[test]
fn a_pull_query_asks_the_store_and_a_push_query_reads_the_topic() {
    let feed = |query| if let Ok(Action::Query(query)) = in_shop(query) { query.feed } else { panic!("{query}") };
    let lookup =
        |query| if let Feed::Store(it) = feed(query) { (it.application, it.store, it.key) } else { panic!("{query}") };
    assert_eq!(
        lookup("SELECT * FROM totals WHERE `it``em` = 'tea';"),
        ("sql-TOTALS".into(), "TOTALS".into(), Some(r#""tea""#.into()))
    );
    assert_eq!(lookup("SELECT * FROM totals WHERE `it``em` = 'tea' OR cents > 1;").2, None);
    assert!(matches!(feed("SELECT * FROM totals EMIT CHANGES;"), Feed::Topics { follows: true, .. }));
    assert!(matches!(feed("SELECT * FROM sales;"), Feed::Topics { follows: false, .. }));
}

#[test]
fn mistakes_are_shown_where_they_were_typed() {
    for (statement, said) in [
        ("CREATE STREAM o AS SELECT cent FROM sales;", "input:3:27: "),
        ("INSERT INTO sales (cents) VALUES ('many');", "input:3:35: "),
        ("INSERT INTO totals VALUES ('tea', 1);", "its query fills it"),
        (&(declare("STREAM l", "a ARRAY<INT>") + "INSERT INTO l VALUES (ARRAY[1.7]);"), "expected ARRAY<INTEGER>"),
        ("DROP STREAM sales;", "`sql-TOTALS` uses it"),
        ("SELECT cents, COUNT(*) FROM sales GROUP BY cents;", "needs EMIT CHANGES"),
    ] {
        let error = in_shop(statement).err().unwrap();
        assert!(error.contains(said), "{error}");
    }
}
