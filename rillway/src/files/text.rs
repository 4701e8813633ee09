//! Turns a file's bytes into UTF-8 whose lines end in a line feed.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_rw::{DecodingReader, MalformedError};
use flate2::read::MultiGzDecoder;

const CHUNK_BYTES: usize = 64 << 10;

pub const NAME_THE_ENCODING: &str =
    "save it as UTF-8 or, for a file of records, name its encoding with --encoding, such as windows-1252 or utf-16le";

/// The byte-order mark decides, then `named`, and else it is UTF-8. That passes through unchecked, as
/// the reader knows the line of a bad byte, and may make it one bad record.
pub fn open(bytes: Box<dyn Read>, named: Option<&'static Encoding>) -> Result<impl BufRead + use<>> {
    let (mut start, mut rest) = split_start(bytes).context("cannot read it")?;
    if start.starts_with(b"\x1f\x8b") {
        let unzipped = MultiGzDecoder::new(Cursor::new(start).chain(rest));
        (start, rest) = split_start(Box::new(unzipped)).context("cannot unzip it")?;
    }
    match start.as_slice() {
        b"PK\x03\x04" | b"\xd0\xcf\x11\xe0" => bail!("this is a spreadsheet or an archive; save or unpack it as CSV"),
        b"\xff\xfe\0\0" | b"\0\0\xfe\xff" => bail!("this is UTF-32 text; save it as UTF-8"),
        _ => {}
    }
    let (encoding, mark) = Encoding::for_bom(&start).unwrap_or((named.unwrap_or(UTF_8), 0));
    // Such bytes are valid UTF-8, and would be read as text with a NUL beside each letter.
    ensure!(encoding != UTF_8 || !start.contains(&0), "it begins with a NUL byte, as UTF-16 does; {NAME_THE_ENCODING}");
    let bytes = BufReader::new(Cursor::new(start.split_off(mark)).chain(rest));
    let text: Box<dyn Read> = match encoding == UTF_8 {
        true => Box::new(bytes),
        false => Box::new(DecodingReader::new(bytes, encoding.new_decoder_without_bom_handling())),
    };
    Ok(BufReader::with_capacity(CHUNK_BYTES, Text { text, encoding, after_return: false }))
}

/// The four bytes that tell file types apart, and the rest.
fn split_start(mut bytes: Box<dyn Read>) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    bytes.by_ref().take(4).read_to_end(&mut start)?;
    Ok((start, bytes))
}

/// Reads CRLF and CR as LF.
struct Text {
    text: Box<dyn Read>,
    encoding: &'static Encoding,
    after_return: bool,
}

impl Read for Text {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(out).map_err(|error| match MalformedError::wrapped_in(&error) {
            Some(_) => io::Error::other(format!("it is not valid {}; {NAME_THE_ENCODING}", self.encoding.name())),
            None => error,
        })?;
        if !self.after_return && !out[..length].contains(&b'\r') {
            return Ok(length);
        }
        let mut kept = 0;
        for index in 0..length {
            let byte = out[index];
            if !(std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n') {
                out[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += 1;
            }
        }
        // To give nothing would say that the file has ended.
        if kept == 0 && length > 0 { self.read(out) } else { Ok(kept) }
    }
}
