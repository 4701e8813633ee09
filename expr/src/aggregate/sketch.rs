//! The approximate aggregates, as Apache DataSketches' HyperLogLog and t-digest.
//!
//! The first slot is the serialized sketch. Opening that takes microseconds, so values first wait in the second.

use datasketches::hash::value::raw_bytes;
use datasketches::hll::{HllSketch, HllType, HllUnion};
use datasketches::tdigest::TDigestMut;
use rillway_record::{DataError, Reader, Value, key, write_bytes};

use crate::arithmetic::{finite, float};
use crate::slots::damaged;

const MAX_WAITING_BYTES: usize = 1 << 10;

/// 4,096 registers, for a standard error of 1.6%.
const HLL_BITS: u8 = 12;
const DIGEST_SIZE: u16 = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Sketch {
    CountDistinct,
    Quantile(f64),
}

enum Open {
    Hll(HllSketch),
    Digest(TDigestMut),
}

impl Open {
    fn write(self, slots: &mut [Value]) {
        let bytes = match self {
            Self::Hll(sketch) => sketch.serialize(),
            Self::Digest(mut digest) => digest.serialize(),
        };
        (slots[0], slots[1]) = (Value::Bytes(bytes.into()), Value::Null);
    }
}

fn bytes(slot: &Value) -> &[u8] {
    if let Value::Bytes(bytes) = slot { bytes } else { &[] }
}

impl Sketch {
    /// The sketch with the waiting values in it.
    fn open(self, slots: &[Value]) -> Result<Open, DataError> {
        let opened = match (self, bytes(&slots[0])) {
            (Self::CountDistinct, []) => HllSketch::new(HLL_BITS, HllType::Hll8).map(Open::Hll),
            (Self::CountDistinct, stored) => HllSketch::deserialize(stored).map(Open::Hll),
            (Self::Quantile(_), []) => TDigestMut::new(DIGEST_SIZE).map(Open::Digest),
            (Self::Quantile(_), stored) => TDigestMut::deserialize(stored).map(Open::Digest),
        };
        let (mut open, mut waiting) = (opened.map_err(|_| damaged())?, Reader(bytes(&slots[1])));
        while !waiting.0.is_empty() {
            match &mut open {
                Open::Hll(sketch) => sketch.update(raw_bytes::from_slice(waiting.bytes()?)),
                Open::Digest(digest) => digest.update(f64::from_be_bytes(waiting.array()?)),
            }
        }
        Ok(open)
    }

    pub fn add(self, slots: &mut [Value], value: &Value) -> Result<(), DataError> {
        let mut more = Vec::new();
        match self {
            Self::CountDistinct => write_bytes(&key::encode(value)?, &mut more),
            Self::Quantile(_) => more.extend(float(&finite(float(value)?)?)?.to_be_bytes()),
        }
        self.add_waiting(slots, &more)
    }

    fn add_waiting(self, slots: &mut [Value], more: &[u8]) -> Result<(), DataError> {
        slots[1] = Value::Bytes([bytes(&slots[1]), more].concat().into());
        if bytes(&slots[1]).len() > MAX_WAITING_BYTES {
            self.open(slots)?.write(slots);
        }
        Ok(())
    }

    pub fn merge(self, slots: &mut [Value], other: &[Value]) -> Result<(), DataError> {
        if other[0].is_null() {
            return self.add_waiting(slots, bytes(&other[1]));
        }
        match (self.open(slots)?, self.open(other)?) {
            (Open::Hll(own), Open::Hll(other)) => {
                let mut both = HllUnion::new(HLL_BITS).map_err(|_| damaged())?;
                [own, other].iter().for_each(|sketch| both.update(sketch));
                Open::Hll(both.to_sketch(HllType::Hll8)).write(slots);
            }
            (Open::Digest(mut own), Open::Digest(other)) => {
                own.merge(&other);
                Open::Digest(own).write(slots);
            }
            _ => unreachable!("one aggregate has opened both"),
        }
        Ok(())
    }

    pub fn finish(self, slots: &[Value]) -> Result<Value, DataError> {
        match (self.open(slots)?, self) {
            // The sketch's other estimate is a little better, but depends on the order of the values.
            (Open::Hll(sketch), _) => Ok(Value::Int(sketch.composite_estimate().round() as i64)),
            (Open::Digest(mut digest), Self::Quantile(fraction)) => {
                digest.quantile(fraction).map(Value::from).map_err(DataError::new)
            }
            (Open::Digest(_), Self::CountDistinct) => unreachable!("it opens a HyperLogLog"),
        }
    }
}
