//! The files that travel to every task: the program, a script that starts it, the order and the job's side files.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use partwise_base::{Error, Result, Watch};
use partwise_store::Location;

use crate::order::{StageOrder, write_json};
use crate::remember::memories;
use crate::transfer::store;
use crate::work::StageFolder;

pub const SCRIPT: &str = "partwise-task.sh";
pub const ORDER: &str = "partwise-order.json";
pub const MEMORIES: &str = "partwise-memories.json";
const PROGRAM: &str = "partwise-program";
const TASK_VARIABLE: &str = "PARTWISE_TASK";
const TERMINAL_VARIABLE: &str = "PARTWISE_CLIENT_HAS_TERMINAL";
/// Where the script leaves Hadoop's end of stdout, so that what a job's own code prints cannot pass for pairs.
pub const PAIRS_OUT: &str = "/dev/fd/3";

/// The folder that holds the bundle, if this process is a task.
pub fn task_folder() -> Option<PathBuf> {
    std::env::var_os(TASK_VARIABLE).map(PathBuf::from)
}

/// Whether stdout is a terminal; in a cluster's task, the stdout of the process that the user started.
pub fn has_terminal() -> bool {
    match task_folder() {
        Some(_) => std::env::var_os(TERMINAL_VARIABLE).is_some_and(|value| value == "true"),
        None => io::stdout().is_terminal(),
    }
}

/// Where to open a file that the job lists in `Job::side_files`: at `path`, or in a cluster's task, at its shipped copy.
pub fn side_file(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    let copy = task_folder().map(|folder| folder.join(shipped_name(path)));
    copy.filter(|copy| copy.exists()).unwrap_or_else(|| path.into())
}

/// What each task runs. It must build the same job as the process that ships it.
pub struct Executable {
    pub file: PathBuf,
    /// The words before the file's name in a task's command, if the file is no executable.
    pub interpreter: Vec<OsString>,
    pub arguments: Vec<OsString>,
}

/// It is called only for a job that goes to a cluster.
pub type FindExecutable<'a> = dyn Fn() -> Result<Executable> + 'a;

impl Executable {
    /// This executable, started as it was here.
    pub fn this_process() -> Result<Self> {
        let file = std::env::current_exe().map_err(|cause| Error::io("find", "this program's file", cause))?;
        Ok(Self { file, interpreter: Vec::new(), arguments: std::env::args_os().skip(1).collect() })
    }
}

pub struct Bundle<'a> {
    program: &'a FindExecutable<'a>,
    side_files: &'a [PathBuf],
    folder: &'a Location,
    /// The files that all stages share, once they have been stored.
    shipped: RefCell<Vec<Location>>,
}

impl<'a> Bundle<'a> {
    pub fn new(program: &'a FindExecutable<'a>, side_files: &'a [PathBuf], folder: &'a Location) -> Self {
        Self { program, side_files, folder, shipped: RefCell::default() }
    }

    /// Stores what a stage's tasks need, and returns those files.
    pub fn ship(&self, order: &StageOrder, stage: &StageFolder, watch: &Watch) -> Result<Vec<Location>> {
        let mut shipped = self.shipped.borrow_mut();
        if shipped.is_empty() {
            *shipped = ship_program(&(self.program)()?, self.side_files, self.folder, watch)?;
        }
        let mut files = shipped.clone();
        write_json(files.push_mut(stage.0.join(ORDER)), order)?;
        Ok(files)
    }
}

fn ship_program(
    program: &Executable,
    side_files: &[PathBuf],
    folder: &Location,
    watch: &Watch,
) -> Result<Vec<Location>> {
    let mut copies = vec![(PROGRAM.into(), &program.file)];
    copies.extend(side_files.iter().map(|path| (shipped_name(path), path)));
    copies.sort();
    copies.dedup();

    watch.begin("shipping", None);
    let mut files = vec![folder.join(MEMORIES), folder.join(SCRIPT)];
    write_json(&files[0], &memories())?;
    files[1].write_all(&script(program))?;
    for (name, path) in copies {
        let shown = path.to_string_lossy();
        // A pipe was used up when the job was built, and would now give an empty table.
        if !path.is_file() {
            return Err(Error::failed(format_args!("cannot ship {shown} to the cluster: it is not a regular file")));
        }
        let file = File::open(path).map_err(|cause| Error::io("read", &shown, cause))?;
        store(file, &shown, files.push_mut(folder.join(name)), watch)?;
    }
    Ok(files)
}

/// Streaming would split the arguments at spaces and quotes, so they travel in here. A task gets no user name from
/// YARN, and without Kerberos would otherwise write as the node manager.
fn script(program: &Executable) -> Vec<u8> {
    let mut script = Vec::from(format!(
        "export {TASK_VARIABLE}=\"$PWD\" {TERMINAL_VARIABLE}={} HADOOP_USER_NAME=\"$mapreduce_job_user_name\"\n\
         exec 3>&1 1>&2",
        has_terminal()
    ));
    let file = OsString::from(format!("./{PROGRAM}"));
    for argument in program.interpreter.iter().chain([&file]).chain(&program.arguments) {
        let pieces: Vec<_> = argument.as_encoded_bytes().split(|&byte| byte == b'\'').collect();
        script.extend([&b" '"[..], &pieces.join(&b"'\\''"[..]), b"'"].concat());
    }
    script.push(b'\n');
    script
}

/// A name that means nothing special in a URI or a list, and keeps the extensions. Client and task are one executable,
/// so they hash alike.
fn shipped_name(path: &Path) -> String {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(path);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let tame = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "");
    format!("side-{hash:016x}-{}", &tame[tame.len().saturating_sub(40)..])
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use partwise_platform::{disk, path};

    use super::*;

    #[test]
    fn arguments_reach_the_program_as_they_were_and_its_stdout_is_set_aside() {
        let arguments: [&[u8]; 6] = [b"", b"a  b", b"'it''s'", b"$(exit) `x` \"\\ *", b"two\nlines", b"\xff\xe4\xb8"];
        let folder = tempfile::tempdir().unwrap();
        disk::alias(Path::new("/bin/sh"), &folder.path().join(PROGRAM)).unwrap();
        let start: [&[u8]; 3] = [b"-c", b"printf '<%s>' \"$@\"; echo pairs >&3", b"name"];
        let all = start.iter().chain(&arguments).map(|argument| path::from_bytes(argument).into_os_string());
        let program = Executable { file: PathBuf::new(), interpreter: Vec::new(), arguments: all.collect() };
        std::fs::write(folder.path().join(SCRIPT), script(&program)).unwrap();
        let output = Command::new("sh").arg(SCRIPT).current_dir(&folder).output().unwrap();
        assert_eq!(output.stderr, arguments.map(|argument| [b"<", argument, b">"].concat()).concat());
        assert_eq!(output.stdout, b"pairs\n");
    }
}
