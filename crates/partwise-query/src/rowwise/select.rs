//! `--select`: the columns that `map` and `sort` compute for each row.

use partwise_base::Result;
use partwise_format::input::same_name;

use crate::bind::{Scope, bind};
use crate::builder::{Builder, Typed};
use crate::rows::{RowBinder, in_words};
use crate::syntax::{Expr, Item, Node, Span, parse_select};
use crate::window::{WindowCalls, WindowScope};

/// Each column's name and value. With nothing `typed`, they are the input's.
pub fn bind_select(
    typed: &[String],
    binder: &mut RowBinder,
    windows: Option<&mut WindowCalls>,
) -> Result<Vec<(String, Typed)>> {
    let text = if typed.is_empty() { "*".into() } else { typed.join(", ") };
    let items = parse_select(&Span::new("--select", &text))?;
    // Stars come last, since what the others name says whether there is a header.
    let (mut bound, mut scope) = (Vec::new(), WindowScope::new(&mut binder.scope, windows));
    for item in &items {
        bound.push(if is_star(item) { None } else { Some(bind(&item.expr, &mut scope, &mut binder.builder)?) });
    }
    let mut columns = Vec::<(String, Typed)>::new();
    for (item, typed) in items.iter().zip(bound) {
        let Some(typed) = typed else {
            columns.extend(binder.scope.bind_star(&item.expr, &mut binder.builder)?);
            continue;
        };
        if columns.iter().any(|(name, other)| same_name(name, &item.name) && other.step != typed.step) {
            let name = &item.name;
            return Err(item.expr.span.mistake(format_args!(
                "two columns of the output are called {name}; give one another name with `as`, or replace the \
                 input's with --let '... as {name}'"
            )));
        }
        columns.push((item.name.clone(), typed));
    }
    Ok(columns)
}

fn is_star(item: &Item) -> bool {
    item.expr.as_member().map_or(&item.expr, |(_, member)| member).node == Node::Star
}

/// The columns in words, as an output folder stores them.
pub fn describe(typed: &[String], columns: &[(String, Typed)]) -> Result<String> {
    let names: Vec<_> = columns.iter().map(|(name, _)| name.to_lowercase()).collect();
    let select = in_words("--select", typed)?.unwrap_or_else(|| "*".into());
    Ok(if select.split(" , ").any(|item| item.ends_with('*')) {
        format!("{select} ({})", names.join(", "))
    } else {
        select
    })
}

/// The scope of `--line`: the output's names, and behind them the row's.
pub struct SelectScope<'a> {
    pub columns: &'a [(String, Typed)],
    pub row: WindowScope<'a>,
}

impl Scope for SelectScope<'_> {
    fn resolve(&mut self, expr: &Expr, builder: &mut Builder) -> Result<Option<Typed>> {
        if let Node::Column(name) = &expr.node
            && let Some((_, typed)) = self.columns.iter().find(|(other, _)| same_name(other, name))
        {
            return Ok(Some(typed.clone()));
        }
        self.row.resolve(expr, builder)
    }
}
