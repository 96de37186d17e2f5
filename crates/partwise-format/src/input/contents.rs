//! What a format gives the reader when it opens a file.

use partwise_base::Result;

use super::{Block, Layout, Pace, Stream};
use crate::table::Schema;

pub enum Contents {
    /// The file is its rows' text, perhaps compressed or in another encoding.
    Text,
    /// The format turns the file into UTF-8 text in its own syntax.
    Converted { text: Stream, schema: Option<Schema> },
    /// The format fills blocks itself. For a split, these are only the sections that belong to it.
    Sections { layout: Box<Layout>, sections: Vec<Box<dyn Section>> },
}

/// Rows that can be read without those before them, such as a row group of Parquet. One thread reads it at a time.
pub trait Section: Send {
    /// The most that it holds between its first block and its last.
    fn memory(&self) -> usize {
        0
    }

    /// Fills an empty block with about a chunk of rows, and sets its first line. Returns whether there are more.
    fn read(&mut self, block: &mut Block, pace: Pace) -> Result<bool>;
}
