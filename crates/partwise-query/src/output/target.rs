//! What the output's name says of its format and compression, and the names that parts get when it says nothing.

use std::path::{Path, PathBuf};

use partwise_base::{Error, Remedy, Result};
use partwise_engine::Parts;
use partwise_format::Format;
use partwise_store::compress::Codec;
use partwise_store::output::{JobEntry, Template};

use crate::options::CommonArgs;
use crate::route::Route;

/// Extensions of binary formats and archives. No tool would open text under such a name.
const UNWRITABLE: [&str; 18] = [
    "7z", "arrow", "avro", "docx", "duckdb", "feather", "h5", "ods", "orc", "pdf", "rar", "sqlite", "tar", "tgz",
    "xls", "xlsb", "xlsm", "zip",
];

fn unwritable_extension(file: &Path) -> Option<&'static str> {
    let extension = Codec::strip(file).extension()?;
    UNWRITABLE.into_iter().find(|known| extension.eq_ignore_ascii_case(known))
}

pub struct OutputChoice {
    pub is_stdout: bool,
    /// By the extension.
    pub format: Option<Format>,
    pub codec: Option<Codec>,
    pub has_bom: bool,
    /// What the names of numbered parts start with.
    pub stem: &'static str,
    name: Option<String>,
    /// The extension, if it promises a format that cannot be written.
    unwritable: Option<&'static str>,
    is_hive: bool,
    /// Of a folder.
    parts: Option<Parts>,
}

impl CommonArgs {
    /// `None` for stdout.
    pub fn output(&self) -> Option<&Path> {
        self.output.as_deref().filter(|output| output.as_os_str() != "-")
    }
}

impl OutputChoice {
    pub fn new(args: &CommonArgs, route: &Route) -> Result<Self> {
        let file = args.name.as_ref().map(PathBuf::from).or(args.output().map(PathBuf::from)).unwrap_or_default();
        let named_codec = Codec::of(&file);
        if named_codec.zip(args.compress).is_some_and(|(named, given)| named != given) {
            return Err(Error::usage(format_args!("--compress does not fit the extension of {}", file.display())));
        }
        args.name.as_deref().map(Template::new).transpose()?;
        Ok(Self {
            is_stdout: args.output().is_none(),
            format: Format::of(&file),
            codec: named_codec.or(args.compress),
            stem: "part-r-",
            has_bom: args.bom,
            name: args.name.clone(),
            unwritable: unwritable_extension(&file).filter(|_| args.name.is_some() || !route.is_routed),
            is_hive: route.partitioning.is_some(),
            parts: route.is_routed.then_some(route.parts),
        })
    }

    /// Refuses a name that promises a format that cannot be written. Rows that are copied from a file with such a name,
    /// which is then only a name, may keep it.
    pub fn check_extension(&self, copied_from: Option<&Path>) -> Result {
        let Some(extension) = self.unwritable.filter(|&own| Some(own) != copied_from.and_then(unwritable_extension))
        else {
            return Ok(());
        };
        let formats = Format::all_names().collect::<Vec<_>>().join(", ");
        let error = Error::usage(format_args!("partwise cannot write .{extension}; it writes {formats}"));
        let remedy = Remedy::option("to write one of those under this name", "format");
        Err(if copied_from.is_some() { error } else { error.advising(remedy) })
    }

    /// Refuses a format that can be only a file.
    pub fn check(&self, format: Option<Format>) -> Result {
        if let Some(format) = format.filter(|format| format.is_binary() && self.has_bom) {
            return Err(Error::usage(format_args!("a BOM is for text, and {} is not text", format.name())));
        }
        match format.filter(|format| format.is_binary() && self.is_stdout) {
            Some(format) => {
                Err(Error::usage(format_args!("{} cannot go to stdout; name the output with -o", format.name())))
            }
            None => Ok(()),
        }
    }

    /// `None` if the output is one file. Numbered parts have no extension, as in Hadoop, unless a reader needs it.
    pub fn names(&self, format: Option<Format>, extension: &str) -> Result<Option<Template>> {
        let mut name = match (self.name.clone(), self.parts, format) {
            (_, None, _) => return Ok(None),
            (Some(name), _, _) => name,
            _ if self.is_hive => format!("{}00000.{extension}", self.stem),
            (None, Some(Parts::Named), _) => format!("{{part}}.{extension}"),
            (None, _, Some(format)) if format.delimiter().is_none() => {
                format!("{}{{part}}.{}", self.stem, format.name())
            }
            (None, _, _) => format!("{}{{part}}", self.stem),
        };
        if let Some(codec) = self
            .codec
            .filter(|_| Codec::of(Path::new(&name)).is_none() && !format.is_some_and(|format| format.is_binary()))
        {
            name = format!("{name}.{}", codec.extension());
        }
        if self.is_hive { Template::hive(&name) } else { Template::new(&name) }.map(Some)
    }

    /// `format` is in words.
    pub fn describe(&self, format: &str, job: &mut JobEntry) {
        let suffix = self.codec.map(|codec| format!(", compressed as .{}", codec.extension()));
        job.format = Some(format!("{format}{}", suffix.unwrap_or_default()));
    }
}
