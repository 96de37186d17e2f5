//! Comparisons, SQL's three-valued logic, and the functions that choose among their arguments.

use std::cmp::Ordering;
use std::sync::Arc;

use partwise_base::Result;

use super::Call;
use crate::builder::{Type, Typed};
use crate::kernel::{each_value, first_fault, lenient, strict, variadic};
use crate::value::{Cell, Heap, Kind, key};

pub fn compare(call: Call) -> Result<Typed> {
    let is_equality = matches!(call.name, "=" | "!=");
    let common =
        if is_equality { call.builder.common_type(&call.args)? } else { call.builder.ordering_type(&call.args)? };
    let is_empty = |arg| call.builder.as_constant_text(arg) == Some("");
    let has = |wanted| call.args.iter().any(|arg| arg.of == wanted);
    if has(Type::Null) || call.name == "=" && has(Type::Field) && call.args.iter().any(is_empty) {
        return Err(call
            .span
            .mistake("this never holds, since an empty field is null and null equals nothing; say `is null`"));
    } else if common == Type::Field && !is_equality {
        return Err(call
            .span
            .mistake("say how these compare: put number(...), time(...) or text(...) around one of them"));
    }
    let holds = [
        call.name.starts_with(['<', '!']),
        call.name.ends_with('=') && call.name != "!=",
        call.name.starts_with(['>', '!']),
    ];
    let verdict = move |ordering: Ordering| Cell::truth(holds[(ordering as i8 + 1) as usize]);
    let kernel = match common.kind() {
        Kind::Text if is_equality => {
            strict(move |[a, b], heap| Cell::truth((heap.text(a) == heap.text(b)) == holds[1]))
        }
        Kind::Text => strict(move |[a, b], heap| verdict(heap.compare(Kind::Text, a, b))),
        Kind::Float => strict(move |[a, b], heap| verdict(heap.compare(Kind::Float, a, b))),
        Kind::Time | Kind::Date => strict(move |[a, b], heap| verdict(heap.compare(Kind::Time, a, b))),
        _ => strict(move |[a, b], heap| verdict(heap.compare(Kind::Number, a, b))),
    };
    call.taking(&[common])?.giving(Type::Bool, kernel)
}

/// `and` or `or`. Where one side settles it, a fault on the other does not matter.
pub fn connect(call: Call) -> Result<Typed> {
    let settling = Cell::truth(call.name == "or");
    let kernel = lenient(move |[a, b], _| match a.is_value() & b.is_value() {
        _ if (a == settling) | (b == settling) => settling,
        true => a,
        false => first_fault(&[a, b]).unwrap_or(Cell::NULL),
    });
    // A constant that cannot be read, such as a date with a slip in it, stays a mistake unless another one settles it.
    let call = call.taking(&[Type::Bool])?;
    if call.builder.as_constant(&call.args[0]).is_some_and(|first| Heap::default().put(first) == settling) {
        return Ok(Typed { span: call.span, ..call.args[0].clone() });
    }
    let Call { builder, name, args, span } = call;
    let connected = Call { builder: &mut *builder, name, args, span }.giving(Type::Bool, kernel)?;
    builder.note_choice(&connected);
    Ok(connected)
}

pub fn not(call: Call) -> Result<Typed> {
    call.taking(&[Type::Bool])?.giving(Type::Bool, strict(|[a], _| Cell::truth(a == Cell::FALSE)))
}

pub fn is_null(call: Call) -> Result<Typed> {
    call.giving(Type::Bool, lenient(|[a], _| if a.is_fault() { a } else { Cell::truth(a == Cell::NULL) }))
}

pub fn between(mut call: Call) -> Result<Typed> {
    let common = call.builder.ordering_type(&call.args)?;
    let args = call.builder.convert_all(&call.args, common)?;
    let above = compare(call.inner(">=", &[&args[0], &args[1]]))?;
    let below = compare(call.inner("<=", &[&args[0], &args[2]]))?;
    connect(call.inner("and", &[&above, &below]))
}

pub fn is_in(call: Call) -> Result<Typed> {
    let common = call.builder.common_type(&call.args)?;
    let (call, kind) = (call.taking(&[common])?, common.kind());
    let key_of = |arg| {
        let (mut heap, mut key) = (Heap::default(), Vec::new());
        let cell = Some(heap.put(call.builder.as_constant(arg)?)).filter(|cell| cell.is_value())?;
        key::put(kind, cell, &heap, &mut key);
        Some(key)
    };
    if let Some(listed) = call.args[1..].iter().map(key_of).collect::<Option<foldhash::HashSet<_>>>() {
        return call.reading(
            0..1,
            Type::Bool,
            Arc::new(move |args, heap, out| {
                let mut key = Vec::new();
                each_value(args, out, |[cell]| {
                    key.clear();
                    key::put(kind, cell, heap, &mut key);
                    Cell::truth(listed.contains(&key))
                });
            }),
        );
    }
    call.giving(
        Type::Bool,
        variadic(move |cells, heap| {
            let equals = |&other: &Cell| other.is_value() && heap.compare(kind, cells[0], other).is_eq();
            if cells[0].is_value() && cells[1..].iter().any(equals) {
                Cell::TRUE
            } else if cells.iter().all(|cell| cell.is_value()) {
                Cell::FALSE
            } else {
                first_fault(cells).unwrap_or(Cell::NULL)
            }
        }),
    )
}

/// The arguments are each condition and its result, then the result for all other rows.
pub fn case(mut call: Call) -> Result<Typed> {
    let mut results: Vec<_> = call.args.iter().skip(1).step_by(2).cloned().collect();
    results.extend(call.args.last().cloned());
    let common = call.builder.common_type(&results)?;
    let mut chosen = call.builder.convert(&results[results.len() - 1], common)?;
    for [condition, result] in call.args.clone().as_chunks().0.iter().rev() {
        let choose = lenient(|[condition, result, other], _| match condition {
            _ if condition.is_fault() => condition,
            _ => std::hint::select_unpredictable(condition == Cell::TRUE, result, other),
        });
        chosen = call
            .inner("case", &[condition, result, &chosen])
            .taking(&[Type::Bool, common])?
            .choosing(common, choose)?;
    }
    Ok(chosen)
}

pub fn coalesce(mut call: Call) -> Result<Typed> {
    let common = call.builder.common_type(&call.args)?;
    let args = call.builder.convert_all(&call.args, common)?;
    args[1..].iter().try_fold(args[0].clone(), |first, next| {
        call.inner("coalesce", &[&first, next])
            .choosing(common, lenient(|[a, b], _| if a == Cell::NULL { b } else { a }))
    })
}

pub fn nullif(call: Call) -> Result<Typed> {
    let common = call.builder.common_type(&call.args)?;
    let result = if common.kind() == Kind::Text { call.args[0].of } else { common };
    call.taking(&[common])?.giving(
        result,
        lenient(move |[a, b], heap| match a.is_value() && b.is_value() {
            true if heap.compare(common.kind(), a, b).is_eq() => Cell::NULL,
            _ => first_fault(&[a, b]).unwrap_or(a),
        }),
    )
}

/// `least` or `greatest`.
pub fn extreme(call: Call, wanted: Ordering) -> Result<Typed> {
    let common = call.builder.extreme_type(&call.args)?;
    call.taking(&[common])?.giving(
        common,
        variadic(move |cells, heap| {
            let better = |best, other| if heap.compare(common.kind(), other, best) == wanted { other } else { best };
            first_fault(cells)
                .or_else(|| cells.iter().copied().filter(|cell| cell.is_value()).reduce(better))
                .unwrap_or(Cell::NULL)
        }),
    )
}
