//! From addresses to blocks of rows.
//!
//! [`list`] finds the sources. The [`Reader`] opens each (`bytes`, `open`), learns its [`Layout`], and lets any number
//! of threads take [`Block`]s of it. Text is handed from thread to thread by a `relay`.

mod archive;
mod block;
mod bytes;
mod contents;
mod folders;
mod growth;
mod layout;
mod list;
mod open;
mod options;
mod prune;
mod reader;
mod relay;
mod source;
mod typed;

pub use block::{BadRow, Block, Row, RowList, RowOrigin};
pub use bytes::Stream;
pub use contents::{Contents, Section};
pub use folders::refuted;
pub use growth::{Progress, Unread};
pub use layout::{Layout, same_name};
pub use list::{is_hidden, list, list_inputs, list_with};
pub use options::{Column, Header, ReadOptions, parse_columns, parse_punctuation, parse_renames};
pub use prune::{Bounds, BoundsOrder, Pruner};
pub use reader::{Pace, Reader};
pub use source::{Origin, Source, TextRange};
pub use typed::{TypedColumn, WordType};

pub use crate::delimited::{Delimiter, Marker, Pattern, count_lines, trim};

/// The bits of a row's position that order it within its file; the rest hold the file's number.
const LINE_BITS: u32 = 42;
const MAX_SOURCES: usize = 1 << (64 - LINE_BITS);
