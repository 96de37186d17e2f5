//! Shares the work of `--select` between the map, which knows each row's line, and the reduce, which knows its window.

use partwise_base::Result;

use super::scope::{WindowCall, WindowCalls};
use crate::aggregate::Aggregates;
use crate::builder::{Builder, Typed};
use crate::program::{Op, Program, ProgramInput};

pub struct Windows {
    /// What the map computes for each row and sends as a pair's value. [`ProgramInput::Sent`] is an index here.
    pub sent: Vec<Typed>,
    /// Each with the program for its arguments.
    pub calls: Vec<(WindowCall, Program)>,
    pub aggregates: Aggregates,
    /// Its results are the output's values.
    pub program: Program,
    /// How many rows of each window are written.
    pub top: u64,
}

impl Windows {
    /// `values` are the output's. The map computes `order` in any case.
    pub fn new<'a>(
        WindowCalls { calls, aggregates }: WindowCalls,
        values: &[Typed],
        order: impl Iterator<Item = &'a Typed>,
        top: Option<u64>,
        builder: &Builder,
    ) -> Result<Self> {
        let arguments = |call: &WindowCall| match call {
            WindowCall::RowNumber | WindowCall::Rank | WindowCall::DenseRank => Vec::new(),
            WindowCall::Shift(value, _) | WindowCall::RunningSum(value) => vec![value.clone()],
            WindowCall::Aggregate(index) => aggregates.uses[*index].results().cloned().collect(),
        };
        let wanted: Vec<_> = calls.iter().flat_map(arguments).chain(values.iter().cloned()).collect();
        let sent = what_to_send(&wanted, order, builder);
        let mut programs = Vec::new();
        for call in calls {
            let program = builder.program(&arguments(&call))?.reading_sent(&sent_steps(&sent));
            programs.push((call, program));
        }
        let program = builder.program(values)?.reading_sent(&sent_steps(&sent));
        Ok(Self { sent, calls: programs, aggregates, program, top: top.unwrap_or(u64::MAX) })
    }
}

fn sent_steps(sent: &[Typed]) -> Vec<usize> {
    sent.iter().map(|typed| typed.step).collect()
}

/// The map computes as much of `wanted` as needs no window, so that a fault there is a bad row with a line. It leaves
/// out a branch that only a window can choose, since a fault in a branch that is not chosen must not count.
fn what_to_send<'a>(wanted: &[Typed], order: impl Iterator<Item = &'a Typed>, builder: &Builder) -> Vec<Typed> {
    let steps = builder.steps();
    let args = |step: usize| if let Op::Apply(_, args) = &steps[step].op { &args[..] } else { &[] };
    let mut needs_window = Vec::new();
    for (at, step) in steps.iter().enumerate() {
        let is_window = matches!(step.op, Op::Input(ProgramInput::Window(_) | ProgramInput::Aggregate(_)));
        needs_window.push(is_window || args(at).iter().any(|&arg| needs_window[arg]));
    }

    let (mut is_wanted, mut is_unguarded) = (vec![false; steps.len()], vec![false; steps.len()]);
    for typed in wanted {
        (is_wanted[typed.step], is_unguarded[typed.step]) = (true, true);
    }
    for typed in order {
        is_unguarded[typed.step] = true;
    }
    let mut sent = Vec::new();
    for at in (0..steps.len()).rev() {
        let is_sent = match steps[at].op {
            _ if needs_window[at] => false,
            Op::Constant(_) => false,
            Op::Input(_) => true,
            Op::Apply(..) => is_unguarded[at],
        };
        if is_sent && is_wanted[at] {
            sent.push(builder.typed(at));
        }
        for (place, &arg) in args(at).iter().enumerate() {
            is_wanted[arg] |= is_wanted[at] && !is_sent;
            is_unguarded[arg] |= is_unguarded[at] && (place == 0 || !builder.is_choice(at));
        }
    }
    sent.reverse();
    sent
}
