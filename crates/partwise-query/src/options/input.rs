//! The options that say how input is read. Their comments are the help.

use clap::Args;
use partwise_format::Format;
use partwise_format::input::{Delimiter, ReadOptions};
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
    /// One character, `tab`, or `blanks` for runs of spaces and tabs [default: tab, comma, semicolon or bar]
    #[arg(short, long, value_name = "CHAR")]
    pub delimiter: Option<Delimiter>,
    /// Quotes are plain text
    #[arg(long, conflicts_with = "multiline")]
    pub no_quote: bool,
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
    /// Refuse a longer row [default: 64M]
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

impl InputArgs {
    /// The options for a table at this address that is joined to input with these.
    pub fn for_table(&self, address: &std::path::Path) -> Self {
        let mut options = Self { columns: Vec::new(), header: false, no_header: false, ..self.clone() };
        if Format::of(address).is_some() {
            (options.delimiter, options.input_format) = (None, None);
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
            quote: !self.no_quote,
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
