//! Turns a file's bytes into UTF-8 whose lines end in a line feed.

use std::io::{self, BufRead, Cursor, Read};

use anyhow::{Context, Result, bail};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use flate2::read::MultiGzDecoder;

const CHUNK_BYTES: usize = 64 << 10;

/// Western text never has this many bytes beyond ASCII in a row; other scripts nearly always do.
const FOREIGN_RUN: usize = 4;

/// Bytes that are not UTF-8 in a UTF-8 file pass through: the reader knows their line.
pub struct Text {
    bytes: Box<dyn Read>,
    decoding: Decoding,
    guessed: bool,
    ready: Vec<u8>,
    consumed: usize,
    after_return: bool,
    ended: bool,
}

enum Decoding {
    /// All has been ASCII, so the first other byte decides.
    Undecided {
        may_guess: bool,
    },
    Utf8,
    Other(Decoder),
}

impl Text {
    pub fn open(bytes: Box<dyn Read>, encoding: Option<&'static Encoding>) -> Result<Self> {
        let (mut start, mut rest) = split_start(bytes).context("cannot read it")?;
        if start.starts_with(b"\x1f\x8b") {
            let unzipped = MultiGzDecoder::new(Cursor::new(start).chain(rest));
            (start, rest) = split_start(Box::new(unzipped)).context("cannot unzip it")?;
        }
        let (encoding, mark) = match (start.as_slice(), Encoding::for_bom(&start)) {
            (b"PK\x03\x04" | b"\xd0\xcf\x11\xe0", _) => {
                bail!("this is a spreadsheet or an archive; save or unpack it as CSV")
            }
            (b"\xff\xfe\0\0" | b"\0\0\xfe\xff", _) => bail!("this is UTF-32 text; save it as UTF-8"),
            (_, Some((marked, length))) => (Some(marked), length),
            _ if encoding.is_some() => (encoding, 0),
            ([1..=255, 0, 1..=255, 0], _) => (Some(UTF_16LE), 0),
            ([0, 1..=255, 0, 1..=255], _) => (Some(UTF_16BE), 0),
            _ => (None, 0),
        };
        let decoding = match encoding {
            None => Decoding::Undecided { may_guess: false },
            Some(encoding) if encoding == UTF_8 => Decoding::Utf8,
            Some(encoding) => Decoding::Other(encoding.new_decoder_without_bom_handling()),
        };
        let bytes = Box::new(Cursor::new(start.split_off(mark)).chain(rest));
        Ok(Self { bytes, decoding, guessed: false, ready: Vec::new(), consumed: 0, after_return: false, ended: false })
    }

    pub fn allow_windows_1252(&mut self) {
        if let Decoding::Undecided { may_guess } = &mut self.decoding {
            *may_guess = true;
        }
    }

    pub fn guessed_windows_1252(&self) -> bool {
        self.guessed
    }

    fn refill(&mut self) -> io::Result<()> {
        let mut chunk = std::mem::take(&mut self.ready);
        self.consumed = 0;
        chunk.resize(CHUNK_BYTES, 0);
        let length = self.bytes.read(&mut chunk)?;
        chunk.truncate(length);
        self.ended = length == 0;
        if matches!(self.decoding, Decoding::Undecided { may_guess: true }) && !chunk.is_ascii() {
            // A character may be cut in two, and one character is little to go by.
            self.bytes.by_ref().take(if ends_in_line_break(&chunk) { 0 } else { 256 }).read_to_end(&mut chunk)?;
            self.guessed = !is_mostly_utf8(&chunk);
            self.decoding = match self.guessed {
                true => Decoding::Other(WINDOWS_1252.new_decoder_without_bom_handling()),
                false => Decoding::Utf8,
            };
        }
        if self.guessed && !looks_western(&chunk) {
            return Err(io::Error::other(
                "it is neither UTF-8 nor Windows-1252; name its encoding with --encoding, such as windows-1251 or shift_jis",
            ));
        }
        if let Decoding::Other(decoder) = &mut self.decoding {
            let mut decoded = String::with_capacity(chunk.len() * 3 + 16);
            let (outcome, _) = decoder.decode_to_string_without_replacement(&chunk, &mut decoded, self.ended);
            if outcome != DecoderResult::InputEmpty {
                let name = decoder.encoding().name();
                return Err(io::Error::other(format!("it is not valid {name}; --encoding names another encoding")));
            }
            chunk = decoded.into_bytes();
        }
        if self.after_return || chunk.contains(&b'\r') {
            chunk.retain_mut(|byte| {
                let second_half = std::mem::replace(&mut self.after_return, *byte == b'\r') && *byte == b'\n';
                if *byte == b'\r' {
                    *byte = b'\n';
                }
                !second_half
            });
        }
        self.ready = chunk;
        Ok(())
    }
}

/// The four bytes that tell file types apart, and the rest.
fn split_start(mut bytes: Box<dyn Read>) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    bytes.by_ref().take(4).read_to_end(&mut start)?;
    Ok((start, bytes))
}

fn ends_in_line_break(bytes: &[u8]) -> bool {
    matches!(bytes.last(), Some(b'\n' | b'\r'))
}

fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let (good, bad) = bytes.utf8_chunks().fold((0, 0), |(good, bad), chunk| {
        (good + chunk.valid().chars().filter(|c| !c.is_ascii()).count(), bad + usize::from(!chunk.invalid().is_empty()))
    });
    good >= bad
}

fn looks_western(bytes: &[u8]) -> bool {
    // Punctuation, such as a row of dashes, and no-break spaces say nothing of the script.
    let foreign = |run: &[u8]| run.len() >= FOREIGN_RUN && run.iter().any(|byte| *byte != run[0]);
    !bytes.split(|byte| byte.is_ascii() || *byte == 0xa0).any(foreign)
        && !bytes.iter().any(|byte| matches!(byte, 0 | 0x81 | 0x8d | 0x8f | 0x90 | 0x9d))
}

impl BufRead for Text {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.consumed == self.ready.len() && !self.ended {
            self.refill()?;
        }
        Ok(&self.ready[self.consumed..])
    }

    fn consume(&mut self, amount: usize) {
        self.consumed += amount;
    }
}

impl Read for Text {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(out)?;
        self.consume(length);
        Ok(length)
    }
}
