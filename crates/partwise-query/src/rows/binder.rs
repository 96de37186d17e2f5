//! Binds a command's options over rows: its names, its joins and its filter.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use partwise_base::{Error, Remedy, Result, closest};
use partwise_engine::Files;
use partwise_format::input::same_name;
use partwise_store::Location;
use partwise_store::output::Meaning;

use super::RowPipeline;
use super::columns::{Columns, RowSource};
use super::level::{Action, Join, JoinKind, Level};
use super::prune::{Necessary, WherePruner};
use super::scope::{BoundLevel, Carried, Definition, RowScope, TableBinder};
use crate::bind::bind;
use crate::builder::{Builder, Type, Typed};
use crate::options::{CommonArgs, InputArgs};
use crate::program::{Program, ProgramInput};
use crate::syntax::{Expr, Item, JoinClause, Span, canonical, parse_items, parse_join, parse_one};
use crate::value::{NumberStyle, TimeStyle};

pub struct RowBinder<'a> {
    pub builder: Builder,
    pub scope: RowScope,
    pub args: &'a CommonArgs,
    filter: Option<(Typed, Necessary)>,
}

/// All that a command reads.
pub struct BoundRows {
    pub rows: RowPipeline,
    /// One for each join, in the order of their levels.
    pub tables: Vec<BoundTable>,
    /// The local files that were read while binding.
    pub side_files: Vec<std::path::PathBuf>,
    pub meaning: Meaning,
}

pub struct BoundTable {
    pub level: usize,
    /// Its results are the table's side of the keys, then the columns that the job takes. Joins of one table on the
    /// same keys share it.
    pub rows: Arc<RowPipeline>,
}

const MAX_EACH: u64 = 10_000_000;

impl<'a> RowBinder<'a> {
    /// `steps` are those that a join can name.
    pub fn new(args: &'a CommonArgs, source: RowSource, steps: &[NamedRows]) -> Result<Self> {
        let mut builder = new_builder(&args.reading, args)?;
        builder.side_files.extend(args.job_file.clone());
        let mut scope = RowScope::new(Columns::new(source, &args.reading)?);
        let mut names = named_items("--let", &args.names)?;
        for parameter in named_items("--let", &args.parameters)? {
            names.retain(|other| !same_name(&other.name, &parameter.name));
            names.push(parameter);
        }
        for Item { name, expr, .. } in names {
            scope.define(&name, &expr.span.clone(), Definition::Let(expr))?;
        }
        for Item { name, expr, .. } in named_items("--each", &args.each)? {
            scope.define(&name, &expr.span.clone(), Definition::Each(expr))?;
        }
        define_joins(args, steps, &mut scope)?;
        scope.bind_levels(&mut builder)?;
        let mut binder = Self { builder, scope, args, filter: None };
        if let Some(filter) = &args.filter {
            let expr = parse_one(&Span::new("--where", filter))?;
            let condition = binder.bind(&expr)?;
            let condition = binder.builder.convert(&condition, Type::Bool)?;
            let mut necessary = Necessary::All(Vec::new());
            if binder.builder.lookups.is_empty() {
                necessary = Necessary::of(&expr, &mut binder.scope, &mut binder.builder)?;
            }
            binder.filter = Some((condition, necessary));
        }
        Ok(binder)
    }

    pub fn bind(&mut self, expr: &Expr) -> Result<Typed> {
        bind(expr, &mut self.scope, &mut self.builder)
    }

    /// For `--by` and `--order-by`, where `2` is sooner meant as a column than as the same key for every row.
    pub fn bind_key(&mut self, expr: &Expr) -> Result<Typed> {
        let key = self.bind(expr)?;
        refuse_constant(key, &self.builder)
    }

    /// The row as it was read, for a command that copies it.
    pub fn bind_whole_row(&mut self) -> Result<Typed> {
        if let Some(join) = self.args.full_join.first() {
            let problem = "a table's row with no match has no input row to copy; use `map`, or `sort --select`";
            return Err(Span::new("--full-join", join).mistake(problem));
        }
        Ok(self.scope.carry(Carried::Row, Type::StatedText, &Span::new("the row", ""), &mut self.builder))
    }

    /// `results` become the columns of each batch.
    pub fn finish<'t>(self, results: impl IntoIterator<Item = &'t Typed>) -> Result<BoundRows> {
        let Self { mut builder, scope, args, filter } = self;
        let RowScope { columns, tables, levels: bound_levels, carried, .. } = scope;
        let (mut levels, mut table_keys) = (Vec::new(), Vec::new());
        for level in bound_levels {
            let (takes, gives, action) = match level {
                BoundLevel::Each { list, has_place, span } => {
                    let gives = list.columns.iter().map(|(_, of)| *of).chain(has_place.then_some(Type::Number));
                    let action = Action::Each { expand: list.expand, has_place, span };
                    (list.args, gives.map(Type::kind).collect(), action)
                }
                BoundLevel::Join(join) => {
                    let (own, theirs): (Vec<_>, Vec<_>) = join.keys.into_iter().map(|[a, b]| (a, b)).unzip();
                    table_keys.push((levels.len(), join.table, theirs));
                    let label = format!("the join of {} as {}", join.clause.address, join.clause.name);
                    let action = Action::Join(Join { kind: join.kind, label, matches: OnceLock::new() });
                    (own, tables[join.table].taken.iter().map(Typed::kind).collect(), action)
                }
            };
            let program = builder.program(&takes)?;
            levels.push(Level { program, takes: takes.iter().map(Typed::kind).collect(), gives, action });
        }

        let mut rows = plain_rows(columns, &builder, builder.program(results)?);
        rows.options = rows.columns.options(carried.contains(&Carried::Row));
        // A shuffled join carries each row's line along, for the day that the row turns out bad.
        rows.options.needs_lines = carried.contains(&Carried::LineNumber) || !tables.is_empty();
        if let Some((condition, necessary)) = filter {
            let program = builder.program([&condition])?;
            // Joins and lookups count their matches, and a full join needs every row.
            if tables.is_empty() && !builder.lookups.iter().any(|lookup| lookup.is_in(&program)) {
                let (program, nulls, times) = (builder.program([&condition])?, rows.nulls.clone(), rows.times.clone());
                rows.options.pruner = Some(Arc::new(WherePruner { program, necessary, nulls, times }));
            }
            rows.filter = Some((filter_depth(&program, &carried, &levels), program));
        }
        (rows.levels, rows.carried) = (levels, carried);
        rows.max_each = args.max_each.map_or(MAX_EACH, u64::from);

        let mut side_files = std::mem::take(&mut builder.side_files);
        side_files.extend(tables.iter().flat_map(|table| table.builder.side_files.clone()));
        let mut meaning = builder.meaning;
        meaning.lookups.extend(tables.iter().flat_map(|table| table.builder.meaning.lookups.clone()));
        meaning.tz.clone_from(&args.reading.tz);
        meaning.filter = in_words("--where", args.filter.as_slice())?;
        let definitions = [&args.names, &args.parameters, &args.each, &args.join, &args.left_join, &args.full_join];
        meaning.definitions.extend(definitions.into_iter().flatten().chain(&args.earlier_steps).cloned());
        Ok(BoundRows { rows, tables: finish_tables(&tables, table_keys)?, side_files, meaning })
    }
}

/// What `@NAME` stands for in a job file.
pub type NamedRows = (String, RowSource);

fn named_items(option: &'static str, typed: &[String]) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for text in typed {
        items.extend(parse_items(&Span::new(option, text))?);
    }
    match items.iter().find(|item| !item.has_alias) {
        Some(item) => {
            Err(item.expr.span.mistake(format_args!("this needs a name, as in {option} '{} as x'", item.name)))
        }
        None => Ok(items),
    }
}

/// Inner joins come first and full joins last, so that the result does not depend on the order of the options.
fn define_joins(args: &CommonArgs, steps: &[NamedRows], scope: &mut RowScope) -> Result {
    let options = [
        ("--join", JoinKind::Inner, &args.join),
        ("--left-join", JoinKind::Left, &args.left_join),
        ("--full-join", JoinKind::Full, &args.full_join),
    ];
    let mut identities = Vec::new();
    for (option, kind, typed) in options {
        for text in typed {
            let clause = parse_join(&Span::new(option, text))?;
            let own = args.tables.iter().position(|(name, _)| same_name(name, &clause.name) || *name == clause.address);
            let identity = (clause.address.clone(), clause.columns.clone(), own);
            let table = identities.iter().position(|other| *other == identity).unwrap_or(identities.len());
            if table == identities.len() {
                identities.push(identity);
                scope.tables.push(new_table(&clause, own.map(|own| &args.tables[own].1), args, steps)?);
            }
            scope.define(&clause.name.clone(), &clause.name_span.clone(), Definition::Join { kind, clause, table })?;
        }
    }
    Ok(())
}

/// `own` are the options of `[tables.NAME]`, which take the place of the job's.
fn new_table(
    clause: &JoinClause,
    own: Option<&InputArgs>,
    args: &CommonArgs,
    steps: &[NamedRows],
) -> Result<TableBinder> {
    let address = &clause.address;
    let source = match address.strip_prefix('@').filter(|_| !steps.is_empty()) {
        Some(name) => find_step(name, steps).map_err(|error| clause.address_span.blame(error))?,
        None if address == "-" && args.input.iter().all(|input| input == Path::new("-")) => {
            return Err(clause.address_span.mistake("stdin is the job's input, so it cannot be a table too"));
        }
        None if address != "-" && Location::parse(address)?.is_local() => {
            RowSource::Files(Files::new(vec![args.folder.join(address)]).into())
        }
        None => RowSource::Files(Files::new(vec![address.into()]).into()),
    };
    let mut reading = match own {
        Some(own) => own.clone(),
        None => args.reading.for_table(Path::new(address)),
    };
    reading.tz = reading.tz.or(args.reading.tz.clone());
    if !clause.columns.is_empty() {
        reading.columns.clone_from(&clause.columns);
    }
    Ok(TableBinder {
        columns: Columns::new(source, &reading)?,
        builder: new_builder(&reading, args)?,
        taken: Vec::new(),
    })
}

pub fn find_step(name: &str, steps: &[NamedRows]) -> Result<RowSource> {
    if let Some((_, source)) = steps.iter().find(|(other, _)| other == name) {
        return Ok(source.clone());
    }
    let guess =
        closest(name, steps.iter().map(|(name, _)| name.as_str())).map(|near| format!("; did you mean @{near}?"));
    Err(Error::usage(format_args!("no earlier step is called {name}{}", guess.unwrap_or_default())))
}

fn new_builder(reading: &InputArgs, args: &CommonArgs) -> Result<Builder> {
    let InputArgs { decimal_comma, thousands, date_format, tz, encoding, .. } = reading;
    let point = if *decimal_comma { b',' } else { b'.' };
    if let Some(mark) = *thousands
        && (mark == char::from(point) || mark.is_alphanumeric() || "+-".contains(mark))
    {
        let error = Error::usage(format_args!("--thousands cannot be '{mark}', which numbers use otherwise"));
        let remedy = Remedy::option("if the comma is the point", "decimal-comma");
        return Err(if mark == '.' { error.advising(remedy) } else { error });
    }
    let (numbers, times) = (NumberStyle { point, thousands: *thousands }, TimeStyle::new(date_format, tz.as_deref())?);
    Ok(Builder::new(numbers, times, args.folder.clone(), *encoding))
}

/// With no levels and no filter.
fn plain_rows(columns: Columns, builder: &Builder, program: Program) -> RowPipeline {
    RowPipeline {
        options: columns.options(false),
        kinds: columns.kinds(),
        nulls: columns.reading.null.iter().map(|null| null.trim().into()).collect(),
        columns,
        times: builder.times.clone(),
        levels: Vec::new(),
        sets_bad_rows_aside: false.into(),
        carried: Vec::new(),
        filter: None,
        program,
        lookups: builder.lookups.clone(),
        max_each: MAX_EACH,
    }
}

/// A filter runs as early as it can, so that it guards lists and joins from the rows that it drops. It never runs
/// before a full join, where that would leave more of the table unmatched.
fn filter_depth(filter: &Program, carried: &[Carried], levels: &[Level]) -> usize {
    let is_full = |level: &Level| level.join().is_some_and(|join| join.kind == JoinKind::Full);
    let mut depth = levels.iter().rposition(is_full).map_or(0, |level| level + 1);
    for input in filter.inputs() {
        if let ProgramInput::Carried(index) = input
            && let Carried::Level { level, .. } = carried[index]
        {
            depth = depth.max(level + 1);
        }
    }
    depth
}

/// `joins` has each join's level, table and the table's side of its keys.
fn finish_tables(tables: &[TableBinder], joins: Vec<(usize, usize, Vec<Typed>)>) -> Result<Vec<BoundTable>> {
    let (mut finished, mut identities) = (Vec::<BoundTable>::new(), Vec::new());
    for (level, table, keys) in joins {
        let identity = (table, keys.iter().map(|key| key.step).collect::<Vec<_>>());
        let rows = match identities.iter().position(|other| *other == identity) {
            Some(earlier) => finished[earlier].rows.clone(),
            None => {
                let TableBinder { columns, builder, taken } = &tables[table];
                Arc::new(plain_rows(columns.clone(), builder, builder.program(keys.iter().chain(taken))?))
            }
        };
        identities.push(identity);
        finished.push(BoundTable { level, rows });
    }
    Ok(finished)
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
