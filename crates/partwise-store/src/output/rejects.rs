//! Where a job's bad rows go. They take the place of nothing but an earlier run's bad rows.

use std::io::{self, Read, Write};
use std::path::Path;

use partwise_base::counters::Counters;
use partwise_base::{Error, Remedy, Result, Watch};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Commit, JobEntry, NewOutput, Part, REJECTS, Replace, SUCCESS, Staged, Target};
use crate::{Entry, Location};

pub struct RejectsFile {
    pub location: Location,
    place: RejectsPlace,
}

enum RejectsPlace {
    /// At this path in the output folder, and committed with it.
    Inside(String),
    Apart(Box<NewOutput>),
}

impl RejectsFile {
    /// `output` is `None` if the job's rows go to stdout or to memory.
    pub fn begin(location: Location, output: Option<&Target>, inputs: &[Location], sync: bool) -> Result<Self> {
        let refuse = |problem: &str| {
            Error::failed(format_args!("cannot write the rejects to {location}: {problem}"))
                .advising(Remedy::option("to name another file", "rejects"))
        };
        let own = location.resolved()?;
        let written = match output {
            Some(output) => Some(output.location.resolved()?),
            None => Location::stdout_file(),
        };
        let mut inside = None;
        if let Some(written) = &written {
            inside = own.within(written);
            if written.within(&own).is_some() || inside.is_some() && output.is_none_or(|output| output.names.is_none())
            {
                return Err(refuse("the output goes there"));
            }
        }
        for input in inputs {
            if input.resolved()?.within(&own).is_some() {
                return Err(refuse(&format!("that would destroy the input {input}")));
            }
        }
        let goes_anyway = inside.is_some() && output.is_some_and(|output| output.replace == Replace::Overwrite)
            || inside == Some(Path::new(REJECTS));
        if !goes_anyway && !is_free(&location)? {
            return Err(refuse("it already exists, and does not hold an earlier run's rejects"));
        }

        let place = match inside {
            Some(path) => match path.to_str() {
                Some(text) if text.starts_with('_') && !path.starts_with(SUCCESS) => RejectsPlace::Inside(text.into()),
                _ => {
                    return Err(Error::usage(
                        "inside the output folder, the file of rejects needs a name that starts with `_`, \
                         or readers would take it for a part",
                    ));
                }
            },
            None => {
                let (location, replace, job) = (location.clone(), Replace::Overwrite, JobEntry::default());
                RejectsPlace::Apart(
                    NewOutput::begin(Target { location, names: None, replace, sync, job, convert: None })?.into(),
                )
            }
        };
        Ok(Self { location, place })
    }

    /// Writes what `fill` gives. A file inside the `output` folder is only staged, and is returned for its commit.
    pub fn write(
        self,
        output: Option<&NewOutput>,
        fill: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>,
        watch: &Watch,
    ) -> Result<Option<(Location, String)>> {
        const STAGED: &str = "rejects";
        match (self.place, output) {
            (RejectsPlace::Inside(path), Some(output)) => {
                let file = output.folder().join(STAGED);
                file.write_with(|out| fill(out))?;
                Ok(Some((file, path)))
            }
            (RejectsPlace::Inside(_), None) => Ok(None),
            (RejectsPlace::Apart(apart), _) => {
                let file = apart.folder().join(STAGED);
                file.write_with(|out| fill(out))?;
                let bytes = file.read()?.range.end;
                let parts = vec![Staged { part: Part::Null, file: STAGED.into(), rows: 0, bytes, kept: Vec::new() }];
                apart.commit(Commit { parts, extras: Vec::new(), counters: &Counters::default() }, watch)?;
                Ok(None)
            }
        }
    }
}

/// Whether `location` holds nothing, an empty file, or a file that starts with a reject.
fn is_free(location: &Location) -> Result<bool> {
    #[derive(Deserialize)]
    #[expect(dead_code, reason = "it only matters that the keys are there")]
    struct RejectKeys {
        file: IgnoredAny,
        line: u64,
        reason: IgnoredAny,
        text: IgnoredAny,
    }
    match location.stat()? {
        None | Some(Entry::File { len: 0 }) => Ok(true),
        Some(Entry::File { .. }) => {
            let (mut file, mut start) = (location.read()?.buffered(), Vec::new());
            file.by_ref().take(8).read_to_end(&mut start).map_err(location.cannot("read"))?;
            let mut json = serde_json::Deserializer::from_reader(start.chain(file));
            Ok(start == br#"{"file":"# && RejectKeys::deserialize(&mut json).is_ok())
        }
        Some(_) => Ok(false),
    }
}
