//! Finds a job's input files and its output folder by Hadoop's rules.

use std::path::{Path, PathBuf};

use partwise_base::{Error, Result};
use partwise_engine::Settings;
use partwise_format::input::{Source, is_hidden, list_with};
use partwise_platform::path::{has_drive, of_file_address};
use partwise_store::Location;
use partwise_store::output::Replace;

pub struct Paths {
    /// Each a list, with commas.
    pub inputs: Vec<String>,
    pub output: String,
    /// `fs.defaultFS`.
    pub default_store: Option<String>,
    pub user: String,
    pub subfolders: Subfolders,
}

#[derive(Clone, Copy)]
pub enum Subfolders {
    Refuse,
    Skip,
    Read,
}

pub const RECURSIVE: &str = "mapreduce.input.fileinputformat.input.dir.recursive";

pub fn find(paths: &Paths, settings: &Settings) -> Result<(Vec<Source>, Location)> {
    let output = Location::parse(paths.address(&paths.output)?)?;
    if settings.replace == Replace::Never && output.stat()?.is_some() {
        return Err(Error::failed(format_args!("{output} already exists; to replace it, pass --overwrite")));
    }
    let mut addresses = Vec::new();
    for path in paths.inputs.iter().flat_map(|list| outside_braces(list)).flat_map(spread) {
        if path.is_empty() || Path::new(&path).file_name().is_some_and(is_hidden) {
            return Err(Error::failed(format_args!(
                "cannot read '{path}': an input's name must not be empty, or start with `.` or `_`"
            )));
        }
        addresses.push(paths.address(&path)?);
    }
    let sources = list_with(&addresses, &|folder| match paths.subfolders {
        Subfolders::Refuse => Err(Error::failed(format_args!(
            "{folder} is a folder inside the input; to read it, pass -D {RECURSIVE}=true"
        ))),
        Subfolders::Skip => Ok(false),
        Subfolders::Read => Ok(true),
    })?;
    Ok((sources, output))
}

impl Paths {
    fn address(&self, path: &str) -> Result<PathBuf> {
        let store = self.default_store.as_deref().filter(|store| *store != "local" && !store.starts_with("file:"));
        match store.map(|store| store.strip_suffix('/').filter(|bare| !bare.ends_with('/')).unwrap_or(store)) {
            Some(store) if !path.contains(":/") && !has_drive(Path::new(path)) => {
                let scheme = if store.contains("://") { "" } else { "hdfs://" };
                let home = if path.starts_with('/') { String::new() } else { format!("/user/{}/", self.user) };
                address(&format!("{scheme}{store}{home}{path}"))
            }
            _ => address(path),
        }
    }
}

/// Turns Hadoop's spelling of a path into one that [`Location::parse`] reads.
pub fn address(path: &str) -> Result<PathBuf> {
    match path.split_once(":/") {
        _ if has_drive(Path::new(path)) => Ok(path.into()),
        Some(("file", rest)) => Ok(of_file_address(format!("/{}", rest.trim_start_matches('/')).as_bytes())),
        Some(("hdfs", rest)) if !rest.starts_with('/') => Ok(format!("hdfs:///{rest}").into()),
        Some((scheme, rest)) if rest.starts_with('/') && !["hdfs", "s3", "s3a"].contains(&scheme) => {
            Err(Error::usage(format_args!("cannot use {path}: the stores are local files, hdfs:// and s3://")))
        }
        _ => Ok(path.into()),
    }
}

/// Cuts a list at the commas that stand outside braces.
fn outside_braces(list: &str) -> Vec<&str> {
    let mut depth = 0usize;
    let is_cut = |c| {
        depth = (depth + usize::from(c == '{')).saturating_sub(usize::from(c == '}'));
        c == ',' && depth == 0
    };
    list.split(is_cut).collect()
}

/// Writes out the choices in braces that span folders, since a glob is matched one level at a time.
fn spread(path: &str) -> Vec<String> {
    let (mut depth, mut open) = (0usize, 0);
    for (at, c) in path.match_indices(['{', '}']).filter(|(at, _)| !path[..*at].ends_with('\\')) {
        match (c, depth) {
            ("{", 0) => open = at,
            ("}", 1) if path[open..at].contains('/') => {
                let whole = |choice| spread(&format!("{}{choice}{}", &path[..open], &path[at + 1..]));
                return outside_braces(&path[open + 1..at]).into_iter().flat_map(whole).collect();
            }
            _ => {}
        }
        depth = if c == "{" { depth + 1 } else { depth.saturating_sub(1) };
    }
    vec![path.into()]
}
