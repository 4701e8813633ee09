use rillway_record::Value;

use crate::graph::{Builder, Defines, Func, Hints, Step, Stream};
use crate::runtime::{Change, Context, Failure, Operator};

#[derive(Clone)]
enum Map {
    Value(Func<Value>),
    Key(Func<Value>),
    Both(Func<(Value, Value)>),
}

impl Operator for Map {
    fn process(&mut self, mut change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let record = &mut change.record;
        match self {
            Self::Value(map) => record.value = map.call(&cx.scope(record))?,
            Self::Key(map) => record.key = map.call(&cx.scope(record))?,
            Self::Both(map) => (record.key, record.value) = map.call(&cx.scope(record))?,
        }
        cx.emit(change);
        Ok(())
    }
}

impl Builder {
    pub fn map_values(&mut self, stream: Stream, value: Func<Value>) -> Stream {
        let (hints, defines) = (Hints::pure(&value.uses), Defines::value(value.term()));
        self.then(
            stream,
            Step {
                one_to_one: true,
                maps: true,
                hints,
                defines,
                ..Step::new("map_values", value.clone(), Map::Value(value))
            },
        )
    }

    pub fn select_key(&mut self, stream: Stream, key: Func<Value>) -> Stream {
        let hints = Hints { keeps_key: key.keeps_key, ..Hints::passing(&key.uses) };
        let step = Step::new("select_key", &key, Map::Key(key.clone())).defining(Defines::key(key.term()));
        self.then(stream, Step { one_to_one: true, maps: true, changes_key: true, hints, ..step })
    }

    /// `pair` gives the key and the value.
    pub fn map(&mut self, stream: Stream, pair: Func<(Value, Value)>) -> Stream {
        let hints = Hints { keeps_key: pair.keeps_key, ..Hints::pure(&pair.uses) };
        let step = Step::new("map", &pair, Map::Both(pair.clone())).defining(Defines::pair(pair.terms()));
        self.then(stream, Step { one_to_one: true, maps: true, changes_key: true, hints, ..step })
    }
}
