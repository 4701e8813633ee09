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

#[test]
fn a_login_by_token_says_what_it_lacks_and_shows_no_secret() {
    let login = "security.protocol=sasl_ssl\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.";
    for (text, words) in [
        (format!("{login}scope=hunter2"), "OAUTHBEARER needs tokens; set"),
        (format!("{login}token.endpoint.url=https://hunter2"), "needs `sasl.oauthbearer.client.id`"),
        (format!("{login}token.endpoint.url=hunter2"), "is not an address"),
        (format!("{login}token.command=echo\nsasl.oauthbearer.extensions=hunter2"), "is a list such as"),
        ("sasl.oauthbearer.token.command=echo hunter2".into(), "needs `security.protocol=sasl_ssl`"),
        (format!("{login}token.command=echo hunter2 >&2; exit 3"), "failed: it ended with exit status: 3"),
        (format!("{login}token.command=yes hunter2"), "over the limit of 65536 bytes"),
    ] {
        let connected = KafkaConfig::parse(&text).and_then(|config| KafkaLog::connect(&brokers(), &config));
        let said = connected.unwrap_err().to_string();
        assert!(said.contains(words) && !said.contains("hunter2"), "{said}");
    }
}
