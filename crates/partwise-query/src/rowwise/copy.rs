//! The output of `split` and `sort`, whose rows are copied as they were read, and so keep the input's format.

use std::path::Path;

use partwise_base::{Error, Remedy, Result};
use partwise_engine::Shape;
use partwise_format::input::{Layout, Source};
use partwise_format::table::TableSpec;
use partwise_format::{Format, Syntax};
use partwise_store::compress::Codec;
use partwise_store::encoding::BOM;
use partwise_store::output::{Encoder, JobEntry};

use crate::options::CommonArgs;
use crate::output::OutputChoice;
use crate::route::Route;

pub struct CopiedOutput {
    target: OutputChoice,
}

impl CopiedOutput {
    pub fn new(args: &CommonArgs, route: &Route) -> Result<Self> {
        Ok(Self { target: OutputChoice::new(args, route)? })
    }

    /// It adds the format and the columns to `job`.
    pub fn shape(&self, first: Option<(&Source, &Layout)>, mut job: JobEntry) -> Result<Shape> {
        let nothing = Layout::default();
        let (name, layout) = first.map_or(("", &nothing), |(source, layout)| (&source.name[..], layout));
        // Delimited text goes under any such name, and so do objects of JSON.
        let fits = |asked: Format| match layout.format {
            Some(own) => own == asked || own.has_keys() && asked.has_keys(),
            None => asked.delimiter().is_some(),
        };
        if let Some(asked) = self.target.format.filter(|&asked| first.is_some() && !fits(asked)) {
            return Err(Error::usage(format_args!(
                "split and sort keep the input's own format, so they cannot write {name} as {}",
                asked.name()
            ))
            .advising(Remedy::other("`map` and `sort --select` convert rows")));
        }
        self.target.check(layout.format)?;
        self.target.check_extension(Some(Path::new(name)))?;
        if first.is_some() {
            let text = format!("{} split at {}", layout.encoding.name(), layout.delimiter());
            self.target.describe(layout.format.map_or(&text, |format| format.name()), &mut job);
            if !layout.has_keys() {
                job.columns = Some(layout.names.join(", ").to_lowercase());
            }
        }
        let own = Codec::strip(Path::new(name))
            .extension()
            .and_then(|extension| extension.to_str())
            .filter(|own| own.len() <= 16);
        let extension = layout
            .format
            .map(Format::name)
            .filter(|_| Format::of(Path::new(name)) != layout.format)
            .or(own)
            .unwrap_or("csv");
        let (names, codec) = (self.target.names(layout.format, extension)?, self.target.codec);
        let is_array = |format: Format| format.syntax() == Syntax::Json { is_array: true };
        let is_json_array = layout.format.is_some_and(is_array) && self.target.format.is_none_or(is_array);
        let Some((format, schema)) = layout.format.zip(layout.schema.clone()) else {
            if self.target.has_bom && !layout.encoding.name().starts_with("UTF-") {
                let encoding = layout.encoding.name();
                return Err(Error::usage(format_args!("split and sort keep the input's {encoding}, which has no BOM")));
            }
            let header = [if layout.has_bom || self.target.has_bom { BOM } else { b"" }, &layout.header].concat();
            return Ok(Shape {
                encoder: Encoder { header, encoding: layout.encoding, codec, is_json_array, ..Encoder::default() },
                names,
                job,
                ..Shape::default()
            });
        };
        let table = TableSpec::new(format, schema, layout.header.clone(), codec);
        table.check()?;
        Ok(Shape { names, table: Some(table), job, ..Shape::default() })
    }
}
