//! Records that are written once and then read in order, as often as needed. They stay in memory while there is room,
//! and the rest go to a temporary file that has no name.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use partwise_base::{Error, Remedy, Result};

pub struct RecordSpool {
    /// Each holds whole records.
    pages: Vec<SpoolPage>,
    /// The page that is being written.
    open: Vec<u8>,
    /// How many more bytes may stay in memory.
    room: usize,
    folder: PathBuf,
    file: Option<File>,
}

enum SpoolPage {
    Kept(Vec<u8>),
    Spilled { offset: u64, len: usize },
}

/// Where a record starts.
#[derive(Clone, Copy, Default)]
pub struct Bookmark {
    page: usize,
    offset: usize,
}

pub struct Replay<'a> {
    spool: &'a RecordSpool,
    page: Cow<'a, [u8]>,
    at: Bookmark,
}

const PAGE_BYTES: usize = 64 << 10;

impl RecordSpool {
    pub fn new(room: usize, folder: &Path) -> Self {
        Self { pages: Vec::new(), open: Vec::new(), room, folder: folder.into(), file: None }
    }

    /// Adds the records that `write` appends. None may be empty.
    #[inline(always)]
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result {
        write(&mut self.open);
        if self.open.len() >= PAGE_BYTES { self.close_page() } else { Ok(()) }
    }

    fn close_page(&mut self) -> Result {
        let page = match self.room.checked_sub(self.open.len()) {
            Some(room) => {
                self.room = room;
                SpoolPage::Kept(self.open.clone())
            }
            None => self.spill().map_err(|cause| self.cannot("write", cause))?,
        };
        self.pages.push(page);
        self.open.clear();
        Ok(())
    }

    fn spill(&mut self) -> io::Result<SpoolPage> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.folder)?),
        };
        let offset = file.seek(SeekFrom::End(0))?;
        file.write_all(&self.open)?;
        Ok(SpoolPage::Spilled { offset, len: self.open.len() })
    }

    /// Where the next record will start.
    pub fn end(&self) -> Bookmark {
        Bookmark { page: self.pages.len(), offset: self.open.len() }
    }

    pub fn replay(&self, from: Bookmark) -> Result<Replay<'_>> {
        Ok(Replay { spool: self, page: self.page(from.page)?, at: from })
    }

    fn page(&self, index: usize) -> Result<Cow<'_, [u8]>> {
        match (self.pages.get(index), self.file.as_ref()) {
            (Some(SpoolPage::Kept(bytes)), _) => Ok(bytes.into()),
            (Some(&SpoolPage::Spilled { offset, len }), Some(mut file)) => {
                let mut bytes = vec![0; len];
                let read = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes));
                read.map_err(|cause| self.cannot("read", cause))?;
                Ok(bytes.into())
            }
            _ => Ok(self.open.as_slice().into()),
        }
    }

    fn cannot(&self, action: &str, cause: io::Error) -> Error {
        Error::io(action, format_args!("a spill in {}", self.folder.display()), cause)
            .advising(Remedy::option("to use another folder", "temp-dir"))
    }
}

impl Replay<'_> {
    /// There must be another record. `read` moves the bytes that it is given past it.
    #[inline(always)]
    pub fn next<T>(&mut self, read: impl FnOnce(&mut &[u8]) -> T) -> Result<T> {
        if self.at.offset == self.page.len() {
            self.at = Bookmark { page: self.at.page + 1, offset: 0 };
            self.page = self.spool.page(self.at.page)?;
        }
        let mut rest = &self.page[self.at.offset..];
        let record = read(&mut rest);
        self.at.offset = self.page.len() - rest.len();
        Ok(record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::encode::{put_varint, take_varint};

    #[test]
    fn records_come_back_from_any_bookmark_whatever_the_room() {
        for room in [0, 100_000, usize::MAX] {
            let (mut spool, mut bookmarks) = (RecordSpool::new(room, &std::env::temp_dir()), Vec::new());
            for number in 0..60_000 {
                bookmarks.push(spool.end());
                spool.push(|out| put_varint(number * number, out)).unwrap();
            }
            assert_eq!(spool.file.is_some(), room < usize::MAX);
            for first in [0, 17_001, 59_999] {
                let mut replay = spool.replay(bookmarks[first as usize]).unwrap();
                assert!((first..60_000).all(|number| replay.next(take_varint).unwrap() == number * number));
            }
        }
    }
}
