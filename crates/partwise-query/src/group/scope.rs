//! The scope of one group: its keys, its aggregates, and the names of the output.

use std::cmp::Ordering;

use partwise_base::{Result, closest};
use partwise_format::input::same_name;

use super::fold::Fold;
use crate::bind::{Scope, bind, function};
use crate::builder::{Builder, Type, Typed};
use crate::functions::{self, Call};
use crate::order::Order;
use crate::program::Input;
use crate::rows::RowScope;
use crate::syntax::{Expr, Form, Item};
use crate::value::{Cell, Value};

/// An aggregate whose values travel in keys of their own, behind their group's, because they may not fit in memory.
pub enum List {
    Distinct(Typed),
    Joined { value: Typed, separator: String, order: Order },
}

#[derive(Default)]
pub struct Aggregates {
    /// Each with what it takes from a row.
    pub folds: Vec<(Fold, Typed)>,
    pub lists: Vec<List>,
}

pub struct GroupScope<'a> {
    pub row: &'a mut RowScope,
    pub aggregates: Aggregates,
    /// The output's columns so far.
    pub outputs: Vec<(Item, Typed)>,
    pub key_count: usize,
    /// The `--let` names being bound.
    pub expanding: Vec<String>,
}

/// A list's index is one byte of a key.
const MOST_LISTS: usize = 255;

impl Scope for GroupScope<'_> {
    fn resolve(&mut self, expr: &Expr, builder: &mut Builder) -> Result<Option<Typed>> {
        let is_named = |item: &Item| matches!(&expr.form, Form::Column(name) if same_name(name, &item.name));
        let named = self.outputs.iter().find(|(item, _)| is_named(item));
        if let Some((_, typed)) =
            named.or_else(|| self.outputs[..self.key_count].iter().find(|(key, _)| key.expr.is_like(expr)))
        {
            return Ok(Some(typed.clone()));
        }
        // A `--let` that is no key may still be a constant, or be made of keys and aggregates.
        if let Form::Column(name) = &expr.form
            && !self.expanding.iter().any(|other| same_name(other, name))
            && let Some(definition) = self.row.definition_of(name).cloned()
            && self.expanding.len() < 50
        {
            self.expanding.push(name.clone());
            let typed = bind(&definition, self, builder);
            self.expanding.pop();
            return typed.map(Some);
        }
        match (&expr.form, function(expr)?) {
            (_, Some(function)) if function.bind.is_none() => self.aggregate(function.name(), expr, builder).map(Some),
            (Form::Column(_) | Form::Place(_), _) => {
                let (typed, names) = (expr.span.text(), self.outputs.iter().map(|(item, _)| item.name.as_str()));
                let advice = match closest(typed, names) {
                    Some(near) => format!("did you mean \"{near}\"?"),
                    None => format!("put it in --by, or in an aggregate such as sum({typed}) or first({typed})"),
                };
                Err(expr.span.mistake(format_args!("{typed} is neither a key nor one of the output's names; {advice}")))
            }
            _ => Ok(None),
        }
    }
}

impl GroupScope<'_> {
    /// Refuses a name that would stand for two things.
    pub fn add_output(&mut self, item: Item, typed: Typed) -> Result {
        if self.outputs.iter().any(|(other, bound)| same_name(&other.name, &item.name) && bound.step != typed.step) {
            return Err(item.expr.span.mistake(format_args!(
                "two columns of the output are called {}; give one another name with `as`",
                item.name
            )));
        }
        self.outputs.push((item, typed));
        Ok(())
    }

    fn aggregate(&mut self, name: &'static str, expr: &Expr, builder: &mut Builder) -> Result<Typed> {
        let Form::Call { is_distinct, descending, .. } = &expr.form else {
            unreachable!("only a call names a function")
        };
        let mut args = Vec::new();
        for arg in &expr.args {
            let counts_rows = arg.form == Form::Star && name == "count" && !is_distinct;
            args.push(if counts_rows { builder.integer(1, &arg.span) } else { bind(arg, self.row, builder)? });
        }
        let mut call = Call { builder, name, args, span: expr.span.clone() };
        let (value, wanted) =
            (call.args[0].clone(), if matches!(name, "min" | "first") { Ordering::Less } else { Ordering::Greater });
        match name {
            "count" if *is_distinct => self.list(List::Distinct(value), Type::Number, &mut call),
            "count" => self.count(&value, &mut call),
            "sum" => self.sum(&value, &mut call),
            "avg" => {
                let value = call.builder.convert(&value, Type::Number)?;
                let (sum, count) = (self.sum(&value, &mut call)?, self.count(&value, &mut call)?);
                functions::arithmetic(call.inner("/", &[&sum, &count]))
            }
            "min" | "max" => {
                let value = call.builder.convert(&value, call.builder.extreme_type(&call.args)?)?;
                Ok(self.fold(Fold::Extreme(value.kind(), wanted), value, &mut call))
            }
            "first" | "last" => Ok(self.fold(Fold::Placed(value.kind(), wanted), value, &mut call)),
            _ => {
                let terms = call
                    .args
                    .split_off(call.args.len() - descending.len())
                    .into_iter()
                    .zip(descending.clone())
                    .collect();
                let separator = if call.args.len() > 1 { call.constant_text(1)? } else { ",".into() };
                let value = call.builder.convert(&value, Type::Text)?;
                self.list(List::Joined { value, separator, order: Order { terms } }, Type::Text, &mut call)
            }
        }
    }

    fn count(&mut self, value: &Typed, call: &mut Call) -> Result<Typed> {
        let is_null = functions::operator(call.inner("is null", &[value]))?;
        let is_value = functions::operator(call.inner("not", &[&is_null]))?;
        let (count, zero) = (
            self.fold(Fold::Sum, is_value, call),
            call.builder.constant(Value::Short(Cell::FALSE), Type::Number, &call.span),
        );
        functions::coalesce(call.inner("coalesce", &[&Typed { of: Type::Number, ..count }, &zero]))
    }

    fn sum(&mut self, value: &Typed, call: &mut Call) -> Result<Typed> {
        let value = call.builder.convert(value, Type::Number)?;
        let sum = self.fold(Fold::Sum, value, call);
        functions::checked(call.inner("checked", &[&sum]))
    }

    fn fold(&mut self, fold: Fold, value: Typed, call: &mut Call) -> Typed {
        let (folds, of) = (&mut self.aggregates.folds, value.of);
        let index =
            folds.iter().position(|(other, taken)| *other == fold && taken.step == value.step).unwrap_or(folds.len());
        if index == folds.len() {
            folds.push((fold, value));
        }
        call.builder.input(Input::Fold(index), of, &call.span)
    }

    fn list(&mut self, list: List, of: Type, call: &mut Call) -> Result<Typed> {
        let lists = &mut self.aggregates.lists;
        let is_same =
            |other: &List| matches!((&list, other), (List::Distinct(a), List::Distinct(b)) if a.step == b.step);
        let index = lists.iter().position(is_same).unwrap_or(lists.len());
        if index == MOST_LISTS {
            return Err(call
                .span
                .mistake(format_args!("a job can have {MOST_LISTS} of count(distinct) and string_agg")));
        } else if index == lists.len() {
            lists.push(list);
        }
        Ok(call.builder.input(Input::List(index), of, &call.span))
    }
}

impl List {
    /// What it takes from a row: the value, then what orders it.
    pub fn results(&self) -> impl Iterator<Item = &Typed> {
        let (value, order) = match self {
            Self::Distinct(value) => (value, None),
            Self::Joined { value, order, .. } => (value, Some(order)),
        };
        std::iter::once(value).chain(order.into_iter().flat_map(Order::results))
    }
}
