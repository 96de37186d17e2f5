//! Job files. One becomes a command line, so that its options mean and are checked exactly as flags are.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, CommandFactory, Parser};
use partwise_base::{Error, Result, closest};
use partwise_store::Location;
use toml::{Table, Value};

use crate::commands::{Cli, Command};

const COMMANDS: [&str; 3] = ["group", "split", "sort"];
const PATHS: [&str; 5] = ["input", "output", "rejects", "report", "temp-dir"];

/// The command that the job file stands for, with `flags` of `partwise run` laid over it.
pub fn load(flags: &ArgMatches) -> Result<Command> {
    let path = flags.get_one::<PathBuf>("job_file").cloned().unwrap_or_default();
    let refuse = |problem: &dyn std::fmt::Display| Error::usage(format_args!("{}: {problem}", path.display()));
    let bytes = Location::local(partwise_launch::side_file(&path)).read_all()?;
    let text = String::from_utf8(bytes).map_err(|_| refuse(&"a job file must be saved as UTF-8"))?;
    let mut table: Table = text.parse().map_err(|cause: toml::de::Error| refuse(&cause.to_string().trim_end()))?;

    let cli = Cli::command();
    let name = table.remove("command").and_then(|name| COMMANDS.into_iter().find(|known| name.as_str() == Some(known)));
    let (Some(command), Some(run)) = (name.and_then(|name| cli.find_subcommand(name)), cli.find_subcommand("run"))
    else {
        return Err(refuse(&r#"it needs command = "group", "split" or "sort""#));
    };
    let is_given = |arg: &&Arg| {
        key_of(arg) != "job_file" && flags.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine)
    };
    let given: Vec<_> = run.get_arguments().filter(is_given).collect();
    let excludes = |one: &Arg, other: &Arg| run.get_arg_conflicts_with(one).contains(&other);
    let folder = path.parent().unwrap_or(Path::new(""));

    let mut line = CommandLine::default();
    for (key, value) in &table {
        let Some(arg) = command.get_arguments().find(|arg| key_of(arg) == key.replace('_', "-")) else {
            let guess =
                closest(key, command.get_arguments().map(key_of)).map(|near| format!("; did you mean `{near}`?"));
            return Err(refuse(&format_args!(
                "{} has no option `{key}`{}",
                command.get_name(),
                guess.unwrap_or_default()
            )));
        };
        let in_run = run.get_arguments().find(|other| *other == arg).unwrap_or(arg);
        if !given.iter().any(|flag| *flag == arg || excludes(flag, in_run) || excludes(in_run, flag)) {
            line.add(arg, values(arg, value, folder).map_err(|problem| refuse(&format_args!("`{key}` {problem}")))?);
        }
    }
    for flag in given {
        line.add(flag, flags.get_raw(flag.get_id().as_str()).into_iter().flatten().map(OsString::from).collect());
    }
    let words = ["partwise", command.get_name()]
        .map(OsString::from)
        .into_iter()
        .chain(line.options)
        .chain(["--".into()])
        .chain(line.inputs);
    let mut command = Cli::try_parse_from(words).map(|cli| cli.command).map_err(|error| {
        let error = error.to_string();
        refuse(&error.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
    })?;
    if let Some(common) = command.common_mut() {
        (common.folder, common.job_file) = (folder.into(), Some(path.clone()));
    }
    Ok(command)
}

fn key_of(arg: &Arg) -> &str {
    arg.get_long().unwrap_or(arg.get_id().as_str())
}

#[derive(Default)]
struct CommandLine {
    options: Vec<OsString>,
    inputs: Vec<OsString>,
}

impl CommandLine {
    /// A switch is set if it has any value.
    fn add(&mut self, arg: &Arg, values: Vec<OsString>) {
        let Some(long) = arg.get_long() else { return self.inputs.extend(values) };
        for value in values {
            let option = self.options.push_mut(format!("--{long}").into());
            if arg.get_action().takes_values() {
                option.extend(["=".into(), value]);
            }
        }
    }
}

fn values(arg: &Arg, value: &Value, folder: &Path) -> std::result::Result<Vec<OsString>, &'static str> {
    let one = |value: &Value| match value {
        Value::String(text) if PATHS.contains(&key_of(arg)) && text != "-" && !text.contains("://") => {
            Ok(folder.join(text).into())
        }
        Value::String(text) => Ok(text.into()),
        Value::Integer(number) => Ok(number.to_string().into()),
        _ => Err("takes text in quotes, or a whole number"),
    };
    match (arg.get_action(), value) {
        (ArgAction::SetTrue, Value::Boolean(is_set)) => Ok(Vec::from_iter(is_set.then(OsString::new))),
        (ArgAction::SetTrue, _) => Err("takes true or false"),
        (ArgAction::Append, Value::Array(all)) => all.iter().map(one).collect(),
        (_, value) => Ok(vec![one(value)?]),
    }
}
