//! The answers of a function that has a `cache`.

use std::time::{Duration, Instant};

use hashlink::LinkedHashMap;
use rillway_expr::Answer;
use rillway_record::Value;
use rillway_record::key::KeyBytes;

const MAX_BYTES: usize = 16 << 20;

/// Holds answers by their arguments, oldest first.
pub struct Cache {
    lifetime: Duration,
    answers: LinkedHashMap<KeyBytes, (Instant, Answer)>,
    bytes: usize,
}

fn footprint(arguments: &[u8], answer: &Answer) -> usize {
    const ENTRY_BYTES: usize = 160;
    ENTRY_BYTES + arguments.len() + answer.as_ref().map_or_else(|error| error.to_string().len(), Value::footprint)
}

impl Cache {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, answers: LinkedHashMap::new(), bytes: 0 }
    }

    pub fn get(&self, arguments: &KeyBytes, now: Instant) -> Option<Answer> {
        self.answers.get(arguments).filter(|(at, _)| now - *at < self.lifetime).map(|(_, answer)| answer.clone())
    }

    pub fn put(&mut self, arguments: &KeyBytes, answer: &Answer, now: Instant) {
        self.bytes += footprint(arguments, answer);
        let replaced = self.answers.insert(arguments.clone(), (now, answer.clone()));
        self.bytes -= replaced.map_or(0, |(_, answer)| footprint(arguments, &answer));
        while self.answers.front().is_some_and(|(_, (at, _))| self.bytes > MAX_BYTES || now - *at >= self.lifetime)
            && let Some((arguments, (_, answer))) = self.answers.pop_front()
        {
            self.bytes -= footprint(&arguments, &answer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_leave_by_age_and_by_size() {
        let (mut cache, start) = (Cache::new(Duration::from_secs(5)), Instant::now());
        let (key, at) = (|number: u8| KeyBytes::from_slice(&[number]), |seconds| start + Duration::from_secs(seconds));
        cache.put(&key(0), &Ok(1.into()), at(0));
        assert_eq!([4, 5].map(|seconds| cache.get(&key(0), at(seconds))), [Some(Ok(1.into())), None]);
        (1..=40).for_each(|number| cache.put(&key(number), &Ok("x".repeat(1 << 19).into()), at(1)));
        assert_eq!([0, 9, 10, 40].map(|number| cache.get(&key(number), at(1)).is_some()), [false, false, true, true]);
    }
}
