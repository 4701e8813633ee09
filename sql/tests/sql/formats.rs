use std::collections::BTreeMap;

use crate::trial::{Trial, run};

#[test]
fn rows_survive_each_format_that_needs_no_registry() {
    let row = r#"{"I":-1,"D":0.5,"M":1.50,"T":"a,\"b\"","B":true,"AT":1000}"#;
    for format in ["JSON", "DELIMITED", "PROTOBUF_NOSR"] {
        let script = format!(
            "CREATE STREAM src (k BIGINT KEY, i INT, d DOUBLE, m DECIMAL(4, 2), t STRING, b BOOLEAN, at TIMESTAMP)
               WITH (kafka_topic = 'src', value_format = 'JSON');
             CREATE STREAM middle WITH (format = '{format}') AS SELECT * FROM src;
             CREATE STREAM out WITH (key_format = 'KAFKA', value_format = 'JSON') AS SELECT * FROM middle;"
        );
        assert_eq!(run(&script, &[&format!("src 0 9 {row}")]), [format!("9 {row}")], "{format}");
    }
}

#[test]
fn delimited_text_has_one_cell_for_each_column() {
    let script = "CREATE STREAM src (a STRING, b INT) WITH (kafka_topic = 'src', value_format = 'DELIMITED', value_delimiter = '|');
                  CREATE STREAM out WITH (value_delimiter = 'TAB') AS SELECT b + 1, a FROM src;";
    assert_eq!(run(script, &[r#"src 0 null "\"x|y\"|1""#]), [r#"null "2\tx|y""#]);
    assert!(Trial::new(script).pipe(r#"src 0 null "x|1|2""#).is_err());
}

#[test]
fn a_single_column_can_be_bare() {
    let script = "CREATE STREAM src (ns ARRAY<INT>) WITH (kafka_topic = 'src', value_format = 'JSON', wrap_single_value = false);
                  CREATE STREAM out WITH (wrap_single_value = false) AS SELECT ns[2] FROM src;";
    assert_eq!(run(script, &["src 0 null [4,5]", "src 0 null [4]"]), ["null 5", "null null"]);
}

#[test]
fn columns_come_from_the_subject_that_was_submitted_with_the_script() {
    let read = |column: &str, files: &BTreeMap<String, String>| {
        let script = format!(
            "CREATE STREAM src WITH (kafka_topic = 'src', value_format = 'AVRO'); CREATE STREAM out AS SELECT {column} + 1 FROM src;"
        );
        rillway_sql::read_files(&script, "test.sql", files).map(drop).map_err(|error| error.to_string())
    };
    let files = BTreeMap::from([("registry:src-value".into(), "STRUCT<CENTS BIGINT>".into())]);
    assert_eq!(read("cents", &files), Ok(()));
    assert!(read("cent", &files).unwrap_err().contains("did you mean `CENTS`"));
    assert!(read("cents", &BTreeMap::new()).unwrap_err().contains("the schema of `src-value`"));
}

#[test]
fn text_that_no_step_reads_is_not_decoded() {
    let script = "CREATE STREAM src (shown STRING, tested STRING, sent STRING, idle STRING, n INT)
                    WITH (kafka_topic = 'src', value_format = 'JSON', timestamp = 'sent', timestamp_format = 'yyyy');
                  CREATE STREAM out AS SELECT shown FROM src WHERE tested = 'b';";
    let mut trial = Trial::new(script);
    assert!(trial.0.layout().rewrites[0].effect.ends_with("gets SENT, SHOWN, TESTED"));
    trial.pipe(r#"src 0 null {"shown":"a","tested":"b","sent":"2001","idle":"c"}"#).unwrap();
    assert_eq!(trial.output(), [r#"null {"SHOWN":"a"}"#]);
    assert!(trial.pipe(r#"src 0 null {"sent":"2001","n":"many"}"#).is_err());
}

#[test]
fn a_column_of_integers_takes_no_fraction() {
    let script = "CREATE STREAM src (i INT, b BIGINT, ns ARRAY<INT>) WITH (kafka_topic = 'src', value_format = 'JSON');
                  CREATE STREAM out AS SELECT * FROM src;";
    assert_eq!(run(script, &[r#"src 0 null {"i":3.0,"b":4e2,"ns":[-5.00]}"#]), [r#"null {"I":3,"B":400,"NS":[-5]}"#]);
    for row in [r#"{"i":3.9}"#, r#"{"b":-0.5}"#, r#"{"b":39e-1}"#, r#"{"ns":[1,2.5]}"#] {
        let error = Trial::new(script).pipe(&format!("src 0 null {row}")).unwrap_err();
        assert!(error.contains("is not of the type"), "{error}");
    }
}
