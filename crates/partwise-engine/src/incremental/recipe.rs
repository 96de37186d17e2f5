//! What a front end says of a job, so that an incremental output is only ever continued by the job that began it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use partwise_base::{Error, Result, Watch};
use partwise_format::input::{self, Source};

use super::digest::{Digest, Hasher};
use super::ledger::{TableFile, cannot_continue};
use super::stamps;
use crate::Job;

/// The job counts its first input. Its other inputs are tables.
#[derive(Clone, Debug, Default)]
pub struct Recipe {
    /// All that decides the bytes of the parts, in words, by option.
    pub options: BTreeMap<String, String>,
    /// The names of the columns that the job computes, which `*` takes from the input.
    pub columns: Option<String>,
    /// Whether the parts lie in Hive's folders.
    pub is_partitioned: bool,
    /// The addresses of its lookup tables.
    pub lookups: Vec<PathBuf>,
}

impl Recipe {
    /// For a job that has none.
    pub fn refusal() -> Result<Self> {
        Err(Error::usage("--incremental works only for the commands group, map and split"))
    }
}

/// Refuses a job whose options, or what else is compared, are not the stored ones.
pub fn check_same<'a>(
    output: impl std::fmt::Display,
    pairs: impl Iterator<Item = (&'a str, [Option<&'a String>; 2])>,
) -> Result {
    let mut lines = Vec::new();
    for (what, values) in pairs.filter(|(_, [then, now])| then != now) {
        let [then, now] = values.map(|value| value.map_or("not given".into(), |words| format!("'{words}'")));
        lines.push(format!("  {what}: was {then}, is now {now}"));
    }
    if lines.is_empty() {
        return Ok(());
    }
    let mut error = cannot_continue(format_args!("cannot continue {output}: its rows were counted in another way"));
    error.excerpt = Some(lines.join("\n"));
    Err(error)
}

pub fn check_options(
    output: impl std::fmt::Display,
    then: &BTreeMap<String, String>,
    now: &BTreeMap<String, String>,
) -> Result {
    let names = BTreeSet::from_iter(then.keys().chain(now.keys()));
    check_same(output, names.into_iter().map(|name| (name.as_str(), [then.get(name), now.get(name)])))
}

pub fn refuse_pipes(sources: &[Source]) -> Result {
    match sources.iter().find(|source| source.stored_in().is_none()) {
        Some(pipe) => Err(Error::failed("--incremental needs files, since the next run cannot tell what a pipe held")
            .in_file(&pipe.name)),
        None => Ok(()),
    }
}

/// The files of the job's tables. It refuses any that differ from those that it had `then`.
pub fn tables(job: &Job, recipe: &Recipe, then: Option<&[TableFile]>, watch: &Watch) -> Result<Vec<TableFile>> {
    let mut sources = Vec::new();
    for table in &job.inputs[1..] {
        sources.extend(table.files.sources()?);
    }
    for address in &recipe.lookups {
        sources.extend(input::list(std::slice::from_ref(address))?);
    }
    refuse_pipes(&sources)?;
    let files: Vec<_> = sources.iter().filter_map(Source::stored_in).cloned().collect();
    let quiet = Watch::new(watch.interrupt.clone()).into();
    let changed = |name: &str| cannot_continue("the table has changed since rows were counted with it").in_file(name);

    let mut tables = Vec::new();
    for (source, stamp) in sources.iter().zip(stamps::stamps(&files)?) {
        let (stamp, old) = (stamp.as_ref().and_then(stamps::of_input), then.and_then(|then| then.get(tables.len())));
        let digest = match old {
            Some(old) if old.name == source.name && stamps::is_same(&old.stamp, &stamp) => old.digest,
            _ => {
                let mut hasher = Hasher::new();
                hasher.update(&serde_json::to_vec(&source.folders).map_err(Error::failed)?);
                source.each_chunk(&mut source.stored(&quiet)?, watch, |chunk| {
                    hasher.update(chunk);
                    Ok(())
                })?;
                Digest::so_far(&hasher)
            }
        };
        if then.is_some() && old.is_none_or(|old| old.digest != digest) {
            return Err(changed(&source.name));
        }
        tables.push(TableFile { name: source.name.clone(), stamp, digest });
    }
    match then.and_then(|then| then.get(tables.len())) {
        Some(lost) => Err(changed(&lost.name)),
        None => Ok(tables),
    }
}
