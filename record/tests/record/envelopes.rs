use rillway_record::envelope::{EnvelopeError, MAX_BYTES, Versioned, open, seal};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Note {
    text: String,
    numbers: Vec<i64>,
}

impl Versioned for Note {
    const NAME: &'static str = "the note";
    const VERSION: u8 = 3;
}

const SEALED: &[u8] = b"\x03\x02hi\x01\x01";

#[test]
fn an_envelope_is_the_version_and_the_contents() {
    let note = Note { text: "hi".into(), numbers: vec![-1] };
    assert_eq!(seal(&note).unwrap(), SEALED);
    assert_eq!(open::<Note>(SEALED).unwrap(), note);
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
    let note = Note { text: "x".repeat(MAX_BYTES), numbers: Vec::new() };
    assert!(matches!(seal(&note), Err(EnvelopeError::TooLarge { .. })));
    assert!(matches!(open::<Note>(&vec![3; MAX_BYTES + 1]), Err(EnvelopeError::TooLarge { .. })));
}
