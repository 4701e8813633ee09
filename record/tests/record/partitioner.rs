use rillway_record::{Partition, Partitioner, Route, key_hash, partition_for};

/// The hashes that Apache Kafka's `UtilsTest.testMurmur2` expects.
const JAVA: [(&str, i32); 6] = [
    ("21", -973_932_308),
    ("foobar", -790_332_482),
    ("a-little-bit-long-string", -985_981_536),
    ("a-little-bit-longer-string", -1_486_304_829),
    ("lkjh234lh9fiuh90y23oiuhsafujhadof229phr9h19h89h8", -58_897_971),
    ("abc", 479_470_107),
];

#[test]
fn keys_go_where_javas_producer_sends_them() {
    for (key, hash) in JAVA {
        let (key, positive) = (key.as_bytes(), (hash & i32::MAX) as u32);
        assert_eq!(key_hash(key), positive);
        assert_eq!(partition_for(key, 7), Partition(positive % 7));
        assert_eq!(Route::by_key(Some(key), 1).partition(7), Partition(positive % 7));
    }
}

#[test]
fn only_an_absent_key_is_spread() {
    assert_eq!(Route::by_key(None, 9).partition(7), Partition(2));
    assert_eq!(Route::by_key(Some(b""), 9), Route::Hash(key_hash(b"")));
}

/// The hashes are the check value of CRC-32, and FNV-1a's published one for `foobar`.
#[test]
fn other_clients_partitioners_allow_one_partition_each() {
    let allowed = |partitioner: Partitioner, key: &str| {
        Vec::from_iter((0..97).filter(|partition| partitioner.allows(key.as_bytes(), Partition(*partition), 97)))
    };
    assert_eq!(allowed(Partitioner::Murmur2, "abc"), [479_470_107 % 97]);
    assert_eq!(allowed(Partitioner::Crc32, "123456789"), [0xcbf4_3926 % 97]);
    assert_eq!(allowed(Partitioner::Fnv1a, "foobar"), [0xbf9c_f968_u32.wrapping_neg() % 97]);
    assert_eq!(allowed(Partitioner::Arbitrary, "abc").len(), 97);
}
