//! Delimited text, and the lines that other formats of text are made of. Each file's delimiter is found in the file,
//! whatever it is called.
//!
//! `header` learns a file's `dialect` from its first lines, and `footer` takes off its last. In between, `cut` finds
//! where a chunk's rows end, and `rows` makes a block of them: `scan` splits them into fields, as `split` defines, and
//! `filter` takes out those that are no data. Nothing is guessed. What looks amiss gets a warning (`warnings`,
//! `total`), and what is refused gets the option that mends it (`advice`, `guess`).

mod advice;
mod census;
mod cut;
mod dialect;
mod filter;
mod footer;
mod guess;
mod header;
mod lines;
mod pattern;
mod rows;
mod scan;
mod split;
mod total;
pub mod warnings;

pub use advice::advise;
pub use cut::{Carry, ChunkSummary, row_start};
pub use dialect::{Delimiter, Dialect, Marker, trim, trimmed};
pub use filter::Screen;
pub use footer::{Ending, Footer};
pub use guess::guess;
pub use header::{FileHead, Preamble, announced_delimiter};
pub use lines::{count_lines, line_len, whole_lines};
pub use pattern::Pattern;
pub use rows::{make_rows, too_long, undecodable};

use crate::format::{FileFormat, Syntax};

pub struct Csv;

impl FileFormat for Csv {
    fn names(&self) -> &'static [&'static str] {
        &["csv"]
    }

    fn syntax(&self) -> Syntax {
        Syntax::Delimited(b',')
    }
}

pub struct Tsv;

impl FileFormat for Tsv {
    fn names(&self) -> &'static [&'static str] {
        &["tsv"]
    }

    fn syntax(&self) -> Syntax {
        Syntax::Delimited(b'\t')
    }
}
