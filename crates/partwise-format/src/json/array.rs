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
    let (mut input, mut state) = (BufReader::with_capacity(PIECE_BYTES, stream), ArrayLines::default());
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
enum ArrayPlace {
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
struct ArrayLines {
    place: ArrayPlace,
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

impl ArrayLines {
    #[inline(always)]
    fn take(&mut self, byte: u8, out: &mut Vec<u8>) -> Result {
        match (self.place, byte) {
            (ArrayPlace::InString | ArrayPlace::AfterBackslash, b'\n' | b'\r') => {
                return Err(self.damaged("a string runs past the end of its line"));
            }
            (ArrayPlace::InString, b'"') => self.place = ArrayPlace::InRow,
            (ArrayPlace::InString, b'\\') => self.place = ArrayPlace::AfterBackslash,
            (ArrayPlace::InString | ArrayPlace::AfterBackslash, _) => self.place = ArrayPlace::InString,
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
            (ArrayPlace::InRow, b',') if self.depth == 0 => self.end_row(ArrayPlace::AfterComma, out),
            (ArrayPlace::InRow, b']') if self.depth == 0 => self.end_row(ArrayPlace::Between, out),
            (ArrayPlace::InRow, _) => self.copy(byte, out),
            (ArrayPlace::Between, b'[') => self.place = ArrayPlace::BeforeFirstRow,
            (ArrayPlace::BeforeFirstRow, b']') => self.place = ArrayPlace::Between,
            (ArrayPlace::Between, _) if byte != b'{' => {
                return Err(self.damaged("an object or an array should start here"));
            }
            (_, b',' | b']') => return Err(self.damaged("a comma has no value on one side")),
            _ => {
                let behind = self.lines_read.saturating_sub(self.lines_written);
                out.extend(std::iter::repeat_n(b'\n', behind as usize));
                self.lines_written += behind;
                (self.is_in_array, self.place, self.owes_blank) =
                    (self.place != ArrayPlace::Between, ArrayPlace::InRow, false);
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
            b'"' => self.place = ArrayPlace::InString,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        if self.depth == 0 && !self.is_in_array {
            self.end_row(ArrayPlace::Between, out);
        }
    }

    fn end_row(&mut self, next: ArrayPlace, out: &mut Vec<u8>) {
        out.push(b'\n');
        self.lines_written += 1;
        self.place = next;
    }

    fn end(&self) -> Result {
        if self.place == ArrayPlace::Between { Ok(()) } else { Err(self.damaged("it is cut off")) }
    }

    #[cold]
    fn damaged(&self, cause: &str) -> Error {
        Error::failed(format_args!("it is not JSON: on line {}, {cause}", self.lines_read + 1))
            .advising(Remedy::option_with("if each line is a row", "input-format", "jsonl"))
    }
}
