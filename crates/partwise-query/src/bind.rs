//! Turns a tree of syntax into steps. A scope says what its names mean.

use partwise_base::{Error, Remedy, Result, closest};

use crate::aggregate::{AGGREGATES, AggregateCall, AggregateEntry, Aggregates};
use crate::builder::{Builder, Type, Typed};
use crate::functions::{self, Call, Function};
use crate::order::Order;
use crate::syntax::{Expr, Node, Span};
use crate::value::{Cell, Heap, Kind, NumberStyle, OwnedValue};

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
    let bind_call = function.map(|function| function.bind.ok_or_else(|| misplaced(function, span))).transpose()?;
    let mut args = Vec::new();
    for arg in &expr.args {
        args.push(bind(arg, scope, builder)?);
    }
    match (&expr.node, function.zip(bind_call)) {
        (_, Some((function, bind))) => bind(Call { builder, name: function.name(), args, span: span.clone() }),
        (Node::Operator(name), _) => functions::operator(Call { builder, name, args, span: span.clone() }),
        (Node::Interval(name), _) => functions::time::interval(Call { builder, name, args, span: span.clone() }),
        (Node::Chain(names), _) => chain(names, args, span, builder),
        _ => literal(expr, builder),
    }
}

/// Applies each operator to the result so far and the next of `args`.
pub fn chain(names: &[&'static str], mut args: Vec<Typed>, whole: &Span, builder: &mut Builder) -> Result<Typed> {
    let mut left = args.remove(0);
    for (at, (name, right)) in names.iter().zip(args).enumerate() {
        let span = if at + 1 == names.len() { whole.clone() } else { left.span.to(&right.span) };
        left = functions::operator(Call { builder, name, args: vec![left, right], span })?;
    }
    Ok(left)
}

fn literal(Expr { node, span, .. }: &Expr, builder: &mut Builder) -> Result<Typed> {
    let (value, of) = match node {
        Node::Text(text) => (OwnedValue::Text(text.as_bytes().into()), Type::Text),
        Node::Bool(holds) => (OwnedValue::Short(Cell::truth(*holds)), Type::Bool),
        Node::Null => (OwnedValue::Short(Cell::NULL), Type::Null),
        Node::Number(digits) => {
            let mut heap = Heap::default();
            match heap.put_number(NumberStyle::PLAIN.parse(digits)) {
                fault if fault.is_fault() => {
                    let advice = Remedy::other(format_args!("float('{digits}') is the nearest 64-bit float"));
                    return Err(span.mistake("this number has more than 38 digits").advising(advice));
                }
                number => (heap.value(Kind::Number, number), Type::Number),
            }
        }
        Node::Place(_) => return Err(span.mistake("only a joined table has columns by place after a point")),
        Node::Line => return Err(span.mistake("$0 is a row's line, and there is no row here")),
        _ => return Err(span.mistake("`*` stands only in count(*), or by itself in --select")),
    };
    Ok(builder.constant(value, of, span))
}

/// The function that `expr` calls, if it is a call, once its arguments are known to fit.
pub fn function(expr: &Expr) -> Result<Option<&'static Function>> {
    let Node::Call { name, is_distinct, descending } = &expr.node else { return Ok(None) };
    let all = || AGGREGATES.iter().map(|entry| &entry.function).chain(Function::all());
    let Some(function) = all().find(|function| function.name() == name) else {
        if matches!(name.as_str(), "unnest" | "explode") {
            let advice = "a row for each element comes from --each, as in --each \"split(tags, ';') as tag\"";
            return Err(expr.span.mistake(format_args!("there is no function {name}\n{advice}")));
        }
        let guess = closest(name, all().map(Function::name)).map(|near| format!("; did you mean {near}?"));
        let guess = guess.unwrap_or_else(|| "; --help lists them".into());
        return Err(expr.span.mistake(format_args!("there is no function {name}{guess}")));
    };
    if AggregateEntry::named(name).is_none() && (*is_distinct || !descending.is_empty()) {
        return Err(expr.span.mistake("only an aggregate takes `distinct` or `order by`"));
    } else if !function.takes(expr.args.len() - descending.len()) {
        return Err(expr.span.mistake(format_args!("the arguments do not fit {}", function.usage)));
    }
    Ok(Some(function))
}

/// A call of an aggregate, with what it takes from each row.
pub struct AggregateArguments {
    entry: &'static AggregateEntry,
    args: Vec<Typed>,
    order: Order,
    is_distinct: bool,
    span: Span,
}

/// Binds the arguments in `scope`, if `expr` calls an aggregate. Those of a row that its `filter` leaves out are null.
pub fn aggregate_arguments(
    expr: &Expr,
    scope: &mut dyn Scope,
    builder: &mut Builder,
) -> Result<Option<AggregateArguments>> {
    let has_filter = expr.node == Node::Operator("filter");
    let call = if has_filter { &expr.args[0] } else { expr };
    let Node::Call { name, is_distinct, descending } = &call.node else { return Ok(None) };
    let Some(entry) = function(call)?.and_then(|_| AggregateEntry::named(name)) else { return Ok(None) };
    let condition = if has_filter { Some(bind(&expr.args[1], scope, builder)?) } else { None };
    let mut args = Vec::new();
    for (at, arg) in call.args.iter().enumerate() {
        let counts_rows = arg.node == Node::Star && name == "count" && !is_distinct;
        let mut typed = if counts_rows { builder.integer(1, &arg.span) } else { bind(arg, scope, builder)? };
        // The arguments between the value and the order are constants.
        if let Some(condition) = &condition
            && (at == 0 || at + descending.len() >= call.args.len())
        {
            let null = builder.constant(OwnedValue::Short(Cell::NULL), Type::Null, &arg.span);
            let args = vec![condition.clone(), typed, null];
            typed = functions::operator(Call { builder, name: "case", args, span: arg.span.clone() })?;
        }
        args.push(typed);
    }
    let terms = args.split_off(args.len() - descending.len()).into_iter().zip(descending.clone()).collect();
    let order = Order { terms, ..Order::default() };
    Ok(Some(AggregateArguments { entry, args, order, is_distinct: *is_distinct, span: expr.span.clone() }))
}

impl AggregateArguments {
    /// Adds what the call needs to `aggregates`, and gives its result.
    pub fn bind(self, builder: &mut Builder, aggregates: &mut Aggregates) -> Result<Typed> {
        let Self { entry, args, order, is_distinct, span } = self;
        let call = Call { builder, name: entry.function.name(), args, span };
        entry.bind(AggregateCall { call, is_distinct, order, aggregates })
    }
}

fn misplaced(function: &Function, span: &Span) -> Error {
    if AggregateEntry::named(function.name()).is_none() {
        return span.mistake("this needs the other rows of a window, which only `sort --select` has");
    }
    let advice = match span.option() {
        "--where" => "; to filter groups, use --having",
        "--select" => "; `group --agg` gives a row for each key, and `sort --per ... --select` a value on every row",
        _ => "",
    };
    span.mistake(format_args!("an aggregate cannot stand here, where a single row is read{advice}"))
}
