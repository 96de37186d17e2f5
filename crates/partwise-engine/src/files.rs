//! The files of one input. They are listed once, when they are first needed, so a cluster's task never lists them.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use partwise_base::{Error, Note, Result, Watch, lock};
use partwise_format::input::{self, Layout, Origin, ReadOptions, Source};

use crate::Settings;

pub struct Files {
    addresses: Vec<PathBuf>,
    sources: Mutex<Option<Vec<Source>>>,
    /// It keeps the warnings of the listing, which may come before there is a job to show them.
    listing: Watch,
}

/// How much of a pipe is kept to learn its layout from: more than a block of any codec.
const HEAD_BYTES: u64 = 1 << 20;

impl Files {
    /// Files, folders and globs. No address at all means stdin.
    pub fn new(addresses: Vec<PathBuf>) -> Self {
        Self { addresses, sources: Mutex::default(), listing: Watch::default() }
    }

    /// Sources that are already known.
    pub fn of(sources: Vec<Source>) -> Self {
        Self { addresses: Vec::new(), sources: Mutex::new(Some(sources)), listing: Watch::default() }
    }

    pub fn sources(&self) -> Result<Vec<Source>> {
        self.change(|sources| Ok(sources.to_vec()))
    }

    /// The sources as they are now, whenever they were first listed.
    pub(crate) fn list_again(&self, watch: &Watch) -> Result<Vec<Source>> {
        match &*lock(&self.sources) {
            Some(sources) if self.addresses.is_empty() => Ok(sources.clone()),
            _ => input::list_inputs(&self.addresses, watch),
        }
    }

    pub(crate) fn warnings(&self) -> Vec<Note> {
        self.listing.notes()
    }

    /// Lets `change` point sources at copies of themselves, for every later reader.
    pub fn change<T>(&self, change: impl FnOnce(&mut [Source]) -> Result<T>) -> Result<T> {
        let mut sources = lock(&self.sources);
        match &mut *sources {
            Some(sources) => change(sources),
            none => change(none.insert(input::list_inputs(&self.addresses, &self.listing)?)),
        }
    }

    /// The layout of the first source that has rows or a header, for a job that is still being built.
    /// What this reads of a pipe is kept, and read again by the job.
    pub fn layout(&self, options: &ReadOptions) -> Result<Option<Layout>> {
        let settings = Settings::new(1, 1 << 30);
        self.change(|sources| {
            for source in sources {
                let start = keep_start(source, options, &settings)?;
                if let Some((_, layout)) = settings.reader(vec![start], options, true)?.first() {
                    return Ok(Some(layout.clone()));
                }
            }
            Ok(None)
        })
    }

    /// Copies each pipe to a temporary file, so that it can be read more than once.
    pub(crate) fn spool_pipes(&self, settings: &Settings) -> Result {
        self.change(|sources| {
            for source in sources.iter_mut().filter(|source| source.is_pipe()) {
                spool(source, settings)?;
            }
            Ok(())
        })
    }
}

/// A source that starts as this one does, and that can be read without using this one up.
fn keep_start(source: &mut Source, options: &ReadOptions, settings: &Settings) -> Result<Source> {
    // Parquet and xlsx keep their layout at their end.
    if source.is_pipe() && source.format(options).is_some_and(|format| format.is_binary()) {
        spool(source, settings)?;
    }
    let pipe = match &source.origin {
        Origin::Peeked { head, .. } => return Ok(Source { origin: Origin::Memory(head.clone()), ..source.clone() }),
        _ if source.is_pipe() => source.open_pipe(&settings.watch),
        _ => return Ok(source.clone()),
    };
    let cannot_read = |cause| Error::io("read", &source.name, cause);
    let (pipe, mut head) = (pipe.map_err(cannot_read)?, Vec::new());
    let has_ended = loop {
        let read = (&pipe).take(HEAD_BYTES).read_to_end(&mut head).map_err(cannot_read)?;
        let has_line = memchr::memchr2(b'\n', b'\r', &head[head.len() - read..]).is_some();
        let has_ended = (read as u64) < HEAD_BYTES;
        if has_ended || has_line || head.len() > options.max_row_bytes {
            break has_ended;
        }
    };
    let head: Arc<[u8]> = head.into();
    let start = Origin::Memory(head.clone());
    source.origin = if has_ended { start.clone() } else { Origin::Peeked { head, rest: pipe.into() } };
    Ok(Source { origin: start, ..source.clone() })
}

fn spool(source: &mut Source, settings: &Settings) -> Result {
    let mut file = temporary_file(&settings.temp_dir)?;
    let len = io::copy(&mut source.stored(&settings.watch)?, &mut file)
        .map_err(|cause| Error::io("keep a temporary copy of", &source.name, cause))?;
    source.origin = Origin::Temporary { file: file.into(), len };
    Ok(())
}

/// A file with no name, so that nothing is left of it however the process ends.
pub fn temporary_file(folder: &Path) -> Result<File> {
    tempfile::tempfile_in(folder).map_err(|cause| crate::spill::cannot("write", folder, cause))
}
