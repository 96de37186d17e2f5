//! Lays out an array of objects, or one object after another, with one object on each line. Only what lies between the
//! objects is checked here. An object keeps the number of the line that it starts on, unless an earlier one has that.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use partwise_base::{Error, Remedy, Result};
use partwise_store::encoding::{BOM, Decoder, Encoding, UTF_8};

use crate::input::Stream;
use crate::table::pieces::{PIECE_BYTES, Pieces};

pub fn as_lines(mut stream: Stream, encoding: Option<&'static Encoding>) -> io::Result<Stream> {
    let mut head = Vec::new();
    (&mut stream).take(BOM.len() as u64).read_to_end(&mut head)?;
    let (encoding, mark_len) = Encoding::for_bom(&head).unwrap_or((encoding.unwrap_or(UTF_8), 0));
    stream = Box::new(Cursor::new(head.split_off(mark_len)).chain(stream));
    if encoding != UTF_8 {
        stream = Box::new(Decoder::new(stream, encoding, false));
    }
    let (mut input, mut state) = (BufReader::with_capacity(PIECE_BYTES, stream), Lines::default());
    Ok(Box::new(Pieces::new(Vec::new(), move |out| {
        while out.is_empty() {
            let bytes = input.fill_buf().map_err(|cause| Error::io("read", "its JSON", cause))?;
            if bytes.is_empty() {
                return state.end();
            }
            for &byte in bytes {
                state.take(byte, out)?;
            }
            input.consume(PIECE_BYTES);
        }
        Ok(())
    })))
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    /// Outside any array or object.
    #[default]
    Between,
    BeforeFirstRow,
    AfterComma,
    InRow,
    InString,
    AfterBackslash,
}

#[derive(Default)]
struct Lines {
    place: Place,
    is_in_array: bool,
    /// Of brackets within the row.
    depth: usize,
    lines_read: u64,
    lines_written: u64,
    /// Blanks in a row are dropped, but for one that keeps two values from becoming one.
    owes_blank: bool,
    /// The last byte that was copied outside a string.
    last: u8,
}

impl Lines {
    #[inline(always)]
    fn take(&mut self, byte: u8, out: &mut Vec<u8>) -> Result {
        match (self.place, byte) {
            (Place::InString | Place::AfterBackslash, b'\n' | b'\r') => {
                return Err(self.damaged("a string runs past the end of its line"));
            }
            (Place::InString, b'"') => self.place = Place::InRow,
            (Place::InString, b'\\') => self.place = Place::AfterBackslash,
            (Place::InString | Place::AfterBackslash, _) => self.place = Place::InString,
            (_, b' ' | b'\t' | b'\r' | b'\n') => {
                self.lines_read += u64::from(byte == b'\n');
                self.owes_blank = true;
                return Ok(());
            }
            _ => return self.take_outside_strings(byte, out),
        }
        out.push(byte);
        Ok(())
    }

    fn take_outside_strings(&mut self, byte: u8, out: &mut Vec<u8>) -> Result {
        match (self.place, byte) {
            (Place::InRow, b',') if self.depth == 0 => self.end_row(Place::AfterComma, out),
            (Place::InRow, b']') if self.depth == 0 => self.end_row(Place::Between, out),
            (Place::InRow, _) => self.copy(byte, out),
            (Place::Between, b'[') => self.place = Place::BeforeFirstRow,
            (Place::BeforeFirstRow, b']') => self.place = Place::Between,
            (Place::Between, _) if byte != b'{' => return Err(self.damaged("an object or an array should start here")),
            (_, b',' | b']') => return Err(self.damaged("a comma has no value on one side")),
            _ => {
                let behind = self.lines_read.saturating_sub(self.lines_written);
                out.extend(std::iter::repeat_n(b'\n', behind as usize));
                self.lines_written += behind;
                (self.is_in_array, self.place, self.owes_blank) = (self.place != Place::Between, Place::InRow, false);
                self.copy(byte, out);
            }
        }
        Ok(())
    }

    fn copy(&mut self, byte: u8, out: &mut Vec<u8>) {
        let is_mark = |byte: &u8| b"{}[],:".contains(byte);
        if std::mem::take(&mut self.owes_blank) && !is_mark(&byte) && !is_mark(&self.last) {
            out.push(b' ');
        }
        self.last = *out.push_mut(byte);
        match byte {
            b'"' => self.place = Place::InString,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        if self.depth == 0 && !self.is_in_array {
            self.end_row(Place::Between, out);
        }
    }

    fn end_row(&mut self, next: Place, out: &mut Vec<u8>) {
        out.push(b'\n');
        self.lines_written += 1;
        self.place = next;
    }

    fn end(&self) -> Result {
        if self.place == Place::Between { Ok(()) } else { Err(self.damaged("it is cut off")) }
    }

    #[cold]
    fn damaged(&self, cause: &str) -> Error {
        Error::failed(format_args!("it is not JSON: on line {}, {cause}", self.lines_read + 1))
            .advising(Remedy::option_with("if each line is a row", "input-format", "jsonl"))
    }
}
