//! Words an error's remedies for the library's users, who have methods where the command has options.

use partwise_base::{Error, Remedy};

/// The command's options for reading, which a program's own command line lacks too.
const READING: [(&str, &str); 20] = [
    ("header", "Csv::with_header"),
    ("no-header", "Csv::headless"),
    ("columns", "Csv::headless"),
    ("delimiter", "Csv::delimiter"),
    ("ragged", "Csv::ragged"),
    ("no-quote", "Csv::no_quote"),
    ("quote", "Csv::quote"),
    ("escape", "Csv::escape"),
    ("trim", "Csv::trim"),
    ("skip", "Csv::skip"),
    ("skip-footer", "Csv::skip_footer"),
    ("comment", "Csv::comment"),
    ("rename", "Csv::rename"),
    ("sheet", "Csv::sheet"),
    ("multiline", "Csv::multiline"),
    ("input-format", "Csv::format"),
    ("encoding", "Csv::encoding or Lines::encoding"),
    ("max-row-bytes", "Csv::max_row_bytes or Lines::max_row_bytes"),
    ("name", "partition_by_name"),
    ("expect", "Job::expect_parts"),
];

/// The options of [`Job::main`](crate::Job::main) that [`Config`](crate::Config) has as methods.
const RUNNING: [&str; 9] =
    ["threads", "memory", "temp-dir", "overwrite", "update", "no-sync", "max-parts", "max-bad", "rejects"];

/// Its other options.
const ONLY_IN_MAIN: [&str; 6] = ["dry-run", "on", "define", "quiet", "report", "input"];

/// For the user of a program, which has the options for running.
pub fn for_program(error: Error) -> Error {
    reword(error, |remedy, option| {
        if RUNNING.contains(&option) || ONLY_IN_MAIN.contains(&option) {
            Some(remedy.clone())
        } else {
            reading(remedy, option)
        }
    })
}

/// For the caller of [`Job::run`](crate::Job::run).
pub fn for_caller(error: Error) -> Error {
    reword(error, |remedy, option| {
        if RUNNING.contains(&option) {
            Some(by_method(remedy, &format!("Config::{} (a program's --{option})", option.replace('-', "_"))))
        } else {
            reading(remedy, option)
        }
    })
}

/// `word` is asked of each remedy that names an option, and leaves out those that the user cannot follow.
fn reword(mut error: Error, word: impl Fn(&Remedy, &str) -> Option<Remedy>) -> Error {
    for remedy in std::mem::take(&mut error.remedies) {
        match remedy.option_name() {
            Some(option) => error.remedies.extend(word(&remedy, option)),
            None => error.remedies.push(remedy),
        }
    }
    error
}

fn reading(remedy: &Remedy, option: &str) -> Option<Remedy> {
    READING.iter().find(|(name, _)| *name == option).map(|(_, method)| by_method(remedy, method))
}

fn by_method(remedy: &Remedy, method: &str) -> Remedy {
    let Remedy::Option { purpose, value, .. } = remedy else { return Remedy::other(format_args!("raise {method}")) };
    let comma = if purpose.is_empty() { "" } else { ", " };
    let value = value.as_ref().map(|value| format!(" with {value}")).unwrap_or_default();
    Remedy::other(format_args!("{purpose}{comma}call {method}{value}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_names_only_what_the_user_has() {
        let error = Error::failed("no")
            .advising(Remedy::option("to allow that", "ragged"))
            .advising(Remedy::option("to say so", "tz"))
            .advising(Remedy::raise("memory"));
        assert_eq!(for_program(error.clone()).to_string(), "no; to allow that, call Csv::ragged; raise --memory");
        let for_caller = for_caller(error).to_string();
        assert_eq!(for_caller, "no; to allow that, call Csv::ragged; raise Config::memory (a program's --memory)");
    }
}
