use crate::trial::{SKIP, Trial, declare, read, run};

fn on_sales(statements: &str, records: &[&str]) -> Vec<String> {
    run(&(declare("STREAM sales", "shop STRING KEY, item STRING, cents INT, tags ARRAY<STRING>") + statements), records)
}

const TEA: &str = r#"sales 5 "a" {"item":"tea","cents":300,"tags":["hot","green"]}"#;
const JAM: &str = r#"sales 6 "b" {"ITEM":"jam","Cents":"20","other":1}"#;

#[test]
fn fields_find_their_columns_in_any_case() {
    assert_eq!(
        on_sales(
            "CREATE STREAM out AS SELECT shop, cents + 1, ROWTIME AS `at` FROM sales WHERE item <> 'tea';",
            &[TEA, JAM]
        ),
        [r#""b" {"KSQL_COL_0":21,"at":6}"#]
    );
}

#[test]
fn partition_by_moves_a_column_into_the_key() {
    let keyed = "CREATE STREAM out AS SELECT item, shop FROM sales PARTITION BY item;";
    assert_eq!(on_sales(keyed, &[TEA]), [r#""tea" {"SHOP":"a"}"#]);
    let by_two =
        "CREATE STREAM out WITH (key_format = 'JSON') AS SELECT item, shop, cents FROM sales PARTITION BY item, shop;";
    assert_eq!(on_sales(by_two, &[TEA]), [r#"{"ITEM":"tea","SHOP":"a"} {"CENTS":300}"#]);
}

#[test]
fn a_table_function_gives_a_row_for_each_item() {
    assert_eq!(
        on_sales(
            "CREATE STREAM out AS SELECT shop, UCASE(EXPLODE(tags)) AS tag, EXPLODE(ARRAY[cents]) AS c FROM sales;",
            &[TEA]
        ),
        [r#""a" {"TAG":"HOT","C":300}"#, r#""a" {"TAG":"GREEN","C":null}"#]
    );
}

#[test]
fn queries_feed_each_other_and_insertions_merge() {
    let statements = "CREATE STREAM dear AS SELECT shop, item FROM sales WHERE cents > 100;
                      CREATE STREAM out AS SELECT shop, UCASE(item) AS item FROM dear;
                      INSERT INTO out SELECT shop, item FROM sales WHERE cents <= 100;";
    assert_eq!(on_sales(statements, &[TEA, JAM]), [r#""a" {"ITEM":"TEA"}"#, r#""b" {"ITEM":"jam"}"#]);
}

#[test]
fn a_row_that_leaves_a_filtered_table_is_deleted() {
    let script = declare("TABLE stock", "item STRING PRIMARY KEY, left_over INT")
        + "CREATE TABLE out AS SELECT * FROM stock WHERE left_over > 0;";
    let records =
        [r#"stock 1 "x" {"left_over":0}"#, r#"stock 2 "y" {"left_over":2}"#, r#"stock 3 "y" {"left_over":0}"#];
    assert_eq!(run(&script, &records), [r#""y" {"LEFT_OVER":2}"#, r#""y" null"#]);
}

#[test]
fn a_table_keeps_the_offset_that_only_an_expanded_struct_reads() {
    let script = declare("TABLE stock", "item STRING PRIMARY KEY, n INT")
        + "CREATE TABLE out AS SELECT item, STRUCT(place := ROWOFFSET)->* FROM stock;";
    let records = [r#"stock 1 "x" {"n":5}"#, r#"stock 2 "y" {"n":5}"#];
    assert_eq!(run(&script, &records), [r#""x" {"PLACE":0}"#, r#""y" {"PLACE":1}"#]);
}

#[test]
fn a_column_gives_the_time_of_a_source_or_of_a_result() {
    let mut trial = Trial::new(
        "CREATE STREAM src (sent STRING, due BIGINT)
           WITH (kafka_topic = 'src', value_format = 'JSON', timestamp = 'sent', timestamp_format = 'yyyy-MM-dd HH:mm');
         CREATE STREAM out WITH (timestamp = 'due') AS SELECT ROWTIME AS sent, due FROM src;",
    );
    trial.pipe(r#"src 0 null {"sent":"1970-01-01 00:01","due":70000}"#).unwrap();
    let record = trial.0.take_output().remove(0).record;
    assert_eq!((record.value.to_string().as_str(), record.timestamp), (r#"{"SENT":60000,"DUE":70000}"#, 70_000));
}

#[test]
fn the_topic_of_a_table_is_compacted_whatever_gives_its_time() {
    let script = declare("STREAM src", "k STRING KEY, due BIGINT")
        + "CREATE TABLE latest WITH (timestamp = 'due') AS SELECT k, MAX(due) AS due FROM src GROUP BY k;
           CREATE STREAM every WITH (timestamp = 'due') AS SELECT * FROM src;";
    let plan = read(&script).unwrap().plan_offline(1, &[]).unwrap();
    let is_compacted = |topic: &str| plan.layout().topic(topic).unwrap().options.is_compacted();
    assert_eq!(["LATEST", "EVERY"].map(is_compacted), [true, false]);
}

#[test]
fn a_record_that_does_not_fit_its_columns_goes_by_on_error() {
    let script = declare("STREAM src", "n INT") + "CREATE STREAM out AS SELECT n FROM src;";
    for unfit in [r#"src 0 null {"n":"many"}"#, r#"src 0 null {"n":3000000000}"#] {
        assert!(Trial::new(&script).pipe(unfit).unwrap_err().contains("`N`"), "{unfit}");
        let mut skipping = Trial::new(&format!("{SKIP}{script}"));
        skipping.pipe(unfit).unwrap();
        assert_eq!((skipping.output().len(), skipping.0.figures().skipped), (0, 1));
    }
}

#[test]
fn settings_are_those_of_a_topology_file() {
    let script = declare("STREAM src", "n INT");
    assert_eq!(read(&script).unwrap().application(), "test");
    let topology = read(&format!("SET 'application' = 'shop'; SET 'standbys' = '2'; {script}")).unwrap();
    assert_eq!((topology.application(), topology.settings().standbys), ("shop", 2));
}

#[test]
fn replacing_a_stream_keeps_the_queries_that_insert_into_it() {
    let script = declare("STREAM src", "n INT")
        + "CREATE STREAM out AS SELECT * FROM src WHERE n = 1;
           INSERT INTO out SELECT * FROM src WHERE n = 2;
           CREATE OR REPLACE STREAM out AS SELECT * FROM src WHERE n = 3;";
    let records = [r#"src 0 null {"n":1}"#, r#"src 0 null {"n":2}"#, r#"src 0 null {"n":3}"#];
    assert_eq!(run(&script, &records), [r#"null {"N":2}"#, r#"null {"N":3}"#]);
}
