//! Patterns, each in the words of both engines.
//!
//! Flink departs from the SQL standard where a row could extend a greedy quantifier and also begin
//! what follows, and where two reluctant quantifiers meet. `docs/nexmark.md` has examples. No such
//! pattern is here.

/// A condition in Rillway's words and in Flink's, where `@` is the candidate row.
pub type Condition = (&'static str, &'static str);

pub struct Pattern {
    /// Its names are single letters.
    pub terms: &'static str,
    pub define: &'static [(char, Condition)],
    pub within_ms: u32,
}

const LOW: Condition = ("value.amount < 5", "@.amount < 5");
const HIGH: Condition = ("value.amount >= 5", "@.amount >= 5");
const BOTTOM: Condition = ("value.amount < 3", "@.amount < 3");
const MIDDLE: Condition = ("value.amount BETWEEN 3 AND 7", "@.amount BETWEEN 3 AND 7");
const TOP: Condition = ("value.amount >= 8", "@.amount >= 8");
const NOT_TOP: Condition = ("value.amount < 8", "@.amount < 8");
const ABOVE_A: Condition = ("value.amount > a[-1].amount", "@.amount > a.amount");
const EQUAL_TO_A: Condition = ("value.amount = a[1].amount", "@.amount = FIRST(a.amount)");
const FALLING: Condition =
    ("value.amount < coalesce(b[-1].amount, a[-1].amount)", "@.amount < COALESCE(LAST(b.amount, 1), a.amount)");
const ABOVE_B: Condition = ("value.amount > b[-1].amount", "@.amount > b.amount");
/// In Flink, the rows of the name that is being defined include the candidate.
const UNDER_LIMIT: Condition =
    ("coalesce(list_sum(list_transform(a, lambda x: x.amount)), 0) + value.amount < 15", "SUM(a.amount) < 15");
const OVER_LIMIT: Condition =
    ("list_sum(list_transform(a, lambda x: x.amount)) + value.amount >= 15", "SUM(a.amount) + @.amount >= 15");

const THREE_RANGES: &[(char, Condition)] = &[('a', BOTTOM), ('b', MIDDLE), ('c', TOP)];
const ANY_BETWEEN: &[(char, Condition)] = &[('a', BOTTOM), ('c', TOP)];
const LOW_THEN_HIGH: &[(char, Condition)] = &[('a', LOW), ('b', HIGH)];

const fn pattern(terms: &'static str, define: &'static [(char, Condition)]) -> Pattern {
    Pattern { terms, define, within_ms: 100 }
}

/// The first two differ only in whether a match may last exactly 60 ms.
pub const ALL: [Pattern; 22] = [
    Pattern { within_ms: 60, ..pattern("a b+? c", ANY_BETWEEN) },
    Pattern { within_ms: 61, ..pattern("a b+? c", ANY_BETWEEN) },
    pattern("a b", LOW_THEN_HIGH),
    pattern("a{3} b", LOW_THEN_HIGH),
    pattern("a b{2}", LOW_THEN_HIGH),
    pattern("a{2,4} b", LOW_THEN_HIGH),
    Pattern { within_ms: 70, ..pattern("a{3,} b", LOW_THEN_HIGH) },
    pattern("a* b", LOW_THEN_HIGH),
    pattern("a b+?", LOW_THEN_HIGH),
    pattern("a? b c", THREE_RANGES),
    pattern("a b? c", THREE_RANGES),
    pattern("a b* c", THREE_RANGES),
    pattern("a+ b+ c", THREE_RANGES),
    pattern("a b{2,3} c", THREE_RANGES),
    pattern("a b*? c", ANY_BETWEEN),
    pattern("a b{2,4}? c", ANY_BETWEEN),
    pattern("a b{2,}? c", ANY_BETWEEN),
    pattern("a+? b", &[('a', NOT_TOP), ('b', HIGH)]),
    pattern("a b{3}", &[('b', ABOVE_A)]),
    pattern("a b+ c", &[('b', FALLING), ('c', ABOVE_B)]),
    pattern("a{2,} b", &[('a', UNDER_LIMIT), ('b', OVER_LIMIT)]),
    // A match that starts later may be complete sooner, and must still give way.
    pattern("a b*? c", &[('c', EQUAL_TO_A)]),
];

impl Pattern {
    fn names(&self) -> impl Iterator<Item = char> {
        self.terms.chars().filter(char::is_ascii_alphabetic)
    }

    /// A step whose results are `number` and, for each name, the count and the sum of its rows' ids.
    pub fn step(&self, number: usize, grace_ms: u64) -> serde_json::Value {
        let define: serde_json::Map<_, _> =
            self.define.iter().map(|(name, (ours, _))| (name.to_string(), (*ours).into())).collect();
        let measure = |name| format!(", len({name}), coalesce(list_sum(list_transform({name}, lambda x: x.id)), 0)");
        serde_json::json!({"match": {
            "store": format!("matches-{number}"),
            "pattern": self.terms,
            "define": define,
            "within": format!("{}ms", self.within_ms),
            "grace": format!("{grace_ms}ms"),
            "value": format!("concat_ws(' ', {number}{})", self.names().map(measure).collect::<String>()),
        }})
    }

    /// A query for the same text, followed by the card and the last row's time. The number is a measure,
    /// or Flink would take two patterns that differ only in WITHIN for one.
    pub fn query(&self, number: usize) -> String {
        let define =
            |(name, (_, theirs)): &(char, Condition)| format!("{name} AS {}", theirs.replace('@', &name.to_string()));
        let measure = |name| format!("COUNT({name}.id) AS count_{name}, SUM({name}.id) AS sum_{name}, ");
        let column = |name| format!("CAST(count_{name} AS STRING), CAST(COALESCE(sum_{name}, 0) AS STRING), ");
        format!(
            "SELECT CONCAT_WS(' ', pattern_number, {columns} CAST(card AS STRING), CAST(ended AS STRING))
            FROM events MATCH_RECOGNIZE (
                PARTITION BY card ORDER BY ts
                MEASURES '{number}' AS pattern_number, {measures} LAST(millis) AS ended
                ONE ROW PER MATCH AFTER MATCH SKIP PAST LAST ROW
                PATTERN ({terms}) WITHIN INTERVAL '0.{within:03}' SECOND
                DEFINE {define})",
            columns = self.names().map(column).collect::<String>(),
            measures = self.names().map(measure).collect::<String>(),
            terms = self.terms,
            within = self.within_ms,
            define = self.define.iter().map(define).collect::<Vec<_>>().join(", "),
        )
    }
}
