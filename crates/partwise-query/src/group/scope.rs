//! The scope of one group: its keys, its aggregates, and the names of the output.

use partwise_base::{Result, closest};
use partwise_format::input::same_name;

use crate::aggregate::Aggregates;
use crate::bind::{Scope, aggregate_arguments, bind, chain};
use crate::builder::{Builder, Typed};
use crate::rows::RowScope;
use crate::syntax::{Expr, Item, Node};

pub struct GroupScope<'a> {
    pub row: &'a mut RowScope,
    pub aggregates: Aggregates,
    /// The output's columns so far.
    pub outputs: Vec<(Item, Typed)>,
    pub key_count: usize,
    /// The `--let` names being bound.
    pub expanding: Vec<String>,
}

impl Scope for GroupScope<'_> {
    fn resolve(&mut self, expr: &Expr, builder: &mut Builder) -> Result<Option<Typed>> {
        let is_named = |item: &Item| matches!(&expr.node, Node::Column(name) if same_name(name, &item.name));
        let named = self.outputs.iter().find(|(item, _)| is_named(item));
        if let Some((_, typed)) =
            named.or_else(|| self.outputs[..self.key_count].iter().find(|(key, _)| key.expr.is_like(expr)))
        {
            return Ok(Some(typed.clone()));
        }
        // A `--let` that is no key may still be a constant, or be made of keys and aggregates.
        if let Node::Column(name) = &expr.node
            && !self.expanding.iter().any(|other| same_name(other, name))
            && let Some(definition) = self.row.definition_of(name).cloned()
            && self.expanding.len() < 50
        {
            self.expanding.push(name.clone());
            let typed = bind(&definition, self, builder);
            self.expanding.pop();
            return typed.map(Some);
        }
        if let Some(arguments) = aggregate_arguments(expr, self.row, builder)? {
            return arguments.bind(builder, &mut self.aggregates).map(Some);
        }
        match &expr.node {
            Node::Chain(operators) => self.chain_from_key(operators, expr, builder),
            Node::Column(_) | Node::Place(_) => {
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

    /// `a + b > 3` is one chain, in which the key `a + b` is no node of its own.
    fn chain_from_key(
        &mut self,
        operators: &[&'static str],
        expr: &Expr,
        builder: &mut Builder,
    ) -> Result<Option<Typed>> {
        let starts = self.outputs[..self.key_count]
            .iter()
            .filter_map(|(key, typed)| Some((expr.starts_like(&key.expr)?, typed)));
        let Some((taken, key)) = starts.max_by_key(|(taken, _)| *taken) else { return Ok(None) };
        let mut args = vec![Typed { span: expr.args[0].span.to(&expr.args[taken].span), ..key.clone() }];
        for arg in &expr.args[taken + 1..] {
            args.push(bind(arg, self, builder)?);
        }
        chain(&operators[taken..], args, &expr.span, builder).map(Some)
    }
}
