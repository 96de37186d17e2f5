//! Other programs: finding, starting, talking to and killing them.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::Exit;

/// The variables that tell a program where to put its temporary files.
pub const TEMP_VARIABLES: &[&str] = &["TMPDIR"];
/// Variables that make scripts read and write UTF-8, where they otherwise would not.
pub const UTF8_VARIABLES: &[(&str, &str)] = &[];

/// The file that runs when a command line names `path`, if there is one.
pub fn program_at(path: &Path) -> Option<PathBuf> {
    (path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()).then(|| path.into())
}

pub fn allow_running(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

/// Puts the process out of Ctrl-C's reach, in a group of its own.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Kills a process that was started [`in_own_group`], with those that it started.
pub fn kill_group(child: &mut Child) {
    _ = kill_process_group(Pid::from_child(child), Signal::KILL);
    // It may have left its group.
    _ = child.kill();
}

/// A running program with three pipes that never block. Dropping it kills it and all that it started.
pub struct Piped {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    child: Child,
}

impl Piped {
    /// Starts a program or a script. `prepare` adds the arguments and the rest, and `room` is how many bytes a pipe
    /// should hold.
    pub fn start(program: &Path, prepare: &dyn Fn(&mut Command), room: usize) -> io::Result<Self> {
        let spawn = |command: &mut Command| {
            prepare(command);
            in_own_group(command).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
        };
        let mut child = match spawn(&mut Command::new(program)) {
            // As a shell and Java do, take a file without `#!` for a shell script.
            Err(cause) if Errno::from_io_error(&cause) == Some(Errno::NOEXEC) => {
                spawn(Command::new("/bin/sh").arg(program))?
            }
            Err(cause) if cause.kind() == ErrorKind::NotFound && program.exists() => {
                return Err(io::Error::other("its `#!` line names no program that exists, or ends in a CR"));
            }
            spawned => spawned?,
        };
        let piped = Self { stdin: child.stdin.take(), stdout: child.stdout.take(), stderr: child.stderr.take(), child };
        for pipe in piped.pipes().iter().flatten() {
            rustix::io::ioctl_fionbio(pipe, true)?;
        }
        #[cfg(target_os = "linux")]
        for pipe in piped.pipes()[..2].iter().flatten() {
            _ = rustix::pipe::fcntl_setpipe_size(pipe, room);
        }
        _ = room;
        Ok(piped)
    }

    fn pipes(&self) -> [Option<BorrowedFd<'_>>; 3] {
        let Self { stdin, stdout, stderr, .. } = self;
        [stdin.as_ref().map(AsFd::as_fd), stdout.as_ref().map(AsFd::as_fd), stderr.as_ref().map(AsFd::as_fd)]
    }

    /// Waits for up to `limit` until a pipe is ready, and says which of stdin, stdout and stderr are.
    pub fn poll(&mut self, limit: Duration) -> io::Result<[bool; 3]> {
        let pipes = self.pipes();
        let wishes = pipes.iter().zip([PollFlags::OUT, PollFlags::IN, PollFlags::IN]);
        let mut open: Vec<_> = wishes.filter_map(|(pipe, wish)| Some(PollFd::new(pipe.as_ref()?, wish))).collect();
        let limit = Timespec::try_from(limit).map_err(io::Error::other)?;
        rustix::io::retry_on_intr(|| poll(&mut open, Some(&limit)))?;
        let mut ready = open.iter().map(|pipe| !pipe.revents().is_empty());
        Ok(pipes.map(|pipe| pipe.is_some() && ready.next() == Some(true)))
    }

    /// `None` while it runs.
    pub fn exit(&mut self) -> io::Result<Option<Exit>> {
        // It is not reaped, so its group's id cannot go to a stranger.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let Some(status) = waitid(WaitId::Pid(Pid::from_child(&self.child)), options)? else { return Ok(None) };
        Ok(Some(match status.terminating_signal() {
            Some(signal) => Exit::Signal(signal),
            None => Exit::Status(status.exit_status().unwrap_or(0)),
        }))
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        kill_group(&mut self.child);
        _ = self.child.wait();
    }
}
