//! Traffic for each phone, in four files by carrier prefix: other, 13, 15, 18.
//!
//! `cargo run --release --example phone samples/HTTP.dat by-carrier`

use partwise::{Csv, Emit, Job};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Traffic {
    up: u64,
    down: u64,
}

pub fn job() -> Job {
    // Some rows lack the site and its category, so the bytes are counted from the end.
    Job::new(Csv::headless().ragged())
        .map(|row, out: &mut Emit<String, Traffic>| {
            out.emit(row.str(1)?, Traffic { up: row.parse(-3)?, down: row.parse(-2)? })
        })
        .partition_by_prefix(["13", "15", "18"])
        .combine(|sum, traffic| {
            sum.up = sum.up.strict_add(traffic.up);
            sum.down = sum.down.strict_add(traffic.down);
        })
        .finish(|phone, Traffic { up, down }, out| writeln!(out, "{phone}\t{up}\t{down}\t{}", up.strict_add(down)))
}

fn main() -> std::process::ExitCode {
    job().main()
}
