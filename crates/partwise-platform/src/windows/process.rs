use std::borrow::Cow;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGBREAK, SIGINT};
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_DISK, GetFileType, GetFinalPathNameByHandleW};
use windows_sys::Win32::System::Pipes::PeekNamedPipe;
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

use crate::INTERRUPTED;

pub const RUNS_ON_CLUSTER_NODES: bool = false;

pub fn take_signals(interrupt: &Arc<AtomicBool>) -> io::Result<()> {
    for signal in [SIGINT, SIGBREAK] {
        signal_hook::flag::register_conditional_shutdown(signal, INTERRUPTED, interrupt.clone())?;
        signal_hook::flag::register(signal, interrupt.clone())?;
    }
    Ok(())
}

#[allow(unsafe_code)]
pub fn allowed_memory() -> Option<u64> {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the call only fills in `status`, which states its own size.
    (unsafe { GlobalMemoryStatusEx(&mut status) } != 0).then_some(status.ullTotalPhys)
}

#[allow(clippy::ptr_arg)]
pub fn advise_huge_pages<T>(_: &mut Vec<T>) {}

pub fn machine() -> Option<u64> {
    None
}

pub fn has_ended(_: u32) -> bool {
    false
}

pub fn stdin() -> io::Result<File> {
    io::stdin().as_handle().try_clone_to_owned().map(File::from)
}

pub fn stdin_path() -> Option<PathBuf> {
    path_of(&io::stdin())
}

pub fn stdout_path() -> Option<PathBuf> {
    path_of(&io::stdout())
}

#[allow(unsafe_code)]
fn path_of(stream: &impl AsRawHandle) -> Option<PathBuf> {
    const LONGEST_PATH: u32 = 1 << 15;
    let (handle, mut path) = (stream.as_raw_handle(), vec![0; LONGEST_PATH as usize]);
    // SAFETY: both calls fail on a handle that is not open, and the second is told how much room it has.
    let len = unsafe {
        if GetFileType(handle) != FILE_TYPE_DISK {
            return None;
        }
        GetFinalPathNameByHandleW(handle, path.as_mut_ptr(), LONGEST_PATH, 0)
    };
    Some(PathBuf::from(OsString::from_wide(path.get(..len as usize)?))).filter(|path| path.is_file())
}

/// No call waits for a pipe with a limit, so this keeps looking. A busy writer is back before the first sleep.
#[allow(unsafe_code)]
pub fn is_readable_within(pipe: &File, limit: Duration) -> bool {
    const NAP: Duration = Duration::from_millis(1);
    let started = Instant::now();
    while started.elapsed() < limit {
        let mut waiting = 0;
        // SAFETY: the handle is open, and with no buffer the call only sets `waiting`.
        let is_open_pipe =
            unsafe { PeekNamedPipe(pipe.as_raw_handle(), null_mut(), 0, null_mut(), &mut waiting, null_mut()) } != 0;
        if waiting > 0 || !is_open_pipe {
            return true;
        }
        if started.elapsed() < NAP { std::thread::yield_now() } else { std::thread::sleep(NAP) }
    }
    false
}

/// A console takes only UTF-8, whatever its code page.
pub fn for_terminal(bytes: &[u8]) -> Cow<'_, [u8]> {
    match str::from_utf8(bytes) {
        // A character that is cut off at the end is completed by the next write.
        Err(error) if error.error_len().is_some() => String::from_utf8_lossy(bytes).into_owned().into_bytes().into(),
        _ => bytes.into(),
    }
}
