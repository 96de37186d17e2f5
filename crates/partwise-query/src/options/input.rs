//! The options that say how input is read. Their comments are the help.

use clap::Args;
use partwise_format::Format;
use partwise_format::input::{Delimiter, Marker, Pattern, ReadOptions, parse_punctuation, parse_renames};
use partwise_store::encoding::{self, Encoding};

use super::formats;

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None, next_help_heading = "Input")]
pub struct InputArgs {
    /// Names for a file with no header: a,b,c in order, or a=2,b=-1 by place
    #[arg(long, value_name = "NAMES")]
    pub columns: Vec<String>,
    /// The first row is a header, although the job names none of its columns
    #[arg(long, conflicts_with = "no_header")]
    pub header: bool,
    /// The first row is data
    #[arg(long)]
    pub no_header: bool,
    /// Call a header's names otherwise, such as 'Total kWh=kwh,Energy=kwh'
    #[arg(long, value_name = "OLD=NEW", allow_hyphen_values = true, value_parser = parse_renames)]
    pub rename: Vec<RenameOptions>,
    /// Such as ';', '::', '\x01', `tab`, or `blanks` for runs of spaces and tabs [default: tab, comma, semicolon, bar or Ctrl-A]
    #[arg(short, long, value_name = "TEXT")]
    pub delimiter: Option<Delimiter>,
    /// Split each line by a regular expression, whose named groups are the columns
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["columns", "header", "no_header", "rename", "delimiter", "quote", "escape", "multiline", "input_format", "sheet"])]
    pub pattern: Option<Pattern>,
    /// Drop the blanks around every field, no-break spaces too
    #[arg(long)]
    pub trim: bool,
    /// Pass over the first N lines of each file
    #[arg(long, value_name = "N")]
    pub skip: Option<u64>,
    /// Pass over the last N lines of each file that are not blank
    #[arg(long, value_name = "N")]
    pub skip_footer: Option<u64>,
    /// Pass over lines that start with this
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub comment: Option<Marker>,
    /// The quote around fields [default: "]
    #[arg(long, value_name = "CHAR", value_parser = parse_punctuation, conflicts_with = "no_quote")]
    pub quote: Option<u8>,
    /// Quotes are plain text
    #[arg(long, conflicts_with = "multiline")]
    pub no_quote: bool,
    /// What escapes a quote, a delimiter or a line break, as '\' does in the files of MySQL and Hive
    #[arg(long, value_name = "CHAR", value_parser = parse_punctuation)]
    pub escape: Option<u8>,
    /// In input split by tabs or blanks, quoted fields may hold line breaks
    #[arg(long)]
    pub multiline: bool,
    /// Rows may have any width; a missing field is null
    #[arg(long)]
    pub ragged: bool,
    /// Such as gbk, latin1 or utf-16le [default: UTF-8, or what a BOM says]
    #[arg(long, value_name = "NAME", value_parser = encoding::named)]
    pub encoding: Option<&'static Encoding>,
    /// What the input is [default: by each file's extension]
    #[arg(long, value_name = "FORMAT", value_parser = formats())]
    pub input_format: Option<Format>,
    /// The sheet to read from a workbook, or '*' for all [default: the first]
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    pub sheet: Option<String>,
    /// Refuse a longer row [default: 64M, or less if --memory is small]
    #[arg(long, value_name = "SIZE", value_parser = parse_row_bytes)]
    pub max_row_bytes: Option<usize>,
    /// A spelling of null besides the empty field, such as NA; repeatable
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub null: Vec<String>,
    /// Numbers are written like 1,5
    #[arg(long)]
    pub decimal_comma: bool,
    /// The mark between thousands
    #[arg(long, value_name = "CHAR")]
    pub thousands: Option<char>,
    /// How times that do not start with the year are written, such as '%d/%m/%Y %H:%M'; repeatable
    #[arg(long, value_name = "FORMAT")]
    pub date_format: Vec<String>,
    /// The zone of times without an offset, and of all calendar fields, such as Europe/Berlin
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub tz: Option<String>,
}

/// One value of `--rename`. Under this name, clap does not take it for several values.
type RenameOptions = Vec<(String, String)>;

impl InputArgs {
    /// The options for a table at this address that is joined to input with these.
    pub fn for_table(&self, address: &std::path::Path) -> Self {
        let mut options = Self { columns: Vec::new(), header: false, no_header: false, ..self.clone() };
        if Format::of(address).is_some() {
            (options.delimiter, options.input_format, options.pattern, options.sheet) = Default::default();
        }
        options
    }

    /// What these options say, before a job adds its columns.
    pub fn read_options(&self) -> ReadOptions {
        let defaults = ReadOptions::default();
        ReadOptions {
            delimiter: self.delimiter.or(match self.input_format {
                Some(format) if format.delimiter() == Some(b'\t') => Some(Delimiter::Byte(b'\t')),
                _ => None,
            }),
            renames: self.rename.concat(),
            pattern: self.pattern.clone(),
            trim: self.trim,
            skip: self.skip.unwrap_or(0),
            skip_footer: self.skip_footer.unwrap_or(0),
            comment: self.comment,
            quote: self.quote.or(defaults.quote).filter(|_| !self.no_quote),
            escape: self.escape,
            sheet: self.sheet.clone(),
            multiline: self.multiline,
            ragged: self.ragged,
            decimal_comma: self.decimal_comma,
            encoding: self.encoding,
            format: self.input_format,
            max_row_bytes: self.max_row_bytes.unwrap_or(defaults.max_row_bytes),
            ..defaults
        }
    }
}

fn parse_row_bytes(text: &str) -> Result<usize, String> {
    let bytes = partwise_launch::parse_size(text)?;
    if bytes <= ReadOptions::LARGEST_ROW { Ok(bytes) } else { Err("the most is 512M".into()) }
}
