//! Headless Chromium, driven over WebDriver.

use std::process::Command;
use std::time::Duration;

use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::harness::{Process, Sandbox, eventually, free_address};

const FLAGS: &[&str] = &[
    "--headless",
    "--window-size=1400,1000",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    // The browser ends when this pipe closes, and so also if the test is killed.
    "--remote-debugging-pipe",
];
/// The field in which WebDriver gives an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const ENTER: char = '\u{e007}';

pub struct Browser {
    http: Client,
    /// The address below which its commands are.
    url: String,
    _driver: Process,
}

impl Browser {
    /// Needs `chromedriver` on the `PATH`, which finds the browser. `scripts/setup test` installs both.
    pub fn start(sandbox: &Sandbox) -> Self {
        let address = free_address();
        let mut command = Command::new("chromedriver");
        command.arg(address.replace("127.0.0.1:", "--port="));
        let mut driver = sandbox.spawn("chromedriver", command);
        let http = Client::builder().no_proxy().timeout(Duration::from_secs(120)).build().unwrap();
        let look = || {
            assert_eq!(driver.ended(), None, "chromedriver has ended");
            http.get(format!("http://{address}/status")).send()
        };
        eventually("chromedriver answers", look, Result::is_ok).unwrap();

        // SAFETY: it takes nothing, and cannot fail.
        let is_root = unsafe { libc::geteuid() } == 0;
        // Chromium's sandbox refuses to run as root.
        let flags = [FLAGS, if is_root { &["--no-sandbox"] } else { &[] }].concat();
        let options = json!({"acceptInsecureCerts": true, "goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let mut browser = Self { http, url: format!("http://{address}/session"), _driver: driver };
        let started = browser.call("", json!({"capabilities": {"alwaysMatch": options}}));
        browser.url += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    fn try_call(&self, path: &str, body: &Value) -> Result<Value, Value> {
        let answer = self.http.post(format!("{}{path}", self.url)).json(body).send().unwrap();
        let is_success = answer.status().is_success();
        let mut value = answer.json::<Value>().unwrap()["value"].take();
        if is_success { Ok(value) } else { Err(value["message"].take()) }
    }

    #[track_caller]
    fn call(&self, path: &str, body: Value) -> Value {
        self.try_call(path, &body).unwrap_or_else(|message| panic!("WebDriver's {path} failed: {message}"))
    }

    pub fn open(&self, url: &str) {
        self.call("/url", json!({"url": url}));
    }

    pub fn address(&self) -> String {
        self.call("/execute/sync", json!({"script": "return location.href", "args": []})).as_str().unwrap().into()
    }

    /// Lays pages out as a phone's screen would. A window cannot be made so narrow.
    pub fn set_width(&self, pixels: u32) {
        let screen = json!({"width": pixels, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen}));
    }

    /// The elements that reach past the page's right edge, but for those in a box that is meant to scroll.
    pub fn overflowing(&self) -> Vec<String> {
        let script = r#"return [...document.querySelectorAll("body *")]
            .filter((element) => element.getBoundingClientRect().right > document.documentElement.clientWidth + 1)
            .filter((element) => !element.parentElement.closest(".graph, .tabs, pre, thead"))
            .map((element) => `${element.tagName}.${element.className}: ${element.textContent.slice(0, 40)}`)
            .concat(document.documentElement.scrollWidth > document.documentElement.clientWidth ? ["the page"] : [])"#;
        serde_json::from_value(self.call("/execute/sync", json!({"script": script, "args": []}))).unwrap()
    }

    /// What each element that matches shows, with single spaces.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = r#"return [...document.querySelectorAll(arguments[0])]
            .map((element) => (element.innerText ?? "").replace(/\s+/g, " ").trim())"#;
        serde_json::from_value(self.call("/execute/sync", json!({"script": script, "args": [selector]}))).unwrap()
    }

    #[track_caller]
    pub fn await_texts(&self, selector: &str, what: &str, accept: impl Fn(&[String]) -> bool) -> Vec<String> {
        eventually(&format!("{what} (in `{selector}`)"), || self.texts(selector), |texts| accept(texts))
    }

    /// Waits for one element that shows all of `parts`, and gives its text.
    #[track_caller]
    pub fn sees(&self, selector: &str, parts: &[&str]) -> String {
        let fits = |text: &String| parts.iter().all(|part| text.contains(part));
        let texts = self.await_texts(selector, &format!("the page shows {parts:?}"), |texts| texts.iter().any(fits));
        texts.into_iter().find(fits).unwrap()
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, text: &str) {
        self.act(selector, "clear", json!({}));
        self.act(selector, "value", json!({"text": text}));
    }

    /// The element may be yet to come, or be moved by an update.
    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: Value) {
        let attempt = || {
            let found = self.try_call("/element", &json!({"using": "css selector", "value": selector}))?;
            self.try_call(&format!("/element/{}/{action}", found[ELEMENT].as_str().unwrap()), &body)
        };
        eventually(&format!("`{selector}` takes a {action}"), attempt, Result::is_ok).unwrap();
    }

    /// Exceptions, and breaches of the content security policy. The page itself handles failed requests.
    #[track_caller]
    pub fn assert_no_complaints(&self) {
        let mut log: Vec<Value> = serde_json::from_value(self.call("/se/log", json!({"type": "browser"}))).unwrap();
        log.retain(|entry| entry["level"] == "SEVERE" && entry["source"] != "network");
        assert!(log.is_empty(), "the browser complains: {log:#?}");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = self.http.delete(&self.url).send();
    }
}
