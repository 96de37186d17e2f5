//! Decides which rows a run counts, and what the ledger says of each file afterwards.
//!
//! A last row with no line end is *open*. Many exports end so, and a log does while its last line is being written. It
//! is counted unless something suggests the latter. Should a counted one go on after all, every row is counted again.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use partwise_base::{Error, Remedy, Result, Watch};
use partwise_format::input::{Progress, Source, TextRange, Unread};
use partwise_store::compress::Codec;
use serde::Serialize;

use super::digest::Digest;
use super::identify::{self, Examiner, FileStart, HEAD_BYTES, InputFile};
use super::ledger::{CountedFile, Ledger, LedgerReading, cannot_continue};
use super::stamps;
use crate::each_in_parallel;

/// What an incremental run found in its input, and which parts it wrote.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Increment {
    pub new: Vec<String>,
    pub grown: Vec<String>,
    /// Those that have only been renamed, rotated or compressed.
    pub renamed: Vec<String>,
    pub unchanged: u64,
    /// Of all the files that were ever counted.
    pub gone: u64,
    pub changed_parts: Vec<String>,
}

#[derive(Default)]
pub struct Intake {
    /// What the job reads, in order.
    pub sources: Vec<Source>,
    /// Whether those are all the rows ever counted, so that the parts start from nothing.
    pub is_recount: bool,
    /// Whether the ledger has changed in a way that later runs rely on, even if there are no rows.
    pub has_news: bool,
    /// The file and the line of each open row that is read.
    pub open_rows: Vec<(String, u64)>,
    pub increment: Increment,
    /// Each file that is read, with its index in the ledger.
    read: Vec<(Source, usize)>,
}

/// A file that has been left alone for so long, and was never seen to grow, is taken to be finished.
const QUIET: Duration = Duration::from_secs(24 * 60 * 60);
/// With more readings than this, the ledger forgets them all, and nothing can be counted again.
const MOST_READINGS: usize = 100_000;

/// What a file adds.
struct Addition {
    counted: CountedFile,
    range: Option<TextRange>,
    /// Whether its open row was counted, and has since gone on.
    takes_back: bool,
}

impl Intake {
    /// Brings the `ledger`'s inputs up to date. The files named in `unfinished` keep their open rows for later.
    pub fn new(
        mut files: Vec<InputFile>,
        ledger: &mut Ledger,
        unfinished: &HashSet<String>,
        examiner: Examiner,
        watch: &Watch,
    ) -> Result<Self> {
        for counted in ledger.inputs.iter_mut().filter(|counted| counted.leaves_row && !counted.has_grown) {
            if files.iter().any(|file| file.name == counted.name && is_quiet(file)) {
                counted.stamp = None;
            }
        }
        examiner.identify(&mut files, &ledger.inputs)?;
        let old = std::mem::take(&mut ledger.inputs);
        let mut is_present = vec![false; old.len()];
        for index in files.iter().filter_map(|file| file.counted) {
            is_present[index] = true;
        }
        let lost = old.iter().zip(&is_present).filter(|(counted, is_present)| !**is_present && counted.end() > 0);
        let lost: Vec<_> = lost.map(|(counted, _)| counted).collect();

        // Once a file is gone nothing can be counted again, so an open row then needs a precedent.
        let is_wary = old.iter().any(|counted| counted.has_grown)
            || files.iter().any(|file| is_growing(file, &old))
            || !lost.is_empty() && old.iter().all(|counted| counted.open_bytes == 0);
        let additions = each_in_parallel(&files, examiner.threads, |file| {
            addition(file, &old, is_wary, !unfinished.contains(&file.source.name), examiner)
        })?;

        let lost_names: HashMap<_, _> = lost.iter().map(|&counted| (counted.name.as_str(), counted)).collect();
        let (mut intake, mut ranges, mut taken_back) = (Self::default(), Vec::new(), None);
        intake.increment.gone = lost.len() as u64;
        for (file, Addition { counted, range, takes_back }) in files.iter().zip(additions) {
            let (name, before) = (&file.source.name, file.counted.map(|index| &old[index]));
            if let Some(former) = lost_names.get(file.name.as_str()) {
                // What is left of an edited file may look like more rows after those of its copy.
                let is_edited = match before {
                    Some(before) => former.has_copy && before.has_copy && range.is_some(),
                    None => counted.end() > 0,
                };
                if is_edited {
                    return Err(edited(name));
                }
            }
            intake.note(file, before, &counted, range.is_some(), watch);
            if takes_back {
                taken_back = taken_back.or(Some((name, before.map_or(0, |before| before.lines) + 1)));
            }
            // A header alone matters only if it is the first.
            ranges.push(range.filter(|_| counted.end() > 0 || ledger.look.is_none()));
            ledger.inputs.push(counted);
        }
        warn_of_copies(&files, &old, &mut ledger.inputs, watch);

        if let Some((name, line)) = taken_back {
            let is_remembered = |counted: &CountedFile| counted.end() == 0 || !counted.readings.is_empty();
            if !lost.is_empty() || !old.iter().all(is_remembered) {
                let problem = "this line was counted before it had a line end, and has since gone on. It cannot be \
                               taken back, since not every row that was counted can be read again";
                return Err(cannot_continue(problem).at_line(name, line));
            }
            watch.note(format!(
                "{name}, line {line}, was counted before it was finished, so all rows are counted again"
            ));
            intake.read_all_again(&files, ledger);
        }
        for (index, range) in ranges.into_iter().enumerate() {
            if let Some(range) = range {
                intake.read(&files[index], index, range, ledger)?;
            }
        }

        let holders = ledger.inputs.iter().filter(|counted| counted.end() > 0);
        let taken_names: HashSet<_> = holders.map(|counted| counted.name.clone()).collect();
        for counted in lost {
            let name = if taken_names.contains(&counted.name) { String::new() } else { counted.name.clone() };
            ledger.inputs.push(CountedFile { name, is_gone: true, ..counted.clone() });
        }
        if ledger.inputs.iter().map(|counted| counted.readings.len()).sum::<usize>() > MOST_READINGS {
            ledger.inputs.iter_mut().for_each(|counted| counted.readings.clear());
        }
        Ok(intake)
    }

    /// Adds a file to the summary, and warns of what is uncertain about it.
    fn note(
        &mut self,
        file: &InputFile,
        before: Option<&CountedFile>,
        now: &CountedFile,
        is_read: bool,
        watch: &Watch,
    ) {
        let (name, increment) = (&file.source.name, &mut self.increment);
        match before {
            None if now.end() > 0 => increment.new.push(name.clone()),
            Some(before) if is_read && now.end() > 0 => {
                increment.grown.push(name.clone());
                if before.is_gone && before.name != now.name {
                    watch.warn(format!(
                        "{name} starts with the {} line(s) of a file that was counted and is gone, so it is taken for \
                         that file, and only its later rows are counted",
                        before.lines
                    ));
                }
            }
            Some(before) if before.name != now.name => {
                increment.renamed.push(name.clone());
                self.has_news = true;
            }
            _ => increment.unchanged += 1,
        }
        if now.leaves_row {
            let line = if now.end() > 0 { format!("line {}", now.lines + 1) } else { "its first row".into() };
            watch.warn(format!(
                "{name} may still be being written, so from {line} on it is left for a later run; if it is finished, \
                 see that its last row is whole and has a line end"
            ));
        }
    }

    /// Reads all that earlier runs read, in their order.
    fn read_all_again(&mut self, files: &[InputFile], ledger: &mut Ledger) {
        self.is_recount = true;
        for (index, (file, counted)) in files.iter().zip(&ledger.inputs).enumerate() {
            for reading in &counted.readings {
                self.sources.push(Source { number: reading.0, only: Some(reading.range()), ..file.source.clone() });
            }
            self.read.push((file.source.clone(), index));
        }
        self.sources.sort_by_key(|source| source.number);
    }

    fn read(&mut self, file: &InputFile, index: usize, range: TextRange, ledger: &mut Ledger) -> Result {
        let (number, counted) = (ledger.next_number, &mut ledger.inputs[index]);
        if number >= Source::MOST {
            return Err(cannot_continue(format_args!("an output can take rows from a file {} times", Source::MOST)));
        }
        ledger.next_number += 1;
        // Where earlier readings were forgotten, later ones are of no use.
        if counted.end() > 0 && (range.start == 0 || !counted.readings.is_empty() || self.is_recount) {
            counted.readings.push(LedgerReading(number, range.start, range.end, range.first_line));
        }
        if counted.open_bytes > 0 {
            self.open_rows.push((file.source.name.clone(), counted.lines + 1));
        }
        self.sources.push(Source { number, only: Some(range), ..file.source.clone() });
        self.read.push((file.source.clone(), index));
        Ok(())
    }

    /// The job reads a file after it was examined, and it may have been rotated in between.
    pub fn check_unchanged(&self, ledger: &Ledger, examiner: Examiner) -> Result {
        let files: Vec<_> = self.read.iter().filter_map(|(source, _)| source.stored_in()).cloned().collect();
        for ((source, index), stamp) in self.read.iter().zip(stamps::stamps(&files)?) {
            let (counted, stamp) = (&ledger.inputs[*index], stamp.ok_or_else(|| identify::changed_meanwhile(source))?);
            if counted.end() > 0 && !stamps::is_same(&counted.stamp, &stamps::of_input(&stamp)) {
                examiner.check_start(source, counted, !source.has_row_lines(examiner.options))?;
            }
        }
        Ok(())
    }
}

fn is_quiet(file: &InputFile) -> bool {
    file.stamp.modified.is_some_and(|modified| modified.elapsed().is_ok_and(|age| age > QUIET))
}

/// Where the content that was counted of it ends.
fn counted_start<'a>(file: &'a InputFile, old: &[CountedFile]) -> Option<&'a FileStart> {
    let counted = &old[file.counted?];
    file.starts.iter().find(|start| start.content == (counted.end(), counted.digest))
}

/// Whether more has come after a line end, which shows a writer that ends its lines.
fn is_growing(file: &InputFile, old: &[CountedFile]) -> bool {
    file.counted.is_some_and(|index| old[index].open_bytes == 0)
        && counted_start(file, old).is_some_and(|start| start.has_more)
}

fn addition(
    file: &InputFile,
    old: &[CountedFile],
    is_wary: bool,
    may_be_finished: bool,
    examiner: Examiner,
) -> Result<Addition> {
    let Examiner { options, watch, .. } = examiner;
    let (source, start) = (&file.source, counted_start(file, old));
    let before = file.counted.map(|index| old[index].clone()).unwrap_or_default();
    let is_moved = file.counted.is_some() && before.name != file.name;
    let mut counted =
        CountedFile { name: file.name.clone(), stamp: stamps::of_input(&file.stamp), is_gone: false, ..before };
    if file.is_unchanged {
        return Ok(Addition { counted, range: None, takes_back: false });
    }
    counted.leaves_row = false;
    if source.size() == Some(0) || start.is_some_and(|start| !start.has_more) {
        return Ok(Addition { counted, range: None, takes_back: false });
    }
    counted.has_grown |= is_growing(file, old) && source.has_row_lines(options);
    let is_finished = |counted: &CountedFile| {
        let is_packed = Codec::of(Path::new(&source.name)).is_some();
        let has_precedent = counted.open_bytes > 0;
        may_be_finished
            && (is_moved || !counted.has_grown && (!is_wary || has_precedent || is_packed || is_quiet(file)))
    };

    let mut hasher = start.map_or_else(|| examiner.hasher(source), |start| (*start.hasher).clone());
    let unread =
        source.unread(counted.progress(), is_finished(&counted), options, watch, &mut |bytes| hasher.update(bytes))?;
    let takes_back = unread.is_none();
    let Unread { range, progress, leaves_row } = match unread {
        Some(unread) => unread,
        None => {
            let (done, takes_open_row) =
                (Progress { open_bytes: 0, ..counted.progress() }, is_moved && may_be_finished);
            counted.has_grown = true;
            if let Some(last) = counted.readings.last_mut() {
                last.2 = done.bytes;
            }
            hasher = examiner.hasher(source);
            let mut whole_rows = Box::new(std::io::Read::take(source.content(0, options, watch)?, done.bytes)) as _;
            source.each_chunk(&mut whole_rows, watch, |chunk| {
                hasher.update(chunk);
                Ok(())
            })?;
            let unread = source.unread(done, takes_open_row, options, watch, &mut |bytes| hasher.update(bytes))?;
            unread.ok_or_else(|| identify::changed_meanwhile(source))?
        }
    };
    // A reading that went to the file's end, wherever that was, ended where this one starts.
    if let (Some(last), Some(range)) = (counted.readings.last_mut(), range) {
        last.2 = last.2.min(range.start);
    }
    if counted.end().min(progress.end()) < HEAD_BYTES as u64 {
        counted.head = examiner.head(source, &examiner.first_bytes(source, progress.end())?.0);
    }
    (counted.bytes, counted.lines, counted.open_bytes) = (progress.bytes, progress.lines, progress.open_bytes);
    (counted.digest, counted.leaves_row) = (Digest::so_far(&hasher), leaves_row);
    Ok(Addition { counted, range, takes_back })
}

fn edited(name: &str) -> Error {
    let error = Error::failed("it has been edited since it was counted, and its old rows cannot be taken back");
    let error =
        error.in_file(name).advising(Remedy::option("to start afresh from the files that are there now", "overwrite"));
    error.advising(Remedy::other("if all its rows are new, give it another name"))
}

/// `now` has what the ledger says of each of `files`.
fn warn_of_copies(files: &[InputFile], old: &[CountedFile], now: &mut [CountedFile], watch: &Watch) {
    if files.iter().all(|file| file.counted.is_some()) {
        return;
    }
    let mut holders = HashMap::new();
    for (place, file) in files.iter().enumerate() {
        if let Some(index) = file.counted {
            holders.insert((old[index].end(), old[index].digest), place);
            holders.insert((now[place].end(), now[place].digest), place);
        }
    }
    let mut copies = Vec::new();
    for (place, file) in
        files.iter().enumerate().filter(|(place, file)| file.counted.is_none() && now[*place].end() > 0)
    {
        let own = (now[place].end(), now[place].digest);
        let contents = [own].into_iter().chain(file.starts.iter().rev().map(|start| start.content));
        copies.extend(contents.filter_map(|content| holders.get(&content)).next().map(|&original| (place, original)));
        holders.entry(own).or_insert(place);
    }
    for &(copy, original) in &copies {
        (now[copy].has_copy, now[original].has_copy) = (true, true);
    }
    if let Some((&(copy, original), others)) = copies.split_first() {
        let [copy, original] = [copy, original].map(|place| &files[place].source.name);
        let others = if others.is_empty() { String::new() } else { format!("; so are those of {} more", others.len()) };
        watch.warn(format!(
            "{copy} repeats the rows of {original}, which is still there, so they are counted again{others}"
        ));
    }
}
