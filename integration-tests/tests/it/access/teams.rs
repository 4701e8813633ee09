//! A token for the team `sales`, on a cluster that it shares with the team `sales2`.

use serde_json::json;

use super::*;
use crate::harness::{Cluster, Finished, last_values};

const THEIRS: &str = "
application: sales2-secret
sources: {in: {stream: sales2.secret}}
pipelines: {p: {from: in, steps: [group_by_key, count: {store: counts}], to: sales2.secret-counts}}
";
const OURS: &str = "
parameters: {input: sales.orders}
application: sales-orders
sources: {in: {stream: '${input}'}}
pipelines: {p: {from: in, steps: [group_by_key, count: {store: counts}], to: sales.counts}}
";
const SCOPE: &str = "--application sales-* --topic sales.*";

struct Teams {
    cluster: Cluster,
    token: String,
    http: Client,
}

impl Teams {
    /// The other team's names are near ours, so that they would be offered for a misspelling.
    fn start() -> Self {
        let cluster = Cluster::dev(&format!("--threads 1 --lease 1s --log debug {}", token_flags()));
        let mut teams = Self { cluster, token: ADMIN.into(), http: Client::builder().no_proxy().build().unwrap() };
        teams.fill("sales2.secret", "secret");
        teams.submit(THEIRS, "").ok();
        teams.run("tokens create secret-keeper --role admin --application sales2-*").ok();
        teams.token = teams.create_token("sales", &format!("--role admin {SCOPE}"));
        teams.fill("sales.orders", "ann");
        teams.submit(OURS, "").ok();
        teams
    }

    fn create_token(&self, name: &str, flags: &str) -> String {
        let printed = self.as_admin(&format!("tokens create {name} {flags}")).ok().stdout;
        printed.strip_suffix('\n').filter(|token| !token.contains(char::is_whitespace)).unwrap().into()
    }

    fn run(&self, command: &str) -> Finished {
        self.cluster.run(&format!("{command} --token {}", self.token))
    }

    fn as_admin(&self, command: &str) -> Finished {
        self.cluster.run(&format!("{command} --token {ADMIN}"))
    }

    fn fill(&self, topic: &str, key: &str) {
        self.run(&format!("topics create {topic}")).ok();
        self.cluster.sandbox.write("record.jsonl", json!({"key": key, "value": 1}).to_string());
        self.run(&format!("produce {topic} record.jsonl --records")).ok();
    }

    fn submit(&self, topology: &str, flags: &str) -> Finished {
        self.cluster.sandbox.write("topology.yaml", topology);
        self.run(&format!("submit topology.yaml {flags}"))
    }

    fn request(&self, token: &str, method: &str, path: &str) -> RequestBuilder {
        let url = format!("http://{}{path}", self.cluster.address);
        self.http.request(method.to_uppercase().parse().unwrap(), url).bearer_auth(token)
    }

    /// The status and the text of an answer. Of a stream of events, only the status.
    fn call(&self, token: &str, method: &str, path: &str) -> (u16, String) {
        let answer = self.request(token, method, path).send().unwrap();
        let is_endless = answer.headers().get("content-type").is_some_and(|kind| kind == "text/event-stream");
        (answer.status().as_u16(), if is_endless { String::new() } else { answer.text().unwrap() })
    }
}

#[test]
fn no_route_gives_a_token_anything_of_another_team() {
    let teams = Teams::start();
    let reader = teams.create_token("viewer", &format!("--role read {SCOPE}"));
    let document: Value = serde_json::from_str(&teams.call(&teams.token, "get", "/api/v1/openapi.json").1).unwrap();
    let mut routes = vec![("get", "/metrics"), ("get", "/"), ("get", "/assets/main.js")];
    for (pattern, operations) in document["paths"].as_object().unwrap() {
        routes.extend(operations.as_object().unwrap().keys().map(|method| (method.as_str(), pattern.as_str())));
    }
    let mut filtered = 0;
    for (method, pattern) in routes {
        let path = |application: &str, topic: &str| {
            let name = if pattern.contains("/topics/") { topic } else { application };
            pattern.replace("{name}", name).replace("{store}", "counts").replace(['{', '}'], "").replace("number", "1")
        };
        let (ours, theirs) = (path("sales-orders", "sales.orders"), path("sales2-secret", "sales2.secret"));
        let is_the_operators = ["/tokens", "/members/", "/workers/"].iter().any(|part| pattern.contains(part));
        let only_reads = method == "get" || pattern.ends_with("/consume") || pattern.ends_with("/plans");
        for token in [&teams.token, &reader] {
            if is_the_operators || theirs != ours {
                let escaped = theirs.replace("sales2", "%73ales2");
                let absent = teams.call(token, method, &theirs.replace("secret", "absent"));
                assert_eq!(teams.call(token, method, &theirs), (403, absent.1.replace("absent", "secret")), "{theirs}");
                assert_eq!(teams.call(token, method, &escaped).0, 403, "{escaped}");
            }
            if is_the_operators {
                continue;
            } else if method == "get" {
                let (status, text) = teams.call(token, method, &ours);
                assert!(
                    status == 200 && !text.contains("sales2") && !text.contains("secret-"),
                    "{ours}: {status} {text}"
                );
            }
            if theirs != ours && (only_reads || *token == teams.token) {
                let (status, text) = teams.call(token, method, &path("sales-secret", "sales.secret"));
                assert!([400, 404].contains(&status) && !text.contains("sales2"), "{pattern}: {status} {text}");
            }
        }
        if !only_reads {
            assert_eq!(teams.call(&reader, method, &ours).0, 403, "{method} {ours}");
        } else if method == "get" && !is_the_operators {
            filtered += usize::from(teams.call(ADMIN, method, &ours).1.contains("sales2"));
        }
    }
    assert_eq!(filtered, 6, "the admin sees the other team in status, live, events, applications, topics and metrics");
    for path in COORDINATOR_INTERNALS.iter().chain(&["/api/v1/unknown"]) {
        assert_eq!(teams.call(&teams.token, "post", path).0, 403, "{path}");
    }
    let worker = teams.run("workers --json").json()[0]["address"].as_str().unwrap().to_owned();
    assert_eq!(status(teams.http.get(format!("http://{worker}/metrics")).bearer_auth(&teams.token)), 401);
    assert!(teams.call(&teams.token, "get", "/metrics").1.contains("{application=\"sales-orders\"}"));

    teams.run("pause sales-orders").ok();
    teams.as_admin("resume sales-orders").ok();
    let events = teams.run("events").ok().stdout;
    for (what, who) in [("submitted", "sales"), ("paused", "sales"), ("resumed", "admin")] {
        assert!(events.lines().any(|it| it.contains(what) && it.ends_with(&format!("(token {who})"))), "{events}");
    }

    let mut follower =
        teams.request(&reader, "get", "/api/v1/applications/sales-orders/stores/counts/changes").send().unwrap();
    teams.as_admin("tokens revoke viewer").ok();
    assert_eq!(teams.call(&reader, "get", "/api/v1/status").0, 401);
    assert!(std::io::read_to_string(&mut follower).unwrap().contains("was revoked"));
    let listed = teams.as_admin("tokens list").ok().stdout;
    assert!(listed.contains("sales-*") && !listed.contains("viewer") && !listed.contains(&teams.token), "{listed}");
    let mut grep = std::process::Command::new("grep");
    grep.args(["-rlF", "-e", &teams.token, "coordinator", "logs"]);
    let found = teams.cluster.sandbox.spawn("grep", grep).finish().ok().stdout;
    assert!(found.lines().all(|file| file.ends_with("-tokens.out")), "more than `tokens create` shows it: {found}");
}

#[test]
fn no_way_to_name_a_topic_reaches_another_teams() {
    let mut teams = Teams::start();
    teams.cluster.sandbox.write("f.py", "def f(x): return x");
    let with = |setting: &str| format!("{OURS}{setting}\n");
    let beside = |source: &str| OURS.replace("sources: {", &format!("sources: {{other: {source}, "));
    for (topology, flags, named) in [
        (THEIRS.into(), "", "application `sales2-secret`"),
        (OURS.into(), "--set input=sales2.secret", "topic `sales2.secret`"),
        (OURS.into(), "--set input=sales2.absent --rebuild", "topic `sales2.absent`"),
        (OURS.into(), "--set input=sales2-secret.counts.changelog", "topic `sales2-secret.counts.changelog`"),
        (beside("{stream: [sales.more, sales2.secret]}"), "", "topic `sales2.secret`"),
        (beside("{table: sales2.secret}"), "", "topic `sales2.secret`"),
        (beside("{global_table: sales2.secret}"), "", "topic `sales2.secret`"),
        (OURS.replace("sales.counts", "sales2.secret"), "", "topic `sales2.secret`"),
        (OURS.replace("[group", "[through: sales2.secret, group"), "", "topic `sales2.secret`"),
        (with("on_error: {dead_letter: sales2.secret}"), "", "topic `sales2.secret`"),
        (with("late_topic: sales2.secret"), "", "topic `sales2.secret`"),
        (with("internal_topics: {prefix: sales2}"), "", "topic `sales2.sales-orders.*`"),
        (OURS.replace("sales-orders", "sales-new"), "--from-group sales2-secret", "consumer group `sales2-secret`"),
        (with("functions: {f: {python: f.py}}"), "", "--allow-python"),
        (with("functions: {f: {http: 'http://127.0.0.1:1/f'}}"), "", "--allow-http"),
    ] {
        teams.submit(&topology, flags).refused(&["the token `sales`", named]);
        if !flags.contains("--from-group") {
            teams.run(&format!("plan topology.yaml {flags}")).refused(&["the token `sales`", named]);
        }
    }
    teams.cluster.sandbox.write("sales-sql.sql", "CREATE STREAM s (n INT) WITH (KAFKA_TOPIC='sales2.secret', VALUE_FORMAT='JSON');\nCREATE STREAM t WITH (KAFKA_TOPIC='sales.t') AS SELECT * FROM s;");
    teams.run("submit sales-sql.sql").refused(&["the token `sales`", "topic `sales2.secret`"]);
    teams.run("topics create sales2.more").refused(&["the token `sales`"]);
    let misspelt = teams.submit(OURS, "--set input=sales.secret");
    assert!(misspelt.stderr.contains("does not exist") && !misspelt.stderr.contains("sales2"), "{}", misspelt.stderr);

    // A pattern finds only the team's topics, now and later, and a computed topic must be one of them.
    let copy = "
application: sales-copy
on_error: {dead_letter: sales.dead}
internal_topics: {prefix: sales}
sources: {in: {stream: {pattern: 'sales.*(orders|secret).*'}}}
pipelines:
  all: {from: in, to: sales.copies}
  routed: {from: in, to: {topic_expr: \"CASE key WHEN 'bob' THEN 'sales2.secret' ELSE 'sales.routed' END\"}}
";
    teams.run("topics create sales.routed").ok();
    teams.submit(copy, "").ok();
    let token = std::mem::replace(&mut teams.token, ADMIN.into());
    // An operator's edit keeps the team's bounds.
    teams.submit(&format!("{copy}commit_interval: 50ms"), "").ok();
    teams.fill("sales2.secret-later", "secret");
    // What an operator has submitted beyond the token cannot be run again with it.
    teams.submit(OURS, "--set input=sales2.secret --discard counts").ok();
    teams.token = token;
    teams.run("reset sales-orders --to earliest --yes").refused(&["topic `sales2.secret`"]);
    teams.run("redrive sales-orders").refused(&["topic `sales2.secret`"]);
    teams.run("rollback sales-orders --to 1 --discard counts").ok();
    teams.run("rollback sales-orders --to 2 --discard counts").refused(&["topic `sales2.secret`"]);
    teams.fill("sales.orders-later", "bob");
    let keys = |topic: &str| {
        let records = teams.as_admin(&format!("consume {topic}")).records();
        Vec::from_iter(last_values(&records).into_keys().map(|(key, _)| key))
    };
    eventually("the new topic is read", || keys("sales.dead"), |keys| keys == &["bob"]);
    assert!(teams.run("consume sales.dead").stdout.contains("`sales2.secret` is beyond the token"));
    assert_eq!([keys("sales.routed"), keys("sales2.secret")], [["ann"], ["secret"]]);
    assert!(!keys("sales.copies").contains(&"secret".into()));
    let status = teams.run("status sales-copy --json").ok().json();
    assert_eq!(status["layout"]["sub_topologies"][0]["inputs"], json!(["sales.orders", "sales.orders-later"]));
}

#[test]
fn a_team_has_a_shell_of_its_own_and_resets_no_pattern_beyond_its_token() {
    let mut teams = Teams::start();
    let statements =
        "CREATE STREAM s (k STRING KEY, n INT) WITH (KAFKA_TOPIC='sales.s', VALUE_FORMAT='JSON', PARTITIONS=1);
                      CREATE TABLE t WITH (KAFKA_TOPIC='sales.t') AS SELECT k, COUNT(*) FROM s GROUP BY k;
                      SHOW QUERIES;
                      DROP TABLE t;";
    teams.cluster.sandbox.write("shell.sql", statements);
    assert!(teams.run("sql shell.sql --namespace sales").ok().stdout.contains("sales-sql-T"));
    teams.cluster.sandbox.write("show.sql", "SHOW STREAMS;");
    assert!(!teams.as_admin("sql show.sql").ok().stdout.contains("sales.s"));

    let token = std::mem::replace(&mut teams.token, ADMIN.into());
    let all = "application: sales-all\nsources: {all: {stream: {pattern: '.*orders'}}}\npipelines: {p: {from: all, to: sales.all}}";
    teams.submit(all, "").ok();
    teams.token = token;
    teams.run("reset sales-all --to earliest --yes").refused(&["finds or computes"]);
}

#[test]
fn a_token_that_would_limit_nothing_or_match_nothing_is_refused() {
    let open = Cluster::dev("--threads 1");
    open.run("tokens create a --role read --topic a").refused(&["would limit nothing"]);
    open.run("tokens create a --role read").refused(&["would be for nothing"]);
    open.run("tokens create a --role read --topic a,b").refused(&["\"a,b\" is not a glob"]);
    open.run("tokens create admin --role read --topic a").refused(&["choose another name"]);
    open.run("tokens revoke a").refused(&["there is no token `a`"]);
}
