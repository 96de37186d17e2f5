//! The scratch folder of a job: its shipped files, and the folders that its commands run in. Dropping it removes all.
//!
//! A job that ships nothing runs in the current folder, as on Hadoop's local runner. Otherwise each task has a folder
//! to itself, as on a cluster, with links to what was shipped and to whatever else the current folder holds.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use partwise_base::{Error, Result, lock};
use partwise_platform::child::{allow_running, program_at};
use partwise_platform::disk::{alias, is_alias};
use partwise_platform::path::plain;
use partwise_store::compress::Codec;
use partwise_store::{Entry, Location};
use tempfile::TempDir;

use crate::classes::looks_like_class;
use crate::job::{StreamJob, TaskCommand};
use crate::sources::address;

pub struct Workspace {
    root: TempDir,
    shipped: PathBuf,
    /// What a task's folder holds; empty if nothing was shipped.
    links: BTreeMap<OsString, PathBuf>,
    idle: Mutex<Vec<PathBuf>>,
}

impl Workspace {
    pub fn new(job: &StreamJob, temp_dir: &Path) -> Result<Self> {
        let cannot =
            |cause| Error::io("write in", format_args!("{} (--temp-dir sets the folder)", temp_dir.display()), cause);
        let root = temp_dir
            .canonicalize()
            .and_then(|real| TempDir::with_prefix_in("partwise-", plain(&real)))
            .map_err(cannot)?;
        let shipped = root.path().join("shipped");
        [&shipped, &root.path().join("tmp")].into_iter().try_for_each(fs::create_dir).map_err(cannot)?;

        let (mut links, mut origins) = (BTreeMap::new(), BTreeMap::new());
        let named = job.files.iter().map(|file| (file, false)).chain(job.archives.iter().map(|file| (file, true)));
        for (text, is_archive) in named {
            let (origin, name) = origin_and_name(text)?;
            let whole = origin.resolved()?.to_string();
            match origins.insert(name.clone(), whole.clone()) {
                Some(other) if other == whole => continue,
                Some(other) => {
                    return Err(Error::usage(format_args!(
                        "{other} and {whole} would both be shipped as {}; rename one with #ALIAS",
                        name.display()
                    )));
                }
                None if is_archive => unpack(&origin, &shipped.join(&name))?,
                None => copy(&origin, &shipped.join(&name))?,
            }
            links.insert(name.clone(), shipped.join(name));
        }
        if !links.is_empty() {
            for entry in std::env::current_dir().and_then(fs::read_dir).into_iter().flatten().flatten() {
                links.entry(entry.file_name()).or_insert(entry.path());
            }
        }
        Ok(Self { root, shipped, links, idle: Mutex::default() })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Looks among the shipped files, in the current folder, and on `PATH`.
    pub fn program(&self, command: &TaskCommand) -> Result<PathBuf> {
        let (role, word) = (command.role, &command.words[0]);
        let shipped = self.shipped.join(word);
        // An archive may have lost its execute bits.
        if shipped.is_file() && shipped.canonicalize().is_ok_and(|real| plain(&real).starts_with(&self.shipped)) {
            allow_running(&shipped).map_err(|cause| Error::io("run", word, cause))?;
        }
        let path = std::env::var_os("PATH").filter(|_| !word.contains(std::path::is_separator)).unwrap_or_default();
        let places =
            [shipped, word.into()].into_iter().chain(std::env::split_paths(&path).map(|folder| folder.join(word)));
        places.filter_map(|place| program_at(&place)).find_map(|program| std::path::absolute(program).ok()).ok_or_else(
            || {
                let problem = match () {
                    _ if Path::new(word).is_file() => "may not be executed; ship it with -files, or run chmod +x on it",
                    _ if looks_like_class(word) => {
                        "is a Java class, which partwise cannot run; a script can take its place"
                    }
                    _ => "is not among the shipped files, in the current folder or on PATH",
                };
                Error::usage(format_args!("the {role} {word} {problem}"))
            },
        )
    }

    /// A folder for a task to run in, until [`Self::give_back`].
    pub fn lend(&self) -> io::Result<Option<PathBuf>> {
        if self.links.is_empty() {
            return Ok(None);
        }
        if let Some(folder) = lock(&self.idle).pop() {
            return Ok(Some(folder));
        }
        let folder = TempDir::with_prefix_in("task-", self.root.path())?.keep();
        for (name, target) in &self.links {
            match alias(target, &folder.join(name)) {
                Err(_) if target.starts_with(&self.shipped) => {
                    copy(&Location::local(target), &folder.join(name)).map_err(io::Error::other)?;
                }
                // Where links cannot be made, a task sees only what was shipped, as on a cluster.
                _ => {}
            }
        }
        Ok(Some(folder))
    }

    /// Only a folder that its task left as it was is lent again.
    pub fn give_back(&self, folder: PathBuf) {
        let is_link = |entry: &fs::DirEntry| {
            self.links.get(&entry.file_name()).is_some_and(|target| is_alias(target, &entry.path()))
        };
        let entries: Vec<_> = fs::read_dir(&folder).into_iter().flatten().flatten().collect();
        if entries.len() == self.links.len() && entries.iter().all(is_link) {
            lock(&self.idle).push(folder);
        } else {
            _ = fs::remove_dir_all(folder);
        }
    }
}

fn origin_and_name(text: &str) -> Result<(Location, OsString)> {
    let (path, alias) = text.rsplit_once('#').map_or((text, None), |(path, alias)| (path, Some(alias)));
    let origin = Location::parse(address(path)?)?;
    let name = match alias {
        Some(alias) => Path::new(alias).file_name().filter(|name| *name == alias),
        None => origin.path.file_name(),
    };
    let name = name.ok_or_else(|| Error::usage(format_args!("cannot ship '{text}': give it a plain name with #ALIAS")));
    name.map(OsString::from).map(|name| (origin, name))
}

fn copy(origin: &Location, to: &Path) -> Result {
    let cannot = origin.cannot("ship");
    if origin.stat()? != Some(Entry::Folder) {
        let mut file = origin.read()?.buffered();
        return File::create(to)
            .and_then(|mut to| io::copy(&mut file, &mut to))
            .and_then(|_| allow_running(to))
            .map_err(cannot);
    }
    // The listing comes first, as the workspace may lie inside the folder.
    let names = origin.list()?;
    fs::create_dir(to).map_err(cannot)?;
    let holds_copy =
        |inner: &Location| inner.resolved().is_ok_and(|real| real.is_local() && to.starts_with(plain(&real.path)));
    let inner = names.iter().map(|(name, _)| (origin.join(name), to.join(name)));
    inner.filter(|(inner, _)| !holds_copy(inner)).try_for_each(|(inner, to)| copy(&inner, &to))
}

/// As in Hadoop, a file with another extension is shipped as it is.
fn unpack(origin: &Location, to: &Path) -> Result {
    let name = origin.path.to_string_lossy().to_lowercase();
    let has = |extensions: &[&str]| extensions.iter().any(|extension| name.ends_with(extension));
    if !has(&[".zip", ".jar", ".tar", ".tar.gz", ".tgz"]) {
        return copy(origin, to);
    }
    let mut packed = origin.read()?.buffered();
    let unpacked = if has(&[".zip", ".jar"]) {
        tempfile::tempfile_in(to.parent().unwrap_or(to)).and_then(|mut file| {
            io::copy(&mut packed, &mut file)?;
            Ok(zip::ZipArchive::new(file)?.extract(to)?)
        })
    } else if has(&[".tar"]) {
        tar::Archive::new(packed).unpack(to)
    } else {
        Codec::Gzip.decompress(packed).and_then(|plain| tar::Archive::new(plain).unpack(to))
    };
    unpacked.map_err(origin.cannot("unpack"))
}
