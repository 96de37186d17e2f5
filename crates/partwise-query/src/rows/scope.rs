//! The scope of one row: the input's columns, and the names that `--let`, `--each` and the joins give.
//!
//! A name is bound when it is first used, so they may use each other in any order. Each list and each join becomes a
//! level, after the levels that it uses.

use partwise_base::{Result, closest};
use partwise_format::input::{Column, same_name};

use super::columns::{Columns, RowSource};
use super::level::JoinKind;
use crate::bind::{Scope, bind, function};
use crate::builder::{Builder, Type, Typed};
use crate::functions::{Call, List};
use crate::program::ProgramInput;
use crate::syntax::{Expr, JoinClause, Node, Span};

pub struct RowScope {
    pub columns: Columns,
    pub tables: Vec<TableBinder>,
    pub levels: Vec<BoundLevel>,
    /// What each [`ProgramInput::Carried`] holds.
    pub carried: Vec<Carried>,
    names: Vec<DefinedName>,
    /// The names being bound, the innermost last.
    binding: Vec<usize>,
}

/// A joined table has expressions of its own: its keys, and the columns that the job takes from it.
pub struct TableBinder {
    pub columns: Columns,
    pub builder: Builder,
    pub taken: Vec<Typed>,
}

pub enum BoundLevel {
    Each { list: List, has_place: bool, span: Span },
    Join(BoundJoin),
}

pub struct BoundJoin {
    pub kind: JoinKind,
    pub clause: JoinClause,
    pub table: usize,
    /// The row's side and the table's side of each condition, those of text first.
    pub keys: Vec<[Typed; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carried {
    /// The row as it was read, with its line end.
    Row,
    Line,
    FileName,
    LineNumber,
    Level {
        level: usize,
        column: usize,
    },
}

#[derive(Clone)]
pub enum Definition {
    Let(Expr),
    Each(Expr),
    Join { kind: JoinKind, clause: JoinClause, table: usize },
}

struct DefinedName {
    name: String,
    definition: Definition,
    meaning: Option<NameMeaning>,
}

#[derive(Clone)]
enum NameMeaning {
    Value(Typed),
    Level(usize),
}

/// Binding and running both recurse for each name that uses another, and for each level.
const DEEPEST: usize = 50;

impl Scope for RowScope {
    fn resolve(&mut self, expr: &Expr, builder: &mut Builder) -> Result<Option<Typed>> {
        let span = &expr.span;
        match &expr.node {
            Node::Column(name) => self.bind_name(name, Column::Named(name.clone()), span, builder).map(Some),
            Node::Place(place) => self.columns.bind(Column::At(*place), span, builder).map(Some),
            Node::Line => {
                self.columns.reads_line = true;
                self.bind_origin(Carried::Line, Type::Field, span, builder).map(Some)
            }
            Node::Call { name, .. } if name == "file_name" && function(expr)?.is_some() => {
                self.bind_origin(Carried::FileName, Type::StatedText, span, builder).map(Some)
            }
            Node::Call { name, .. } if name == "line_number" && function(expr)?.is_some() => {
                self.bind_origin(Carried::LineNumber, Type::Number, span, builder).map(Some)
            }
            Node::Operator(".") => self.bind_member(expr, builder),
            _ => Ok(None),
        }
    }
}

impl RowScope {
    pub fn new(columns: Columns) -> Self {
        let (tables, levels, carried, names, binding) = Default::default();
        Self { columns, tables, levels, carried, names, binding }
    }

    pub fn define(&mut self, name: &str, span: &Span, definition: Definition) -> Result {
        if self.names.iter().any(|other| same_name(&other.name, name)) {
            return Err(span.mistake(format_args!("the name {name} is given twice")));
        }
        self.names.push(DefinedName { name: name.into(), definition, meaning: None });
        Ok(())
    }

    /// Binds every list and join, since each changes the rows even if nothing uses its name.
    pub fn bind_levels(&mut self, builder: &mut Builder) -> Result {
        for index in 0..self.names.len() {
            let span = match &self.names[index].definition {
                Definition::Let(_) => continue,
                Definition::Each(expr) => expr.span.clone(),
                Definition::Join { clause, .. } => clause.name_span.clone(),
            };
            self.meaning(index, &span, builder)?;
            if self.levels.len() > DEEPEST {
                return Err(span.mistake(format_args!("a job can have {DEEPEST} lists and joins")));
            }
        }
        Ok(())
    }

    /// The expression of a `--let`, for a scope that gives its names other meanings.
    pub fn definition_of(&self, name: &str) -> Option<&Expr> {
        match &self.names[self.find(name)?].definition {
            Definition::Let(expr) => Some(expr),
            _ => None,
        }
    }

    /// The input's column of this name, even if a `--let` hides it.
    pub fn hidden_column(&mut self, name: &str, span: &Span, builder: &mut Builder) -> Result<Typed> {
        self.columns.bind(Column::Named(name.into()), span, builder)
    }

    pub fn carry(&mut self, carried: Carried, of: Type, span: &Span, builder: &mut Builder) -> Typed {
        let index = self.carried.iter().position(|other| *other == carried).unwrap_or(self.carried.len());
        if index == self.carried.len() {
            self.carried.push(carried);
        }
        builder.input(ProgramInput::Carried(index), of, span)
    }

    /// The names and values of `*` or `NAME.*`.
    pub fn bind_star(&mut self, expr: &Expr, builder: &mut Builder) -> Result<Vec<(String, Typed)>> {
        let (span, mut all) = (&expr.span, Vec::new());
        let Some((table, _)) = expr.as_member() else {
            for (name, column) in self.columns.all()? {
                let typed = self.bind_name(&name, column, span, builder)?;
                all.push((name, typed));
            }
            return Ok(all);
        };
        let level = self.level_named(table, builder)?;
        let Some((level, BoundLevel::Join(join))) = level.map(|level| (level, &self.levels[level])) else {
            return Err(table.span.mistake("this is not the name of a joined table"));
        };
        let index = join.table;
        for (name, column) in self.tables[index].columns.all()? {
            let typed = self.take_from_table(level, index, column, span, builder)?;
            all.push((format!("{}.{name}", table.span.text()), typed));
        }
        Ok(all)
    }

    /// Inside its own definition, a name is still the column's.
    fn find(&self, name: &str) -> Option<usize> {
        let found = self.names.iter().position(|other| same_name(&other.name, name));
        found.filter(|found| self.binding.last() != Some(found))
    }

    fn bind_name(&mut self, name: &str, column: Column, span: &Span, builder: &mut Builder) -> Result<Typed> {
        let found = self.find(name).filter(|&index| !matches!(self.names[index].definition, Definition::Join { .. }));
        let Some(index) = found else { return self.columns.bind(column, span, builder) };
        match self.meaning(index, span, builder)? {
            NameMeaning::Value(typed) => Ok(typed),
            NameMeaning::Level(level) => {
                let BoundLevel::Each { list, .. } = &self.levels[level] else {
                    unreachable!("joins are left out above")
                };
                Ok(self.carry(Carried::Level { level, column: 0 }, list.columns[0].1, span, builder))
            }
        }
    }

    fn bind_origin(&mut self, carried: Carried, of: Type, span: &Span, builder: &mut Builder) -> Result<Typed> {
        if let RowSource::Step(step) = &self.columns.source {
            let name = &step.name;
            return Err(span.mistake(format_args!("the rows of the step {name} have no file or line; select it there")));
        }
        Ok(self.carry(carried, of, span, builder))
    }

    /// The level of the list or join that `expr` names, if it names one.
    fn level_named(&mut self, expr: &Expr, builder: &mut Builder) -> Result<Option<usize>> {
        let Node::Column(name) = &expr.node else { return Ok(None) };
        let found = self.find(name).filter(|&index| !matches!(self.names[index].definition, Definition::Let(_)));
        match found.map(|index| self.meaning(index, &expr.span, builder)).transpose()? {
            Some(NameMeaning::Level(level)) => Ok(Some(level)),
            _ => Ok(None),
        }
    }

    /// `None` leaves `a.b` to be read as a member of a nested value.
    fn bind_member(&mut self, expr: &Expr, builder: &mut Builder) -> Result<Option<Typed>> {
        let (whole, member, span) = (&expr.args[0], &expr.args[1], &expr.span);
        let Some(level) = self.level_named(whole, builder)? else {
            // A step that selects `p.city` gives a column of that name.
            let column = Column::Named(span.text().into());
            return match &self.columns.source {
                RowSource::Step(step) if step.find(&column).is_some() => {
                    self.columns.bind(column, span, builder).map(Some)
                }
                _ => Ok(None),
            };
        };
        let (list, has_place) = match &mut self.levels[level] {
            BoundLevel::Each { list, has_place, .. } => (list, has_place),
            BoundLevel::Join(join) => {
                let table = join.table;
                return self.take_from_table(level, table, table_column(member)?, span, builder).map(Some);
            }
        };
        let Node::Text(name) = &member.node else { return Ok(None) };
        let (column, of) = if same_name(name, "place") {
            *has_place = true;
            (list.columns.len(), Type::Number)
        } else if let Some(column) = list.columns.iter().position(|(other, _)| same_name(other, name)) {
            (column, list.columns[column].1)
        } else if list.columns[0].1 == Type::Field {
            return Ok(None);
        } else {
            let known: Vec<_> = list.columns[1..].iter().map(|(name, _)| *name).chain(["place"]).collect();
            let guess = closest(name, known.iter().copied()).map(|near| format!("; did you mean {near}?"));
            let (known, guess) = (known.join(", "), guess.unwrap_or_default());
            return Err(member.span.mistake(format_args!("an element of this list has only {known}{guess}")));
        };
        Ok(Some(self.carry(Carried::Level { level, column }, of, span, builder)))
    }

    fn take_from_table(
        &mut self,
        level: usize,
        table: usize,
        column: Column,
        span: &Span,
        builder: &mut Builder,
    ) -> Result<Typed> {
        let table = &mut self.tables[table];
        let typed = table.columns.bind(column, span, &mut table.builder)?;
        let column = table.taken.iter().position(|other| other.step == typed.step).unwrap_or(table.taken.len());
        let of = typed.of;
        if column == table.taken.len() {
            table.taken.push(typed);
        }
        Ok(self.carry(Carried::Level { level, column }, of, span, builder))
    }

    /// `span` is where the name is used.
    fn meaning(&mut self, index: usize, span: &Span, builder: &mut Builder) -> Result<NameMeaning> {
        if let Some(meaning) = &self.names[index].meaning {
            return Ok(meaning.clone());
        }
        if let Some(start) = self.binding.iter().position(|&other| other == index) {
            let circle = self.binding[start..].iter().chain([&index]).map(|&at| self.names[at].name.as_str());
            let circle = circle.collect::<Vec<_>>().join(" uses ");
            return Err(span.mistake(format_args!("these names go round in a circle: {circle}")));
        }
        if self.binding.len() == DEEPEST {
            return Err(span.mistake(format_args!("names use one another more than {DEEPEST} deep")));
        }
        self.binding.push(index);
        let meaning = match self.names[index].definition.clone() {
            Definition::Let(expr) => NameMeaning::Value(bind(&expr, self, builder)?),
            Definition::Each(expr) => self.bind_list(&expr, builder).map(|level| self.add_level(level))?,
            Definition::Join { kind, clause, table } => {
                let keys = self.bind_keys(&clause, table, builder)?;
                self.add_level(BoundLevel::Join(BoundJoin { kind, clause, table, keys }))
            }
        };
        self.binding.pop();
        self.names[index].meaning = Some(meaning.clone());
        Ok(meaning)
    }

    fn add_level(&mut self, level: BoundLevel) -> NameMeaning {
        self.levels.push(level);
        NameMeaning::Level(self.levels.len() - 1)
    }

    fn bind_list(&mut self, expr: &Expr, builder: &mut Builder) -> Result<BoundLevel> {
        let span = expr.span.clone();
        let Some((name, bind_list)) = function(expr)?.and_then(|function| Some((function.name(), function.bind_list?)))
        else {
            return Err(
                span.mistake("this is not a list\nlists come from words(x), split(x, ','), elements(x) and the like")
            );
        };
        let mut args = Vec::new();
        for arg in &expr.args {
            args.push(bind(arg, self, builder)?);
        }
        let list = bind_list(Call { builder, name, args, span: span.clone() })?;
        Ok(BoundLevel::Each { list, has_place: false, span })
    }

    fn bind_keys(&mut self, clause: &JoinClause, table: usize, builder: &mut Builder) -> Result<Vec<[Typed; 2]>> {
        let reads_table = |side: &Expr| side.any(&|expr| clause.column_in(expr).is_some());
        let mut keys = Vec::new();
        for [left, right] in &clause.conditions {
            let (own, theirs) = match (reads_table(left), reads_table(right)) {
                (false, true) => (left, right),
                (true, false) => (right, left),
                _ => {
                    let (name, both) = (&clause.name, left.span.to(&right.span));
                    return Err(
                        both.mistake(format_args!("one side, and only one, must be the table's, such as {name}.id"))
                    );
                }
            };
            let own = bind(own, self, builder)?;
            let TableBinder { columns, builder: table_builder, .. } = &mut self.tables[table];
            let theirs = bind(theirs, &mut TableScope { clause, columns }, table_builder)?;
            let common = builder.common_type(&[own.clone(), theirs.clone()])?;
            keys.push([builder.convert(&own, common)?, table_builder.convert(&theirs, common)?]);
        }
        keys.sort_by_key(|[own, _]| own.kind() != Type::Text.kind());
        Ok(keys)
    }
}

/// The scope of the table's side of a join's condition.
struct TableScope<'a> {
    clause: &'a JoinClause,
    columns: &'a mut Columns,
}

impl Scope for TableScope<'_> {
    fn resolve(&mut self, expr: &Expr, builder: &mut Builder) -> Result<Option<Typed>> {
        if let Some(member) = self.clause.column_in(expr) {
            return self.columns.bind(table_column(member)?, &expr.span, builder).map(Some);
        }
        if matches!(expr.node, Node::Column(_) | Node::Place(_)) {
            let (name, typed) = (&self.clause.name, expr.span.text());
            return Err(expr
                .span
                .mistake(format_args!("this side reads only the table; did you mean {name}.{typed}?")));
        }
        Ok(None)
    }
}

/// From what follows the point.
fn table_column(member: &Expr) -> Result<Column> {
    match &member.node {
        Node::Text(name) => Ok(Column::Named(name.clone())),
        Node::Place(place) => Ok(Column::At(*place)),
        _ => Err(member.span.mistake("`*` stands only by itself in --select")),
    }
}
