//! From computed rows to the output: which columns are written, how a row is printed, and what the files are called.

mod printer;
mod staging;
mod target;

use partwise_base::{Error, Result};
use partwise_engine::key::Keys;
use partwise_engine::{Parts, Shape};
use partwise_format::input::Layout;
use partwise_format::table::{ColumnType, Schema, TableSpec};
use partwise_format::{Format, Syntax};
use partwise_store::encoding::BOM;
use partwise_store::output::{Encoder, JobEntry};

use self::printer::{Printer, Style};
pub use self::target::OutputChoice;
use crate::builder::{Builder, Type, Typed};
use crate::options::CommonArgs;
use crate::route::Route;
use crate::syntax::{Expr, Piece, Span, parse_template};
use crate::value::{Cell, Heap, Kind};

#[derive(Clone, Copy)]
pub struct OutputOptions<'a> {
    pub common: &'a CommonArgs,
    pub format: Option<Format>,
    pub line: Option<&'a str>,
    /// What the names of numbered parts start with, such as `part-r-`.
    pub stem: &'static str,
}

pub struct RowOutput {
    /// What [`Self::print`] needs for each row, in order.
    pub values: Vec<Typed>,
    columns: Vec<(String, Kind)>,
    /// For each column, the index of the input's field that it passes on unchanged.
    fields: Vec<Option<usize>>,
    printer: Printer,
    target: OutputChoice,
    /// Whether all parts share one stream, where each row starts with its part.
    has_part_column: bool,
    /// The format in words, as an output folder stores it.
    description: String,
}

impl RowOutput {
    /// `bind` binds an expression of `--line`, which can name the columns.
    pub fn new(
        options: OutputOptions,
        route: &Route,
        columns: &[(String, Typed)],
        bind: impl FnMut(&Expr) -> Result<Typed>,
    ) -> Result<Self> {
        let mut target = OutputChoice::new(options.common, route)?;
        target.stem = options.stem;
        let style = choose_style(options, route, &target)?;
        let has_part_column = route.is_routed && target.is_stdout;
        let mut written = Vec::new();
        for (name, typed) in columns {
            match &route.partitioning {
                Some(partitioning) if options.line.is_none() && partitioning.holds(name, typed)? => {}
                _ => written.push((name.clone(), typed.clone())),
            }
        }
        if written.is_empty() && route.partitioning.is_some() {
            return Err(Error::usage("the folders hold every column, so no column is left for the files"));
        }
        let columns = &written[..];
        let kinds: Vec<_> = columns.iter().map(|(name, typed)| (name.clone(), typed.kind())).collect();
        let (printer, values) = match options.line {
            Some(template) => bind_line(template, columns, bind)?,
            None => {
                let values = columns.iter().map(|(_, typed)| typed.clone()).collect();
                (Printer::table(style, &kinds, has_part_column), values)
            }
        };
        let description = match (options.line, style) {
            (Some(template), _) => format!("lines of {template}"),
            (None, Style::Format(format)) => format.name().into(),
            (None, _) => "Hadoop's text".into(),
        };
        Ok(Self { values, columns: kinds, fields: Vec::new(), printer, target, has_part_column, description })
    }

    /// Lets columns that are bare fields keep the types that the input stores them in, where the format can.
    pub fn keep_types(&mut self, builder: &Builder) {
        let field = |value: &Typed| builder.as_field(value).filter(|_| value.of == Type::Field).map(|(field, _)| field);
        self.fields = self.values.iter().map(field).collect();
    }

    /// Appends row `at` of `columns`, which hold [`Self::values`], or says why the format cannot hold it.
    #[inline(always)]
    pub fn print(
        &self,
        columns: &[&[Cell]],
        at: usize,
        heap: &Heap,
        out: &mut Vec<u8>,
    ) -> std::result::Result<(), String> {
        self.printer.write(columns, at, heap, out)
    }

    /// Sets `out` to the first `count` rows.
    pub fn print_all(&self, columns: &[&[Cell]], count: usize, heap: &Heap, out: &mut Keys) -> Result {
        self.printer.write_all(columns, count, heap, out).map_err(Error::failed)
    }

    /// `has_names` says whether to write a header. It adds the format to `job`.
    pub fn shape(&self, has_names: bool, first: Option<&Layout>, mut job: JobEntry) -> Result<Shape> {
        self.target.describe(&self.description, &mut job);
        let (style, codec) = (self.printer.style, self.target.codec);
        let lead = self.has_part_column.then(|| style.lead());
        let names = lead.map(|_| "part").into_iter().chain(self.columns.iter().map(|(name, _)| name.as_str()));
        let header = if has_names { style.header(names) } else { Vec::new() };
        let format = if let Style::Format(format) = style { Some(format) } else { None };
        let names = self.target.names(format, format.map_or("csv", Format::name))?;
        let Some(format) = format.filter(|format| format.is_binary()) else {
            let has_bom = self.target.has_bom && style != Style::Aligned;
            let header = [if has_bom { BOM } else { b"" }, &header].concat();
            let is_json_array = format.is_some_and(|format| format.syntax() == Syntax::Json { is_array: true });
            let encoder =
                Encoder { header, codec, is_aligned: style == Style::Aligned, is_json_array, ..Encoder::default() };
            return Ok(Shape { encoder, names, table: None, job, lead, ..Shape::default() });
        };
        let mut columns: Vec<_> = self.columns.iter().map(|(name, kind)| (name.clone(), column_type(*kind))).collect();
        for ((_, of), field) in columns.iter_mut().zip(&self.fields) {
            if let (Some(field), Some(layout)) = (*field, first)
                && layout.folder_value(field).is_none()
                && let Some(&slot @ 0..) = layout.slots.get(field)
            {
                *of = ColumnType::Field(slot as usize);
            }
        }
        let input = first.and_then(|layout| layout.schema.clone());
        let table = TableSpec { input, ..TableSpec::new(format, Schema::Computed(columns), header, codec) };
        table.check()?;
        Ok(Shape { names, table: Some(table), job, ..Shape::default() })
    }
}

fn choose_style(options: OutputOptions, route: &Route, target: &OutputChoice) -> Result<Style> {
    let format = options.format.or(target.format);
    target.check(format)?;
    if format.is_none() {
        target.check_extension(None)?;
    }
    Ok(match format {
        Some(format) if options.line.is_some() && format.is_binary() => {
            return Err(Error::usage(format_args!("--line writes text, which cannot be a file of {}", format.name())));
        }
        _ if options.line.is_some() => Style::Free,
        Some(format) => Style::Format(format),
        None if target.is_stdout && options.common.has_terminal && target.codec.is_none() => Style::Aligned,
        None if !target.is_stdout && route.is_routed && route.parts != Parts::Named => Style::Hadoop,
        None => Style::Format(Format::CSV),
    })
}

fn bind_line(
    template: &str,
    columns: &[(String, Typed)],
    mut bind: impl FnMut(&Expr) -> Result<Typed>,
) -> Result<(Printer, Vec<Typed>)> {
    let names: Vec<_> = columns.iter().map(|(name, _)| name.as_str()).collect();
    let (mut values, mut texts, mut text) = (Vec::new(), Vec::new(), Vec::new());
    for piece in parse_template(&Span::new("--line", template), &names)? {
        match piece {
            Piece::Text(more) => text.extend(more.bytes()),
            Piece::Hole(expr) => {
                values.push(bind(&expr)?);
                texts.push(std::mem::take(&mut text));
            }
        }
    }
    texts.push(text);
    Ok((Printer::free(values.iter().map(Typed::kind).collect(), texts), values))
}

fn column_type(kind: Kind) -> ColumnType {
    match kind {
        Kind::Text => ColumnType::Text,
        Kind::Number => ColumnType::Number,
        Kind::Float => ColumnType::Float,
        Kind::Time => ColumnType::Time,
        Kind::Date => ColumnType::Date,
        Kind::Bool => ColumnType::Bool,
    }
}
