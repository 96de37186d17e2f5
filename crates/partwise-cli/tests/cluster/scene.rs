//! One test's folders on each store, and ways to run jobs there and look at what they did.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use partwise_store::{Entry, Location};
use tempfile::TempDir;

use crate::inputs::SPLIT_BYTES;

pub struct Scene {
    name: String,
    folder: TempDir,
}

impl Scene {
    /// Refuses any servers but the test cluster's, before it contacts one.
    pub fn new(test: &str) -> Self {
        let variable = |name| env::var(name).expect("run this through scripts/test-cluster");
        assert!(variable("AWS_ENDPOINT_URL").starts_with("http://127.0.0.1:"));
        assert!(env::var_os("AWS_ENDPOINT_URL_S3").is_none());
        let site = fs::read_to_string(variable("HADOOP_CONF_DIR") + "/core-site.xml").unwrap();
        assert!(site.contains("hdfs://127.0.0.1:"));
        Self { name: format!("{test}-{}", std::process::id()), folder: tempfile::tempdir().unwrap() }
    }

    pub fn local(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    pub fn hdfs(&self, name: &str) -> String {
        format!("hdfs:///tmp/{}/{name}", self.name)
    }

    pub fn s3(&self, name: &str) -> String {
        format!("s3://partwise/{}/{name}", self.name)
    }

    pub fn put(&self, address: String, text: &str) -> String {
        Location::parse(&address).unwrap().write_all(text.as_bytes()).unwrap();
        address
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&self.folder).stdin(Stdio::null());
        command
    }

    /// The work folder lies beside the test's files, where any that is left behind shows.
    pub fn on_yarn(&self, words: &[&str]) -> Command {
        let mut command = self.command(words);
        command.args(["--on", "yarn", "-D", &format!("mapreduce.input.fileinputformat.split.maxsize={SPLIT_BYTES}")]);
        command.args(["-D", &format!("partwise.work.folder={}", self.hdfs(""))]);
        command
    }

    /// As [`Self::same_in_stages`], for a job that must take two tasks of each kind.
    pub fn same_on_yarn(&self, job: &[&str], output: &str, more: &[&str]) -> String {
        let said = self.same_in_stages(job, output, more);
        assert_says(&said, &["2 map and 2 reduce tasks"]);
        said
    }

    /// Runs `job`, which lacks only its output, here and on the cluster. Returns what the latter said.
    pub fn same_in_stages(&self, job: &[&str], output: &str, more: &[&str]) -> String {
        let expected = self.local("expected");
        run(self.command(&[job, &[&expected]].concat()), 0);
        let (_, said) = run(self.on_yarn(&[job, &[output], more].concat()), 0);
        let (got, expected) = (contents(output), contents(&expected));
        assert_eq!(Vec::from_iter(got.keys()), Vec::from_iter(expected.keys()));
        // Its counters and its list of files come first, as their difference is the easiest to read.
        assert_eq!(got[".partwise.json"], expected[".partwise.json"]);
        got.iter().for_each(|(name, text)| assert!(*text == expected[name], "{name} differs"));
        assert!(!names(&self.hdfs("")).iter().any(|name| name.starts_with('.')), "work was left behind");
        said
    }
}

pub fn example(name: &str) -> String {
    Path::new(crate::PARTWISE).with_file_name("examples").join(name).display().to_string()
}

/// Returns stdout and stderr.
#[track_caller]
pub fn run(mut command: Command, status: i32) -> (String, String) {
    let ended = command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    let said = String::from_utf8(ended.stderr).unwrap();
    assert_eq!(ended.status.code(), Some(status), "{command:?}\n{said}");
    (String::from_utf8(ended.stdout).unwrap(), said)
}

#[track_caller]
pub fn assert_says(said: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(said.contains(phrase), "no `{phrase}` in:\n{said}");
    }
}

/// What YARN knows of the application that a client `said` it submitted.
pub fn application_report(said: &str) -> String {
    let id = said.split_whitespace().find(|word| word.starts_with("application_")).expect(said);
    let mut command = Command::new("yarn");
    command.args(["application", "-status", id]);
    run(command, 0).0
}

/// What a folder holds, hidden or not, in order.
pub fn names(folder: &str) -> Vec<String> {
    let folder = Location::parse(folder).unwrap();
    let entries = folder.stat().unwrap().map(|_| folder.list().unwrap()).unwrap_or_default();
    let mut names: Vec<_> = entries.into_iter().map(|(name, _)| name.into_string().unwrap()).collect();
    names.sort();
    names
}

/// Every file below a folder, by its path there.
pub fn contents(folder: &str) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for name in names(folder) {
        let address = format!("{folder}/{name}");
        let location = Location::parse(&address).unwrap();
        if let Some(Entry::File { .. }) = location.stat().unwrap() {
            files.insert(name, String::from_utf8_lossy(&location.read_all().unwrap()).into());
        } else {
            files.extend(contents(&address).into_iter().map(|(path, text)| (format!("{name}/{path}"), text)));
        }
    }
    files
}
