//! From addresses to blocks of rows.
//!
//! [`list`] finds the sources. The [`Reader`] opens each (`open`), learns its [`Layout`] from its first lines, and lets
//! any number of threads take chunks of it. A chunk is cut at a proven row end (`cut`), split into fields (`scan`,
//! `split`) and rid of blank and bad rows (`sift`), which leaves a [`Block`]. What looks amiss in its
//! rows gets a note (`doubt`).

mod block;
mod contents;
mod cut;
mod doubt;
mod layout;
mod open;
mod options;
mod reader;
mod scan;
mod sift;
mod source;
mod split;

pub use block::{BadRow, Block, Row, RowOrigin};
pub use contents::{Contents, Section};
pub use cut::count_lines;
pub use layout::{Layout, same_name};
pub use open::Stream;
pub use options::{Column, Delimiter, Header, ReadOptions, parse_columns};
pub use reader::{Pace, Reader};
pub use source::{Origin, Source, is_hidden, list, list_with};

/// The bits of a row's position that order it within its file; the rest hold the file's number.
const LINE_BITS: u32 = 42;
const MAX_SOURCES: usize = 1 << (64 - LINE_BITS);
