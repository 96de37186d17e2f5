use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_DISK, GetFileType, GetFinalPathNameByHandleW};
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::Win32::System::Pipes::PeekNamedPipe;
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

use crate::exit_interrupted;

pub const RUNS_ON_CLUSTER_NODES: bool = false;

static INTERRUPTS: Mutex<Vec<Arc<AtomicBool>>> = Mutex::new(Vec::new());

/// signal-hook asks the C library for the old handler in a way that not every one knows, and then crashes at Ctrl-C.
#[allow(unsafe_code)]
pub fn take_signals(interrupt: &Arc<AtomicBool>) -> io::Result<()> {
    let mut interrupts = INTERRUPTS.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the handler is safe code, which Windows runs on an ordinary thread.
    if interrupts.is_empty() && unsafe { SetConsoleCtrlHandler(Some(on_console_event), 1) } == 0 {
        return Err(io::Error::last_os_error());
    }
    interrupts.push(interrupt.clone());
    Ok(())
}

/// Returns 0 for an event that is to end the process, such as the closing of its window.
extern "system" fn on_console_event(event: u32) -> i32 {
    if !matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT) {
        return 0;
    }
    for interrupt in INTERRUPTS.lock().unwrap_or_else(PoisonError::into_inner).iter() {
        if interrupt.swap(true, SeqCst) {
            exit_interrupted();
        }
    }
    1
}

/// A console tells its programs one by one, and each hears of it on a new thread.
pub fn wait_for_late_signal() {
    std::thread::sleep(Duration::from_millis(50));
}

#[allow(unsafe_code)]
pub fn allowed_memory() -> Option<u64> {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the call only fills in `status`, which states its own size.
    (unsafe { GlobalMemoryStatusEx(&mut status) } != 0).then_some(status.ullTotalPhys)
}

/// Microsoft's linker gives the first thread only 1 MiB.
pub fn with_ample_stack<T: Send>(main: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, main);
        thread.expect("a new process can start a thread").join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

pub fn tune_allocator() {}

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
pub fn write_to_terminal(bytes: &[u8]) -> io::Result<()> {
    static UNWRITTEN: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    let mut unwritten = UNWRITTEN.lock().unwrap_or_else(PoisonError::into_inner);
    unwritten.extend_from_slice(bytes);
    io::stdout().write_all(take_text(&mut unwritten).as_bytes())
}

/// Leaves the last bytes if they may be a character that the next write completes.
fn take_text(bytes: &mut Vec<u8>) -> String {
    let left = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    String::from_utf8_lossy(bytes.drain(..bytes.len() - left).as_slice()).into_owned()
}

/// Only `cmd` sets `PROMPT`, and only Git's bash `MSYSTEM`.
pub fn shell_quoted(word: &str) -> String {
    if std::env::var_os("MSYSTEM").is_some() {
        format!("'{}'", word.replace('\'', r"'\''"))
    } else if std::env::var_os("PROMPT").is_some() {
        // A backslash would escape the closing quote.
        let backslashes = &word[word.trim_end_matches('\\').len()..];
        format!("\"{}{backslashes}\"", word.replace('"', "\"\""))
    } else {
        format!("'{}'", word.replace('\'', "''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_console_gets_whole_characters_however_the_writes_are_cut() {
        let bytes = ["北门,".as_bytes(), b"\xff\xe4\xb8,", "桩\n".as_bytes()].concat();
        for len in 1..=bytes.len() {
            let (mut unwritten, mut shown) = (Vec::new(), String::new());
            for piece in bytes.chunks(len) {
                unwritten.extend_from_slice(piece);
                shown += &take_text(&mut unwritten);
            }
            assert_eq!(shown, "北门,\u{fffd}\u{fffd},桩\n");
        }
    }
}
