//! `--partition-by`: a part for each combination of values, named by Hive's `key=value` folders.

use std::sync::Arc;

use partwise_base::{Remedy, Result};
use partwise_format::input::same_name;
use partwise_store::output::hive;

use crate::builder::{Type, Typed};
use crate::functions::{self, Call};
use crate::kernel::{Kernel, first_fault};
use crate::rows::RowBinder;
use crate::syntax::{Node, Span, canonical, parse_items};
use crate::value::{Cell, Heap, Kind};

pub struct Partitioning {
    columns: Vec<(String, Typed)>,
    /// Each row's folders, such as `site=Gate/month=1`.
    pub path: Typed,
    /// As an output folder stores it.
    pub in_words: String,
}

impl Partitioning {
    pub fn new(typed: &[String], binder: &mut RowBinder) -> Result<Self> {
        let span = Span::new("--partition-by", &typed.join(", "));
        let (mut columns, mut values, mut words) = (Vec::<(String, Typed)>::new(), Vec::new(), Vec::new());
        for item in parse_items(&span)? {
            let (name, span) = (item.name, &item.expr.span);
            if !item.has_alias && !matches!(item.expr.node, Node::Column(_)) || !hive::is_plain_key(&name) {
                let advice = "give it one of letters and digits with `as`, as in 'month(start) as month'";
                return Err(span.mistake("its folders need a plain name").advising(Remedy::other(advice)));
            } else if columns.iter().any(|(other, _)| same_name(other, &name)) {
                return Err(span.mistake(format_args!("two levels of folders are called {name}")));
            }
            let mut value = binder.bind(&item.expr)?;
            words.push(format!("{name}={}", canonical(span)?));
            columns.push((name, value.clone()));
            // 1.0 and 1 are one value.
            if value.of == Type::Number {
                let builder = &mut binder.builder;
                value = functions::trimmed(Call { builder, name: "trimmed", args: vec![value], span: span.clone() })?;
            }
            values.push(value);
        }
        let kernel = path_kernel(columns.iter().map(|(name, value)| (name.clone(), value.kind())).collect());
        let path = binder.builder.apply("folders", &Vec::from_iter(&values), Type::Text, &span, kernel)?;
        Ok(Self { columns, path, in_words: words.join(" / ") })
    }

    /// Whether the folders hold this column of the output, so that the files need not.
    pub fn holds(&self, name: &str, value: &Typed) -> Result<bool> {
        let Some((_, own)) = self.columns.iter().find(|(own, _)| same_name(own, name)) else { return Ok(false) };
        if own.step == value.step || canonical(&own.span)? == canonical(&value.span)? {
            return Ok(true);
        }
        let advice = format!("give one of them another name, or define {name} once for both");
        Err(own
            .span
            .mistake(format_args!("the output has another column called {name}, which readers would take for this one"))
            .advising(Remedy::option(&advice, "let")))
    }
}

/// Few values make up a batch, so a row mostly takes the path of an earlier one.
fn path_kernel(levels: Vec<(String, Kind)>) -> Kernel {
    const SLOTS: usize = 256;
    Arc::new(move |args, heap, out| {
        let columns: Vec<_> = levels.iter().enumerate().map(|(at, (_, kind))| (*kind, args.column(at))).collect();
        let (mut earlier_rows, mut cells, mut path) = ([usize::MAX; SLOTS], Vec::new(), Vec::new());
        for row in 0..out.len() {
            let mut hash = 0u64;
            for &(kind, column) in &columns {
                let word = match column[row] {
                    cell if kind == Kind::Text && cell.is_value() => {
                        heap.text(cell).iter().rev().take(8).fold(0, |word, &byte| word << 8 | u64::from(byte))
                    }
                    cell => cell.0,
                };
                hash = (hash ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            }
            let earlier = &mut earlier_rows[(hash >> (64 - SLOTS.ilog2())) as usize];
            let is_same = |&(kind, column): &(Kind, &[Cell])| {
                let (a, b) = (column[row], column[*earlier]);
                a == b || kind == Kind::Text && a.is_value() && b.is_value() && heap.text(a) == heap.text(b)
            };
            if *earlier < row && columns.iter().all(is_same) {
                out[row] = out[*earlier];
            } else {
                cells.clear();
                cells.extend(columns.iter().map(|(_, column)| column[row]));
                (out[row], *earlier) = (path_of(&levels, &cells, heap, &mut path), row);
            }
        }
    })
}

fn path_of(levels: &[(String, Kind)], cells: &[Cell], heap: &mut Heap, path: &mut Vec<u8>) -> Cell {
    if let Some(fault) = first_fault(cells) {
        return fault;
    }
    path.clear();
    for ((name, kind), &cell) in levels.iter().zip(cells) {
        let (start, text) = (path.len(), if *kind == Kind::Text { cell } else { heap.put_printed(*kind, cell) });
        path.extend_from_slice(name.as_bytes());
        path.push(b'=');
        hive::push_value(heap.text(text), path);
        if path.len() - start > hive::LONGEST_FOLDER {
            return heap.fault("is too long for the name of a folder", text);
        }
        path.push(b'/');
    }
    heap.put_text(&path[..path.len() - 1])
}
