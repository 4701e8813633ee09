use rillway_log::{KafkaConfig, KafkaLog};

use crate::fixture::{assert_refused, brokers};

#[test]
fn settings_reach_the_client() {
    let config = KafkaConfig::parse("# Tuning\r\n\r\n  linger.ms = 1\r\n! More\ncompression.type=zstd").unwrap();
    KafkaLog::connect(&brokers(), &config).unwrap();
    let config = KafkaConfig::parse("security.protocol=ssl\nssl.ca.location=/no/such/file.pem").unwrap();
    assert_refused(KafkaLog::connect(&brokers(), &config), "ssl.ca.location");
}

#[test]
fn settings_that_would_break_a_guarantee_are_refused_by_name() {
    for name in [
        "acks",
        "topic.request.required.acks",
        "enable.idempotence",
        "isolation.level",
        "transactional.id",
        "group.instance.id",
        "auto.offset.reset",
        "enable.auto.commit",
        "partitioner",
        "bootstrap.servers",
    ] {
        assert_refused(
            KafkaConfig::parse(&format!("linger.ms=1\n{name}=1")),
            &format!("line 2: `{name}` cannot be set, because"),
        );
    }
}

#[test]
fn mistakes_are_named_and_no_value_is_shown() {
    for (text, words) in [
        ("sasl.pasword=hunter2", "line 1: `sasl.pasword` is not a librdkafka setting"),
        ("linger.ms=hunter2", "the value of `linger.ms` is not valid"),
        ("sasl.password hunter2", "expected `name=value`"),
        ("MIIhunter2==", "expected `name=value`"),
        ("hunter2=", "the name is not a librdkafka setting"),
        ("sasl.password=hunter2\0", "the value of `sasl.password` is not valid"),
        ("sasl.password=hunter2\nsasl.password=hunter2", "line 2: `sasl.password` is set twice"),
        ("sasl.jaas.config=Module required password=\"hunter2\";", "set `sasl.username` and `sasl.password`"),
    ] {
        let error = KafkaConfig::parse(text).unwrap_err();
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
        assert_refused(Err::<(), _>(error), words);
    }
}

#[test]
fn debug_shows_only_names() {
    let shown = format!("{:?}", KafkaConfig::parse("sasl.password=hunter2").unwrap());
    assert!(shown.contains("sasl.password") && !shown.contains("hunter2"), "{shown}");
}
