//! Job files. Each command in one becomes a command line, so that its options mean and are checked exactly as flags are.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, CommandFactory, FromArgMatches, Parser};
use partwise_base::{Error, Result, closest};
use partwise_query::InputArgs;
use partwise_store::Location;
use toml::{Table, Value};

use crate::{Cli, Request, mistake};

const COMMANDS: [&str; 4] = ["group", "map", "split", "sort"];
const PATHS: [&str; 5] = ["input", "output", "rejects", "report", "temp-dir"];

/// What the job file asks for, with the `flags` of `partwise run` laid over it.
pub fn load(flags: &ArgMatches) -> Result<Request> {
    let path = flags.get_one::<PathBuf>("job_file").cloned().unwrap_or_default();
    let bytes = Location::local(partwise_launch::side_file(&path)).read_all()?;
    let cli = Cli::command();
    let run = cli.find_subcommand("run").expect("it is the command being run");
    let file = JobFile { cli: &cli, run, flags, path: &path, folder: path.parent().unwrap_or(Path::new("")) };
    file.read(bytes).map_err(|error| error.in_file(path.display()))
}

struct JobFile<'a> {
    cli: &'a clap::Command,
    /// It has the options of every command.
    run: &'a clap::Command,
    flags: &'a ArgMatches,
    path: &'a Path,
    folder: &'a Path,
}

/// An option with its values. A switch is set if it has any.
#[derive(Clone)]
struct Setting<'a> {
    arg: &'a Arg,
    values: Vec<OsString>,
}

/// Which steps an option at the top of a file belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// Those that read the job's input, or what came of it.
    Input,
    LastStep,
    WholeJob,
    EveryStep,
    /// None: it must stand in a step.
    OneStep,
}

fn reach(arg: &Arg) -> Reach {
    match (key_of(arg), arg.get_help_heading()) {
        ("let" | "max-each" | "tz", _) => Reach::EveryStep,
        ("input", _) | (_, Some("Input")) => Reach::Input,
        (_, Some("Parts" | "Output")) => Reach::LastStep,
        (_, Some("Replacing output" | "Running" | "Bad rows")) => Reach::WholeJob,
        _ => Reach::OneStep,
    }
}

impl<'a> JobFile<'a> {
    fn read(&self, bytes: Vec<u8>) -> Result<Request> {
        let text = String::from_utf8(bytes).map_err(|_| Error::usage("a job file must be saved as UTF-8"))?;
        let mut top: Table =
            text.parse().map_err(|cause: toml::de::Error| Error::usage(cause.to_string().trim_end()))?;
        let tables = self.tables(top.remove("tables"))?;
        let mut request = match top.remove("step") {
            Some(steps) => self.read_steps(&top, steps, tables)?,
            None => {
                let command = self.command(&mut top)?;
                let (mut settings, parameters) = self.overlay(self.settings(&top, command)?);
                settings.retain(|setting| key_of(setting.arg) != "let");
                let mut request = parse(command, &settings)?;
                let common = request.steps[0].query.common_mut();
                (common.parameters, common.tables) = (parameters, tables);
                request
            }
        };
        for step in &mut request.steps {
            let common = step.query.common_mut();
            (common.folder, common.job_file) = (self.folder.into(), Some(self.path.into()));
        }
        Ok(request)
    }

    fn read_steps(&self, top: &Table, steps: Value, mut tables: Vec<(String, InputArgs)>) -> Result<Request> {
        let steps: Vec<Table> = steps.try_into().map_err(|_| Error::usage("each step starts with a line [[step]]"))?;
        if top.contains_key("command") {
            return Err(Error::usage("a file with steps has a `command` in each, and none at the top"));
        }
        let (mut shared, parameters) = self.overlay(self.settings(top, self.run)?);
        if let Some(setting) = shared.iter().find(|setting| reach(setting.arg) == Reach::OneStep) {
            return Err(Error::usage(format_args!(
                "in a job of steps, `{}` belongs in one of them",
                key_of(setting.arg)
            )));
        }
        shared.retain(|setting| key_of(setting.arg) != "let");
        let inputs = shared.extract_if(.., |setting| key_of(setting.arg) == "input");
        let input: Vec<_> = inputs.flat_map(|setting| setting.values).map(PathBuf::from).collect();
        let is_about_reading = |setting: &&Setting| setting.arg.get_help_heading() == Some("Input");
        tables.push(("@input".into(), parse_reading(shared.iter().filter(is_about_reading))?));

        let (count, mut done, mut earlier) = (steps.len(), Vec::new(), Vec::new());
        for (number, step) in (1..).zip(steps) {
            let within = |error: Error| error.within(format_args!("in step {number}"));
            let described = step.iter().map(|(key, value)| format!("{key} = {}", in_words(value))).collect::<Vec<_>>();
            let mut request = self.read_step(step, &shared, number == count).map_err(within)?;
            let common = request.steps[0].query.common_mut();
            (common.parameters, common.tables) = (parameters.clone(), tables.clone());
            common.earlier_steps.clone_from(&earlier);
            earlier.push(described.join(", "));
            done.append(&mut request.steps);
            if number == count {
                return Ok(Request { steps: done, input: Some(input), ..request });
            }
        }
        Err(Error::usage("there are no steps"))
    }

    fn read_step(&self, mut step: Table, shared: &[Setting<'a>], is_last: bool) -> Result<Request> {
        let command = self.command(&mut step)?;
        let name = take_step_name(&mut step, is_last);
        let name = name.map(Value::try_into).transpose().map_err(|_| Error::usage("`name` takes text in quotes"))?;
        let mut own = self.settings(&step, command)?;
        for setting in &mut own {
            let (key, reach) = (key_of(setting.arg), reach(setting.arg));
            if reach == Reach::WholeJob || reach == Reach::LastStep && !is_last {
                return Err(Error::usage(format_args!(
                    "only the last step writes, so `{key}` belongs at the top of the file"
                )));
            }
            // `@NAME` is no path.
            for value in setting.values.iter_mut().filter(|_| key == "input") {
                if let Ok(named) = Path::new(value).strip_prefix(self.folder)
                    && named.as_os_str().as_encoded_bytes().starts_with(b"@")
                {
                    *value = named.into();
                }
            }
        }
        let is_file = |value: &OsString| !value.as_encoded_bytes().starts_with(b"@");
        let reads_own_files =
            own.iter().any(|setting| key_of(setting.arg) == "input" && setting.values.iter().any(is_file));
        let mut settings = Vec::new();
        for setting in shared {
            match reach(setting.arg) {
                Reach::LastStep | Reach::WholeJob if is_last => {
                    own.retain(|other| !self.overrides(setting.arg, other.arg));
                    settings.push(setting.clone());
                }
                Reach::LastStep | Reach::WholeJob => {}
                Reach::Input if reads_own_files => {}
                _ if own.iter().any(|other| self.overrides(other.arg, setting.arg)) => {}
                _ => settings.push(setting.clone()),
            }
        }
        settings.append(&mut own);
        let mut request = parse(command, &settings)?;
        request.steps[0].name = name;
        Ok(request)
    }

    fn command(&self, table: &mut Table) -> Result<&'a clap::Command> {
        let name = table.remove("command");
        let name = name.as_ref().and_then(Value::as_str).filter(|name| COMMANDS.contains(name));
        let command = name.and_then(|name| self.cli.find_subcommand(name));
        command.ok_or_else(|| Error::usage(r#"it needs command = "group", "map", "split" or "sort""#))
    }

    /// The input options of each `[tables.NAME]`.
    fn tables(&self, tables: Option<Value>) -> Result<Vec<(String, InputArgs)>> {
        let tables = tables.map(Value::try_into::<std::collections::BTreeMap<String, Table>>).transpose();
        let tables = tables.map_err(|_| Error::usage("a table's options start with a line [tables.NAME]"))?;
        let (command, mut all) = (reading_command(), Vec::new());
        for (name, keys) in tables.unwrap_or_default() {
            let reading = self.settings(&keys, &command).and_then(|settings| parse_reading(settings.iter()));
            all.push((name.clone(), reading.map_err(|error| error.within(format_args!("in [tables.{name}]")))?));
        }
        Ok(all)
    }

    fn settings<'c>(&self, table: &Table, command: &'c clap::Command) -> Result<Vec<Setting<'c>>> {
        let mut settings = Vec::new();
        for (key, value) in table {
            let Some(arg) = command.get_arguments().find(|arg| key_of(arg) == key.replace('_', "-")) else {
                let guess = closest(key, command.get_arguments().map(key_of));
                let guess = guess.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
                return Err(Error::usage(format_args!("{} has no option `{key}`{guess}", command.get_name())));
            };
            let values = values(arg, value, self.folder);
            settings.push(Setting {
                arg,
                values: values.map_err(|problem| Error::usage(format_args!("`{key}` {problem}")))?,
            });
        }
        Ok(settings)
    }

    /// Lays the flags over the file's settings. Also returns every `let`, since a flag replaces only one of its name.
    fn overlay(&self, mut settings: Vec<Setting<'a>>) -> (Vec<Setting<'a>>, Vec<String>) {
        for flag in self.run.get_arguments().filter(|arg| key_of(arg) != "job_file") {
            let id = flag.get_id().as_str();
            if self.flags.value_source(id) == Some(ValueSource::CommandLine) {
                settings.retain(|setting| key_of(flag) == "let" || !self.overrides(flag, setting.arg));
                let values = self.flags.get_raw(id).into_iter().flatten().map(OsString::from).collect();
                settings.push(Setting { arg: flag, values });
            }
        }
        let lets = settings.iter().filter(|setting| key_of(setting.arg) == "let").flat_map(|setting| &setting.values);
        let lets = lets.map(|text| text.to_string_lossy().into()).collect();
        (settings, lets)
    }

    /// Whether the two are one option, or cannot go together.
    fn overrides(&self, one: &Arg, other: &Arg) -> bool {
        let excludes = |one: &Arg, other: &Arg| {
            let one = self.run.get_arguments().find(|arg| *arg == one);
            one.is_some_and(|one| self.run.get_arg_conflicts_with(one).contains(&other))
        };
        one == other || excludes(one, other) || excludes(other, one)
    }
}

/// In the last step, a `name` that holds `{part}` is the option of that name.
fn take_step_name(step: &mut Table, is_last: bool) -> Option<Value> {
    let names_parts = step.get("name").and_then(Value::as_str).is_some_and(|name| name.contains("{part}"));
    if is_last && names_parts { None } else { step.remove("name") }
}

fn in_words(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Integer(number) => number.to_string(),
        Value::Array(all) => all.iter().map(in_words).collect::<Vec<_>>().join(", "),
        _ => value.as_bool().unwrap_or_default().to_string(),
    }
}

fn key_of(arg: &Arg) -> &str {
    arg.get_long().unwrap_or(arg.get_id().as_str())
}

fn values(arg: &Arg, value: &Value, folder: &Path) -> std::result::Result<Vec<OsString>, &'static str> {
    let one = |value: &Value| match value {
        Value::String(text) if PATHS.contains(&key_of(arg)) && text != "-" && !text.contains(":/") => {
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

/// The words after a command's name.
fn words<'s>(settings: impl Iterator<Item = &'s Setting<'s>>) -> Vec<OsString> {
    let (mut options, mut inputs) = (Vec::<OsString>::new(), vec!["--".into()]);
    for Setting { arg, values } in settings {
        for value in values.iter().cloned() {
            let Some(long) = arg.get_long() else {
                inputs.push(value);
                continue;
            };
            let option = options.push_mut(format!("--{long}").into());
            if arg.get_action().takes_values() {
                option.extend(["=".into(), value]);
            }
        }
    }
    [options, inputs].concat()
}

fn parse(command: &clap::Command, settings: &[Setting]) -> Result<Request> {
    let line = ["partwise".into(), command.get_name().into()].into_iter().chain(words(settings.iter()));
    Ok(Cli::try_parse_from(line).map_err(mistake)?.command.into_request().expect("only jobs are in `COMMANDS`"))
}

fn reading_command() -> clap::Command {
    InputArgs::augment_args(clap::Command::new("a table").no_binary_name(true))
}

fn parse_reading<'s>(settings: impl Iterator<Item = &'s Setting<'s>>) -> Result<InputArgs> {
    let matches = reading_command().try_get_matches_from(words(settings)).map_err(mistake)?;
    InputArgs::from_arg_matches(&matches).map_err(mistake)
}
