//! Shows from a file's folders, or from a row group's statistics, that `--where` holds for none of its rows.

use std::cmp::Ordering;
use std::fmt;

use partwise_base::Result;
use partwise_base::time::Written;
use partwise_format::input::{Bounds, BoundsOrder, Pruner};

use crate::bind::{Scope, bind};
use crate::builder::{Builder, Typed};
use crate::program::{Program, ProgramInput};
use crate::syntax::{Expr, Node};
use crate::value::{Cell, Heap, Kind, NumberStyle, OwnedValue, Time, TimeStyle};

pub struct WherePruner {
    pub program: Program,
    pub necessary: Necessary,
    pub nulls: Vec<String>,
    pub times: TimeStyle,
}

/// What a row must meet for the condition to hold.
pub enum Necessary {
    /// With nothing in it, every row meets it.
    All(Vec<Necessary>),
    Any(Vec<Necessary>),
    /// The field, read as `kind`, compares with the constant in one of these ways.
    Compares {
        field: usize,
        kind: Kind,
        ways: &'static [Ordering],
        constant: OwnedValue,
    },
}

impl Necessary {
    /// `condition` has been bound already.
    pub fn of(condition: &Expr, scope: &mut dyn Scope, builder: &mut Builder) -> Result<Self> {
        let name = match &condition.node {
            Node::Operator(name) => *name,
            Node::Chain(names) if names.iter().all(|name| *name == names[0]) => names[0],
            _ => "",
        };
        if matches!(name, "and" | "or") {
            let each = condition.args.iter().map(|arg| Self::of(arg, scope, builder)).collect::<Result<_>>()?;
            return Ok(if name == "and" { Self::All(each) } else { Self::Any(each) });
        }
        let is_comparison = ways(name).is_some() && condition.args.len() == 2;
        if !is_comparison && !matches!(name, "in" | "between") {
            return Ok(Self::All(Vec::new()));
        }
        let args = condition.args.iter().map(|arg| bind(arg, scope, builder)).collect::<Result<Vec<_>>>()?;
        let common =
            if matches!(name, "=" | "!=" | "in") { builder.common_type(&args) } else { builder.ordering_type(&args) };
        let args = builder.convert_all(&args, common?)?;
        let compares = |name, other| Self::comparison(&args[0], name, other, builder);
        Ok(match name {
            "in" => Self::Any(args[1..].iter().map(|other| compares("=", other)).collect()),
            "between" => Self::All(vec![compares(">=", &args[1]), compares("<=", &args[2])]),
            _ => compares(name, &args[1]),
        })
    }

    fn comparison(left: &Typed, name: &str, right: &Typed, builder: &Builder) -> Self {
        let mirrored: String = name
            .chars()
            .map(|c| {
                if c == '<' {
                    '>'
                } else if c == '>' {
                    '<'
                } else {
                    c
                }
            })
            .collect();
        for (field, name, constant) in [(left, name, right), (right, mirrored.as_str(), left)] {
            if let (Some((field, kind)), Some(ways)) = (builder.as_field(field), ways(name))
                && let Some(constant) = builder.as_constant(constant).cloned()
            {
                return Self::Compares { field, kind, ways, constant };
            }
        }
        Self::All(Vec::new())
    }
}

fn ways(operator: &str) -> Option<&'static [Ordering]> {
    use Ordering::{Equal, Greater, Less};
    Some(match operator {
        "<" => &[Less],
        "<=" => &[Less, Equal],
        "=" => &[Equal],
        "!=" => &[Less, Greater],
        ">=" => &[Equal, Greater],
        ">" => &[Greater],
        _ => return None,
    })
}

impl WherePruner {
    fn can_be_met(&self, necessary: &Necessary, bounds: &[Option<Bounds>], heap: &mut Heap) -> bool {
        match necessary {
            Necessary::All(each) => each.iter().all(|one| self.can_be_met(one, bounds, heap)),
            Necessary::Any(each) => each.iter().any(|one| self.can_be_met(one, bounds, heap)),
            Necessary::Compares { field, kind, ways, constant } => {
                let Some(Bounds { order, least, greatest }) = &bounds[*field] else { return true };
                let ends = [least, greatest].map(|end| self.read(end, *order, *kind, heap));
                let constant = heap.put(constant);
                if !constant.is_value() || ends.iter().any(|end| !end.is_value()) {
                    return true;
                }
                let [least, greatest] = ends.map(|end| heap.compare(*kind, end, constant));
                ways.iter().any(|way| (least..=greatest).contains(way))
            }
        }
    }

    /// No value if bounds in that order say nothing of values that are compared as `kind`.
    fn read(&self, bound: &[u8], order: BoundsOrder, kind: Kind, heap: &mut Heap) -> Cell {
        let text = heap.put_text(bound);
        match (order, kind) {
            (BoundsOrder::Bytes, Kind::Text) => text,
            (BoundsOrder::Numbers, Kind::Number) => NumberStyle::PLAIN.read(text, heap),
            (BoundsOrder::Numbers, Kind::Float) => NumberStyle::PLAIN.read_float(text, heap),
            (BoundsOrder::Times, Kind::Time) => {
                let Ok(written) = Written::parse(bound) else { return Cell::NULL };
                let time = Time { wall: written.wall_seconds(), nanos: written.nanos, offset: written.offset };
                self.times.in_zone(time).map_or(Cell::NULL, |time| heap.put_time(time))
            }
            _ => Cell::NULL,
        }
    }
}

impl Pruner for WherePruner {
    /// What is not known is given as a fault, which spreads to whatever depends on it.
    fn refutes_values(&self, values: &[Option<&str>]) -> bool {
        let (mut frame, mut heap) = (self.program.frame(), Heap::default());
        frame.load(1, |input, column| {
            let value = if let ProgramInput::Field(index) = input { values[index] } else { None };
            column[0] = match value {
                None => heap.fault("is not known", Cell::NULL),
                Some(text) if text.is_empty() || self.nulls.iter().any(|null| null == text.trim_ascii()) => Cell::NULL,
                Some(text) => heap.put_text(text.as_bytes()),
            };
        });
        frame.run(&mut heap);
        matches!(frame.result(0)[0], Cell::FALSE | Cell::NULL)
    }

    fn refutes_bounds(&self, bounds: &[Option<Bounds>]) -> bool {
        !self.can_be_met(&self.necessary, bounds, &mut Heap::default())
    }
}

impl fmt::Debug for WherePruner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("WherePruner")
    }
}
