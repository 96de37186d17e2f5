//! Turns the user's addresses into a list of sources: files, folders, globs, archives, pipes and stdin.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

use globset::GlobBuilder;
use partwise_base::{Error, Remedy, Result, Watch};
use partwise_platform::disk::is_litter;
use partwise_platform::path::GLOBS_IGNORE_CASE;
use partwise_store::output::{MANIFEST, PENDING_INSIDE, SUCCESS, hive};
use partwise_store::{Entry, Location};

use super::{Origin, Source, archive};

const WILDCARDS: [char; 5] = ['*', '?', '[', '{', '\\'];

/// The sources that `addresses` stand for, in order. No address at all means stdin.
pub fn list(addresses: &[PathBuf]) -> Result<Vec<Source>> {
    list_inputs(addresses, &Watch::default())
}

/// The same, with a warning where it seems that rows will be counted twice.
pub fn list_inputs(addresses: &[PathBuf], watch: &Watch) -> Result<Vec<Source>> {
    Lister { enters: &|_| Ok(true), opens_archives: true, watch, sources: Vec::new(), outputs: Vec::new() }
        .list(addresses)
}

/// By Hadoop's rules: an archive is a file like any other, and `enters` says of each folder inside a named or matched
/// folder whether to read it.
pub fn list_with(addresses: &[PathBuf], enters: &dyn Fn(&Location) -> Result<bool>) -> Result<Vec<Source>> {
    let watch = &Watch::default();
    Lister { enters, opens_archives: false, watch, sources: Vec::new(), outputs: Vec::new() }.list(addresses)
}

/// Whether folders and globs pass over this name.
pub fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes().first(), Some(b'.' | b'_'))
}

fn is_visible(folder: &Location, name: &OsStr) -> bool {
    !(is_hidden(name) || folder.is_local() && is_litter(&folder.path.join(name)))
}

/// The levels of a path before the first that has a wildcard.
fn before_wildcards(path: &Path) -> impl Iterator<Item = Component<'_>> {
    let is_wild = |level: &_| matches!(level, Component::Normal(name) if name.to_string_lossy().contains(WILDCARDS));
    path.components().take_while(move |level| !is_wild(level))
}

struct Lister<'a> {
    enters: &'a dyn Fn(&Location) -> Result<bool>,
    opens_archives: bool,
    watch: &'a Watch,
    sources: Vec<Source>,
    /// The folders under the present address that a job wrote, each with how many sources it holds.
    outputs: Vec<(Location, usize)>,
}

impl Lister<'_> {
    fn list(mut self, addresses: &[PathBuf]) -> Result<Vec<Source>> {
        let is_stdin = |address: &&PathBuf| address.as_os_str() == "-";
        if addresses.iter().filter(is_stdin).count() > 1 {
            return Err(Error::usage("stdin (`-`) can be read only once"));
        }
        let stdin = [PathBuf::from("-")];
        for address in if addresses.is_empty() { &stdin } else { addresses } {
            if is_stdin(&address) {
                self.sources.push(Source::new("stdin", Origin::Stdin));
            } else {
                self.add_address(address)?;
            }
        }
        if self.sources.len() >= super::MAX_SOURCES {
            return Err(Error::failed(format_args!("a job can read fewer than {} files", super::MAX_SOURCES)));
        }
        for (number, source) in self.sources.iter_mut().enumerate() {
            source.number = number;
        }
        self.warn_of_repeats()?;
        Ok(self.sources)
    }

    fn add_address(&mut self, address: &Path) -> Result {
        let (location, first) = (Location::parse(address)?, self.sources.len());
        let (entry, mut named_levels) = (location.stat()?, location.path.iter().count());
        match entry {
            Some(Entry::Other) => self.sources.push(Source::new(location.to_string(), Origin::Pipe(location.path))),
            Some(entry) => self.add(location, entry)?,
            None => {
                named_levels = before_wildcards(&location.path).count();
                for (location, entry) in expand(&location)? {
                    self.add(location, entry)?;
                }
            }
        }
        self.sources[first..].sort_by(|a, b| a.name.cmp(&b.name));
        for source in &mut self.sources[first..] {
            let folders = source.stored_in().and_then(|file| file.path.parent()).into_iter().flatten();
            source.folders = folders.skip(named_levels).filter_map(|name| hive::parse_folder(name.to_str()?)).collect();
        }

        // Reading nothing but outputs is how jobs are chained. Beside other files, one is sooner a leftover.
        let outputs = std::mem::take(&mut self.outputs);
        if let Some((output, _)) = outputs.iter().filter(|(_, count)| *count > 0).min_by_key(|(output, _)| &output.path)
            && outputs.iter().map(|(_, count)| count).sum::<usize>() < self.sources.len() - first
        {
            self.watch.warn(format!(
                "{output} is an earlier job's output, and is read as part of {}; to leave it out, move it, or start its \
                 name with `_`",
                address.display()
            ));
        }
        Ok(())
    }

    fn add(&mut self, location: Location, entry: Entry) -> Result {
        match entry {
            Entry::File { len } => {
                let is_archive = self.opens_archives && archive::is_archive(&location.path) && len > 0;
                match if is_archive { archive::members(&location)? } else { None } {
                    Some(members) => self.sources.extend(members),
                    None => self.sources.push(Source::new(location.to_string(), Origin::File { location, len })),
                }
            }
            Entry::Other => self.sources.push(Source::new(location.to_string(), Origin::FoundPipe(location.path))),
            Entry::Folder => {
                let (names, first) = (location.list()?, self.sources.len());
                check_whole(&location)?;
                for (name, entry) in names.iter().filter(|(name, _)| is_visible(&location, name)) {
                    let inner = location.join(name);
                    if *entry != Entry::Folder || (self.enters)(&inner)? {
                        self.add(inner, *entry)?;
                    }
                }
                if names.iter().any(|(name, _)| name == MANIFEST) {
                    self.outputs.push((location, self.sources.len() - first));
                }
            }
        }
        Ok(())
    }

    /// By two addresses, or through a link.
    fn warn_of_repeats(&self) -> Result {
        let (mut seen, mut repeats) = (HashSet::new(), Vec::new());
        for source in self.sources.iter().filter(|_| self.sources.len() > 1) {
            let Some(file) = source.stored_in() else { continue };
            let member = source.name.strip_prefix(&file.to_string()).unwrap_or_default();
            if !seen.insert((file.resolved()?.to_string(), member)) {
                repeats.push(&source.name);
            }
        }
        if let Some((name, others)) = repeats.split_first() {
            let others =
                if others.is_empty() { String::new() } else { format!(", and so are those of {} more", others.len()) };
            self.watch.warn(format!("{name} is in the input more than once, so its rows are counted again{others}"));
        }
        Ok(())
    }
}

/// Matches a glob one level at a time. Only the folders that it can reach are listed, and in each only the names that
/// start as it does.
fn expand(pattern: &Location) -> Result<Vec<(Location, Entry)>> {
    let fixed: PathBuf = before_wildcards(&pattern.path).collect();
    let levels: Vec<_> = pattern.path.iter().skip(fixed.iter().count()).collect();
    let mut matches = vec![(pattern.with_path(&fixed), Entry::Folder)];
    if levels.is_empty() {
        matches.clear();
    }
    for level in &levels {
        let text = level.to_string_lossy();
        let folders = std::mem::take(&mut matches).into_iter().filter(|(_, entry)| *entry == Entry::Folder);
        for (folder, _) in folders {
            if text == "**" {
                descend(folder, &mut matches)?;
            } else if let Some(entry) = folder.join(level).stat()? {
                matches.push((folder.join(level), entry));
            } else if let Some(wildcard) = text.find(WILDCARDS) {
                let ignores_case = GLOBS_IGNORE_CASE && folder.is_local();
                let glob = GlobBuilder::new(&text).empty_alternates(true).case_insensitive(ignores_case).build();
                let glob = glob.map_err(Error::usage)?.compile_matcher();
                let names = visible(&folder, if ignores_case { "" } else { &text[..wildcard] })?.into_iter();
                let names = names.filter(|(name, _)| glob.is_match(name));
                matches.extend(names.map(|(name, entry)| (folder.join(name), entry)));
            }
        }
    }
    if matches.is_empty() {
        let problem = if levels.is_empty() { "there is no such file or folder" } else { "no file matches it" };
        return Err(Error::failed(format_args!("cannot read {pattern}: {problem}")));
    }
    // A matched folder is read whole, so what `**` also matched inside it must not be read again.
    matches.sort_by(|a, b| a.0.path.cmp(&b.0.path));
    matches.dedup_by(|inner, outer| inner.0.path.starts_with(&outer.0.path));
    Ok(matches)
}

fn descend(folder: Location, folders: &mut Vec<(Location, Entry)>) -> Result {
    folders.push((folder.clone(), Entry::Folder));
    for (name, entry) in visible(&folder, "")? {
        if entry == Entry::Folder {
            descend(folder.join(name), folders)?;
        }
    }
    Ok(())
}

/// The names that begin with `start`, in what may not be a folder at all.
fn visible(folder: &Location, start: &str) -> Result<Vec<(OsString, Entry)>> {
    check_whole(folder)?;
    match folder.list_starting(start) {
        Ok(names) => Ok(names.into_iter().filter(|(name, _)| is_visible(folder, name)).collect()),
        Err(_) if matches!(folder.stat(), Ok(None | Some(Entry::File { .. }))) => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

/// Refuses a folder whose parts are being replaced one by one, as they are in a mount point.
fn check_whole(folder: &Location) -> Result {
    let has = |name| matches!(folder.join(name).stat(), Ok(Some(_)));
    if folder.is_local() && has(PENDING_INSIDE) && !has(SUCCESS) {
        let error = Error::failed(format_args!("cannot read {folder}: a commit to it is under way, or was cut short"));
        return Err(error.advising(Remedy::other("if it was cut short, run the job that writes it again")));
    }
    Ok(())
}
