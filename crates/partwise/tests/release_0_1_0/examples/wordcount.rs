//! How often each word occurs.
//!
//! `cargo run --release --example wordcount README.md counts`

use partwise::{Emit, Job, Lines};

pub fn job() -> Job {
    Job::new(Lines::new())
        .map(|line, out: &mut Emit<String, u64>| line.text().split_whitespace().try_for_each(|word| out.emit(word, 1)))
        .combine(|sum, count| *sum += count)
        .finish(|word, count, out| writeln!(out, "{word}\t{count}"))
}

fn main() -> std::process::ExitCode {
    job().main()
}
