//! A source's bytes, as they are stored or decompressed.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use partwise_base::{Error, Remedy, Result, Watch};
use partwise_platform::process;
use partwise_store::Sequential;
use partwise_store::compress::Codec;

use super::{Origin, Source};

pub type Stream = Box<dyn Read + Send>;

/// How often a wait for a pipe looks whether the job has been interrupted.
const PAUSE: Duration = Duration::from_millis(50);
/// How long a pipe that the user did not name may keep the job waiting for a writer.
const PATIENCE: Duration = Duration::from_secs(3);

impl Source {
    /// Its bytes as they are stored, or as unpacking its archive would store them.
    pub fn stored(&self, watch: &Arc<Watch>) -> Result<Stream> {
        let pipe = |file: File| Box::new(Pipe { file, watch: watch.clone() }) as Stream;
        let stream = match &self.origin {
            Origin::File { location, .. } => Ok(Box::new(location.read()?.buffered()) as Stream),
            Origin::Temporary { file, len } => Ok(Box::new(Sequential::new(file.clone(), 0..*len)) as Stream),
            Origin::Member(member) => member.open(),
            Origin::Sheet { workbook, .. } => return workbook.stored(watch),
            Origin::Pipe(_) | Origin::FoundPipe(_) | Origin::Stdin => self.open_pipe(watch).map(pipe),
            Origin::Peeked { head, rest } => {
                rest.try_clone().map(|rest| Box::new(Cursor::new(head.clone()).chain(pipe(rest))) as Stream)
            }
            Origin::Memory(bytes) => Ok(Box::new(Cursor::new(bytes.clone())) as Stream),
        };
        stream.map_err(|cause| self.cannot_read(cause))
    }

    /// Of a pipe, or else of stdin.
    pub fn open_pipe(&self, watch: &Watch) -> io::Result<File> {
        match &self.origin {
            Origin::Pipe(path) => wait_for_writer(path, None, watch),
            Origin::FoundPipe(path) => wait_for_writer(path, Some(PATIENCE), watch),
            _ => process::stdin(),
        }
    }

    pub fn decompressed(&self, watch: &Arc<Watch>) -> Result<Stream> {
        let stored = Counted { stored: self.stored(watch)?, watch: watch.clone() };
        match Codec::of(Path::new(&self.name)) {
            Some(codec) => codec.decompress(stored).map_err(|cause| self.cannot_read(cause)),
            None => Ok(Box::new(stored)),
        }
    }

    /// Tables are read from their end first, so one that arrives as a stream goes to a temporary file.
    #[cfg(any(feature = "parquet", feature = "xlsx"))]
    pub(crate) fn seekable(&self, watch: &Arc<Watch>) -> Result<Sequential> {
        if let (Some(location), None) = (self.location(), Codec::of(Path::new(&self.name))) {
            watch.advance(self.size().unwrap_or(0));
            return location.read();
        }
        let mut stream = self.decompressed(watch)?;
        let mut file = tempfile::tempfile().map_err(|cause| self.cannot_read(cause))?;
        let len = io::copy(&mut stream, &mut file).map_err(|cause| self.cannot_read(cause))?;
        Ok(Sequential::new(Arc::new(file), 0..len))
    }

    pub fn cannot_read(&self, cause: io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => {
                Error::failed(format_args!("cannot read {}: it is cut off ({cause})", self.name))
            }
            _ => Error::io("read", &self.name, cause),
        }
    }
}

/// Reads until `buffer` is full or the stream ends.
pub fn fill(stream: &mut Stream, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match stream.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// Opening a named pipe waits for a writer, and no signal ends that wait. So another thread does the waiting, and is
/// left to it if the job gives up.
fn wait_for_writer(path: &Path, patience: Option<Duration>, watch: &Watch) -> io::Result<File> {
    let ((sender, opened), path, started) = (mpsc::channel(), path.to_owned(), Instant::now());
    std::thread::Builder::new().spawn(move || _ = sender.send(File::open(path)))?;
    loop {
        if let Ok(file) = opened.recv_timeout(PAUSE) {
            return file;
        }
        watch.check().map_err(io::Error::other)?;
        if patience.is_some_and(|patience| started.elapsed() > patience) {
            let advice = Remedy::other("move it out of the input, or name it by itself to wait for a writer");
            return Err(io::Error::other(Error::failed("it is a named pipe that nothing writes to").advising(advice)));
        }
    }
}

/// A pipe whose writer may be silent for long, read so that Ctrl-C still ends the job.
struct Pipe {
    file: File,
    watch: Arc<Watch>,
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !process::is_readable_within(&self.file, PAUSE) {
            self.watch.check().map_err(io::Error::other)?;
        }
        let len = self.file.read(buffer)?;
        if len == 0 {
            // What Ctrl-C has cut short must not pass for the whole input.
            process::wait_for_late_signal();
            self.watch.check().map_err(io::Error::other)?;
        }
        Ok(len)
    }
}

/// Reports progress in stored bytes, the only total that is known for a compressed file.
struct Counted {
    stored: Stream,
    watch: Arc<Watch>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stored.read(buffer).inspect(|&read| self.watch.advance(read as u64))
    }
}
