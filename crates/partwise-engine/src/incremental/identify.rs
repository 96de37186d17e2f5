//! Tells which of the counted files each file of the input is: by its stamp if that is unchanged, and otherwise by its
//! content. A counted file is given to at most one file, so a second file with the same content is a copy.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use partwise_base::{Error, Result, Watch};
use partwise_format::input::{self, ReadOptions, Source, Stream};
use partwise_store::{Location, Stamp};

use super::digest::{Digest, Hasher};
use super::ledger::CountedFile;
use super::stamps;
use crate::each_in_parallel;

/// One of the input's sources.
pub struct InputFile {
    pub source: Source,
    /// Its whole address, which does not depend on the working folder.
    pub name: String,
    pub stamp: Stamp,
    /// The index of the counted file that it is.
    pub counted: Option<usize>,
    /// Whether its stamp says so, and it has not been opened.
    pub is_unchanged: bool,
    /// Each counted content that it starts with, the shortest first.
    pub starts: Vec<FileStart>,
}

pub struct FileStart {
    pub content: Content,
    /// Having been given that content.
    pub hasher: Box<Hasher>,
    pub has_more: bool,
}

/// Its length and its digest.
pub type Content = (u64, Digest);

/// What reads the input's files.
#[derive(Clone, Copy)]
pub struct Examiner<'a> {
    pub options: &'a ReadOptions,
    pub threads: usize,
    pub watch: &'a Arc<Watch>,
}

/// The most bytes that a head has.
pub const HEAD_BYTES: usize = 4096;

pub fn list(sources: Vec<Source>) -> Result<Vec<InputFile>> {
    let stored: Vec<_> = sources.iter().filter_map(Source::stored_in).cloned().collect();
    let (mut files, mut folders) = (Vec::new(), HashMap::<&Path, Location>::new());
    for ((source, file), stamp) in sources.into_iter().zip(&stored).zip(stamps::stamps(&stored)?) {
        let Some(stamp) = stamp else { return Err(changed_meanwhile(&source)) };
        let mut name = source.name.clone();
        if let (true, Some(parent), Some(own)) = (file.is_local(), file.path.parent(), file.path.file_name()) {
            if !folders.contains_key(parent) {
                folders.insert(parent, file.with_path(Path::new(".").join(parent)).resolved()?);
            }
            let member = name.strip_prefix(&file.to_string()).unwrap_or_default();
            name = format!("{}{member}", folders[parent].join(own));
        }
        files.push(InputFile { source, name, stamp, counted: None, is_unchanged: false, starts: Vec::new() });
    }
    Ok(files)
}

pub fn changed_meanwhile(source: &Source) -> Error {
    let error = Error::failed("it was moved or rewritten while the job read it").in_file(&source.name);
    error.advising(partwise_base::Remedy::other("run the job again"))
}

/// Where the output has moved, a counted file that is no longer at its name may have moved with it.
pub fn follow_move(counted: &mut [CountedFile], files: &[InputFile], [then, now]: [&str; 2]) {
    let (mut then, mut now) = (PathBuf::from(then), PathBuf::from(now));
    if then == now {
        return;
    }
    while then.file_name().is_some() && then.file_name() == now.file_name() {
        then.pop();
        now.pop();
    }
    let names = BTreeSet::from_iter(files.iter().map(|file| file.name.as_str()));
    for file in counted.iter_mut().filter(|file| !names.contains(file.name.as_str())) {
        let Ok(inner) = Path::new(&file.name).strip_prefix(&then) else { continue };
        let moved = now.join(inner).to_string_lossy().into_owned();
        if names.contains(moved.as_str()) {
            file.name = moved;
        }
    }
}

impl Examiner<'_> {
    /// Leaves out the files that a fresh run would not open, since `--where` refutes their folders. One that has been
    /// counted stays, or it would seem to be gone.
    pub fn without_refuted(&self, files: Vec<InputFile>, counted: &[CountedFile]) -> Result<Vec<InputFile>> {
        let sources: Vec<_> = files.iter().map(|file| file.source.clone()).collect();
        let names = BTreeSet::from_iter(counted.iter().map(|file| file.name.as_str()));
        let files = files.into_iter().zip(input::refuted(&sources, self.options, self.watch)?);
        let needed = files.filter(|(file, is_refuted)| !is_refuted || names.contains(file.name.as_str()));
        Ok(needed.map(|(file, _)| file).collect())
    }

    /// A hasher for a source's content. Equal files in two `key=value` folders hold different rows, if the job reads
    /// those values.
    pub fn hasher(&self, source: &Source) -> Hasher {
        let mut hasher = Hasher::new();
        for value in self.options.columns.iter().filter_map(|column| source.folder_value(column)) {
            hasher.update(value.as_bytes());
            hasher.update(b"\0");
        }
        hasher
    }

    /// The digest of the start of a content whose length is the greatest power of two that `start` has.
    pub fn head(&self, source: &Source, start: &[u8]) -> Digest {
        let mut hasher = self.hasher(source);
        hasher.update(&start[..start.len().min(HEAD_BYTES).checked_ilog2().map_or(0, |bits| 1 << bits)]);
        Digest::so_far(&hasher)
    }

    /// As much of a source's content as a head has, or `most` bytes if that is less; and the rest.
    pub fn first_bytes(&self, source: &Source, most: u64) -> Result<(Vec<u8>, Stream)> {
        let (mut content, mut start) = (source.content(0, self.options, self.watch)?, Vec::new());
        let read = content.by_ref().take(most.min(HEAD_BYTES as u64)).read_to_end(&mut start);
        read.map_err(|cause| source.cannot_read(cause))?;
        Ok((start, content))
    }

    /// Finds out which counted file each of `files` is, if any.
    pub fn identify(&self, files: &mut [InputFile], counted: &[CountedFile]) -> Result {
        let mut by_name = HashMap::<&str, Vec<usize>>::new();
        for (index, file) in counted.iter().enumerate() {
            by_name.entry(&file.name).or_default().push(index);
        }
        let mut is_taken = vec![false; counted.len()];
        let mut take = |among: Option<&Vec<usize>>, fits: &dyn Fn(&CountedFile) -> bool| {
            let index = *among?.iter().find(|&&index| !is_taken[index] && fits(&counted[index]))?;
            is_taken[index] = true;
            Some(index)
        };
        for file in &mut *files {
            let stamp = stamps::of_input(&file.stamp);
            file.counted = take(by_name.get(file.name.as_str()), &|old| stamps::is_same(&old.stamp, &stamp));
            file.is_unchanged = file.counted.is_some();
        }

        let mut changed: Vec<_> = files.iter_mut().filter(|file| !file.is_unchanged).collect();
        if changed.is_empty() {
            return Ok(());
        }
        outwait_clock(&changed);
        let (mut lengths, mut by_content) = (HashMap::<_, BTreeSet<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (index, file) in counted.iter().enumerate().filter(|(_, file)| file.end() > 0) {
            lengths.entry(file.head).or_default().insert(file.end());
            by_content.entry((file.end(), file.digest)).or_default().push(index);
        }
        // Of equal contents, the one to look for first is that whose name now holds something else.
        let names = BTreeSet::from_iter(changed.iter().map(|file| file.name.as_str()));
        for equals in by_content.values_mut() {
            equals.sort_by_key(|&index| (!names.contains(counted[index].name.as_str()), counted[index].is_gone));
        }
        let starts = each_in_parallel(&changed, self.threads, |file| {
            self.starts(&file.source, &lengths, &|content| by_content.contains_key(content))
        })?;

        // A file that still has its name comes first. Then the longest contents do, since every file that starts with
        // one of them also starts with the shorter ones that it starts with.
        let mut others = Vec::new();
        for (place, (file, starts)) in changed.iter_mut().zip(starts).enumerate() {
            let fits = |old: &CountedFile| starts.iter().any(|start| start.content == (old.end(), old.digest));
            file.counted = take(by_name.get(file.name.as_str()), &fits);
            others.extend(starts.iter().map(|start| (start.content, start.has_more, place)));
            file.starts = starts;
        }
        others.sort_by_key(|&((len, _), has_more, place)| (Reverse(len), has_more, place));
        for (content, _, place) in others {
            if changed[place].counted.is_none() {
                changed[place].counted = take(by_content.get(&content), &|_| true);
            }
        }
        Ok(())
    }

    /// `lengths` has those of the counted contents, by their heads.
    fn starts(
        &self,
        source: &Source,
        lengths: &HashMap<Digest, BTreeSet<u64>>,
        is_counted: &(dyn Fn(&Content) -> bool + Sync),
    ) -> Result<Vec<FileStart>> {
        if lengths.is_empty() || source.size() == Some(0) {
            return Ok(Vec::new());
        }
        let (start, content) = self.first_bytes(source, u64::MAX)?;
        let heads = (0..=HEAD_BYTES.ilog2()).filter_map(|bits| start.get(..1 << bits));
        let ends: BTreeSet<_> = heads.filter_map(|head| lengths.get(&self.head(source, head))).flatten().collect();
        let Some(&&last) = ends.last() else { return Ok(Vec::new()) };

        // One byte more tells whether anything follows the longest.
        let mut content = Box::new(std::io::Cursor::new(start).chain(content).take(last + 1)) as _;
        let (mut hasher, mut len, mut ends, mut starts) =
            (self.hasher(source), 0, ends.into_iter().peekable(), Vec::new());
        source.each_chunk(&mut content, self.watch, |mut chunk| {
            while let Some(&end) = ends.next_if(|&&end| end <= len + chunk.len() as u64) {
                hasher.update(chunk.split_off(..(end - len) as usize).unwrap_or_default());
                len = end;
                let content = (len, Digest::so_far(&hasher));
                if is_counted(&content) {
                    starts.push(FileStart { content, hasher: hasher.clone().into(), has_more: false });
                }
            }
            hasher.update(chunk);
            len += chunk.len() as u64;
            Ok(())
        })?;
        for start in &mut starts {
            start.has_more = len > start.content.0;
        }
        starts.retain(|start| !start.has_more || source.can_grow(self.options));
        Ok(starts)
    }

    /// Refuses a file that no longer starts with the content that was counted of it. `is_all` says that the job read
    /// it to its end, wherever that was.
    pub fn check_start(&self, source: &Source, counted: &CountedFile, is_all: bool) -> Result {
        let (lengths, content) = ([(counted.head, [counted.end()].into())].into(), (counted.end(), counted.digest));
        match self.starts(source, &lengths, &|found| *found == content)?.first() {
            Some(start) if !(is_all && start.has_more) => Ok(()),
            _ => Err(changed_meanwhile(source)),
        }
    }
}

/// A disk's clock moves in ticks, so two writes in one tick leave one stamp. A file is therefore read only once the
/// tick of its stamp is over.
fn outwait_clock(files: &[&mut InputFile]) {
    let local = files.iter().filter(|file| file.source.stored_in().is_some_and(Location::is_local));
    let waits = local.filter_map(|file| {
        let modified = file.stamp.modified?;
        let has_fraction = modified.duration_since(UNIX_EPOCH).ok()?.subsec_nanos() > 0;
        let tick = if has_fraction { Duration::from_millis(16) } else { Duration::from_secs(2) };
        tick.checked_sub(modified.elapsed().ok()?)
    });
    std::thread::sleep(waits.max().unwrap_or_default());
}
