//! The scope of `sort --select`: a row, and the functions that look at the other rows of its window.

use partwise_base::Result;
use partwise_format::input::same_name;

use crate::aggregate::Aggregates;
use crate::bind::{Scope, aggregate_arguments, bind, function};
use crate::builder::{Builder, Type, Typed};
use crate::program::ProgramInput;
use crate::rows::RowScope;
use crate::syntax::{Expr, Node};
use crate::value::Heap;

/// Something that is computed for each row from its window.
#[derive(Clone, Debug)]
pub enum WindowCall {
    RowNumber,
    Rank,
    DenseRank,
    /// The value so many rows later, or earlier if that is negative.
    Shift(Typed, i64),
    RunningSum(Typed),
    /// The one with this index among the aggregates.
    Aggregate(usize),
}

#[derive(Default)]
pub struct WindowCalls {
    /// Each comes after those that its argument uses. [`ProgramInput::Window`] is an index here.
    pub calls: Vec<WindowCall>,
    pub aggregates: Aggregates,
}

pub struct WindowScope<'a> {
    pub row: &'a mut RowScope,
    /// `None` where rows have no windows, as in `map`.
    pub windows: Option<&'a mut WindowCalls>,
    /// The `--let` names being bound.
    expanding: Vec<String>,
}

const MOST_NESTED_NAMES: usize = 50;

impl<'a> WindowScope<'a> {
    pub fn new(row: &'a mut RowScope, windows: Option<&'a mut WindowCalls>) -> Self {
        Self { row, windows, expanding: Vec::new() }
    }

    /// Whether `expr` calls a function that needs a window, itself or through a `--let` that is not among `seen`.
    fn needs_window(&self, expr: &Expr, seen: &mut Vec<String>) -> bool {
        if let Node::Column(name) = &expr.node
            && !seen.iter().any(|other| same_name(other, name))
            && let Some(definition) = self.row.definition_of(name)
        {
            seen.push(name.clone());
            return self.needs_window(definition, seen);
        }
        matches!(function(expr), Ok(Some(function)) if function.bind.is_none())
            || expr.args.iter().any(|arg| self.needs_window(arg, seen))
    }

    fn window_call(&mut self, name: &str, expr: &Expr, builder: &mut Builder) -> Result<(WindowCall, Type)> {
        let args = expr.args.iter().map(|arg| bind(arg, self, builder)).collect::<Result<Vec<_>>>()?;
        Ok(match name {
            "row_number" => (WindowCall::RowNumber, Type::Number),
            "rank" => (WindowCall::Rank, Type::Number),
            "dense_rank" => (WindowCall::DenseRank, Type::Number),
            "running_sum" => {
                let of = if args[0].of == Type::Float { Type::Float } else { Type::Number };
                (WindowCall::RunningSum(builder.convert(&args[0], of)?), of)
            }
            _ => {
                let rows = match args.get(1) {
                    Some(rows) => row_count(rows, builder)?,
                    None => 1,
                };
                (WindowCall::Shift(args[0].clone(), if name == "lag" { -rows } else { rows }), args[0].of)
            }
        })
    }
}

fn row_count(rows: &Typed, builder: &mut Builder) -> Result<i64> {
    let number = builder.convert(rows, Type::Number)?;
    let count = builder.as_constant(&number).and_then(|count| Heap::default().put(count).as_integer());
    count.ok_or_else(|| rows.span.mistake("the number of rows is a fixed whole number"))
}

impl Scope for WindowScope<'_> {
    fn resolve(&mut self, expr: &Expr, builder: &mut Builder) -> Result<Option<Typed>> {
        if self.windows.is_none() {
            return self.row.resolve(expr, builder);
        }
        if let Node::Column(name) = &expr.node
            && let Some(definition) = self.row.definition_of(name).cloned()
        {
            if self.expanding.last().is_some_and(|own| same_name(own, name)) {
                return self.row.hidden_column(name, &expr.span, builder).map(Some);
            } else if self.needs_window(expr, &mut Vec::new()) {
                if self.expanding.len() == MOST_NESTED_NAMES {
                    return Err(expr.span.mistake(format_args!("the definition of {name} leads back to itself")));
                }
                self.expanding.push(name.clone());
                let typed = bind(&definition, self, builder);
                self.expanding.pop();
                return typed.map(Some);
            }
        }
        if let Some(arguments) = aggregate_arguments(expr, self, builder)?
            && let Some(WindowCalls { calls, aggregates }) = &mut self.windows
        {
            let known = aggregates.uses.len();
            let result = arguments.bind(builder, aggregates)?;
            calls.extend((known..aggregates.uses.len()).map(WindowCall::Aggregate));
            return Ok(Some(result));
        }
        let Some(function) = function(expr)?.filter(|function| function.bind.is_none()) else {
            return self.row.resolve(expr, builder);
        };
        let (call, of) = self.window_call(function.name(), expr, builder)?;
        let Some(WindowCalls { calls, .. }) = &mut self.windows else { return Ok(None) };
        let index = calls.iter().position(|other| call.is_same(other)).unwrap_or(calls.len());
        if index == calls.len() {
            calls.push(call);
        }
        Ok(Some(builder.input(ProgramInput::Window(index), of, &expr.span)))
    }
}

impl WindowCall {
    fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Shift(a, rows), Self::Shift(b, other_rows)) => (a.step, rows) == (b.step, other_rows),
            (Self::RunningSum(a), Self::RunningSum(b)) => a.step == b.step,
            (Self::RowNumber, Self::RowNumber) | (Self::Rank, Self::Rank) | (Self::DenseRank, Self::DenseRank) => true,
            _ => false,
        }
    }
}
