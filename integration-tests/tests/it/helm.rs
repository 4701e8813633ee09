//! The Helm chart's own commands, run as processes. The test stands in for Kubernetes: it gives each pod a folder for
//! its volumes and a loopback address for its name, and starts a server again if it ends.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Certificate;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::harness::{Cluster, Finished, Process, Sandbox, brokers, certify, eventually, free_address, repository};

const COUNT: &str = "
application: $count
sources: {events: {stream: $events}}
pipelines: {counts: {from: events, steps: [group_by: key, count: {store: counts}], to: $counts}}
";

type Secret = BTreeMap<String, Vec<u8>>;

struct Pod {
    /// Its name in the cluster's DNS, with its port.
    host: String,
    address: String,
    spec: Value,
    arguments: Vec<String>,
    process: Option<Process>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

fn helm(sandbox: &Sandbox, action: &str, values: &str) -> Finished {
    let mut helm = Command::new("helm");
    helm.args(action.split(' ')).arg(repository("deploy/helm/rillway")).args(["--set", values]);
    sandbox.spawn("helm", helm).finish()
}

/// The pods of the StatefulSets, by name.
fn pods(objects: &[Value]) -> BTreeMap<String, Pod> {
    let mut pods = BTreeMap::new();
    for set in objects.iter().filter(|object| object["kind"] == "StatefulSet") {
        let (spec, template) = (&set["spec"], &set["spec"]["template"]);
        let selecting = |kind: &str, selector: &str| {
            let selects =
                |it: &&Value| it["kind"] == kind && it.pointer(selector) == template.pointer("/metadata/labels");
            Vec::from_iter(objects.iter().filter(selects))
        };
        let services = selecting("Service", "/spec/selector");
        let service = services.iter().find(|service| service["metadata"]["name"] == spec["serviceName"]).unwrap();
        // Otherwise Kubernetes would neither start them all at once, nor give them names before they are ready.
        assert_eq!(spec["podManagementPolicy"], "Parallel");
        assert_eq!(service["spec"]["publishNotReadyAddresses"], true);
        assert_eq!(selecting("PodDisruptionBudget", "/spec/selector/matchLabels").len(), 1);
        let container = &template["spec"]["containers"][0];
        assert_eq!(
            container["env"],
            json!([{"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}])
        );
        for number in 0..spec["replicas"].as_u64().unwrap() {
            let (name, port) =
                (format!("{}-{number}", text(&set["metadata"]["name"])), &container["ports"][0]["containerPort"]);
            let host = format!("{name}.{}.team.svc.cluster.local:{port}", text(&spec["serviceName"]));
            let address = free_address();
            let own = |it| text(it).replace("$(POD_NAME)", &name).replace(&format!("0.0.0.0:{port}"), &address);
            let arguments = items(&container["args"]).map(own).collect();
            pods.insert(name, Pod { host, address, spec: template["spec"].clone(), arguments, process: None });
        }
    }
    let addresses = Vec::from_iter(pods.values().map(|pod| (pod.host.clone(), pod.address.clone())));
    for argument in pods.values_mut().flat_map(|pod| &mut pod.arguments) {
        addresses.iter().for_each(|(host, address)| *argument = argument.replace(host, address));
        assert!(!argument.contains(".svc.") && !argument.contains("0.0.0.0"), "{argument} names no pod");
    }
    pods
}

impl Pod {
    fn mount_volumes(&mut self, name: &str, sandbox: &Sandbox, secrets: &BTreeMap<&str, Secret>) {
        for mount in items(&self.spec["containers"][0]["volumeMounts"]) {
            let (path, folder) = (text(&mount["mountPath"]), format!("{name}{}", text(&mount["mountPath"])));
            fs::create_dir_all(sandbox.path(&folder)).unwrap();
            self.arguments.iter_mut().for_each(|argument| *argument = argument.replace(path, &folder));
            let volume = items(&self.spec["volumes"]).find(|volume| volume["name"] == mount["name"]);
            let Some(secret) = volume.and_then(|volume| volume.get("secret")) else { continue };
            for (key, contents) in &secrets[text(&secret["secretName"])] {
                if secret.get("items").is_none_or(|chosen| items(chosen).any(|item| item["key"] == **key)) {
                    sandbox.write(&format!("{folder}/{key}"), contents);
                }
            }
        }
    }

    fn keep_running(&mut self, sandbox: &Sandbox) -> &Process {
        self.process.take_if(|process| process.ended().is_some());
        self.process.get_or_insert_with(|| {
            let mut rillway = Command::new(env!("CARGO_BIN_EXE_rillway-under-test"));
            rillway.args(&self.arguments);
            sandbox.spawn(&self.arguments[0], rillway)
        })
    }

    fn passes(&self, probe: &str, https: &Client) -> bool {
        let get = &self.spec["containers"][0][probe]["httpGet"];
        let answer = https.get(format!("{}://{}{}", text(&get["scheme"]), self.address, text(&get["path"]))).send();
        answer.is_ok_and(|answer| answer.status() == 200)
    }
}

#[test]
fn the_chart_passes_lint_and_refuses_what_cannot_work() {
    let sandbox = Sandbox::new();
    helm(&sandbox, "lint --strict", "kafka.brokers=kafka:9092").ok();
    assert!(helm(&sandbox, "template", "worker.replicas=1").stderr.contains("set kafka.brokers"));
    let even = helm(&sandbox, "template", "kafka.brokers=kafka:9092,coordinator.replicas=2");
    assert!(even.stderr.contains("must be 1, 3, 5 or 7"));
}

#[test]
fn the_charts_pods_start_at_once_as_one_cluster_and_a_lost_volume_founds_no_other() {
    let sandbox = Sandbox::new();
    certify(&sandbox, "ca", "");
    certify(&sandbox, "server", "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1");
    let values = format!("kafka.brokers={},kafka.existingSecret=kafka,tls.existingSecret=tls", brokers());
    let rendered = helm(&sandbox, "template shop --namespace team", &values).ok().stdout;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
    let made = objects.iter().find(|object| object["kind"] == "Secret").unwrap();
    let decoded = |(key, value): (&String, &Value)| (key.clone(), BASE64_STANDARD.decode(text(value)).unwrap());
    let tokens: Secret = made["data"].as_object().unwrap().iter().map(decoded).collect();
    let admin = String::from_utf8(tokens["admin"].clone()).unwrap();
    let tls = [("tls.crt", "server.pem"), ("tls.key", "server.key"), ("ca.crt", "ca.pem")];
    let tls = Secret::from(tls.map(|(key, file)| (key.into(), fs::read(sandbox.path(file)).unwrap())));
    let authority = Certificate::from_pem(&tls["ca.crt"]).unwrap();
    let https = Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
    let kafka = Secret::from([("kafka.properties".into(), b"linger.ms=1".into())]);
    let secrets = BTreeMap::from([(text(&made["metadata"]["name"]), tokens), ("tls", tls), ("kafka", kafka)]);

    let mut pods = pods(&objects);
    pods.iter_mut().for_each(|(name, pod)| pod.mount_volumes(name, &sandbox, &secrets));
    assert!(!sandbox.path("shop-worker-0/etc/rillway/tokens/admin").exists());
    let coordinators = [0, 1, 2].map(|number| pods[&format!("shop-coordinator-{number}")].address.clone());
    let cluster = Cluster::without_servers(sandbox, coordinators.join(","), true);
    let run = |command: &str| cluster.run(&format!("{command} --tls-ca ca.pem --token {admin}"));
    let await_one_cluster = |pods: &mut BTreeMap<String, Pod>| {
        let unready = || {
            pods.values_mut().for_each(|pod| _ = pod.keep_running(&cluster.sandbox));
            let is_ready =
                |pod: &Pod| ["startupProbe", "livenessProbe", "readinessProbe"].iter().all(|it| pod.passes(it, &https));
            Vec::from_iter(pods.iter().filter(|(_, pod)| !is_ready(pod)).map(|(name, _)| name.clone()))
        };
        eventually("all pods are ready", unready, Vec::is_empty);
        let ids = coordinators.iter().map(|address| {
            let ask = || {
                https
                    .get(format!("https://{address}/api/v1/status"))
                    .bearer_auth(&admin)
                    .send()
                    .unwrap()
                    .json()
                    .unwrap()
            };
            let is_whole = |status: &Value| {
                items(&status["members"]).filter(|it| it["voter"] == true).count() == 3
                    && items(&status["workers"]).count() == 2
            };
            eventually("it has three voters and two workers", ask, is_whole)["cluster"].to_string()
        });
        BTreeSet::from_iter(ids)
    };
    let founded = await_one_cluster(&mut pods);
    assert_eq!(founded.len(), 1);
    run("topics create $events --partitions 4").ok();
    cluster.sandbox.write("count.yaml", cluster.name(COUNT));
    run("submit count.yaml").ok();

    let other_team = run("tokens create other --role read --application other").ok().stdout;

    // Kubernetes ends a pod with SIGTERM. The worker's tasks are handed over, and nothing has to be fenced.
    let owners =
        || BTreeSet::from_iter(items(&run("status $count --json").json()["tasks"]).map(|it| it["owner"].to_string()));
    eventually("both workers have tasks", owners, |owners| owners.len() == 2 && !owners.contains("null"));
    pods.get_mut("shop-worker-1").unwrap().process.take().unwrap().stop(libc::SIGTERM).ok();
    eventually("the other has them all", owners, |owners| owners.iter().eq([r#""shop-worker-0""#]));
    assert!(run("events").ok().stdout.contains("shop-worker-1 left"), "{}", run("events").stdout);

    // The founder loses its volume while all the others are down.
    pods.values_mut().for_each(|pod| pod.process = None);
    fs::remove_dir_all(cluster.sandbox.path("shop-coordinator-0/var/lib/rillway/coordinator")).unwrap();
    let founder = pods.get_mut("shop-coordinator-0").unwrap().keep_running(&cluster.sandbox);
    eventually("it waits for its peers", || founder.logged("only when all peers have answered"), Option::is_some);
    assert_eq!(await_one_cluster(&mut pods), founded);
    assert!(run("list").ok().stdout.contains(&cluster.name("$count")));
    // A team's token has outlasted that, and is bounded also where a coordinator passes its request on.
    for address in &coordinators {
        let ask = || https.get(format!("https://{address}/api/v1/applications")).bearer_auth(other_team.trim()).send();
        let answer = eventually("it answers", || ask().unwrap(), |answer| answer.status() == 200);
        assert_eq!(answer.text().unwrap(), "[]");
    }
}
