//! The longest that each charging pile stood idle, and from when. The reducer gets a pile's sessions in order of
//! their start, and holds only one at a time.
//!
//! `cargo run --release --example secondary_sort samples/charges.csv idle`

use jiff::civil::DateTime;
use partwise::{Csv, Emit, Job};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Session {
    start: DateTime,
    end: DateTime,
}

pub fn job() -> Job {
    Job::new(Csv::headless())
        .map(|row, out: &mut Emit<String, Session>| {
            out.emit(row.str(0)?, Session { start: row.parse(2)?, end: row.parse(3)? })
        })
        .partition_by_hash(2)
        .sort_values_by(|session| session.start)
        .reduce(|pile, sessions, out| {
            let (mut free_since, mut longest) = (None::<DateTime>, None);
            for session in sessions {
                longest = longest.max(free_since.map(|since| (since.duration_until(session.start), since)));
                free_since = free_since.max(Some(session.end));
            }
            longest.map_or(Ok(()), |(idle, since)| writeln!(out, "{pile}\t{} hours\t{since}", idle.as_hours()))
        })
}

fn main() -> std::process::ExitCode {
    job().main()
}
