use rillway_record::{Headers, Outbox, RawRecord, Route};

#[test]
fn an_outbox_keeps_order_and_tells_empty_from_absent() {
    let mut headers = Headers::default();
    headers.push("h", None);
    let records = [
        (0, Route::Hash(1), RawRecord::new(Some(b"key"), None, 1)),
        (1, Route::Hash(2), RawRecord::new(None, Some(b"value"), 2)),
        (0, Route::Hash(3), RawRecord { headers: &headers, ..RawRecord::new(Some(b""), Some(b""), 3) }),
    ];
    let mut outbox = Outbox::default();
    for (topic, route, record) in records {
        outbox.push(&["a", "b"][topic].into(), route, record);
    }
    assert_eq!(outbox.iter().collect::<Vec<_>>(), records);
    assert_eq!(outbox.topics(), ["a".into(), "b".into()]);
}
