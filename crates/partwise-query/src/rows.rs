//! What every command does with its input: binds expressions to columns, filters rows, sets bad ones aside, and hands
//! the rest over a batch at a time with their results.

use std::path::PathBuf;

use partwise_base::{Error, Result};
use partwise_engine::{BATCH, Collector, Files, Job, Stage};
use partwise_format::input::{Block, Column, Header, Layout, ReadOptions, Row, parse_columns};
use partwise_store::output::Meaning;

use crate::bind::{Columns, bind};
use crate::builder::{Builder, Type, Typed};
use crate::options::{CommonArgs, InputArgs};
use crate::program::{Frame, Input, Program};
use crate::syntax::{Expr, Span, canonical, parse_one};
use crate::value::{Cell, Heap, NumberStyle, TimeStyle};

/// Binds a job's expressions over rows.
pub struct RowBinder<'a> {
    pub builder: Builder,
    pub columns: Columns,
    pub args: &'a CommonArgs,
}

pub struct Rows {
    pub options: ReadOptions,
    /// The files that the job reads besides its input.
    pub side_files: Vec<PathBuf>,
    pub columns: Columns,
    pub meaning: Meaning,
    /// Whether nothing says if there is a header.
    is_header_in_doubt: bool,
    nulls: Vec<String>,
    filter: Option<Program>,
    program: Program,
}

/// One thread's state.
pub struct Evaluator<'a> {
    rows: &'a Rows,
    filter: Option<Frame<'a>>,
    frame: Frame<'a>,
    heap: Heap,
    selected: Vec<Row>,
}

/// Good rows, in order, and the results for each.
pub struct Batch<'a, 'p> {
    pub rows: &'a [Row],
    pub frame: &'a Frame<'p>,
    /// It has the block's bytes for now.
    pub heap: &'a mut Heap,
    pub block: &'a Block,
}

impl<'a> RowBinder<'a> {
    pub fn new(args: &'a CommonArgs) -> Result<Self> {
        let InputArgs { columns, decimal_comma, thousands, date_format, tz, encoding, .. } = &args.reading;
        let point = if *decimal_comma { b',' } else { b'.' };
        if let Some(mark) =
            thousands.filter(|&mark| mark == char::from(point) || mark.is_alphanumeric() || "+-".contains(mark))
        {
            let advice = if mark == '.' { "; if the comma is the point, pass --decimal-comma too" } else { "" };
            return Err(Error::usage(format_args!(
                "--thousands cannot be '{mark}', which numbers use otherwise{advice}"
            )));
        }
        let given = if columns.is_empty() { Ok(Vec::new()) } else { parse_columns(&columns.join(",")) };
        let given = given.map_err(|problem| Error::usage(format_args!("--columns: {problem}")))?;
        let (numbers, times) =
            (NumberStyle { point, thousands: *thousands }, TimeStyle::new(date_format, tz.as_deref())?);
        let mut builder = Builder::new(numbers, times, args.folder.clone(), *encoding);
        builder.side_files.extend(args.job_file.clone());
        Ok(Self { builder, columns: Columns { given, used: Vec::new() }, args })
    }

    pub fn bind(&mut self, expr: &Expr) -> Result<Typed> {
        bind(expr, &mut self.columns, &mut self.builder)
    }

    /// For `--by` and `--order-by`, where `2` is sooner meant as a column than as the same key for every row.
    pub fn bind_key(&mut self, expr: &Expr) -> Result<Typed> {
        let key = self.bind(expr)?;
        refuse_constant(key, &self.builder)
    }

    /// `results` become the columns of each [`Batch`]. `is_copied` says that rows are written out unchanged.
    pub fn finish<'t>(mut self, results: impl IntoIterator<Item = &'t Typed>, is_copied: bool) -> Result<Rows> {
        let filter = self.args.filter.as_ref().map(|filter| {
            let condition = self.bind(&parse_one(&Span::new("--where", filter))?)?;
            let condition = self.builder.convert(&condition, Type::Bool)?;
            self.builder.program([&condition])
        });
        let (filter, program) = (filter.transpose()?, self.builder.program(results)?);
        let side_files = self.builder.side_files;
        let Self { columns, args: CommonArgs { reading, .. }, .. } = self;
        let meaning = Meaning {
            tz: reading.tz.clone(),
            filter: in_words("--where", self.args.filter.as_slice())?,
            ..self.builder.meaning
        };
        let named = columns.used.iter().find(|(column, _)| matches!(column, Column::Named(_)));
        if let (Some((_, span)), true) = (named, reading.no_header) {
            return Err(span.mistake("with --no-header, columns have no names; say $1, or name them with --columns"));
        }
        let options = ReadOptions {
            columns: columns.used.iter().map(|(column, _)| column.clone()).collect(),
            given_names: columns.given.clone(),
            header: if named.is_some() || reading.header { Header::Present } else { Header::Absent },
            copied: is_copied,
            ..reading.read_options()
        };
        let is_header_in_doubt =
            columns.used.is_empty() && columns.given.is_empty() && !reading.header && !reading.no_header;
        let nulls = reading.null.iter().map(|null| null.trim().into()).collect();
        Ok(Rows { options, side_files, columns, meaning, is_header_in_doubt, nulls, filter, program })
    }
}

/// An option's expressions as an output folder stores them, or `None` if it was not given.
pub fn in_words(option: &'static str, typed: &[String]) -> Result<Option<String>> {
    if typed.is_empty() { Ok(None) } else { canonical(&Span::new(option, &typed.join(", "))).map(Some) }
}

pub fn refuse_constant(key: Typed, builder: &Builder) -> Result<Typed> {
    match builder.as_constant(&key) {
        Some(_) => Err(key.span.mistake(
            "this is a constant, the same for every row; a column is $2, a name, or a \"Name in double quotes\"",
        )),
        None => Ok(key),
    }
}

impl Rows {
    /// The job that runs these stages on `files`.
    pub fn job<'a>(&self, files: Files, stages: Vec<Box<dyn Stage + 'a>>) -> Job<'a> {
        let input = partwise_engine::Input::counted(files.into(), self.options.clone());
        Job { inputs: vec![input], stages, side_files: self.side_files.clone() }
    }

    /// Whether the input's columns have names. It refuses a job that leaves this in doubt.
    pub fn has_names(&self, first: Option<&Layout>) -> Result<bool> {
        let is_named_by_format = first.is_some_and(Layout::names_columns);
        if self.is_header_in_doubt && !is_named_by_format {
            return Err(Error::usage(
                "the job mentions no column, so say whether the first row is a header: pass --header or --no-header",
            ));
        }
        Ok(is_named_by_format || self.options.header == Header::Present || !self.columns.given.is_empty())
    }

    pub fn evaluator(&self) -> Evaluator<'_> {
        let (filter, frame) = (self.filter.as_ref().map(Program::frame), self.program.frame());
        Evaluator { rows: self, filter, frame, heap: Heap::default(), selected: Vec::new() }
    }

    /// Runs a program on `rows`, and rejects those that a fault reaches. Returns whether all are good.
    /// The heap has the block's bytes afterwards, but not before.
    fn run(&self, frame: &mut Frame, rows: &mut Vec<Row>, block: &mut Block, heap: &mut Heap) -> bool {
        frame.load(rows.len(), |input, column| {
            let Input::Field(index) = input else { return };
            block.column(rows, block.layout.slots[index], column, |field| {
                if field.is_empty() { Cell::NULL } else { Cell::text(field) }
            });
            for null in &self.nulls {
                let is_null = |cell: &&mut Cell| block.bytes[cell.range()].trim_ascii() == null.as_bytes();
                column.iter_mut().filter(is_null).for_each(|cell| *cell = Cell::NULL);
            }
        });
        std::mem::swap(&mut heap.bytes, &mut block.bytes);
        frame.run(heap);
        let (count, mut at) = (rows.len(), 0..);
        if !heap.faults.is_empty() {
            rows.retain(|&row| {
                at.next()
                    .and_then(|at| frame.fault(at, heap))
                    .map(|reason| block.reject(row, Error::failed(reason)))
                    .is_none()
            });
        }
        rows.len() == count
    }

    /// Leaves the results for the good ones among `rows` in `frame`, and calls `take`.
    fn with_results<T>(
        &self,
        frame: &mut Frame,
        rows: &mut Vec<Row>,
        block: &mut Block,
        heap: &mut Heap,
        take: impl FnOnce(&Frame, &mut Vec<Row>, &Block, &mut Heap) -> T,
    ) -> T {
        let len = block.bytes.len();
        let give_back = |block: &mut Block, heap: &mut Heap| {
            heap.reset(len);
            std::mem::swap(&mut heap.bytes, &mut block.bytes);
        };
        // Bad rows are rare, so running again without them is simpler than closing the gaps in every column.
        while !self.run(frame, rows, block, heap) {
            give_back(block, heap);
        }
        let taken = take(frame, rows, block, heap);
        give_back(block, heap);
        taken
    }
}

impl Evaluator<'_> {
    pub fn each_batch(
        &mut self,
        block: &mut Block,
        out: &mut Collector,
        mut take: impl FnMut(Batch, &mut Collector) -> Result,
    ) -> Result {
        let Self { rows, filter, frame, heap, selected } = self;
        for start in (0..block.rows.len()).step_by(BATCH) {
            block.rows[start..block.rows.len().min(start + BATCH)].clone_into(selected);
            if let Some(filter) = filter {
                out.counters.filtered += rows.with_results(filter, selected, block, heap, |frame, selected, _, _| {
                    let (count, mut kept) = (selected.len(), 0);
                    for (at, &holds) in frame.result(0).iter().enumerate() {
                        selected[kept] = selected[at];
                        kept += usize::from(holds == Cell::TRUE);
                    }
                    selected.truncate(kept);
                    (count - kept) as u64
                });
            }
            rows.with_results(frame, selected, block, heap, |frame, rows, block, heap| {
                take(Batch { rows, frame, heap, block }, out)
            })?;
        }
        Ok(())
    }
}
