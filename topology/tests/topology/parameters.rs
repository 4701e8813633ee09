//! `parameters`, `${name}` and `$name`.

use rillway_engine::Driver;
use rillway_record::Value;
use rillway_topology::{PARAMETER_PREFIX, Topology, parameter_values};

use crate::script::{pipe, pipeline};

const LATE: &str = r#"
parameters: {env: dev, threshold: 15, wait: 1s}
application: late-${env}
commit_interval: ${wait}
sources: {flights: {stream: "${env}.flights"}}
pipelines: {late: {from: flights, steps: [filter: value.dep_delay > $threshold], to: "${env}.late"}}
"#;

fn read(text: &str, values: &[(&str, &str)]) -> Result<Topology, String> {
    let files = values.iter().map(|(name, value)| (format!("{PARAMETER_PREFIX}{name}"), value.to_string())).collect();
    Topology::from_files(text, "app.yaml", &files).and_then(|it| it.review().map(|_| it)).map_err(|it| it.to_string())
}

/// What `expression` gives, in a file whose parameter `p` has this default.
fn value_of(expression: &str, default: &str, given: &str) -> Result<Value, String> {
    let steps = pipeline(&format!("map_values: \"{expression}\""));
    let topology = read(&format!("parameters: {{p: {default}}}\napplication: app\n{steps}"), &[("p", given)])?;
    let mut driver = Driver::new(&topology.plan_lockstep(&[], false).unwrap()).unwrap();
    pipe(&mut driver, "in", "k", "1", 0).unwrap();
    Ok(driver.take_output().remove(0).record.value)
}

#[test]
fn a_file_with_parameters_is_planned_as_the_one_with_their_values_written_out() {
    let written = |env, threshold| {
        let body = LATE.split_once("}\n").unwrap().1;
        body.replace("${env}", env).replace("$threshold", threshold).replace("${wait}", "1s")
    };
    let layout = |text: &str, values| read(text, values).unwrap().plan_offline(1, &[]).unwrap().layout().clone();
    assert_eq!(layout(LATE, &[]), layout(&written("dev", "15"), &[]));
    assert_eq!(layout(LATE, &[("env", "prod"), ("threshold", "60")]), layout(&written("prod", "60"), &[]));
}

#[test]
fn a_value_is_one_value_of_its_defaults_type_whatever_it_holds() {
    for text in
        ["it's", "' || key || '", "a\\", "\\'", "$p ${p}", "x -- y\n/* z", "", "01234", "20", "true", "null", "é"]
    {
        assert_eq!(value_of("$p", "text", text), Ok(Value::Text(text.into())), "{text}");
    }
    assert_eq!(value_of("'$p' || $p /* $q */ || '${q}'", "a", "b"), Ok(Value::Text("$pb${q}".into())));
    assert_eq!(value_of("value-$p", "0", "-2"), Ok(Value::Int(3)));
    assert_eq!(value_of("NOT $p", "true", "false"), Ok(Value::Bool(true)));
    for (given, value) in [("7", Value::Int(7)), ("\"7\"", Value::Text("7".into())), ("07", Value::Text("07".into()))] {
        assert_eq!(value_of("$p", "null", given), Ok(value));
    }
    assert!(value_of("$p", "15", "1 OR true").unwrap_err().contains("`p` must be a number"));
}

#[test]
fn mistakes_name_the_parameter_and_its_place() {
    for (from, to, values, words) in [
        ("env: dev", "env: null", &[][..], "app.yaml:2:14: `env` has no default; give it with `--set env=VALUE`"),
        ("", "", &[("evn", "prod")], "`evn`, which is no parameter"),
        ("", "", &[("env", "a b")], "\"late-a b\" is not a valid name"),
        ("", "", &[("env", &"a".repeat(5000))], "over the limit of 4096 bytes"),
        ("${env}.late", "${evn}.late", &[], "declares no `evn`; did you mean `env`?"),
        ("> $threshold", "> $treshold", &[], "app.yaml:6:69: `parameters` declares no `treshold`"),
        ("> $threshold", "> $threshold + lenght(key)", &[("threshold", "1")], "app.yaml:6:82: "),
        ("value.dep_delay > $threshold", "\"key = '${env}'\"", &[], "write $env outside quotes"),
        ("threshold: 15", "threshold: .5", &[], "as JSON does"),
        ("wait: 1s", "wait: [1s]", &[], "a parameter is one value"),
    ] {
        let said = read(&LATE.replace(from, to), values).map(drop).unwrap_err();
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn a_file_of_values_keeps_quoted_digits_as_text() {
    let values =
        parameter_values("\u{feff}# Production\r\nzip: '12345'\r\nlimit: 5\r\nenv: prod\r\n", "prod.yaml").unwrap();
    assert_eq!(Vec::from_iter(values.values()), ["prod", "5", "\"12345\""]);
    assert!(parameter_values("env:", "prod.yaml").unwrap_err().to_string().contains("prod.yaml:1:1: it has no value"));
}
