//! Records go between Rillway and Confluent's Python serializers or Kafka Connect's converters, through a real registry.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::diagnosis::await_cause;
use crate::harness::{Cluster, Finished, Sandbox, brokers, eventually, registry_script, repository, start_registry};

const TOPOLOGY: &str = "
application: $app
guarantee: exactly_once
on_error: {dead_letter: $dead}
sources:
  avro: {stream: $avro, value_format: {type: avro, schema: order.avsc}}
  protobuf: {stream: $protobuf, value_format: protobuf}
  json: {stream: $json, value_format: json_schema}
  visits: {stream: $visits, key_format: avro, value_format: avro}
pipelines:
  seen: {from: [avro, protobuf, json], to: $seen}
  to_avro:
    from: avro
    steps:
      - map_values:
          {id: value.id, item: value.item, amount: value.amount + 1, at: value.at, day: value.day, note: value.note, tags: value.tags}
    to: {topic: $avro-out, value_format: {type: avro, schema: order.avsc}}
  to_protobuf:
    from: protobuf
    steps: [filter: value.price.cents < 0]
    to: {topic: $protobuf-out, value_format: {type: protobuf, schema: order.proto, message: Order}}
  to_json:
    from: json
    steps: [map_values: {item: upper(value.item)}]
    to:
      topic: $json-out
      value_format: {type: json_schema, schema: item.json}
  counts:
    from: visits
    steps: [filter: value.shop.town = 'Oslo', group_by_key, count: {store: counts}]
";

#[track_caller]
fn python(cluster: &Cluster, url: &str, action: &str) -> Finished {
    let mut command = registry_script(&["python"]);
    command.arg(repository("integration-tests/python/confluent.py")).args([
        action,
        &brokers(),
        url,
        &cluster.name("$"),
    ]);
    cluster.sandbox.spawn("python", command).finish().ok()
}

#[track_caller]
fn await_lines(cluster: &Cluster, topic: &str, count: usize) -> String {
    eventually(
        &format!("{topic} has {count} records"),
        || cluster.run(&format!("consume {topic}")).ok().stdout,
        |lines| lines.lines().count() == count,
    )
}

/// A script writes each format that has a registry, and the shell takes the columns from there.
fn pass_through_sql(cluster: &Cluster, url: &str) {
    let formats = ["AVRO", "JSON_SR", "PROTOBUF"];
    let copy = |format| {
        // A Protobuf schema does not tell a decimal's digits.
        let amount = if format == "PROTOBUF" { "CAST(amount AS STRING)" } else { "amount" };
        format!(
            "CREATE STREAM {format} WITH (kafka_topic = '${format}', value_format = '{format}') AS
               SELECT id, item, {amount} AS amount, at, STRUCT(days := ARRAY[day]) AS nested FROM orders WHERE id = 1;"
        )
    };
    let orders = "SET 'application' = '$typed'; CREATE STREAM orders (id BIGINT, item STRING, amount DECIMAL(30, 2), at TIMESTAMP, day DATE)
                  WITH (kafka_topic = '$avro-out', value_format = 'AVRO');";
    cluster.sandbox.write("typed.sql", cluster.name(&(orders.to_owned() + &formats.map(copy).concat())));
    cluster.run("submit typed.sql").ok();
    for format in formats {
        await_lines(cluster, &format!("${format} --key-format bytes --value-format bytes"), 1);
        let statements = format!(
            "CREATE STREAM `${format}` WITH (kafka_topic = '${format}', value_format = '{format}');
             SELECT item, CAST(amount AS STRING) AS amount, at, nested FROM `${format}`;
             DROP STREAM `${format}`;"
        );
        let row = json!({"ITEM": "old", "AMOUNT": "12345678901234567891.10", "AT": 1_709_992_800_123_i64, "NESTED": {"DAYS": [19_791]}});
        cluster.sandbox.write("typed.sql", cluster.name(&statements));
        assert_eq!(cluster.run(&format!("sql typed.sql --json --schema-registry {url}")).records()[1], row, "{format}");
    }
}

#[test]
fn confluents_serializers_and_rillway_read_each_other_and_an_outage_loses_nothing() {
    let home = Sandbox::new();
    let (mut registry, address) = start_registry(&home);
    let url = format!("http://{address}/apis/ccompat/v6");
    let cluster = Cluster::with_flags(&format!("--schema-registry {url}"));
    cluster.create(&[("$avro", 1), ("$protobuf", 1), ("$json", 1), ("$visits", 8), ("$seen", 1), ("$dead", 1)]);
    cluster.create(&[("$avro-out", 1), ("$protobuf-out", 1), ("$json-out", 1)]);
    for file in ["order.avsc", "order.proto", "money.proto", "item.json"] {
        cluster.sandbox.write(file, std::fs::read(repository("integration-tests/python").join(file)).unwrap());
    }
    python(&cluster, &url, "write");

    cluster.sandbox.write("typo.yaml", cluster.name(&TOPOLOGY.replace("value.amount", "value.amuont")));
    cluster.run("plan typo.yaml").refused(&["no field `amuont`", "did you mean `amount`?"]);
    cluster.try_submit(&TOPOLOGY.replace("shop.town", "shop.twon"), "").refused(&["no field `twon`", "`town`"]);
    cluster.submit(TOPOLOGY);

    // As text, since a parser would round these numbers.
    let seen = await_lines(&cluster, "$seen", 4);
    for value in [
        r#"{"id":1,"item":"old","amount":12345678901234567890.10,"at":"2024-03-09T14:00:00.123456Z","day":"2024-03-09","tags":{"a":[1,-2]},"note":null,"state":"NEW"}"#,
        r#"{"id":4611686018427387905,"item":"čaj ☕","amount":12345678901234567890.10,"at":"2024-03-09T14:00:00.123456Z","day":"2024-03-09","note":7,"tags":{"a":[1,-2]},"state":"PAID"}"#,
        r#"{"id":18446744073709551615,"item":"tea","price":{"currency":"EUR","cents":-250},"sizes":[1,-1,300],"weights":{"net":0.5},"state":"PAID","at":"2024-03-09T14:00:00.123456789Z","email":null,"phone":0,"gift":null}"#,
        r#""item":"jam""#,
    ] {
        assert!(seen.replace(": ", ":").contains(value), "{value} is not in\n{seen}");
    }
    assert!(await_lines(&cluster, "$dead", 1).contains("the registry has no schema"));
    let count = || cluster.run("query $app counts").records().into_iter().map(|row| json!([row["key"], row["value"]]));
    eventually(
        "both spellings of the key count as one",
        || Value::from_iter(count()),
        |rows| *rows == json!([[{"id": 42}, 2]]),
    );

    let avro = |id: i64, item: &str, note: Value| {
        json!({"id": id, "item": item, "amount": "12345678901234567891.10", "at": "2024-03-09 14:00:00.123456+00:00",
               "day": "2024-03-09", "note": note, "tags": {"a": [1, -2]}, "state": "NEW"})
    };
    let protobuf = json!({"id": u64::MAX.to_string(), "item": "tea", "price": {"currency": "EUR", "cents": "-250"},
        "sizes": [1, -1, 300], "weights": {"net": 0.5}, "state": "PAID", "at": "2024-03-09T14:00:00.123456789Z", "phone": "0"});
    let expected =
        [avro(1, "old", Value::Null), avro((1 << 62) + 1, "čaj ☕", json!(7)), protobuf, json!({"item": "JAM"})];
    assert_eq!(python(&cluster, &url, "read").records(), expected);
    assert_eq!(
        cluster.run(&format!("consume $protobuf-out --schema-registry {url}")).records()[0]["value"]["item"],
        "tea"
    );
    cluster.run("consume $protobuf-out").refused(&["--schema-registry"]);
    pass_through_sql(&cluster, &url);

    let unseen: Vec<u8> = serde_json::from_value(python(&cluster, &url, "unseen").json()).unwrap();
    registry.signal(libc::SIGSTOP);
    cluster
        .sandbox
        .write("unseen.jsonl", json!({"key": "k", "value": {"base64": BASE64_STANDARD.encode(unseen)}}).to_string());
    cluster.run("produce $avro unseen.jsonl --records --value-format bytes").ok();
    await_cause(&cluster, "$app", "input_unreadable", "the schema registry at");
    registry.signal(libc::SIGCONT);
    assert!(await_lines(&cluster, "$seen", 5).contains(r#"{"id":4,"#));
    await_lines(&cluster, "$dead", 1);
}

const CAPTURED: &str = "
application: $app
sources:
  json: {stream: [$json, $numeric], key_format: json, envelope: debezium}
  json_rows: {stream: [$json-rows, $numeric-rows], envelope: connect}
  avro: {stream: $avro, key_format: avro, value_format: avro, envelope: debezium}
  avro_rows: {stream: $avro-rows, key_format: avro, value_format: avro, envelope: connect}
pipelines:
  all: {from: [json, json_rows, avro, avro_rows], to: $seen}
  sums:
    from: [json, avro]
    steps: [filter: value IS NOT NULL, map_values: 'value.money + value.variable + value.roomy']
    to: $sums
";

/// What `Capture.java` writes.
const CAPTURED_ROW: &str = r#"{
"int8":-8,"int16":16,"int32":32,"int64":9223372036854775807,"float32":1.5,"float64":0.1,"boolean":true,"string":"čaj",
"bytes":"raw","absent":null,"array":[0.5],"map":{"a":"1970-01-02"},"pairs":[{"key":7,"value":"1970-01-02"}],
"money":-1234.50,"tiny":0.0000001234567890123456789012,"hundreds":1200,"roomy":12345678901.5,
"long":-12345678901234567890123456789012345.123456789012345678901234567891,"variable":3.140,
"connect_date":"1969-12-31","connect_time":1000,"connect_timestamp":"2024-03-09T14:00:00.123Z",
"date":"1969-12-31","iso_date":"1969-12-31","timestamp":"2024-03-09T15:00:00.123Z",
"micro_timestamp":"2024-03-09T15:00:00.123456Z","nano_timestamp":"2024-03-09T15:00:00.123456789Z",
"iso_timestamp":"2024-03-09T15:00:00.123456789Z","zoned_timestamp":"2024-03-09T14:00:00.123456789Z","infinity":"infinity",
"time":54000123,"micro_time":54000123456,"nano_time":54000123456789,"iso_time":"15:00:00.123456789Z",
"zoned_time":"15:00:00.123456789+01:00","year":2024,"interval":"P1Y2M3DT4H5M10S","micro_duration":5,"nano_duration":6,
"structured_date":"1969-12-31","structured_timestamp":"2024-03-09T15:00:00.123456789Z",
"structured_zoned":"2024-03-09T14:00:00.123456789Z",
"structured_time":{"hour":15,"minute":0,"second":0,"nanos":123456789,"precision":null},
"bits":{"base64":"gQ=="},"enum":"a","enum_set":"a,b","json":"[1]","uuid":"0b5f8c1e-7d0a-4c57-9a43-2f6e1d9b8a70",
"xml":"<a/>","vector":[0.25],"point":{"x":1.5,"y":2.5,"wkb":{"base64":"AQEAAAAAAAAAAAD4PwAAAAAAAARA"},"srid":null}
}"#;

#[test]
fn every_converter_of_connect_gives_the_same_row_with_debeziums_types() {
    let home = Sandbox::new();
    let (_registry, address) = start_registry(&home);
    let cluster = Cluster::with_flags(&format!("--schema-registry http://{address}/apis/ccompat/v6"));
    let topics = ["$json", "$json-rows", "$numeric", "$numeric-rows", "$avro", "$avro-rows", "$seen", "$sums"];
    cluster.create(&topics.map(|topic| (topic, 1)));
    let classpath = home.spawn("converters", registry_script(&["converters"])).finish().ok().stdout;
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-cp", classpath.trim()])
        .arg(repository("integration-tests/java/Capture.java"));
    java.args([brokers(), format!("http://{address}/apis/registry/v2"), cluster.name("$")]);
    home.spawn("java Capture", java).finish().ok();

    let misspelt = CAPTURED.replace("from: [json, avro]", "from: avro").replace("value.money", "value.mony");
    cluster.try_submit(&misspelt, "").refused(&["no field `mony`", "did you mean `money`?"]);
    cluster.submit(CAPTURED);
    let seen = await_lines(&cluster, "$seen", 12);
    // As text, since a parser would round these numbers.
    for (value, count) in [(CAPTURED_ROW.replace('\n', ""), 6), ("null".into(), 6)] {
        let record = format!(r#""key":"{{\"day\":\"1970-01-03\"}}","value":{value},"#);
        assert_eq!(seen.matches(&record).count(), count, "{record} in\n{seen}");
    }
    let sums = await_lines(&cluster, "$sums", 3);
    assert_eq!(sums.matches(r#""value":12345677670.140,"#).count(), 3, "{sums}");
}

#[test]
fn a_file_runs_through_plain_avro_and_protobuf_offline() {
    let sandbox = Sandbox::new();
    let fields = r#"[{"name": "city", "type": "string"}, {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}}]"#;
    sandbox.write("sale.avsc", format!(r#"{{"type": "record", "name": "Sale", "fields": {fields}}}"#));
    sandbox.write(
        "total.proto",
        "syntax = 'proto3'; import 'confluent/type/decimal.proto'; message Total { confluent.type.Decimal sum = 1; }",
    );
    let topology = "
application: sales
sources: {sales: {stream: sales, value_format: {type: avro, schema: sale.avsc, registry: false}}}
pipelines:
  totals:
    from: sales
    steps: [group_by: value.city, aggregate: {store: totals, fields: {sum: sum(value.price)}}]
    to: {topic: totals, value_format: {type: protobuf, schema: total.proto}}
";
    sandbox.write("sales.yaml", topology);
    sandbox.write("sales.csv", "city,price\nOslo,0.10\nOslo,0.20\n");
    let totals = sandbox.run("run sales.yaml --input sales=sales.csv --final").ok().stdout;
    assert!(totals.contains(r#""key":"Oslo","value":{"sum":0.30}"#), "{totals}");
    sandbox.write("typo.yaml", topology.replace("value.city", "value.cty"));
    sandbox.run("check typo.yaml").refused(&["typo.yaml:7:", "did you mean `city`?"]);
}
