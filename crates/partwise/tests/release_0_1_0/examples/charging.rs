//! Sessions, energy and minutes for each charging pile, in twelve files by starting month.
//!
//! `cargo run --release --example charging samples/charges.csv by-month`

use jiff::civil::DateTime;
use partwise::{Csv, Emit, Job};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Usage {
    month: i8,
    sessions: u64,
    kwh: i64,
    minutes: i64,
}

pub fn job() -> Job {
    Job::new(Csv::headless())
        .map(|row, out: &mut Emit<String, Usage>| {
            let (start, end): (DateTime, DateTime) = (row.parse(2)?, row.parse(3)?);
            let minutes = start.duration_until(end).as_mins();
            out.emit(row.str(0)?, Usage { month: start.month(), sessions: 1, kwh: row.parse(1)?, minutes })
        })
        .partition(12, |_pile, usage| usage.month as usize - 1)
        .combine(|sum, usage| {
            sum.sessions += usage.sessions;
            sum.kwh = sum.kwh.strict_add(usage.kwh);
            sum.minutes = sum.minutes.strict_add(usage.minutes);
        })
        .finish(|pile, sum, out| writeln!(out, "{pile}\t{pile},{},{},{}", sum.sessions, sum.kwh, sum.minutes))
}

fn main() -> std::process::ExitCode {
    job().main()
}
