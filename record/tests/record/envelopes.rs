use rillway_record::envelope::{EnvelopeError, MAX_BYTES, Versioned, open, seal, seal_up_to, since_2};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Note {
    text: String,
    #[serde(default, with = "since_2")]
    author: Option<u8>,
    numbers: Vec<i64>,
}

impl Versioned for Note {
    const NAME: &'static str = "the note";
    const VERSION: u8 = 3;
}

const SEALED: &[u8] = b"\x01\x02hi\x01\x01";

#[test]
fn an_envelope_is_the_version_and_the_contents() {
    let note = Note { text: "hi".into(), author: None, numbers: vec![-1] };
    assert_eq!(seal(&note).unwrap(), SEALED);
    assert_eq!(open::<Note>(SEALED).unwrap(), note);
}

#[test]
fn an_added_field_raises_the_version_only_where_it_is_used() {
    let note = Note { text: "hi".into(), author: Some(7), numbers: vec![-1] };
    let sealed = seal(&note).unwrap();
    assert_eq!(sealed, b"\x02\x02hi\x01\x07\x01\x01");
    assert_eq!(open::<Note>(&sealed).unwrap(), note);
    assert_eq!(seal_up_to(&note, 1).unwrap(), SEALED);
    assert_eq!(serde_json::to_value(&note).unwrap()["author"], 7);
}

#[test]
fn another_version_is_named() {
    let error = open::<Note>(&[&[4], &SEALED[1..]].concat()).unwrap_err();
    assert!(error.to_string().starts_with("the note has format version 4, and this Rillway reads version 3"));
}

#[test]
fn missing_bytes_extra_bytes_and_huge_lengths_are_damage() {
    let huge = b"\xff\xff\xff\xff\xff\xff\xff\xff\x0f";
    let cut = (0..SEALED.len()).map(|length| SEALED[..length].to_vec());
    for bytes in cut.chain([[SEALED, b"\0"].concat(), [&SEALED[..1], huge].concat(), [&SEALED[..4], huge].concat()]) {
        assert!(matches!(open::<Note>(&bytes), Err(EnvelopeError::Damaged { .. })), "{bytes:?}");
    }
}

#[test]
fn size_is_limited_both_ways() {
    let note = Note { text: "x".repeat(MAX_BYTES), author: None, numbers: Vec::new() };
    assert!(matches!(seal(&note), Err(EnvelopeError::TooLarge { .. })));
    assert!(matches!(open::<Note>(&vec![3; MAX_BYTES + 1]), Err(EnvelopeError::TooLarge { .. })));
}
