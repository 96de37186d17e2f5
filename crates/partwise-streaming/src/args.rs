//! Hadoop's command line, whose single-dash words no usual parser reads, and partwise's own options among them.

use std::ffi::OsString;

use clap::{Args as _, FromArgMatches};
use partwise_base::{Error, Result, closest};
use partwise_launch::{RunArgs, parse_size};

use crate::properties::JobConf;

#[derive(Default)]
pub struct StreamArgs {
    pub inputs: Vec<String>,
    pub output: Option<String>,
    pub mapper: Option<String>,
    pub partitioner: Option<String>,
    pub combiner: Option<String>,
    pub reducer: Option<String>,
    pub input_format: Option<String>,
    pub output_format: Option<String>,
    pub is_lazy: bool,
    /// Each `PATH` or `PATH#ALIAS`.
    pub files: Vec<String>,
    pub archives: Vec<String>,
    /// Each `NAME=VALUE`.
    pub variables: Vec<String>,
    pub properties: JobConf,
    /// The flags that mean something only to a JVM or a cluster.
    pub passed_over: Vec<String>,
    pub run: RunArgs,
    pub max_row_bytes: Option<usize>,
}

const GENERIC: &str = "D conf files archives libjars fs jt tokenCacheFile";
const STREAMING: &str = "input output mapper partitioner combiner reducer numReduceTasks inputformat outputformat \
    cmdenv lazyOutput file cacheFile cacheArchive jobconf dfs additionalconfspec mapdebug reducedebug verbose debug \
    io inputreader background help info h";
const OWN: &str = "overwrite no-sync quiet threads memory temp-dir max-parts report max-row-bytes";

impl StreamArgs {
    /// `None` asks for the help.
    pub fn parse(words: impl IntoIterator<Item = OsString>) -> Result<Option<Self>> {
        let text = |word: OsString| word.into_string().map_err(|word| usage(format!("{word:?} is not UTF-8")));
        let mut words = words.into_iter().map(text).collect::<Result<Vec<_>>>()?.into_iter().peekable();
        let (mut args, mut own, mut configurations) = (Self::default(), Vec::new(), Vec::new());
        let (mut reduces, mut is_past_generic) = (None, false);
        while let Some(word) = words.next() {
            let (flag, mut attached) = flag_of(&word)?;
            if is_among(GENERIC, flag) && is_past_generic {
                return Err(usage(format!("-{flag} is a generic option, so it must come before -input and the rest")));
            }
            is_past_generic |= is_among(STREAMING, flag);
            let mut value = || {
                let next = attached.take().map(String::from).or_else(|| words.next());
                next.ok_or_else(|| usage(format!("{word} needs a value")))
            };
            // Of two such flags, Hadoop takes the first.
            let mut once = |slot: &mut Option<String>| value().map(|value| _ = slot.get_or_insert(value));
            match flag {
                "help" | "info" | "h" => return Ok(None),
                "output" => once(&mut args.output)?,
                "mapper" => once(&mut args.mapper)?,
                "partitioner" => once(&mut args.partitioner)?,
                "combiner" => once(&mut args.combiner)?,
                "reducer" => once(&mut args.reducer)?,
                "inputformat" => once(&mut args.input_format)?,
                "outputformat" => once(&mut args.output_format)?,
                "numReduceTasks" => once(&mut reduces)?,
                "lazyOutput" => args.is_lazy = true,
                "D" | "jobconf" => args.properties.assign(&word, &value()?)?,
                "fs" | "dfs" => args.properties.set("fs.defaultFS", &value()?),
                "conf" | "additionalconfspec" => configurations.push(value()?),
                "files" | "cacheFile" => args.files.extend(value()?.split(',').map(String::from)),
                "archives" | "cacheArchive" => args.archives.extend(value()?.split(',').map(String::from)),
                "cmdenv" => args.variables.push(value()?),
                "input" | "file" => {
                    let list = if flag == "input" { &mut args.inputs } else { &mut args.files };
                    list.push(value()?);
                    list.extend(std::iter::from_fn(|| words.next_if(|word| !word.starts_with('-'))));
                }
                "libjars" | "jt" | "tokenCacheFile" | "mapdebug" | "reducedebug" => {
                    args.passed_over.push(format!("-{flag} {}", value()?));
                }
                "verbose" | "debug" => args.passed_over.push(format!("-{flag}")),
                "io" | "inputreader" => {
                    let value = value()?;
                    if (flag, &value[..]) != ("io", "text") {
                        return Err(Error::usage(format_args!(
                            "-{flag} {value} is not supported: rows are lines of text"
                        )));
                    }
                }
                "background" => return Err(Error::usage("-background is not supported; use the shell's `&`")),
                "max-row-bytes" => {
                    let size = parse_size(&value()?).map_err(|problem| usage(format!("{word}: {problem}")))?;
                    // The engine keeps a pair's lengths in 32 bits, and a pair may hold its key several times.
                    args.max_row_bytes = Some(size.min(512 << 20));
                }
                "overwrite" | "no-sync" | "quiet" => own.push(format!("--{flag}")),
                _ => own.push(format!("--{flag}={}", value()?)),
            }
            if attached.is_some() {
                return Err(usage(format!("{word}: that option takes no value")));
            }
        }
        configurations.iter().rev().try_for_each(|path| args.properties.add_file(path))?;
        reduces.inspect(|count| args.properties.set("mapreduce.job.reduces", count));
        args.run = own_options(own)?;
        if args.inputs.is_empty() || args.output.as_deref().is_none_or(str::is_empty) {
            return Err(usage("-input and -output are required".into()));
        }
        Ok(Some(args))
    }
}

/// A known flag without its dashes, and the value that is attached to it.
fn flag_of(word: &str) -> Result<(&str, Option<&str>)> {
    if let Some(property) = word.strip_prefix("-D").filter(|property| !property.is_empty()) {
        return Ok(("D", Some(property)));
    }
    let Some(bare) = word.strip_prefix("--").or(word.strip_prefix('-')) else {
        return Err(usage(format!("'{word}' belongs to no option; a command with arguments needs quotes around it")));
    };
    let (flag, attached) = bare.split_once('=').map_or((bare, None), |(flag, value)| (flag, Some(value)));
    let known = [GENERIC, STREAMING, OWN];
    if known.iter().any(|flags| is_among(flags, flag)) {
        return Ok((flag, attached));
    }
    let slip = closest(flag, known.iter().flat_map(|flags| flags.split(' ')));
    let hint = slip.map(|slip| format!("; did you mean {}{slip}?", if is_among(OWN, slip) { "--" } else { "-" }));
    Err(usage(format!("streaming has no option {word}{}", hint.unwrap_or_default())))
}

fn is_among(flags: &str, flag: &str) -> bool {
    flags.split(' ').any(|known| known == flag)
}

fn own_options(words: Vec<String>) -> Result<RunArgs> {
    let command = RunArgs::augment_args(clap::Command::new("streaming").no_binary_name(true).args_override_self(true));
    command.try_get_matches_from(words).and_then(|matches| RunArgs::from_arg_matches(&matches)).map_err(|error| {
        usage(error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").into())
    })
}

fn usage(problem: String) -> Error {
    Error::usage(format_args!("{problem}\n`partwise streaming -help` lists the options"))
}
