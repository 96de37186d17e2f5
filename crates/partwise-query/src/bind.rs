//! Turns a tree of syntax into steps. A scope says what its names mean.

use partwise_base::{Error, Result, closest};

use crate::builder::{Builder, Type, Typed};
use crate::functions::{self, Call, Function};
use crate::syntax::{Expr, Form, Span};
use crate::value::{Cell, Heap, Kind, NumberStyle, Value};

pub trait Scope {
    /// Binds what the scope knows: every column, and perhaps more. `None` leaves it to [`bind`].
    fn resolve(&mut self, expr: &Expr, builder: &mut Builder) -> Result<Option<Typed>>;
}

pub fn bind(expr: &Expr, scope: &mut dyn Scope, builder: &mut Builder) -> Result<Typed> {
    let span = &expr.span;
    if let Some(typed) = scope.resolve(expr, builder)? {
        return Ok(Typed { span: span.clone(), ..typed });
    }
    let function = function(expr)?;
    let bind_call = function.map(|function| function.bind.ok_or_else(|| misplaced_aggregate(span))).transpose()?;
    let mut args = Vec::new();
    for arg in &expr.args {
        args.push(bind(arg, scope, builder)?);
    }
    match (&expr.form, function.zip(bind_call)) {
        (_, Some((function, bind))) => bind(Call { builder, name: function.name(), args, span: span.clone() }),
        (Form::Operator(name), _) => functions::operator(Call { builder, name, args, span: span.clone() }),
        (Form::Interval(name), _) => functions::time::interval(Call { builder, name, args, span: span.clone() }),
        (Form::Chain(names), _) => chain(names, args, span, builder),
        _ => literal(expr, builder),
    }
}

fn chain(names: &[&'static str], mut args: Vec<Typed>, whole: &Span, builder: &mut Builder) -> Result<Typed> {
    let mut left = args.remove(0);
    for (at, (name, right)) in names.iter().zip(args).enumerate() {
        let span = if at + 1 == names.len() { whole.clone() } else { left.span.to(&right.span) };
        left = functions::operator(Call { builder, name, args: vec![left, right], span })?;
    }
    Ok(left)
}

fn literal(Expr { form, span, .. }: &Expr, builder: &mut Builder) -> Result<Typed> {
    let (value, of) = match form {
        Form::Text(text) => (Value::Text(text.as_bytes().into()), Type::Text),
        Form::Bool(holds) => (Value::Short(Cell::truth(*holds)), Type::Bool),
        Form::Null => (Value::Short(Cell::NULL), Type::Null),
        Form::Number(digits) => {
            let mut heap = Heap::default();
            match heap.put_number(NumberStyle::PLAIN.parse(digits)) {
                fault if fault.is_fault() => return Err(span.mistake("this number has more than 38 digits")),
                number => (heap.value(Kind::Number, number), Type::Number),
            }
        }
        Form::Place(_) => return Err(span.mistake("only a joined table has columns by place after a point")),
        Form::Line => return Err(span.mistake("$0 is a row's line, and there is no row here")),
        _ => return Err(span.mistake("`*` stands only in count(*), or by itself in --select")),
    };
    Ok(builder.constant(value, of, span))
}

/// The function that `expr` calls, if it is a call, once its arguments are known to fit.
pub fn function(expr: &Expr) -> Result<Option<&'static Function>> {
    let Form::Call { name, is_distinct, descending } = &expr.form else { return Ok(None) };
    let Some(function) = Function::all().find(|function| function.name() == name) else {
        if matches!(name.as_str(), "unnest" | "explode") {
            let advice = "a row for each element comes from --each, as in --each \"split(tags, ';') as tag\"";
            return Err(expr.span.mistake(format_args!("there is no function {name}\n{advice}")));
        }
        let guess = closest(name, Function::all().map(Function::name)).map(|near| format!("; did you mean {near}?"));
        let guess = guess.unwrap_or_else(|| "; --help lists them".into());
        return Err(expr.span.mistake(format_args!("there is no function {name}{guess}")));
    };
    match () {
        _ if *is_distinct && name != "count" => Err(expr.span.mistake("only count takes `distinct`")),
        _ if !descending.is_empty() && name != "string_agg" => {
            Err(expr.span.mistake("only string_agg takes `order by`"))
        }
        _ if function.takes(expr.args.len() - descending.len()) => Ok(Some(function)),
        _ => Err(expr.span.mistake(format_args!("the arguments do not fit {}", function.usage))),
    }
}

fn misplaced_aggregate(span: &Span) -> Error {
    let advice = match span.option() {
        "--where" => "; to filter groups, use --having",
        "--select" => "; `group --agg` gives a row for each key, and `sort --per ... --select` a value on every row",
        _ => "",
    };
    span.mistake(format_args!("an aggregate cannot stand here, where a single row is read{advice}"))
}
