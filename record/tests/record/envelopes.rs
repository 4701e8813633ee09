use rillway_record::envelope::{EnvelopeError, MAX_BYTES, Versioned, open, seal, seal_as, seal_preferring, since_2};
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
}

/// 300 tells the two encodings apart.
const VERSION_1: &[u8] = b"\x01\x02hi\x01\xd8\x04";
const VERSION_2: &[u8] = b"\x02\x02hi\x00\x01\xfb\x58\x02";

#[test]
fn an_envelope_is_the_version_and_the_contents() {
    let note = Note { text: "hi".into(), author: None, numbers: vec![300] };
    assert_eq!(seal(&note).unwrap(), VERSION_2);
    assert_eq!(seal_preferring(&note, 1).unwrap(), VERSION_1);
    assert_eq!(open::<Note>(VERSION_1).unwrap(), note);
    assert_eq!(open::<Note>(VERSION_2).unwrap(), note);
}

#[test]
fn an_added_field_is_left_out_only_on_request() {
    let note = Note { text: "hi".into(), author: Some(7), numbers: vec![300] };
    let sealed = seal_preferring(&note, 1).unwrap();
    assert_eq!((sealed[0], &open::<Note>(&sealed).unwrap()), (2, &note));
    assert_eq!(seal_as(&note, 1).unwrap(), VERSION_1);
    assert_eq!(serde_json::to_value(&note).unwrap()["author"], 7);
}

#[test]
fn another_version_is_named() {
    let error = open::<Note>(&[&[3], &VERSION_2[1..]].concat()).unwrap_err();
    assert!(error.to_string().starts_with("the note has format version 3, and this Rillway reads version 2"));
}

#[test]
fn missing_bytes_and_extra_bytes_are_damage() {
    for sealed in [VERSION_1, VERSION_2] {
        for bytes in (0..sealed.len()).map(|length| sealed[..length].to_vec()).chain([[sealed, b"\0"].concat()]) {
            assert!(matches!(open::<Note>(&bytes), Err(EnvelopeError::Damaged { .. })), "{bytes:?}");
        }
    }
}

#[test]
fn a_ten_byte_frame_allocates_little_whatever_length_it_names() {
    for length in (8..64).map(|bits| 1u64 << bits) {
        let long = [&[0xfd][..], &length.to_le_bytes()].concat();
        let short = [&[0xfc][..], &(length.min(u32::MAX.into()) as u32).to_le_bytes()].concat();
        let postcard = postcard::to_allocvec(&length).unwrap();
        // As the length of the text, and of the list.
        let frames = [[&[2][..], &long], [&[2, 0, 0], &short], [&[1], &postcard], [&[1, 0], &postcard]];
        for mut frame in frames.map(|parts| parts.concat()) {
            frame.resize(10, 0);
            let used = allocation_counter::measure(|| assert!(open::<Note>(&frame).is_err(), "{frame:?}"));
            // Serde reserves at most 1 MiB for a list before it has read the items.
            assert!(used.bytes_max < (1 << 20) + 1024, "{frame:?} took {} bytes", used.bytes_max);
        }
    }
}

#[test]
fn the_limit_admits_the_contents_that_grow_most() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Wide(Vec<u128>);
    impl Versioned for Wide {
        const NAME: &'static str = "it";
    }
    let wide = Wide(vec![1; 1000]);
    assert_eq!(open::<Wide>(&seal(&wide).unwrap()).unwrap(), wide);
}

#[test]
fn size_is_limited_both_ways() {
    let note = Note { text: "x".repeat(MAX_BYTES), author: None, numbers: Vec::new() };
    assert!(matches!(seal(&note), Err(EnvelopeError::TooLarge { .. })));
    assert!(matches!(open::<Note>(&vec![3; MAX_BYTES + 1]), Err(EnvelopeError::TooLarge { .. })));
}
