//! Turns the user's addresses into a list of sources: files, folders, globs, pipes and stdin.

use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::GlobBuilder;
use partwise_base::{Error, Result};
use partwise_store::{Entry, Location};

#[derive(Clone, Debug)]
pub struct Source {
    /// What messages call it. Its extension tells its format and compression.
    pub name: String,
    pub origin: Origin,
    /// Its place among the job's files, from 0. The splits of a file share it.
    pub number: usize,
    /// Read only the rows that belong to these bytes. Ranges laid end to end share out a file's rows exactly.
    pub split: Option<Range<u64>>,
}

#[derive(Clone, Debug)]
pub enum Origin {
    File {
        location: Location,
        len: u64,
    },
    /// A file with no name, which this process made.
    Temporary {
        file: Arc<std::fs::File>,
        len: u64,
    },
    Pipe(PathBuf),
    Stdin,
    /// A pipe whose start has been read already.
    Peeked {
        head: Arc<[u8]>,
        rest: Arc<std::fs::File>,
    },
    Memory(Arc<[u8]>),
}

impl Source {
    /// A split's positions start at its offset, which must not reach into the next file's.
    pub const LARGEST_TO_SPLIT: u64 = (1 << super::LINE_BITS) - 1;

    pub fn new(name: impl ToString, origin: Origin) -> Self {
        Self { name: name.to_string(), origin, number: 0, split: None }
    }

    pub fn location(&self) -> Option<&Location> {
        match &self.origin {
            Origin::File { location, .. } => Some(location),
            _ => None,
        }
    }

    /// Its stored bytes, where that is known.
    pub fn size(&self) -> Option<u64> {
        match (&self.split, &self.origin) {
            (Some(split), _) => Some(split.end - split.start),
            (None, Origin::File { len, .. } | Origin::Temporary { len, .. }) => Some(*len),
            _ => None,
        }
    }
}

/// The sources that `addresses` stand for, in order. No address at all means stdin.
pub fn list(addresses: &[PathBuf]) -> Result<Vec<Source>> {
    list_with(addresses, &|_| Ok(true))
}

/// The same, where `enters` says of each folder inside a named or matched folder whether to read it.
pub fn list_with(addresses: &[PathBuf], enters: &dyn Fn(&Location) -> Result<bool>) -> Result<Vec<Source>> {
    let is_stdin = |address: &&PathBuf| address.as_os_str() == "-";
    if addresses.iter().filter(is_stdin).count() > 1 {
        return Err(Error::usage("stdin (`-`) can be read only once"));
    }
    let mut sources = Vec::new();
    let stdin = [PathBuf::from("-")];
    for address in if addresses.is_empty() { &stdin } else { addresses } {
        if is_stdin(&address) {
            sources.push(Source::new("stdin", Origin::Stdin));
            continue;
        }
        let location = Location::parse(address)?;
        let matches = match location.stat()? {
            Some(entry) => vec![(location, entry)],
            None => expand(&location)?,
        };
        let first = sources.len();
        for (location, entry) in matches {
            gather(location, entry, enters, &mut sources)?;
        }
        sources[first..].sort_by(|a, b| a.name.cmp(&b.name));
    }
    if sources.len() >= super::MAX_SOURCES {
        return Err(Error::failed(format_args!("a job can read fewer than {} files", super::MAX_SOURCES)));
    }
    (0..).zip(&mut sources).for_each(|(number, source)| source.number = number);
    Ok(sources)
}

/// Whether folders and globs pass over this name.
pub fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes().first(), Some(b'.' | b'_'))
}

fn visible(folder: &Location) -> Result<impl Iterator<Item = (Location, Entry)> + use<>> {
    let (names, folder) = (folder.list()?, folder.clone());
    Ok(names.into_iter().filter(|(name, _)| !is_hidden(name)).map(move |(name, entry)| (folder.join(name), entry)))
}

fn gather(
    location: Location,
    entry: Entry,
    enters: &dyn Fn(&Location) -> Result<bool>,
    sources: &mut Vec<Source>,
) -> Result {
    match entry {
        Entry::File { len } => sources.push(Source::new(location.to_string(), Origin::File { location, len })),
        Entry::Other => sources.push(Source::new(location.to_string(), Origin::Pipe(location.path))),
        Entry::Folder => {
            for (inner, entry) in visible(&location)? {
                if entry != Entry::Folder || enters(&inner)? {
                    gather(inner, entry, enters, sources)?;
                }
            }
        }
    }
    Ok(())
}

/// Matches a glob one level at a time, so that only the folders it can reach are listed.
fn expand(pattern: &Location) -> Result<Vec<(Location, Entry)>> {
    let mut matches = vec![(pattern.with_path(""), Entry::Folder)];
    let mut is_glob = false;
    for level in &pattern.path {
        let text = level.to_string_lossy();
        let folders = std::mem::take(&mut matches).into_iter().filter(|(_, entry)| *entry == Entry::Folder);
        for (folder, _) in folders {
            if text == "**" {
                descend(folder, &mut matches)?;
            } else if let Some(entry) = folder.join(level).stat()? {
                matches.push((folder.join(level), entry));
            } else {
                let glob =
                    GlobBuilder::new(&text).empty_alternates(true).build().map_err(Error::usage)?.compile_matcher();
                let fits = |path: &Path| path.file_name().is_some_and(|name| glob.is_match(name));
                matches.extend(visible(&folder)?.filter(|(inner, _)| fits(&inner.path)));
            }
        }
        is_glob |= text.contains(['*', '?', '[', '{']);
    }
    if matches.is_empty() {
        let problem = if is_glob { "no file matches it" } else { "there is no such file or folder" };
        return Err(Error::failed(format_args!("cannot read {pattern}: {problem}")));
    }
    // A matched folder is read whole, so what `**` also matched inside it must not be read again.
    matches.sort_by(|a, b| a.0.path.cmp(&b.0.path));
    matches.dedup_by(|inner, outer| inner.0.path.starts_with(&outer.0.path));
    Ok(matches)
}

fn descend(folder: Location, folders: &mut Vec<(Location, Entry)>) -> Result {
    let inner = visible(&folder)?;
    folders.push((folder, Entry::Folder));
    inner.filter(|(_, entry)| *entry == Entry::Folder).try_for_each(|(inner, _)| descend(inner, folders))
}
