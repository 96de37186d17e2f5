//! The options of `group`, `map`, `split` and `sort`, as the user gives them. Their comments are the help.

mod input;

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use partwise_format::Format;
use partwise_store::compress::Codec;

pub use input::InputArgs;

const JOB: &str = "Job";
const NAMES: &str = "Names, lists and joins";
const PARTS: &str = "Parts";
const OUTPUT: &str = "Output";

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct GroupArgs {
    /// The key: expressions, each perhaps with `as NAME`
    #[arg(long, value_name = "EXPRS", allow_hyphen_values = true, help_heading = JOB)]
    pub by: Vec<String>,
    /// The aggregates, such as 'count(*) as n, sum(kwh)'
    #[arg(long, value_name = "AGGS", allow_hyphen_values = true, help_heading = JOB)]
    pub agg: Vec<String>,
    /// Keep the groups for which this holds; it sees the output's names
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true, help_heading = JOB)]
    pub having: Option<String>,
    #[command(flatten)]
    pub order: OrderArgs,
    #[command(flatten)]
    pub common: CommonArgs,
    #[command(flatten)]
    pub layout: LayoutArgs,
}

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct MapArgs {
    /// The columns to write, each perhaps with `as NAME`; * is all of the input's [default: *]
    #[arg(long, value_name = "EXPRS", allow_hyphen_values = true, help_heading = JOB)]
    pub select: Vec<String>,
    /// With --parts: split by Hadoop's hash of these expressions
    #[arg(long, value_name = "EXPRS", allow_hyphen_values = true, conflicts_with = "route", help_heading = JOB)]
    pub by: Vec<String>,
    #[command(flatten)]
    pub common: CommonArgs,
    #[command(flatten)]
    pub layout: LayoutArgs,
}

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct SplitArgs {
    /// With --parts: split by Hadoop's hash of these expressions
    #[arg(long, value_name = "EXPRS", allow_hyphen_values = true, conflicts_with = "route", help_heading = JOB)]
    pub by: Vec<String>,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct SortArgs {
    #[command(flatten)]
    pub order: OrderArgs,
    /// The columns to write, each perhaps with `as NAME`; * is all of the input's [default: copy each row]
    #[arg(long, value_name = "EXPRS", allow_hyphen_values = true, help_heading = JOB)]
    pub select: Vec<String>,
    #[command(flatten)]
    pub common: CommonArgs,
    #[command(flatten)]
    pub layout: LayoutArgs,
}

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct LayoutArgs {
    /// The files' format [default: by the extension of -o or --name; else Hadoop's text for numbered parts, and csv]
    #[arg(long, value_parser = formats(), help_heading = OUTPUT)]
    pub format: Option<Format>,
    /// Lay each row out freely, such as '{pile}\t{kwh} kWh'
    #[arg(long, value_name = "TEMPLATE", allow_hyphen_values = true, conflicts_with = "format", help_heading = OUTPUT)]
    pub line: Option<String>,
}

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct OrderArgs {
    /// Order the rows of each part by these; `desc` after one reverses it
    #[arg(long, value_name = "EXPRS", allow_hyphen_values = true, help_heading = JOB)]
    pub order_by: Vec<String>,
    /// Order by these first; --top then counts within each value, which is also the window of sort --select
    #[arg(long, value_name = "EXPRS", allow_hyphen_values = true, help_heading = JOB)]
    pub per: Vec<String>,
    /// Keep only the first N rows of each part, or of each value of --per
    #[arg(long, value_name = "N", help_heading = JOB)]
    pub top: Option<NonZeroU64>,
    /// With --parts: cut balanced ranges, so that the files in order are one sorted whole
    #[arg(long, conflicts_with = "route", help_heading = PARTS)]
    pub ranges: bool,
}

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct CommonArgs {
    /// Files, folders, globs, hdfs:// or s3:// addresses [default: stdin]
    #[arg(value_name = "INPUT")]
    pub input: Vec<PathBuf>,
    /// Use only the rows for which this holds
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true, help_heading = JOB)]
    pub filter: Option<String>,
    /// A name for every other option to use, such as 'kwh * 0.3 as cost'
    #[arg(long = "let", value_name = "EXPR as NAME", allow_hyphen_values = true, help_heading = NAMES)]
    pub names: Vec<String>,
    /// A row for each element of a list, such as 'words($0) as word'
    #[arg(long, value_name = "LIST as NAME", allow_hyphen_values = true, help_heading = NAMES)]
    pub each: Vec<String>,
    /// A row for each match in a table, such as 'piles.csv as p on pile = p.id'
    #[arg(long, value_name = "JOIN", allow_hyphen_values = true, help_heading = NAMES)]
    pub join: Vec<String>,
    /// The same, keeping rows with no match
    #[arg(long, value_name = "JOIN", allow_hyphen_values = true, help_heading = NAMES)]
    pub left_join: Vec<String>,
    /// The same, also keeping the table's rows with no match
    #[arg(long, value_name = "JOIN", allow_hyphen_values = true, help_heading = NAMES)]
    pub full_join: Vec<String>,
    /// Call a row bad if --each gives more rows for it than this [default: 10000000]
    #[arg(long, value_name = "N", help_heading = NAMES)]
    pub max_each: Option<NonZeroU64>,

    /// Write N numbered parts, part-r-00000 and so on
    #[arg(long, value_name = "N", help_heading = PARTS)]
    pub parts: Option<NonZeroU32>,
    /// Each row's part: with --parts a number from 0 to N-1; without, a name
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true, help_heading = PARTS)]
    pub route: Option<String>,
    /// Write Hive's key=value folders, such as 'site, month(start) as month'
    #[arg(long, value_name = "EXPRS", allow_hyphen_values = true, help_heading = PARTS)]
    #[arg(conflicts_with_all = ["parts", "route", "name", "expect"])]
    pub partition_by: Vec<String>,
    /// Each part's path in the folder, such as 'month={part}/data.csv' [default: {part}.csv]
    #[arg(long, value_name = "PATH", help_heading = PARTS)]
    pub name: Option<String>,
    /// Named parts that get a file even if they have no rows
    #[arg(long, value_name = "NAMES", value_delimiter = ',', allow_hyphen_values = true, help_heading = PARTS)]
    pub expect: Vec<String>,
    /// The file to write, or the folder if there are parts [default: stdout]
    #[arg(short, long, value_name = "PATH", help_heading = OUTPUT)]
    pub output: Option<PathBuf>,
    /// Compress each file [default: by the extension of -o or --name]
    #[arg(long, value_name = "CODEC", value_parser = codecs(), help_heading = OUTPUT)]
    pub compress: Option<Codec>,
    /// Start each text file with a byte order mark, by which Excel knows UTF-8
    #[arg(long, help_heading = OUTPUT)]
    pub bom: bool,
    #[command(flatten)]
    pub reading: InputArgs,
    /// Each `let` that belongs to a whole job file. It replaces an earlier one of its name.
    #[arg(skip)]
    pub parameters: Vec<String>,
    /// The steps before this one, in words, so that an output folder knows what its rows came from.
    #[arg(skip)]
    pub earlier_steps: Vec<String>,
    /// A job file's options for the joined table of this name or address.
    #[arg(skip)]
    pub tables: Vec<(String, InputArgs)>,
    /// What the paths of tables are relative to.
    #[arg(skip)]
    pub folder: PathBuf,
    /// The file that these options came from.
    #[arg(skip)]
    pub job_file: Option<PathBuf>,
    /// Whether the run has `--incremental`.
    #[arg(skip)]
    pub is_incremental: bool,
    /// Whether stdout is a terminal.
    #[arg(skip)]
    pub has_terminal: bool,
}

impl CommonArgs {
    /// Whether the output is a folder of parts.
    pub fn is_routed(&self) -> bool {
        self.parts.is_some() || self.route.is_some() || !self.partition_by.is_empty()
    }
}

fn formats() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(Format::all_names()).try_map(|name| name.parse())
}

fn codecs() -> impl TypedValueParser<Value = Codec> {
    PossibleValuesParser::new(["gzip", "zstd"]).map(|name| if name == "gzip" { Codec::Gzip } else { Codec::Zstd })
}
