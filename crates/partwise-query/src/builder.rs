//! Builds the steps of a job's expressions: settles types, shares what is computed twice, and folds constants.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use partwise_base::time::Written;
use partwise_base::{Error, Remedy, Result, quoted};
use partwise_store::encoding::Encoding;
use partwise_store::output::Meaning;

use crate::kernel::{Kernel, KernelArgs, strict, swift_reader};
use crate::lookup::Lookup;
use crate::program::{Op, Program, ProgramInput, Step};
use crate::syntax::Span;
use crate::value::{Cell, Heap, Kind, NumberStyle, OwnedValue, TimeStyle, Unit, float};

/// In the order in which one gives way to the next where two meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    /// The word `null`.
    Null,
    /// Text from the input, which may stand for anything.
    Field,
    /// Computed text, which is read as a number where one is needed.
    Text,
    /// What the user has said is text, with `text(x)`.
    StatedText,
    Bool,
    Number,
    Float,
    Date,
    Time,
    /// A count of units, which can only be added to a time or taken from one.
    Interval(Unit),
}

impl Type {
    pub fn kind(self) -> Kind {
        match self {
            Self::Bool => Kind::Bool,
            Self::Number | Self::Interval(_) => Kind::Number,
            Self::Float => Kind::Float,
            Self::Date => Kind::Date,
            Self::Time => Kind::Time,
            _ => Kind::Text,
        }
    }
}

/// A bound expression.
#[derive(Clone, Debug)]
pub struct Typed {
    pub step: usize,
    pub of: Type,
    pub span: Span,
}

impl Typed {
    pub fn kind(&self) -> Kind {
        self.of.kind()
    }
}

pub struct Builder {
    pub numbers: NumberStyle,
    pub times: TimeStyle,
    /// What the paths of lookup tables are relative to.
    pub folder: PathBuf,
    pub encoding: Option<&'static Encoding>,
    /// The lookup tables that were read.
    pub side_files: Vec<PathBuf>,
    pub meaning: Meaning,
    pub lookups: Vec<Lookup>,
    steps: Vec<Step>,
    /// Of each step.
    types: Vec<Type>,
    /// The steps that may pass over all their arguments but the first.
    choices: HashSet<usize>,
    known: HashMap<(String, Vec<usize>), usize>,
    /// The steps that would fail for every row. That is a mistake only if no `case` or its like guards them.
    doomed: HashMap<usize, Error>,
}

/// Each step takes a column in every thread.
const MOST_STEPS: usize = 5000;

impl Builder {
    pub fn new(numbers: NumberStyle, times: TimeStyle, folder: PathBuf, encoding: Option<&'static Encoding>) -> Self {
        let (side_files, lookups, meaning, steps, types, choices, known, doomed) = Default::default();
        Self { numbers, times, folder, encoding, side_files, lookups, meaning, steps, types, choices, known, doomed }
    }

    pub fn program<'a>(&self, results: impl IntoIterator<Item = &'a Typed>) -> Result<Program> {
        let mut steps = Vec::new();
        for result in results {
            refuse_interval(result)?;
            if let Some(mistake) = self.doomed.get(&result.step) {
                return Err(mistake.clone());
            }
            steps.push(result.step);
        }
        let program = Program::new(&self.steps, &steps);
        match program.span_of_step(MOST_STEPS) {
            Some(span) => Err(span.mistake(format_args!("the job's expressions have more than {MOST_STEPS} terms"))),
            None => Ok(program),
        }
    }

    fn step(&mut self, identity: (String, Vec<usize>), op: Op, of: Type, span: &Span) -> Typed {
        let step = *self.known.entry(identity).or_insert(self.steps.len());
        if step == self.steps.len() {
            self.types.push(of);
            self.steps.push(Step { op, span: span.clone(), conversion: None });
        }
        Typed { step, of, span: span.clone() }
    }

    pub fn input(&mut self, input: ProgramInput, of: Type, span: &Span) -> Typed {
        self.step((format!("{input:?}"), Vec::new()), Op::Input(input), of, span)
    }

    pub fn constant(&mut self, value: OwnedValue, of: Type, span: &Span) -> Typed {
        self.step((format!("{value:?}"), Vec::new()), Op::Constant(value), of, span)
    }

    pub fn integer(&mut self, integer: i64, span: &Span) -> Typed {
        self.constant(OwnedValue::Short(Cell::integer(integer)), Type::Number, span)
    }

    pub fn as_constant(&self, typed: &Typed) -> Option<&OwnedValue> {
        if let Op::Constant(value) = &self.steps[typed.step].op { Some(value) } else { None }
    }

    pub fn as_constant_text(&self, typed: &Typed) -> Option<&str> {
        if let Some(OwnedValue::Text(text)) = self.as_constant(typed) { str::from_utf8(text).ok() } else { None }
    }

    /// `name` tells the kernel from every other that could read the same steps.
    pub fn apply(&mut self, name: &str, args: &[&Typed], of: Type, span: &Span, kernel: Kernel) -> Result<Typed> {
        let mut heap = Heap::default();
        let mut mistake = args.iter().find_map(|arg| self.doomed.get(&arg.step)).cloned();
        let constants: Option<Vec<_>> = args.iter().map(|arg| Some(vec![heap.put(self.as_constant(arg)?)])).collect();
        if let Some(columns) = constants {
            let (indexes, mut result): (Vec<_>, _) = ((0..args.len()).collect(), [Cell::NULL]);
            kernel(KernelArgs { columns: &columns, indexes: &indexes, len: 1 }, &mut heap, &mut result);
            if let Some(fault) = heap.fault_in(result[0]) {
                let subject = if fault.text == Cell::NULL { "this".into() } else { quoted(heap.text(fault.text)) };
                mistake = Some(fault.problem.advise(span.mistake(format_args!("{subject} {}", fault.problem.cause))));
            } else if !heap.has_lost_quotient {
                return Ok(self.constant(heap.value(of.kind(), result[0]), of, span));
            }
        }
        let steps: Vec<_> = args.iter().map(|arg| arg.step).collect();
        let kinds: Vec<_> = args.iter().map(|arg| arg.kind()).collect();
        let typed = self.step((format!("{name} {kinds:?}"), steps.clone()), Op::Apply(kernel, steps), of, span);
        self.doomed.extend(mistake.map(|mistake| (typed.step, mistake)));
        Ok(typed)
    }

    /// Says that `choice` may pass over all its arguments but `first`, so that only a row can make those fail.
    pub fn guard(&mut self, choice: &Typed, first: &Typed) {
        self.note_choice(choice);
        if !self.doomed.contains_key(&first.step) {
            self.doomed.remove(&choice.step);
        }
    }

    pub fn note_choice(&mut self, choice: &Typed) {
        self.choices.insert(choice.step);
    }

    pub fn is_choice(&self, step: usize) -> bool {
        self.choices.contains(&step)
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn typed(&self, step: usize) -> Typed {
        Typed { step, of: self.types[step], span: self.steps[step].span.clone() }
    }

    pub fn convert(&mut self, typed: &Typed, to: Type) -> Result<Typed> {
        refuse_interval(typed)?;
        let (numbers, times, from) = (self.numbers, self.times.clone(), typed.kind());
        let kernel = match (from, to.kind()) {
            (from, kind) if from == kind || typed.of == Type::Null || (from, kind) == (Kind::Bool, Kind::Number) => {
                return Ok(Typed { of: to, ..typed.clone() });
            }
            (_, Kind::Text) => strict(move |[cell], heap| heap.put_printed(from, cell)),
            (Kind::Text, Kind::Number) => number_reader(numbers),
            (Kind::Text, Kind::Time) if times.is_plain() => time_reader(times),
            (Kind::Text, Kind::Time) => strict(move |[text], heap| times.read(text, heap)),
            (Kind::Text, Kind::Bool) => strict(read_truth),
            (Kind::Text, Kind::Float) => strict(move |[text], heap| numbers.read_float(text, heap)),
            (Kind::Number | Kind::Bool, Kind::Float) => strict(|[number], heap| float::from_number(number, heap)),
            (Kind::Float, Kind::Number) => strict(|[number], heap| float::to_number(number, heap)),
            (Kind::Text, Kind::Date) => {
                let time = self.convert(typed, Type::Time)?;
                return self.convert(&time, to);
            }
            (Kind::Time, Kind::Date) => {
                strict(|[time], heap| Cell::short_time(heap.time(time).days() * 86_400, 0, None))
            }
            (Kind::Date, Kind::Time) => strict(move |[date], heap| match times.at_wall(date.time()) {
                Ok(time) => heap.put_time(time),
                Err(problem) => heap.fault(problem, Cell::NULL),
            }),
            (_, Kind::Bool) => return Err(typed.span.mistake("this is not a condition; compare it with something")),
            (Kind::Time | Kind::Date, _) => {
                let advice = "year(t) and its like give its fields, seconds_between(a, b) a length of time, and \
                              t + interval 1 day a later time";
                return Err(typed
                    .span
                    .mistake("this is a time where a number is needed")
                    .advising(Remedy::other(advice)));
            }
            (_, _) => {
                let advice = "a date goes in quotes, as '2020-01-03', and from_epoch(x) reads seconds since 1970";
                return Err(typed.span.mistake("this is not a time").advising(Remedy::other(advice)));
            }
        };
        let converted = self.apply(&format!("as {:?}", to.kind()), &[typed], to, &typed.span, kernel)?;
        if let (Some((field, Kind::Text)), Kind::Number | Kind::Float | Kind::Time) = (self.as_field(typed), to.kind())
        {
            self.steps[converted.step].conversion = Some((field, to.kind()));
        }
        Ok(converted)
    }

    /// The index of the field that it is, and the kind that the field is read as.
    pub fn as_field(&self, typed: &Typed) -> Option<(usize, Kind)> {
        match &self.steps[typed.step] {
            Step { op: Op::Input(ProgramInput::Field(field)), .. } => Some((*field, typed.kind())),
            step => step.conversion,
        }
    }

    pub fn convert_all(&mut self, all: &[Typed], to: Type) -> Result<Vec<Typed>> {
        all.iter().map(|typed| self.convert(typed, to)).collect()
    }

    /// The type that all can take.
    pub fn common_type(&self, all: &[Typed]) -> Result<Type> {
        let common = all.iter().map(|typed| typed.of).max().unwrap_or(Type::Null);
        match all.iter().find(|typed| typed.of == Type::Bool && common != Type::Bool) {
            Some(truth) => {
                Err(truth.span.mistake("this is a condition where a value is needed; join conditions with `and`"))
            }
            // Text beside a date may have a time of day, which must not be dropped.
            None if common == Type::Date && !all.iter().all(|typed| self.is_whole_day(typed)) => Ok(Type::Time),
            None => Ok(common),
        }
    }

    fn is_whole_day(&self, typed: &Typed) -> bool {
        let written = self.as_constant_text(typed).and_then(|text| Written::parse(text.as_bytes()).ok());
        let is_bare_date = written.is_some_and(|time| (time.clock, time.nanos, time.offset) == (0, 0, None));
        is_bare_date || matches!(typed.of, Type::Date | Type::Null)
    }

    /// The type in which to put them in order. Fields beside a date in quotes are times, which text would misorder.
    pub fn ordering_type(&self, all: &[Typed]) -> Result<Type> {
        let is_date = |typed: &Typed| {
            self.as_constant_text(typed).is_some_and(|text| {
                let is_spelt_out = !text.bytes().all(|byte| byte.is_ascii_digit());
                is_spelt_out && (Written::parse(text.as_bytes()).is_ok() || self.times.fits_a_format(text))
            })
        };
        match self.common_type(all)? {
            Type::Text if all.iter().all(|typed| typed.of <= Type::Field || is_date(typed)) => Ok(Type::Time),
            common => Ok(common),
        }
    }

    /// The type in which `min`, `least` and their like compare: numbers, unless something says otherwise.
    pub fn extreme_type(&self, all: &[Typed]) -> Result<Type> {
        self.ordering_type(all).map(|common| if common <= Type::Text { Type::Number } else { common })
    }
}

fn refuse_interval(typed: &Typed) -> Result {
    match typed.of {
        Type::Interval(_) => Err(typed.span.mistake("an interval can only be added to a time, or taken from one")),
        _ => Ok(()),
    }
}

/// A batch of short texts takes the quicker of two readers.
fn number_reader(style: NumberStyle) -> Kernel {
    let plain = move |[text]: [Cell; 1], heap: &mut Heap| style.read(text, heap);
    let eight = swift_reader(
        #[inline(always)]
        move |[word], len| style.read_eight(word, len),
        plain,
    );
    let sixteen = swift_reader(
        #[inline(always)]
        move |words, len| style.read_sixteen(words, len),
        plain,
    );
    Arc::new(move |args, heap, out| {
        let longer: u32 = args.column(0).iter().map(|text| u32::from(text.range().len() > 8)).sum();
        if longer as usize <= args.len / 16 { eight(args, heap, out) } else { sixteen(args, heap, out) }
    })
}

/// A batch of times in whole seconds takes a reader that is compiled for that one length.
fn time_reader(style: TimeStyle) -> Kernel {
    const USUAL: u64 = "2020-01-03 14:30:50".len() as u64;
    let plain = move |[text]: [Cell; 1], heap: &mut Heap| style.read(text, heap);
    let usual = swift_reader(
        #[inline(always)]
        |words, len| TimeStyle::read_fixed(words, USUAL).only_if(len == USUAL),
        plain.clone(),
    );
    let any = swift_reader(
        #[inline(always)]
        |[date, middle, end], len| TimeStyle::read_fixed([date, middle, end], len),
        plain,
    );
    Arc::new(move |args, heap, out| {
        let is_other = |text: &Cell| ![0, USUAL].contains(&(text.range().len() as u64));
        if args.column(0).iter().take(16).any(is_other) { any(args, heap, out) } else { usual(args, heap, out) }
    })
}

fn read_truth([text]: [Cell; 1], heap: &mut Heap) -> Cell {
    match heap.text(text).trim_ascii() {
        word if word.eq_ignore_ascii_case(b"true") || word == b"1" => Cell::TRUE,
        word if word.eq_ignore_ascii_case(b"false") || word == b"0" => Cell::FALSE,
        _ => heap.fault("is neither true nor false; compare it with something", text),
    }
}
