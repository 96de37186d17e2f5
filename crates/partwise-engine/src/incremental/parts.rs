//! Makes the output's next files from the old ones and those that the job staged.

use std::collections::BTreeMap;
use std::io::{self, Read};

use partwise_base::{Error, Result, Watch};
use partwise_format::table::{Needs, TableSpec};
use partwise_store::compress::Codec;
use partwise_store::output::{Convert, Encoder, Part, Staged, Template};
use partwise_store::{Location, encoding};

use super::append::{Appending, Before};
use super::digest::{Digest, Hashing};
use super::ledger::{ColumnNeeds, KeptFile, KeptPart, cannot_continue, state_path};
use super::stamps;
use crate::each_in_parallel;

pub struct NextParts<'a> {
    pub output: &'a Location,
    pub staging: &'a Location,
    pub names: &'a Template,
    /// As the job staged its parts.
    pub encoder: &'a Encoder,
    /// The one that they must have.
    pub header: &'a [u8],
    pub table: Option<TableSpec>,
    /// Whether the staged rows follow a part's old ones, rather than replace them.
    pub is_appended: bool,
    pub threads: usize,
    pub watch: &'a Watch,
}

/// Where a file of state is staged, which is to have this path in the output.
pub fn staged_at(staging: &Location, path: &str) -> Location {
    staging.join(format!("state{}", path.rsplit('/').next().unwrap_or_default()))
}

/// Refuses a file of the output that is not as it was written. It reads only those whose stamps have changed.
pub fn check_kept(files: Vec<&mut KeptFile>, output: &Location, threads: usize, watch: &Watch) -> Result {
    let locations: Vec<_> = files.iter().map(|file| output.join(&file.path)).collect();
    let mut suspects = Vec::new();
    for ((file, location), stamp) in files.into_iter().zip(&locations).zip(stamps::stamps(&locations)?) {
        let Some(stamp) = stamp else { return Err(cannot_continue("it is missing").in_file(location)) };
        if stamp.len != file.bytes {
            return Err(file.changed(output));
        }
        let stamp = stamps::of_output(&stamp);
        if !stamps::is_same(&file.stamp, &stamp) {
            file.stamp = stamp;
            suspects.push(&*file);
        }
    }
    each_in_parallel(&suspects, threads, |file| {
        watch.check()?;
        io::copy(&mut file.open(output)?, &mut io::sink()).map_err(|cause| file.blame(output, cause))
    })?;
    Ok(())
}

impl NextParts<'_> {
    /// Brings `parts` up to date. Returns the files to commit, each with its path in the output.
    pub fn build(&self, parts: &mut BTreeMap<Part, KeptPart>, staged: Vec<Staged>) -> Result<Vec<(Location, String)>> {
        self.watch.begin("merging", None);
        let mut files = Vec::new();
        for Staged { part, .. } in &staged {
            parts.entry(part.clone()).or_insert_with(|| KeptPart::new(part.clone()));
        }
        let made = match &self.table {
            Some(table) => self.make_tables(table.clone(), parts, staged, &mut files)?,
            None => each_in_parallel(&staged, self.threads, |staged| self.make_text(&parts[&staged.part], staged))?,
        };
        let mut made: BTreeMap<_, _> = made.into_iter().map(|made| (made.part.clone(), made)).collect();

        // Of names that differ only in case, the first in order gets the plain path, whichever was counted first.
        let with_files = parts.values().filter(|kept| kept.file.is_some() || made.contains_key(&kept.part));
        for (part, path) in self.names.assign(with_files.map(|kept| &kept.part), BTreeMap::new()) {
            let Some(kept) = parts.get_mut(&part) else { continue };
            let made = match (made.remove(&part), &kept.file) {
                (Some(made), _) => made,
                (None, Some(old)) if old.path != path => {
                    let file = self.staging.join(format!("moved-{}", files.len()));
                    let mut bytes = old.open(self.output)?;
                    file.write_with(|out| io::copy(&mut bytes, out).map(drop))?;
                    Made { part, file, rows: kept.rows, content: (old.bytes, old.digest) }
                }
                (None, _) => continue,
            };
            (kept.rows, kept.file) = (made.rows, Some(KeptFile::new(path.clone(), made.content)));
            files.push((made.file, path));
        }
        Ok(files)
    }

    fn make_text(&self, old: &KeptPart, staged: &Staged) -> Result<Made> {
        let Encoder { header: own_header, encoding, codec, is_json_array, .. } = self.encoder;
        let (header, file) = (encoding::encode(self.header, encoding), self.open(staged)?);
        let (before, rows) = match old.file.as_ref().filter(|_| self.is_appended && old.rows > 0) {
            Some(file) => (Before::Rows(file), old.rows + staged.rows),
            None if own_header == self.header => return self.as_it_is(staged),
            None => (Before::Header(&header), staged.rows),
        };
        let (from, to) = (self.staging.join(&staged.file), self.staging.join(format!("{}.joined", staged.file)));
        let appending =
            Appending { output: self.output, codec: *codec, is_json_array: *is_json_array, watch: self.watch };
        let mut new = appending.unpack(file).map_err(from.cannot("read"))?;
        new.read_exact(&mut vec![0; encoding::encode(own_header, encoding).len()]).map_err(from.cannot("read"))?;
        Ok(Made { part: staged.part.clone(), content: appending.write(before, new, &to)?, file: to, rows })
    }

    /// Whatever the locks promise, another host or a cleaner of old files may have taken some of what was staged.
    fn open(&self, staged: &Staged) -> Result<impl Read + Send + use<>> {
        let location = self.staging.join(&staged.file);
        let file = location.read()?;
        if file.range.end != staged.bytes {
            return Err(Error::failed("it was cut short after it was staged; run the job again").in_file(location));
        }
        Ok(file.buffered())
    }

    fn as_it_is(&self, staged: &Staged) -> Result<Made> {
        self.watch.check()?;
        let (file, mut hashing) = (self.staging.join(&staged.file), Hashing::new(io::sink()));
        io::copy(&mut self.open(staged)?, &mut hashing).map_err(file.cannot("read"))?;
        Ok(Made { part: staged.part.clone(), file, rows: staged.rows, content: hashing.len_and_digest() })
    }

    /// A binary file cannot be added to, and its types depend on the values of all parts. So each part keeps its staged
    /// rows, and what they need of the types.
    fn make_tables(
        &self,
        mut table: TableSpec,
        parts: &mut BTreeMap<Part, KeptPart>,
        staged: Vec<Staged>,
        files: &mut Vec<(Location, String)>,
    ) -> Result<Vec<Made>> {
        let appending =
            Appending { output: self.output, codec: Some(Codec::Zstd), is_json_array: false, watch: self.watch };
        let kept_rows = each_in_parallel(&staged, self.threads, |staged| {
            let (old, path) = (&parts[&staged.part], state_path(&staged.part, "rows"));
            let mut needs = table.format.needs(&table, &self.staging.join(&staged.file), self.watch)?;
            let (mut before, mut rows) = (Before::Header(&[]), staged.rows);
            if let Some(file) = old.staged.as_ref().filter(|_| self.is_appended && old.rows > 0) {
                (before, rows) = (Before::Rows(file), rows + old.rows);
                widen(&mut needs, &old.needs);
            }
            let content = appending.write(before, self.open(staged)?, &staged_at(self.staging, &path))?;
            Ok((KeptFile::new(path, content), rows, needs))
        })?;

        let mut renewed = BTreeMap::new();
        for (staged, (file, rows, needs)) in staged.into_iter().zip(kept_rows) {
            let Some(kept) = parts.get_mut(&staged.part) else { continue };
            files.push((staged_at(self.staging, &file.path), file.path.clone()));
            (kept.staged, kept.rows) = (Some(file), rows);
            kept.needs = needs.into_iter().map(ColumnNeeds::from).collect();
            renewed.insert(staged.part.clone(), staged);
        }
        let old_needs = std::mem::replace(&mut table.least_needs, all_needs(parts));
        let is_retyped = !old_needs
            .iter()
            .map(|&needs| ColumnNeeds::from(needs))
            .eq(table.least_needs.iter().map(|&needs| needs.into()));

        let due = parts.values().filter(|kept| renewed.contains_key(&kept.part) || is_retyped);
        let due: Vec<_> = due.filter_map(|kept| Some((kept, kept.staged.as_ref()?))).enumerate().collect();
        let mut whole = each_in_parallel(&due, self.threads, |&(number, (kept, rows))| {
            let packed: Box<dyn Read + Send> = match renewed.get(&kept.part) {
                Some(staged) if staged.rows == kept.rows => return Ok(staged.clone()),
                Some(_) => Box::new(staged_at(self.staging, &rows.path).read()?.buffered()),
                None => Box::new(rows.open(self.output)?),
            };
            let (file, mut bytes) = (format!("all-{number}"), 0);
            self.staging.join(&file).write_with(|out| {
                bytes = io::copy(&mut appending.unpack(packed)?, out)?;
                Ok(())
            })?;
            Ok(Staged { part: kept.part.clone(), file, rows: kept.rows, bytes, kept: Vec::new() })
        })?;
        table.convert(self.staging, &mut whole, self.watch)?;
        each_in_parallel(&whole, self.threads, |staged| self.as_it_is(staged))
    }
}

/// A part's finished file.
struct Made {
    part: Part,
    file: Location,
    rows: u64,
    content: (u64, Digest),
}

/// What the columns' types must hold, for all of `parts`.
pub fn all_needs(parts: &BTreeMap<Part, KeptPart>) -> Vec<Needs> {
    let mut all = Vec::new();
    for kept in parts.values() {
        widen(&mut all, &kept.needs);
    }
    all
}

fn widen(needs: &mut Vec<Needs>, more: &[ColumnNeeds]) {
    needs.resize(needs.len().max(more.len()), Needs::default());
    for (needs, &more) in needs.iter_mut().zip(more) {
        needs.add(more.into());
    }
}
