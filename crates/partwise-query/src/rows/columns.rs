//! The columns of one input: which of them a job uses, and so how the input is to be read.

use std::sync::Arc;

use partwise_base::{Error, ErrorKind, Remedy, Result};
use partwise_engine::Files;
use partwise_format::input::{Column, Delimiter, Header, Layout, ReadOptions, parse_columns, same_name};

use crate::builder::{Builder, Type, Typed};
use crate::options::InputArgs;
use crate::program::ProgramInput;
use crate::syntax::Span;
use crate::value::Kind;

/// Where rows come from.
#[derive(Clone)]
pub enum RowSource {
    Files(Arc<Files>),
    Step(StepRows),
}

/// The rows that an earlier step gives.
#[derive(Clone)]
pub struct StepRows {
    pub name: String,
    /// The stage that writes them.
    pub stage: usize,
    pub columns: Vec<(String, Type)>,
    /// Of the job's input.
    pub naming: Naming,
}

/// What a job says about whether its input's columns have names. If they do, its output gets a header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    Named,
    Unnamed,
    InDoubt,
}

#[derive(Clone)]
pub struct Columns {
    pub source: RowSource,
    pub reading: InputArgs,
    /// From `--columns`.
    given: Vec<(String, isize)>,
    /// The columns of files that the job reads, each with where it was first named.
    used: Vec<(Column, Span)>,
    pub reads_line: bool,
    /// How many columns `*` stood for in the first file. No other file may have more.
    pub all: Option<usize>,
    /// Their names. No row of JSON may have another key.
    all_names: Option<Vec<String>>,
    /// Set if only `*` says that there is a header; it holds the first of its names that looks like data.
    implied_header: Option<Option<String>>,
}

impl Naming {
    /// It refuses a job that leaves this in doubt.
    pub fn has_names(self, first: Option<&Layout>) -> Result<bool> {
        if first.is_some_and(Layout::names_columns) {
            return Ok(true);
        }
        if self == Self::InDoubt {
            let error = Error::usage("the job mentions no column, so say whether the first row is a header");
            return Err(error
                .advising(Remedy::option("if it is", "header"))
                .advising(Remedy::option("if not", "no-header")));
        }
        Ok(self == Self::Named)
    }
}

impl Columns {
    pub fn new(source: RowSource, reading: &InputArgs) -> Result<Self> {
        let mut given = Vec::new();
        if !reading.columns.is_empty() {
            given = parse_columns(&reading.columns.join(","))
                .map_err(|problem| Error::usage(format_args!("--columns: {problem}")))?;
        }
        let reading = reading.clone();
        Ok(Self {
            source,
            reading,
            given,
            used: Vec::new(),
            reads_line: false,
            all: None,
            all_names: None,
            implied_header: None,
        })
    }

    pub fn bind(&mut self, column: Column, span: &Span, builder: &mut Builder) -> Result<Typed> {
        if let RowSource::Step(step) = &self.source {
            let index = step.find(&column).ok_or_else(|| step.no_column(&column, span))?;
            return Ok(builder.input(ProgramInput::Field(index), step.columns[index].1, span));
        }
        let column = match column {
            Column::Named(ref name) if self.is_folder_without_header(name)? => column,
            Column::Named(name) if !self.given.is_empty() => {
                let Some((_, place)) = self.given.iter().find(|(given, _)| same_name(given, &name)) else {
                    let names: Vec<_> = self.given.iter().map(|(given, _)| given.clone()).collect();
                    return Err(span.mistake(Layout::no_column("--columns", &name, &names)));
                };
                Column::At(*place)
            }
            Column::Named(_) if self.reading.no_header => {
                return Err(
                    span.mistake("with --no-header, columns have no names; say $1, or name them with --columns")
                );
            }
            column => column,
        };
        // Names that differ in case stay apart, since they may be two keys of JSON.
        let index = self.used.iter().position(|(other, _)| *other == column).unwrap_or(self.used.len());
        if index == self.used.len() {
            self.used.push((column, span.clone()));
        }
        Ok(builder.input(ProgramInput::Field(index), Type::Field, span))
    }

    /// Whether only a `key=value` folder can give this name, since the job says that no header does.
    fn is_folder_without_header(&self, name: &str) -> Result<bool> {
        let is_given = self.given.iter().any(|(given, _)| same_name(given, name));
        let (RowSource::Files(files), false) = (&self.source, is_given || self.names_need_header()) else {
            return Ok(false);
        };
        let column = Column::Named(name.into());
        partwise_launch::remember(|| {
            Ok(files.sources().is_ok_and(|sources| sources.iter().any(|source| source.folder_value(&column).is_some())))
        })
    }

    fn names_need_header(&self) -> bool {
        self.given.is_empty() && !self.reading.no_header
    }

    /// What `*` stands for, with names. Whether files have a header follows from the rest of the job, so that is bound first.
    pub fn all(&mut self) -> Result<Vec<(String, Column)>> {
        let files = match &self.source {
            RowSource::Step(step) => {
                return Ok((0..).zip(&step.columns).map(|(at, (name, _))| (name.clone(), Column::At(at))).collect());
            }
            RowSource::Files(files) if !self.given.is_empty() => {
                let mut all: Vec<_> =
                    self.given.iter().map(|(name, place)| (name.clone(), Column::At(*place))).collect();
                let folders = partwise_launch::remember(|| {
                    Ok(files.sources()?.first().map(|source| source.folders.clone()).unwrap_or_default())
                })?;
                for (key, _) in folders {
                    if !all.iter().any(|(name, _)| same_name(name, &key)) {
                        all.push((key.clone(), Column::Named(key)));
                    }
                }
                return Ok(all);
            }
            RowSource::Files(files) => files.clone(),
        };
        if self.used.is_empty() && !self.reading.header && !self.reading.no_header {
            self.implied_header = Some(None);
        }
        let options = ReadOptions { is_header_implied: false, ..self.options(false) };
        let (names, width, has_keys, folder_names) = partwise_launch::remember(|| {
            let layout = files.layout(&options).map_err(|error| self.explain(error))?;
            Ok(layout
                .map(|layout| (layout.names.clone(), layout.width(), layout.has_keys(), layout.folder_names))
                .unwrap_or_default())
        })?;
        if let Some(suspect) = &mut self.implied_header {
            *suspect = names.iter().find(|name| name.parse::<f64>().is_ok_and(f64::is_finite)).cloned();
        }
        let mut all = Vec::new();
        for at in 0..if names.is_empty() { width } else { names.len() } {
            let by_place = Column::At(at as isize);
            all.push(match names.get(at).filter(|name| !name.is_empty()) {
                Some(name) if has_keys || names.iter().filter(|other| same_name(name, other)).count() == 1 => {
                    (name.clone(), Column::Named(name.clone()))
                }
                Some(name) => (name.clone(), by_place),
                None => (format!("${}", at + 1), by_place),
            });
        }
        (self.all, self.all_names) = (Some(all.len()), Some(names));
        all.extend(folder_names.into_iter().map(|name| (name.clone(), Column::Named(name))));
        Ok(all)
    }

    /// A name in a header that only `*` implied, if it looks like data.
    pub fn suspect_name(&self) -> Option<&str> {
        self.implied_header.as_ref()?.as_deref()
    }

    fn has_header(&self) -> bool {
        let is_named = |(column, _): &(Column, Span)| matches!(column, Column::Named(_));
        self.reading.header
            || self.implied_header.is_some()
            || self.names_need_header() && self.used.iter().any(is_named)
    }

    pub fn naming(&self) -> Naming {
        match &self.source {
            RowSource::Step(step) => step.naming,
            _ if self.has_header() || !self.given.is_empty() => Naming::Named,
            _ if self.used.is_empty() && !self.reads_line && !self.reading.no_header => Naming::InDoubt,
            _ => Naming::Unnamed,
        }
    }

    /// `is_copied` says that rows are written out unchanged.
    pub fn options(&self, is_copied: bool) -> ReadOptions {
        let mut options = ReadOptions {
            columns: self.used.iter().map(|(column, _)| column.clone()).collect(),
            given_names: self.given.clone(),
            header: if self.has_header() { Header::Present } else { Header::Absent },
            is_header_implied: !self.reading.header && self.all.is_none() && self.implied_header.is_none(),
            copied: is_copied,
            takes_columns: true,
            needs_text: is_copied || self.reads_line,
            known_keys: self.all_names.clone(),
            ..self.reading.read_options()
        };
        if self.reads_line && self.used.is_empty() && self.implied_header.is_none() && options.pattern.is_none() {
            (options.delimiter, options.quote) = (Some(Delimiter::None), None);
            options.plain_lines = !self.reading.header;
        }
        options
    }

    /// What each [`ProgramInput::Field`] holds.
    pub fn kinds(&self) -> Vec<Kind> {
        match &self.source {
            RowSource::Files(_) => vec![Kind::Text; self.used.len()],
            RowSource::Step(step) => step.columns.iter().map(|(_, of)| of.kind()).collect(),
        }
    }

    /// Points out where a column that the input lacks is named.
    pub fn explain(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::NoColumn(index) if index < self.used.len() => self.used[index].1.blame(error),
            _ => error,
        }
    }
}

impl StepRows {
    pub fn find(&self, column: &Column) -> Option<usize> {
        match column {
            Column::Named(name) => self.columns.iter().position(|(other, _)| same_name(name, other)),
            Column::At(place @ 0..) => Some(*place as usize).filter(|&place| place < self.columns.len()),
            Column::At(place) => self.columns.len().checked_add_signed(*place),
        }
    }

    fn no_column(&self, column: &Column, span: &Span) -> Error {
        let name = if let Column::Named(name) = column { name } else { span.text() };
        let names: Vec<_> = self.columns.iter().map(|(name, _)| name.clone()).collect();
        span.mistake(Layout::no_column(&format!("the step {}", self.name), name, &names))
    }
}
