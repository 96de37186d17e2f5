//! This executable as a program on the library: it counts lines, and some lines make its tasks misbehave.

use std::time::Duration;
use std::{env, fs, process, thread};

use partwise::{Csv, Emit, Job, Lines, Next};

/// As the first argument, it runs the job instead of the tests.
pub const FLAG: &str = "--as-program";
pub const CHAIN_FLAG: &str = "--as-chain";
/// A file that the reducer reads, if the submitter's folder has it.
pub const TABLE: &str = "table.txt";

pub const KILLS_FIRST_MAP: &str = "kills the first map";
pub const KILLS_FIRST_REDUCE: &str = "kills the first reduce";
pub const FAILS_REDUCE: &str = "fails the reduce";
pub const STALLS_MAP: &str = "stalls the map";

pub fn path() -> String {
    env::current_exe().unwrap().display().to_string()
}

pub fn job() -> Job {
    let is_first_attempt = env::var("mapreduce_task_attempt_id").is_ok_and(|attempt| attempt.ends_with("_0"));
    let table = fs::read_to_string(partwise::side_file(TABLE)).unwrap_or_default();
    let side_files = (!table.is_empty()).then_some(TABLE);
    Job::new(Lines::new())
        .map(move |row, out: &mut Emit<String, u64>| {
            match row.text() {
                KILLS_FIRST_MAP if is_first_attempt => kill("-KILL $PPID"),
                STALLS_MAP => thread::sleep(Duration::from_secs(120)),
                _ => {}
            }
            out.count("words", "mapped", 1);
            out.emit(row.text(), 1)
        })
        .partition_by_hash(3)
        .reduce(move |word, counts, out| {
            match word {
                // Java goes too, as when a node is lost.
                KILLS_FIRST_REDUCE if is_first_attempt => {
                    kill("-KILL $(awk '/^PPid/ { print $2 }' /proc/$PPID/status) $PPID")
                }
                FAILS_REDUCE => return Err("this word cannot be counted".into()),
                KILLS_FIRST_MAP => println!("what a job prints must not reach Hadoop"),
                _ => {}
            }
            writeln!(out, "{word}\t{}\t{table}", counts.sum::<u64>())
        })
        .side_files(side_files)
}

/// Finds the last line of each word in either input, and lists the words by that line's last digit.
pub fn chain() -> Job {
    Job::new(Lines::new())
        .map(|row, out: &mut Emit<String, u64>| out.emit(row.text(), row.line()))
        .and_map("more", Csv::with_header(["word"]), |row, out| out.emit(row.str("word")?, row.line()))
        .then(|word, lines, out: &mut Next<u64, (String, u64)>| {
            let last = lines.last().unwrap_or(0);
            out.emit(last % 10, (word.into(), last))
        })
        .partition_by_hash(3)
        .reduce(|digit, mut words, out| words.try_for_each(|(word, line)| writeln!(out, "{digit} {word} {line}")))
}

/// The arguments are a shell's, in which `$PPID` is this process.
pub fn kill(arguments: &str) {
    assert!(process::Command::new("sh").args(["-c", &format!("kill {arguments}")]).status().unwrap().success());
}
