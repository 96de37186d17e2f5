//! A child's pipes cannot be polled here, so a thread blocks on each, and rings a bell when it has got on.

use std::io::{self, Cursor, ErrorKind, Read, Write};
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::ptr::null;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::time::{Duration, Instant};
use std::{env, thread};

use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation, SetInformationJobObject,
};
use windows_sys::Win32::System::Threading::CREATE_NEW_PROCESS_GROUP;

use crate::Exit;

pub const TEMP_VARIABLES: &[&str] = &["TMPDIR", "TMP", "TEMP"];
/// Python would use the system's code page, such as GBK.
pub const UTF8_VARIABLES: &[(&str, &str)] = &[("PYTHONUTF8", "1")];

const PROGRAM_EXTENSIONS: [&str; 4] = ["com", "exe", "bat", "cmd"];

pub fn program_at(path: &Path) -> Option<PathBuf> {
    let completed = PROGRAM_EXTENSIONS.map(|extension| path.with_added_extension(extension));
    let as_named = path.extension().map(|_| path.to_owned());
    as_named.into_iter().chain(completed).find(|path| path.is_file())
}

pub fn allow_running(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP)
}

/// Those that it started live on.
pub fn kill_group(child: &mut Child) {
    _ = child.kill();
}

pub struct Piped {
    pub stdin: Option<PipeWriter>,
    pub stdout: Option<PipeReader>,
    pub stderr: Option<PipeReader>,
    child: Child,
    bell: Receiver<()>,
    job: Option<OwnedHandle>,
}

impl Piped {
    pub fn start(program: &Path, prepare: &dyn Fn(&mut Command), room: usize) -> io::Result<Self> {
        let mut command = command_for(program)?;
        prepare(&mut command);
        in_own_group(&mut command).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (child, (ring, bell)) = (command.spawn()?, sync_channel(1));
        let mut piped = Self { stdin: None, stdout: None, stderr: None, job: job_of(&child), child, bell };
        if let (Some(stdin), Some(stdout), Some(stderr)) =
            (piped.child.stdin.take(), piped.child.stdout.take(), piped.child.stderr.take())
        {
            piped.stdin = Some(PipeWriter::start(stdin, room / 2, ring.clone())?);
            piped.stdout = Some(PipeReader::start(stdout, room, ring.clone())?);
            piped.stderr = Some(PipeReader::start(stderr, room, ring)?);
        }
        Ok(piped)
    }

    pub fn poll(&mut self, limit: Duration) -> io::Result<[bool; 3]> {
        let deadline = Instant::now() + limit;
        loop {
            let ready = [
                self.stdin.as_mut().is_some_and(PipeWriter::is_ready),
                self.stdout.as_mut().is_some_and(PipeReader::is_ready),
                self.stderr.as_mut().is_some_and(PipeReader::is_ready),
            ];
            let left = deadline.saturating_duration_since(Instant::now());
            if ready.contains(&true) || self.bell.recv_timeout(left).is_err() {
                return Ok(ready);
            }
        }
    }

    pub fn exit(&mut self) -> io::Result<Option<Exit>> {
        Ok(self.child.try_wait()?.and_then(|status| status.code()).map(Exit::Status))
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        self.job = None;
        kill_group(&mut self.child);
        _ = self.child.wait();
    }
}

/// Windows reads no `#!` line, so a Python script is given to Python.
fn command_for(program: &Path) -> io::Result<Command> {
    let extension = program.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    if PROGRAM_EXTENSIONS.contains(&&*extension) {
        return Ok(Command::new(program));
    }
    let path = env::var_os("PATH").unwrap_or_default();
    let find = |name| env::split_paths(&path).find_map(|folder| program_at(&folder.join(name)));
    match find("python").or_else(|| find("py")) {
        Some(python) if extension == "py" => {
            let mut command = Command::new(python);
            command.arg(program);
            Ok(command)
        }
        _ => Err(io::Error::other("Windows cannot run a script by itself; put its interpreter before it")),
    }
}

/// A job object that kills the child, and all that it starts, when it is closed or this process dies.
#[allow(unsafe_code)]
fn job_of(child: &Child) -> Option<OwnedHandle> {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
    let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
    // SAFETY: the new handle is null or ours alone, the child's is open, and `limits` is of the class and size given.
    unsafe {
        let job = OwnedHandle::try_from(HandleOrNull::from_raw_handle(CreateJobObjectW(null(), null()))).ok()?;
        let is_set_up = SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), size) != 0
            && AssignProcessToJobObject(job.as_raw_handle(), child.as_raw_handle()) != 0;
        is_set_up.then_some(job)
    }
}

pub struct PipeReader {
    /// An empty chunk is the end.
    chunks: Receiver<io::Result<Vec<u8>>>,
    next: Option<io::Result<Cursor<Vec<u8>>>>,
}

impl PipeReader {
    fn start(mut pipe: impl Read + Send + 'static, room: usize, ring: SyncSender<()>) -> io::Result<Self> {
        const CHUNK_BYTES: usize = 64 << 10;
        let (sender, chunks) = sync_channel(room.div_ceil(CHUNK_BYTES));
        thread::Builder::new().spawn(move || {
            let (mut buffer, mut is_open) = (vec![0; CHUNK_BYTES], true);
            while is_open {
                let chunk = pipe.read(&mut buffer).map(|len| buffer[..len].to_vec());
                is_open = chunk.as_ref().is_ok_and(|chunk| !chunk.is_empty());
                is_open &= sender.send(chunk).is_ok();
                _ = ring.try_send(());
            }
        })?;
        Ok(Self { chunks, next: None })
    }

    fn is_ready(&mut self) -> bool {
        if self.next.is_none() {
            self.next = self.chunks.try_recv().ok().map(|chunk| chunk.map(Cursor::new));
        }
        self.next.is_some()
    }
}

impl Read for PipeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut chunk = self.next.take().ok_or(ErrorKind::WouldBlock)??;
        let len = chunk.read(buffer)?;
        if chunk.position() < chunk.get_ref().len() as u64 {
            self.next = Some(Ok(chunk));
        }
        Ok(len)
    }
}

/// Dropping it closes the pipe, once all that it took has been written.
pub struct PipeWriter {
    chunks: SyncSender<Vec<u8>>,
    chunk_bytes: usize,
    written: Receiver<io::Result<()>>,
    /// How the last write ended. It is `None` while one is under way.
    last: Option<io::Result<()>>,
}

impl PipeWriter {
    fn start(mut pipe: impl Write + Send + 'static, chunk_bytes: usize, ring: SyncSender<()>) -> io::Result<Self> {
        let ((chunks, to_write), (report, written)) = (sync_channel::<Vec<u8>>(1), sync_channel(1));
        thread::Builder::new().spawn(move || {
            for chunk in to_write {
                _ = report.send(pipe.write_all(&chunk));
                _ = ring.try_send(());
            }
        })?;
        Ok(Self { chunks, chunk_bytes, written, last: Some(Ok(())) })
    }

    fn is_ready(&mut self) -> bool {
        if self.last.is_none() {
            self.last = match self.written.try_recv() {
                Ok(result) => Some(result),
                Err(TryRecvError::Empty) => None,
                Err(TryRecvError::Disconnected) => Some(Err(ErrorKind::BrokenPipe.into())),
            };
        }
        self.last.is_some()
    }
}

impl Write for PipeWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.last.take().ok_or(ErrorKind::WouldBlock)??;
        let len = bytes.len().min(self.chunk_bytes);
        self.chunks.send(bytes[..len].to_vec()).map_err(|_| ErrorKind::BrokenPipe)?;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
