//! What a job says about its input.

use partwise_base::Error;
use partwise_format::Format;
use partwise_format::input::{Column, Delimiter, Header, Pattern, ReadOptions, parse_punctuation};
use partwise_store::encoding;

/// How files are cut into rows: [`Csv`] or [`Lines`]. No other type can implement it.
///
/// Either reads `.gz`, `.zst`, `.bz2`, `.xz` and `.zip` files too. A mistake in one is reported when the job runs.
pub trait Input: Sealed {}

pub trait Sealed {
    fn into_reading(self) -> InputSpec;
}

#[derive(Clone, Debug)]
pub struct InputSpec {
    pub(crate) options: ReadOptions,
    pub(crate) mistake: Option<Error>,
}

// The compiler cannot see into the options' trait objects. A format has no state, and the library sets no pruner.
impl std::panic::UnwindSafe for InputSpec {}
impl std::panic::RefUnwindSafe for InputSpec {}

impl InputSpec {
    fn new(options: ReadOptions) -> Self {
        Self { options, mistake: None }
    }

    fn accept<T>(&mut self, setting: Result<T, impl std::fmt::Display>) -> Option<T> {
        setting.map_err(|problem| self.mistake = Some(Error::usage(problem))).ok()
    }

    fn set_encoding(&mut self, label: &str) {
        self.options.encoding = self.accept(encoding::named(label));
    }

    fn set_comment(&mut self, start: &str) {
        let problem = "a comment starts with from 1 to 23 bytes, none of them a line end";
        self.options.comment = self.accept(start.parse().or(Err(problem)));
    }

    fn set_max_row_bytes(&mut self, bytes: usize) {
        let fits = (1..=ReadOptions::LARGEST_ROW).contains(&bytes);
        let bytes = self.accept(fits.then_some(bytes).ok_or("max_row_bytes must be from 1 byte to 512 MiB"));
        self.options.max_row_bytes = bytes.unwrap_or(self.options.max_row_bytes);
    }
}

/// Rows of fields: delimited text with RFC 4180's quotes, or `.jsonl`, `.parquet` and `.xlsx` files.
///
/// Blank rows are skipped. A row that is wider or narrower than the first is bad, unless [`ragged`](Self::ragged).
#[derive(Clone, Debug)]
#[must_use]
pub struct Csv(InputSpec);

impl Csv {
    /// Files with no header. Fields are read by their index.
    pub fn headless() -> Self {
        Self(InputSpec::new(ReadOptions::default()))
    }

    /// Files that each have a header with these names, among others and in any order; case and outer blanks do not
    /// matter. Fields are read by these names, or by their index in the file.
    ///
    /// Titles above the header are passed over, and repeats of it are skipped. In JSON Lines the names are keys.
    pub fn with_header(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let columns = names.into_iter().map(|name| Column::Named(name.into())).collect();
        Self(InputSpec::new(ReadOptions { columns, header: Header::Present, ..ReadOptions::default() }))
    }

    /// Lines that are split by a regular expression. Its named groups are the fields, which are read by their names or
    /// their indices. A line that does not match is bad.
    pub fn with_pattern(regex: &str) -> Self {
        let mut reading = InputSpec::new(ReadOptions::default());
        reading.options.pattern = reading.accept(regex.parse());
        let names = reading.options.pattern.iter().flat_map(Pattern::names);
        reading.options.columns = names.map(Column::Named).collect();
        Self(reading)
    }

    /// Reads the column that some headers call `old` as `new`.
    pub fn rename(mut self, old: &str, new: &str) -> Self {
        self.0.options.renames.push((old.into(), new.into()));
        self
    }

    /// The ASCII character between fields. By default it is whichever of tab, comma, semicolon, bar and Ctrl-A fits the
    /// first row.
    pub fn delimiter(mut self, delimiter: char) -> Self {
        let problem = "a delimiter is an ASCII character other than a quote or a line end";
        let parsed = delimiter.to_string().parse().ok().filter(|_| delimiter.is_ascii());
        self.0.options.delimiter = self.0.accept(parsed.ok_or(problem));
        self
    }

    /// A delimiter of any characters, such as `::`. It is read as the command's `-d` is, escapes included.
    pub fn delimiter_text(mut self, delimiter: &str) -> Self {
        self.0.options.delimiter = self.0.accept(delimiter.parse());
        self
    }

    /// Any run of spaces and tabs parts two fields.
    pub fn blanks(mut self) -> Self {
        self.0.options.delimiter = Some(Delimiter::Blanks);
        self
    }

    /// Rows may have any number of fields, and a missing field is empty.
    pub fn ragged(mut self) -> Self {
        self.0.options.ragged = true;
        self
    }

    /// Quotes are plain text.
    pub fn no_quote(mut self) -> Self {
        self.0.options.quote = None;
        self
    }

    /// The quote around fields, in place of `"`.
    pub fn quote(mut self, quote: char) -> Self {
        self.0.options.quote = self.0.accept(parse_punctuation(&quote.to_string()));
        self
    }

    /// What escapes a quote, a delimiter or a line break, as a backslash does in the files of MySQL and Hive.
    pub fn escape(mut self, escape: char) -> Self {
        self.0.options.escape = self.0.accept(parse_punctuation(&escape.to_string()));
        self
    }

    /// Drops the blanks around every field, no-break and ideographic spaces too.
    pub fn trim(mut self) -> Self {
        self.0.options.trim = true;
        self
    }

    /// Passes over the first lines of each file.
    pub fn skip(mut self, lines: u64) -> Self {
        self.0.options.skip = lines;
        self
    }

    /// Passes over the last lines of each file, not counting blank ones.
    pub fn skip_footer(mut self, lines: u64) -> Self {
        self.0.options.skip_footer = lines;
        self
    }

    /// Passes over lines that start with this.
    pub fn comment(mut self, start: &str) -> Self {
        self.0.set_comment(start);
        self
    }

    /// The sheet to read from a workbook, or `*` for all. The default is the first.
    pub fn sheet(mut self, name: &str) -> Self {
        self.0.options.sheet = Some(name.into());
        self
    }

    /// A quoted field may hold line breaks even where tabs or blanks part the fields.
    pub fn multiline(mut self) -> Self {
        self.0.options.multiline = true;
        self
    }

    /// The encoding of files that have no byte order mark, such as `gbk` or `latin1`. The default is UTF-8.
    pub fn encoding(mut self, label: &str) -> Self {
        self.0.set_encoding(label);
        self
    }

    /// Reads every file as `csv`, `tsv`, `jsonl`, `parquet` or `xlsx`, whatever its extension.
    pub fn format(mut self, name: &str) -> Self {
        self.0.options.format = self.0.accept(name.parse::<Format>());
        self
    }

    /// The length past which a row fails the job. The default is 64 MiB.
    pub fn max_row_bytes(mut self, bytes: usize) -> Self {
        self.0.set_max_row_bytes(bytes);
        self
    }
}

impl Input for Csv {}

impl Sealed for Csv {
    fn into_reading(self) -> InputSpec {
        self.0
    }
}

/// Every line is a row, blank or not, as in Hadoop's `TextInputFormat`. [`Row::text`](crate::Row::text) is the line.
#[derive(Clone, Debug)]
#[must_use]
pub struct Lines(InputSpec);

impl Lines {
    /// Lines that end in LF, CRLF or CR.
    pub fn new() -> Self {
        Self(InputSpec::new(ReadOptions { plain_lines: true, ..ReadOptions::default() }))
    }

    /// As [`Csv::skip`].
    pub fn skip(mut self, lines: u64) -> Self {
        self.0.options.skip = lines;
        self
    }

    /// As [`Csv::skip_footer`].
    pub fn skip_footer(mut self, lines: u64) -> Self {
        self.0.options.skip_footer = lines;
        self
    }

    /// As [`Csv::comment`].
    pub fn comment(mut self, start: &str) -> Self {
        self.0.set_comment(start);
        self
    }

    /// As [`Csv::encoding`].
    pub fn encoding(mut self, label: &str) -> Self {
        self.0.set_encoding(label);
        self
    }

    /// As [`Csv::max_row_bytes`].
    pub fn max_row_bytes(mut self, bytes: usize) -> Self {
        self.0.set_max_row_bytes(bytes);
        self
    }
}

impl Default for Lines {
    fn default() -> Self {
        Self::new()
    }
}

impl Input for Lines {}

impl Sealed for Lines {
    fn into_reading(self) -> InputSpec {
        self.0
    }
}
