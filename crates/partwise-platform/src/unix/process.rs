//! This process: its signals, its memory and its standard streams.

use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use sysinfo::{MemoryRefreshKind, Process, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::INTERRUPTED;

/// Whether the nodes of a Hadoop cluster, which run Linux, could run this program's file.
pub const RUNS_ON_CLUSTER_NODES: bool = cfg!(target_os = "linux");

/// From now on, the first Ctrl-C sets `interrupt`, and a second ends the process at once.
pub fn take_signals(interrupt: &Arc<AtomicBool>) -> io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, INTERRUPTED, interrupt.clone())?;
        signal_hook::flag::register(signal, interrupt.clone())?;
    }
    // A closing terminal sends this twice, so a second does not cut the clearing up short.
    if !is_hangup_ignored() {
        signal_hook::flag::register(SIGHUP, interrupt.clone())?;
    }
    Ok(())
}

/// Waits for a Ctrl-C that has already ended the program before this one in a pipeline.
pub fn wait_for_late_signal() {}

/// Whether the job was started by `nohup`, and so must outlive its terminal.
#[allow(unsafe_code)]
fn is_hangup_ignored() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// The bytes of memory that the machine, or this process's cgroup, allows.
pub fn allowed_memory() -> Option<u64> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    let cgroup = system.process(pid).and_then(Process::cgroup_limits).map_or(u64::MAX, |limits| limits.total_memory);
    Some(cgroup.min(system.total_memory())).filter(|&bytes| bytes > 0)
}

/// Runs a program's `main` with the 8 MiB of stack that its workers have.
pub fn with_ample_stack<T: Send>(main: impl FnOnce() -> T + Send) -> T {
    main()
}

/// Has the allocator give large arrays back to the system at once, and keep a few megabytes of smaller ones for reuse.
/// Left to adapt, glibc's does the opposite: a finished stage's tables stay resident, and each Parquet page is mapped anew.
#[allow(unsafe_code)]
pub fn tune_allocator() {
    // SAFETY: these only set thresholds, under the allocator's own lock.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 3 << 19);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
    }
}

/// Asks for huge pages under all the room that `items` has, where the system takes such advice.
#[allow(unsafe_code, clippy::ptr_arg)]
pub fn advise_huge_pages<T>(items: &mut Vec<T>) {
    #[cfg(target_os = "linux")]
    {
        let (start, len) = (items.as_mut_ptr().cast::<std::ffi::c_void>(), items.capacity() * size_of::<T>());
        // Whole pages, or the mapping would be split and could no longer grow in place.
        let before = start.addr() % rustix::param::page_size();
        // SAFETY: this advice only sets a flag on mapped pages; it changes neither their contents nor their rights.
        _ = unsafe {
            rustix::mm::madvise(start.wrapping_byte_sub(before), before + len, rustix::mm::Advice::LinuxHugepage)
        };
    }
    _ = items;
}

/// The same for processes that can see whether each other has ended: one boot, one container, one user.
pub fn machine() -> Option<u64> {
    let boot = fs::read("/proc/sys/kernel/random/boot_id").ok()?;
    let container = fs::read_link("/proc/self/ns/pid").ok()?;
    let user = fs::metadata("/proc/self").ok()?.uid();
    let own = fs::read_link("/proc/self").ok()?;
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((boot, container, user));
    (own.to_str()? == std::process::id().to_string()).then_some(hash)
}

/// Whether a process of this [`machine`] is known to have ended.
pub fn has_ended(process: u32) -> bool {
    matches!(fs::exists(format!("/proc/{process}")), Ok(false))
}

/// Stdin, without a buffer.
pub fn stdin() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

/// The file that stdin is redirected from, where the system tells.
pub fn stdin_path() -> Option<PathBuf> {
    fs::canonicalize("/dev/stdin").ok().filter(|path| path.is_file())
}

/// The file that stdout is redirected to, where the system tells.
pub fn stdout_path() -> Option<PathBuf> {
    fs::canonicalize("/dev/stdout").ok().filter(|path| path.is_file())
}

/// Waits for up to `limit` until a read of `pipe` would not block. Returns whether it is time to read.
pub fn is_readable_within(pipe: &File, limit: Duration) -> bool {
    let limit = Timespec::try_from(limit).unwrap_or_default();
    !matches!(poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&limit)), Ok(0) | Err(rustix::io::Errno::INTR))
}

/// Writes to stdout when that is a terminal, which may not take every byte.
pub fn write_to_terminal(bytes: &[u8]) -> io::Result<()> {
    io::stdout().write_all(bytes)
}

/// The word in the quotes that the user's shell needs, for a command that they may copy.
pub fn shell_quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
