//! The Java classes that a job may name. Any other is refused, since there is no JVM to run it.

use partwise_base::{Error, Result};
use partwise_store::compress::Codec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputFormat {
    Text,
    KeyValue,
    NLine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    WholeKey,
    KeyFields,
}

/// The classes for one role, by the last word of their names.
pub struct Classes<T: 'static>(&'static [(&'static str, T)]);

pub const MAPPERS: Classes<()> = Classes(&[("IdentityMapper", ())]);
pub const REDUCERS: Classes<()> = Classes(&[("IdentityReducer", ())]);
pub const AGGREGATORS: Classes<()> = Classes(&[("aggregate", ()), ("ValueAggregatorReducer", ())]);
pub const OUTPUT_FORMATS: Classes<()> = Classes(&[("TextOutputFormat", ())]);
pub const PARTITIONERS: Classes<Basis> =
    Classes(&[("HashPartitioner", Basis::WholeKey), ("KeyFieldBasedPartitioner", Basis::KeyFields)]);
pub const COMPARATORS: Classes<Basis> =
    Classes(&[("KeyFieldBasedComparator", Basis::KeyFields), ("Text$Comparator", Basis::WholeKey)]);
pub const INPUT_FORMATS: Classes<InputFormat> = Classes(&[
    ("TextInputFormat", InputFormat::Text),
    ("KeyValueTextInputFormat", InputFormat::KeyValue),
    ("NLineInputFormat", InputFormat::NLine),
]);
pub const CODECS: Classes<Codec> = Classes(&[
    ("DefaultCodec", Codec::Deflate),
    ("DeflateCodec", Codec::Deflate),
    ("GzipCodec", Codec::Gzip),
    ("BZip2Codec", Codec::Bzip2),
    ("SnappyCodec", Codec::Snappy),
    ("Lz4Codec", Codec::Lz4),
    ("ZStandardCodec", Codec::Zstd),
]);

const PACKAGES: [&str; 7] = [
    "mapred",
    "mapred.lib",
    "mapred.lib.aggregate",
    "mapreduce.lib.partition",
    "mapreduce.lib.input",
    "io",
    "io.compress",
];

impl<T: Copy> Classes<T> {
    /// The package may be left out. A user's class with the same last word is another class.
    pub fn find(&self, name: &str) -> Option<T> {
        let (package, last) = name.trim().rsplit_once('.').map_or((None, name.trim()), |(a, b)| (Some(a), b));
        let is_hadoops =
            |package: &str| package.strip_prefix("org.apache.hadoop.").is_some_and(|own| PACKAGES.contains(&own));
        self.0.iter().find(|(known, _)| *known == last && package.is_none_or(is_hadoops)).map(|(_, class)| *class)
    }

    /// `setting` is the flag or property that names the class.
    pub fn require(&self, setting: &str, name: &str) -> Result<T> {
        self.find(name).ok_or_else(|| {
            let known: Vec<_> = self.0.iter().map(|(known, _)| *known).collect();
            Error::usage(format_args!(
                "{setting}: the class {name} is not supported, only Hadoop's {}",
                known.join(", ")
            ))
        })
    }
}

/// Whether a command that names no program was more likely meant as a class.
pub fn looks_like_class(word: &str) -> bool {
    let last = word.rsplit('.').next().unwrap_or(word);
    last.len() > 1 && last.starts_with(char::is_uppercase) && !word.contains('/')
}
