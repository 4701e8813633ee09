//! Makes topologies of every step, with no settings.
//!
//! Each pipeline adds one step to an earlier one, and leaves values as `{n: NUMBER, k: TEXT}`, so
//! that any step can follow any other.

use fastrand::Rng;

/// Each source, which is also its topic, and how it is declared.
pub const SOURCES: [(&str, &str); 5] = [
    ("a", "stream: a"),
    ("b", "stream: b"),
    ("rows", "table: rows"),
    ("documents", "table: documents, key_format: json"),
    ("codes", "global_table: codes"),
];

/// What a pipeline gives.
#[derive(Clone, Default)]
pub struct Output {
    pub name: String,
    is_table: bool,
    /// Only each key's last record is fixed: it is a table, or the mapped updates of one.
    pub is_compacted: bool,
    /// The window of its keys.
    window: Option<&'static str>,
    /// It comes right from an aggregation, whose windows can be waited for.
    has_open_windows: bool,
    /// Some of its records leave when a timer fires.
    is_timed: bool,
    /// Those have met other input. One task on its own clock fires a timer with the step's next record,
    /// and several tasks do when any input is as late, so the sequence is not the same.
    has_races: bool,
    /// A step that depends on that sequence has had it. Its results are then fixed only among runs on several tasks.
    pub shows_races: bool,
    /// One record may reach a step by two paths, and so ties with itself.
    pub has_ties: bool,
    /// One bit for each source that it stems from.
    sources: u8,
    /// About how many times the number of records has doubled on the way.
    doublings: u32,
}

#[derive(Clone, Default)]
pub struct RandomTopology {
    pub file: String,
    /// Each is written to the topic `out-NAME`.
    pub outputs: Vec<Output>,
    /// A result waits for time to pass, so input out of order would be an error.
    pub has_timers: bool,
    pub steps: Vec<&'static str>,
}

const VALUE: &str = "{n: 'coalesce(left.n, 3) * 7 % 101 + coalesce(right.n, 5)', k: 'coalesce(right.k, left.k)'}";
const WINDOWS: [&str; 4] = ["tumbling: 40ms", "hopping: 60ms, advance: 20ms", "sliding: 15ms", "session: 12ms"];

const OF_STREAMS: [(&str, &str); 11] = [
    ("filter", "filter: value.n % 3 <> 0"),
    ("filter_not", "filter_not: value.k = 'k1'"),
    ("map_values", "map_values: {n: value.n + 1, k: value.k}"),
    ("select_key", "select_key: value.k"),
    ("map", "map: {key: \"'k' || (value.n % 5)\", value: {n: value.n, k: key}}"),
    ("flat_map_values", "flat_map_values: '[value, value]'"),
    ("flat_map", "flat_map: {each: '[value.k, key]', key: item, value: {n: value.n + length(item), k: key}}"),
    ("peek", "peek: value.n"),
    ("repartition", "select_key: value.k, repartition: {name: NAME}"),
    ("through", "select_key: value.k, through: NAME"),
    ("global join", "join: {with: codes, type: left, value: VALUE}"),
];

const FOLDS: [(&str, &str); 6] = [
    ("count", "count: {store: NAME WINDOW}, map_values: {n: value, k: \"'k' || (value % 4)\"}"),
    ("sum", "aggregate: {store: NAME WINDOW, fields: {n: sum(value.n), k: max(value.k)}}"),
    ("first and last", "aggregate: {store: NAME WINDOW, fields: {n: last(value.n), k: first(value.k)}}"),
    (
        "list",
        "aggregate: {store: NAME WINDOW, fields: {all: list(value.n), k: min(value.k)}}, \
         map_values: {n: 'coalesce(value.all[1], 0) + 2 * coalesce(value.all[2], 0) + 3 * coalesce(value.all[-1], 0)', k: value.k}",
    ),
    ("reduce", "reduce: {store: NAME WINDOW, add: {n: (acc.n * 31 + value.n) % 1009, k: value.k}}"),
    (
        "init and add",
        "aggregate: {store: NAME WINDOW, init: {n: 1, k: \"'k0'\"}, add: {n: (acc.n * 3 + value.n) % 1009, k: value.k}, \
         merge: {n: (left.n * 5 + right.n) % 1009, k: right.k}}",
    ),
];

const TABLE_FOLDS: [(&str, &str); 3] = [
    ("table count", "count: {store: NAME}, map_values: {n: value, k: \"'k' || (value % 4)\"}"),
    (
        "table sum",
        "aggregate: {store: NAME, fields: {n: sum(value.n)}}, map_values: {n: 'coalesce(value.n, 0)', k: key}",
    ),
    (
        "table reduce",
        "reduce: {store: NAME, add: {n: (acc.n * 31 + value.n) % 1009, k: value.k}, subtract: {n: acc.n + 1, k: acc.k}}",
    ),
];

const SEQUENCES: [(&str, &str); 7] = [
    ("deduplicate", "deduplicate: {store: NAME, within: 9ms}"),
    ("deduplicate", "deduplicate: {store: NAME, by: value.n % 7, within: 15ms}"),
    ("sort", "sort: {store: NAME, grace: 8ms}"),
    ("over", "group_by: value.k, over: {store: NAME, range: 30ms, value: {n: sum(value.n) % 1009, k: min(value.k)}}"),
    ("over", "group_by_key, over: {store: NAME, rows: 3, value: {n: max(value.n), k: 'coalesce(lag(value.k), key)'}}"),
    (
        "match",
        "group_by: value.k, match: {store: NAME, pattern: a b+, define: {b: 'value.n > a[1].n'}, within: 25ms, \
         value: {n: 'len(b) + b[-1].n', k: 'a[1].k'}}",
    ),
    (
        "sorted",
        "group_by: value.k, aggregate: {store: NAME, window: {tumbling: 40ms, offset: 7ms}, \
         fields: {n: 'coalesce(mode(value.n % 4) + quantile_disc(value.n, 0.3), 0)', k: 'arg_min(key, value.n)'}}",
    ),
];

/// The steps whose results do not depend on the order of their input, beyond those of `OF_STREAMS`.
const ORDER_FREE: [&str; 15] = [
    "sorted",
    "ranking",
    "branch",
    "merge",
    "count",
    "sum",
    "stream join",
    "table sum",
    "table filter",
    "table map_values",
    "table to_table",
    "to_stream to a sink",
    "suppress",
    "table join",
    "foreign-key join",
];

impl Output {
    /// What a step inherits from its one input.
    fn after(&self, is_table: bool) -> Self {
        let shows_races = self.shows_races || (self.has_races && self.is_compacted && !self.is_table);
        Self { is_table, is_compacted: false, window: None, has_open_windows: false, shows_races, ..self.clone() }
    }

    fn meeting(&self, other: &Self, is_table: bool) -> Self {
        let (is_timed, shows_races) =
            (self.is_timed || other.is_timed, self.after(false).shows_races || other.after(false).shows_races);
        let doublings = self.doublings.max(other.doublings);
        let (has_ties, sources) =
            (self.has_ties || other.has_ties || self.sources & other.sources != 0, self.sources | other.sources);
        Self { is_timed, has_races: is_timed, shows_races, has_ties, sources, doublings, ..self.after(is_table) }
    }
}

struct Maker<'a> {
    rng: &'a mut Rng,
    known: Vec<Output>,
    made: RandomTopology,
    has_analytics: bool,
}

/// With `has_analytics`, about half of the steps are sequences, roll-ups and sorted aggregates.
pub fn random_topology(rng: &mut Rng, has_analytics: bool) -> RandomTopology {
    let sources = SOURCES.map(|(name, declaration)| format!("{name}: {{{declaration}}}")).join(", ");
    let source = |name: &str, is_table, sources| Output { name: name.into(), is_table, sources, ..Output::default() };
    let known =
        vec![source("a", false, 1), source("b", false, 2), source("rows", true, 4), source("documents", true, 8)];
    let made = RandomTopology { file: format!("sources: {{{sources}}}\npipelines:\n"), ..Default::default() };
    let (count, mut maker) = (rng.usize(2..=7), Maker { rng, known, made, has_analytics });
    while maker.made.outputs.len() < count {
        maker.add_step();
    }
    maker.made
}

impl Maker<'_> {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// Mostly the latest that fits, so that chains grow long.
    fn earlier(&mut self, fits: impl Fn(&Output) -> bool) -> Option<Output> {
        let fitting: Vec<_> = self.known.iter().filter(|known| fits(known)).cloned().collect();
        let is_latest = self.known.len() > 4 && self.rng.u8(..3) > 0;
        if is_latest { fitting.last().cloned() } else { self.rng.choice(fitting) }
    }

    fn plain_stream(&mut self) -> Output {
        self.earlier(|known| !known.is_table).expect("the sources have streams")
    }

    fn add(&mut self, kind: &'static str, from: &str, steps: &str, output: Output) {
        let name = format!("p{}", self.made.outputs.len());
        let steps = steps.replace("NAME", &format!("{name}-store")).replace("VALUE", VALUE);
        self.made.file += &format!("  {name}: {{from: {from}, steps: [{steps}]}}\n");
        self.made.file += &format!("  {name}-out: {{from: {name}, to: out-{name}}}\n");
        let is_order_free = ORDER_FREE.contains(&kind) || OF_STREAMS.iter().any(|(known, _)| *known == kind);
        let shows_races = output.shows_races || (output.has_races && !is_order_free);
        let doubles = kind.starts_with("flat_map") || kind == "merge" || output.has_open_windows;
        let (is_compacted, doublings) = (output.is_table || output.is_compacted, output.doublings + u32::from(doubles));
        let output = Output { name, is_compacted, shows_races, doublings, ..output };
        self.made.has_timers |= output.is_timed;
        self.made.steps.push(kind);
        self.made.outputs.push(output.clone());
        self.known.push(output);
    }

    fn add_step(&mut self) {
        let from = self.earlier(|_| true).expect("there are sources");
        match (from.is_table, self.has_analytics && self.rng.bool()) {
            (true, true) => self.add_ranking(from),
            (true, false) => self.add_to_table(from),
            (false, true) => self.add_sequence(from),
            (false, false) => self.add_to_stream(from),
        }
    }

    fn add_sequence(&mut self, from: Output) {
        let (kind, steps) = self.pick(&SEQUENCES);
        if kind == "sorted" {
            let window = Some("tumbling: 40ms, offset: 7ms");
            return self.add(kind, &from.name, steps, Output { window, has_open_windows: true, ..from.after(true) });
        }
        let is_timed = from.is_timed || matches!(kind, "sort" | "match");
        self.add(kind, &from.name, steps, Output { is_timed, ..from.after(false) });
    }

    fn add_ranking(&mut self, from: Output) {
        let fields = "{n: 'coalesce(quantile_disc(value.n, 0.5), 0)', k: 'arg_max(value.k, value.n)'}";
        let is_tumbling = from.window.is_some_and(|it| it.starts_with("tumbling: 40ms"));
        let (group, window) = match from.window {
            Some("tumbling: 40ms") if is_tumbling => ("value.k", Some("tumbling: 80ms")),
            Some(_) if is_tumbling => ("value.k", Some("hopping: 80ms, advance: 40ms, offset: 7ms")),
            Some(_) => ("window.start", None),
            None => ("value.k", None),
        };
        let option = window.map_or(String::new(), |window| format!(", window: {{{window}}}"));
        let steps = format!("group_by: {group}, aggregate: {{store: NAME, fields: {fields}{option}}}");
        let has_open_windows = window.is_some_and(|it| it.starts_with("hopping"));
        self.add("ranking", &from.name, &steps, Output { window, has_open_windows, ..from.after(true) });
    }

    fn add_to_stream(&mut self, from: Output) {
        let (like, table) = (from.after(false), from.after(true));
        let group = self.pick(&["group_by_key", "group_by: value.k", "group_by: \"'k' || (value.n % 3)\""]);
        match self.rng.u8(..16) {
            0..4 => {
                let (kind, steps) = self.pick(&OF_STREAMS);
                let is_compacted = from.is_compacted && kind == "map_values";
                self.add(kind, &from.name, steps, Output { is_compacted, ..like });
            }
            4 => {
                let arm = format!("arm{}", self.made.outputs.len());
                let arms = format!("[{{name: {arm}, when: value.n % 2 = 0}}, {{name: {arm}-rest}}]");
                self.made.file += &format!("  {arm}-fork: {{from: {}, steps: [branch: {arms}]}}\n", from.name);
                self.made.file += &format!("  {arm}-moved: {{from: {arm}-rest, steps: [select_key: value.k]}}\n");
                self.add("branch", &format!("[{arm}, {arm}-moved]"), "", like);
            }
            5 => {
                let other = self.plain_stream();
                if other.name != from.name {
                    let output = from.meeting(&other, false);
                    self.add("merge", &format!("[{}, {}]", from.name, other.name), "", output);
                }
            }
            6 => self.add("to_table", &from.name, "to_table: {store: NAME}", table),
            7..11 => {
                let ((kind, fold), window) = (self.pick(&FOLDS), self.rng.bool().then(|| self.pick(&WINDOWS)));
                let is_final = window.is_some() && self.rng.bool();
                let emit = if is_final { ", emit: final" } else { "" };
                let option = window.map_or(String::new(), |window| format!(", window: {{{window}}}{emit}"));
                let (has_open_windows, is_timed) = (window.is_some() && !is_final, from.is_timed || is_final);
                let steps = format!("{group}, {}", fold.replace(" WINDOW", &option));
                self.add(kind, &from.name, &steps, Output { window, has_open_windows, is_timed, ..table });
            }
            11 => {
                let (other, name) = (self.plain_stream(), format!("side{}", self.made.outputs.len()));
                for (side, input) in [("l", &from), ("r", &other)] {
                    self.made.file += &format!("  {name}{side}: {{from: {}, steps: [{group}]}}\n", input.name);
                }
                let add = |factor| format!("{{n: (acc.n * {factor} + value.n) % 1009, k: value.k}}");
                let adds = format!("{{{name}l: {}, {name}r: {}}}", add(3), add(5));
                let steps = format!("cogroup: {{store: NAME, init: {{n: 1, k: \"'k0'\"}}, add: {adds}}}");
                let output = from.meeting(&other, true);
                self.add("cogroup", &format!("[{name}l, {name}r]"), &steps, output);
            }
            12..14 => {
                let (other, kind) = (self.plain_stream(), self.pick(&["inner", "left", "outer"]));
                let window = "window: {before: 9ms, after: 9ms}";
                let steps =
                    format!("join: {{with: {}, type: {kind}, store: NAME, {window}, value: VALUE}}", other.name);
                let (output, doublings) = (from.meeting(&other, false), from.doublings + other.doublings + 1);
                // A chain of self-joins squares the number of records at each link.
                if doublings <= 5 {
                    let is_timed = output.is_timed || kind != "inner";
                    self.add("stream join", &from.name, &steps, Output { is_timed, doublings, ..output });
                }
            }
            _ => {
                let other =
                    self.earlier(|known| known.is_table && known.window.is_none()).expect("sources have tables");
                let (kind, by) = (self.pick(&["inner", "left"]), self.pick(&["", ", foreign_key: value.k"]));
                let steps = format!("join: {{with: {}, type: {kind}, store: NAME{by}, value: VALUE}}", other.name);
                let output = from.meeting(&other, false);
                self.add("lookup", &from.name, &steps, output);
            }
        }
    }

    fn add_to_table(&mut self, from: Output) {
        let plain = from.after(true);
        let like = Output { window: from.window, ..plain.clone() };
        match self.rng.u8(..12) {
            0 => self.add("table filter", &from.name, "filter: value.n % 3 <> 0", like),
            1 => self.add("table map_values", &from.name, "map_values: {n: value.n * 2, k: value.k}", like),
            2 => self.add("table to_table", &from.name, "to_table: {store: NAME}", like),
            3..7 => {
                let is_compacted = from.window.is_none() && self.rng.u8(..4) == 0;
                let steps = match from.window {
                    _ if is_compacted => "to_stream",
                    Some(_) => "to_stream, filter: value IS NOT NULL, select_key: value.k",
                    None => "to_stream, filter: value IS NOT NULL",
                };
                let kind = if is_compacted { "to_stream to a sink" } else { "to_stream" };
                self.add(kind, &from.name, steps, Output { is_table: false, is_compacted, ..plain });
            }
            7 => {
                let (kind, fold) = self.pick(&TABLE_FOLDS);
                self.add(kind, &from.name, &format!("group_by: value.k, {fold}"), plain);
            }
            8 if from.has_open_windows => {
                let steps = "suppress: {store: NAME, until: window_closes}";
                self.add("suppress", &from.name, steps, Output { is_timed: true, ..like });
            }
            8 => {
                // Which updates it lets through depends on when its timers fire.
                let like = Output { has_races: true, ..like };
                self.add(
                    "suppress",
                    &from.name,
                    "suppress: {store: NAME, until: 25ms}",
                    Output { is_timed: true, ..like },
                );
            }
            9..11 => {
                let other =
                    self.earlier(|known| known.is_table && known.window == from.window).expect("it fits itself");
                let kind = self.pick(&["inner", "left", "outer"]);
                let steps = format!("join: {{with: {}, type: {kind}, store: NAME, value: VALUE}}", other.name);
                let output = Output { window: from.window, ..from.meeting(&other, true) };
                self.add("table join", &from.name, &steps, output);
            }
            _ => {
                let other =
                    self.earlier(|known| known.is_table && known.window.is_none()).expect("sources have tables");
                let kind = self.pick(&["inner", "left"]);
                let steps = format!(
                    "join: {{with: {}, type: {kind}, store: NAME, foreign_key: value.k, value: VALUE}}",
                    other.name
                );
                let output = Output { window: from.window, ..from.meeting(&other, true) };
                // A window keeps the right row that it had when it closed.
                let kind = if from.window.is_some() { "windowed foreign-key join" } else { "foreign-key join" };
                self.add(kind, &from.name, &steps, output);
            }
        }
    }
}
