//! Words an error's remedies for Python's users, who have keywords where the command has flags.

use clap::Command;
use partwise_base::{Error, Remedy};

/// `grammar` has the options that the user can give. `as_flags` is for the user of `Job.main`.
pub fn message(error: &Error, grammar: &Command, as_flags: bool) -> String {
    error.message(|remedy| {
        let Some(name) = remedy.option_name() else { return Some(remedy.to_string()) };
        let arg = grammar.get_arguments().find(|arg| arg.get_long() == Some(name))?;
        if arg.is_hide_set() {
            return (name == "input-format").then(|| "to read its fields, give the job `columns`".into());
        }
        if as_flags {
            return Some(remedy.to_string());
        }
        let keyword = name.replace('-', "_");
        let Remedy::Option { purpose, value, .. } = remedy else { return Some(format!("raise {keyword}=")) };
        let value = match value {
            Some(value) => literal(value),
            None if arg.get_action().takes_values() => "...".into(),
            None => "True".into(),
        };
        Some(format!("{purpose}{}pass {keyword}={value}", if purpose.is_empty() { "" } else { ", " }))
    })
}

/// Python's spelling of a value that was spelled for a shell.
fn literal(word: &str) -> String {
    if word.parse::<u64>().is_ok() {
        return word.into();
    }
    let unquoted = ['\'', '"'].into_iter().find_map(|quote| word.strip_prefix(quote)?.strip_suffix(quote));
    serde_json::Value::from(unquoted.unwrap_or(word)).to_string()
}
