//! File formats, and the extensions that stand for them.

use std::path::Path;
use std::str::FromStr;

use partwise_store::compress::Codec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Csv,
    Tsv,
    Jsonl,
    Parquet,
    Xlsx,
}

impl Format {
    /// The format that a file's name promises, looking past a compression suffix.
    pub fn of(path: &Path) -> Option<Self> {
        Codec::strip(path).extension()?.to_str()?.parse().ok()
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Tsv => "tsv",
            Self::Jsonl => "jsonl",
            Self::Parquet => "parquet",
            Self::Xlsx => "xlsx",
        }
    }

    /// Whether it is binary, and so passes through [`crate::table`].
    pub fn is_table(self) -> bool {
        matches!(self, Self::Parquet | Self::Xlsx)
    }
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_ascii_lowercase().as_str() {
            "csv" => Ok(Self::Csv),
            "tsv" => Ok(Self::Tsv),
            "jsonl" | "ndjson" => Ok(Self::Jsonl),
            "parquet" => Ok(Self::Parquet),
            "xlsx" => Ok(Self::Xlsx),
            _ => Err("the formats are csv, tsv, jsonl, parquet and xlsx"),
        }
    }
}
