//! Bound expressions as steps that each fill a column for a whole batch.

use partwise_base::counters::Counters;
use partwise_base::{Error, Remedy, Warning, quoted};
use partwise_engine::BATCH;

use crate::kernel::{Kernel, KernelArgs};
use crate::syntax::Span;
use crate::value::{Cell, Fault, Heap, Kind, OwnedValue};

/// A column that the program's owner fills.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ProgramInput {
    /// Of a row: the job's column with this index.
    Field(usize),
    /// Of a row: a column that the row pipeline fills, such as a list's element.
    Carried(usize),
    /// Of a group.
    Key(usize),
    /// Of a group or a window.
    Aggregate(usize),
    /// Of a row in a window: the result of a function such as `lag`.
    Window(usize),
    /// Of a row in a window: what the map computed for it.
    Sent(usize),
}

#[derive(Clone)]
pub enum Op {
    Input(ProgramInput),
    Constant(OwnedValue),
    /// A kernel, and the earlier steps that it reads.
    Apply(Kernel, Vec<usize>),
}

#[derive(Clone)]
pub struct Step {
    pub op: Op,
    pub span: Span,
    /// Set if it only reads the [`ProgramInput::Field`] with this index as a number, a float or a time.
    pub conversion: Option<(usize, Kind)>,
}

pub struct Program {
    steps: Vec<Step>,
    results: Vec<usize>,
    /// The builder's number for each step, in rising order.
    numbers: Vec<usize>,
}

/// One thread's columns for a program.
pub struct Frame<'a> {
    program: &'a Program,
    columns: Vec<Vec<Cell>>,
    len: usize,
    /// The steps that need not be filled or run for this batch. It is empty unless the batch has typed columns.
    is_settled: Vec<bool>,
}

impl Program {
    /// Takes from `steps` only those that `results` need.
    pub fn new(steps: &[Step], results: &[usize]) -> Self {
        let mut is_needed = vec![false; steps.len()];
        results.iter().for_each(|&step| is_needed[step] = true);
        for (at, step) in steps.iter().enumerate().rev() {
            if let (true, Op::Apply(_, args)) = (is_needed[at], &step.op) {
                args.iter().for_each(|&arg| is_needed[arg] = true);
            }
        }
        let (mut kept, mut places) = (Vec::new(), vec![0; steps.len()]);
        for (at, step) in steps.iter().enumerate().filter(|(at, _)| is_needed[*at]) {
            places[at] = kept.len();
            if let Op::Apply(_, args) = &mut kept.push_mut(step.clone()).op {
                args.iter_mut().for_each(|arg| *arg = places[*arg]);
            }
        }
        let numbers = (0..steps.len()).filter(|&at| is_needed[at]).collect();
        Self { steps: kept, numbers, results: results.iter().map(|&step| places[step]).collect() }
    }

    /// The same program, but the steps with these numbers of the builder's are read from [`ProgramInput::Sent`].
    pub fn reading_sent(mut self, sent: &[usize]) -> Self {
        for (step, number) in self.steps.iter_mut().zip(&self.numbers) {
            if let Ok(index) = sent.binary_search(number) {
                step.op = Op::Input(ProgramInput::Sent(index));
            }
        }
        let mut program = Self::new(&self.steps, &self.results);
        program.numbers.iter_mut().for_each(|number| *number = self.numbers[*number]);
        program
    }

    pub fn span_of_step(&self, step: usize) -> Option<&Span> {
        self.steps.get(step).map(|step| &step.span)
    }

    pub fn inputs(&self) -> impl Iterator<Item = ProgramInput> {
        self.steps.iter().filter_map(|step| if let Op::Input(input) = step.op { Some(input) } else { None })
    }

    /// `number` is the builder's.
    pub fn has_step(&self, number: usize) -> bool {
        self.numbers.binary_search(&number).is_ok()
    }

    pub fn frame(&self) -> Frame<'_> {
        Frame { program: self, columns: vec![Vec::new(); self.steps.len()], len: 0, is_settled: Vec::new() }
    }
}

impl Frame<'_> {
    pub fn inputs(&self) -> impl Iterator<Item = ProgramInput> {
        self.program.inputs()
    }

    /// Before [`Self::load`], lets `fill` give fields as the kind that steps would read them as. It says whether it did.
    pub fn load_typed(&mut self, len: usize, mut fill: impl FnMut(usize, Kind, &mut [Cell]) -> bool) {
        let Program { steps, results, .. } = self.program;
        let is_field = |step: usize| matches!(steps[step].op, Op::Input(ProgramInput::Field(_)));
        self.is_settled.clear();
        self.is_settled.extend((0..steps.len()).map(is_field));
        for &result in results {
            self.is_settled[result] = false;
        }
        for (at, (step, column)) in steps.iter().zip(&mut self.columns).enumerate() {
            if let Some((field, kind)) = step.conversion {
                column.resize(column.len().max(len), Cell::NULL);
                self.is_settled[at] = fill(field, kind, &mut column[..len]);
            }
            if let (Op::Apply(_, args), false) = (&step.op, self.is_settled[at]) {
                args.iter().filter(|&&arg| is_field(arg)).for_each(|&arg| self.is_settled[arg] = false);
            }
        }
    }

    /// Lets `fill` set each input's column to `len` cells, at most [`BATCH`].
    pub fn load(&mut self, len: usize, mut fill: impl FnMut(ProgramInput, &mut [Cell])) {
        debug_assert!(len <= BATCH);
        self.len = len;
        for (at, (step, column)) in self.program.steps.iter().zip(&mut self.columns).enumerate() {
            if column.len() < len {
                column.resize(len, column.first().copied().unwrap_or_default());
            }
            if let (Op::Input(input), None | Some(false)) = (&step.op, self.is_settled.get(at)) {
                fill(*input, &mut column[..len]);
            }
        }
    }

    pub fn run(&mut self, heap: &mut Heap) {
        for (at, step) in self.program.steps.iter().enumerate() {
            let (earlier, [column, ..]) = self.columns.split_at_mut(at) else { break };
            match &step.op {
                Op::Input(ProgramInput::Aggregate(_)) if !heap.faults.is_empty() => heap.blame(&column[..self.len], at),
                Op::Input(_) => {}
                Op::Constant(value) => {
                    let cell = heap.put(value);
                    if column.first() != Some(&cell) {
                        column.fill(cell);
                    }
                }
                Op::Apply(..) if self.is_settled.get(at) == Some(&true) => {}
                Op::Apply(kernel, args) => {
                    let faults = heap.faults.len();
                    kernel(
                        KernelArgs { columns: earlier, indexes: args, len: self.len },
                        heap,
                        &mut column[..self.len],
                    );
                    heap.faults[faults..].iter_mut().for_each(|fault| fault.step = at);
                }
            }
        }
        self.is_settled.clear();
    }

    /// The column of a step that the program has, by the builder's number. It may hold faults.
    pub fn step(&self, number: usize) -> &[Cell] {
        &self.columns[self.program.numbers.partition_point(|&other| other < number)][..self.len]
    }

    /// The column of the result with this index.
    #[inline(always)]
    pub fn result(&self, index: usize) -> &[Cell] {
        &self.columns[self.program.results[index]][..self.len]
    }

    /// What is wrong with a row, if a fault reached one of its results.
    pub fn error(&self, row: usize, heap: &Heap) -> Option<Error> {
        let fault = self.program.results.iter().find_map(|&step| heap.fault_in(self.columns[step][row]))?;
        let Step { op, span, .. } = &self.program.steps[fault.step];
        let reads_field = |arg: usize| {
            let arg = &self.program.steps[arg];
            matches!(arg.op, Op::Input(ProgramInput::Field(_))) && arg.span.text().eq_ignore_ascii_case(span.text())
        };
        Some(match op {
            Op::Apply(_, args) if args.len() == 1 && reads_field(args[0]) => {
                fault_error(&format!("column {}", span.text()), fault, heap).in_column(span.text())
            }
            _ => fault_error(&format!("`{}` in {}", span.text(), span.option()), fault, heap),
        })
    }
}

/// `place` says what was being computed.
pub fn fault_error(place: &str, Fault { problem, text, .. }: Fault, heap: &Heap) -> Error {
    problem.advise(match text {
        Cell::NULL => Error::failed(format_args!("{place} {}", problem.cause)),
        _ => Error::failed(format_args!("{place}: {} {}", quoted(heap.text(text)), problem.cause)),
    })
}

/// Moves to `counters` what kernels have noted since the last call: their marks, and that rounding made a result zero.
pub fn pass_on_findings(heap: &mut Heap, counters: &mut Counters) {
    counters.marks.append(&mut heap.marks);
    if std::mem::take(&mut heap.has_lost_quotient) {
        let sign = "a quotient, mean, quantile or spread was too small for 12 places, and became 0".into();
        counters.warnings.add(0, Warning::new("places", sign, Remedy::other("for tiny values, compute with float(x)")));
    }
}
