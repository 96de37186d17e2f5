use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{self as windows_fs, FileExt as _, MetadataExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_DELETE_PENDING, ERROR_SHARING_VIOLATION};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, DELETE, FILE_ATTRIBUTE_HIDDEN, FILE_FLAG_BACKUP_SEMANTICS, GetFileInformationByHandle,
};

/// Unlike their namesakes, these move the file's cursor.
pub trait FileExt {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
}

impl FileExt for File {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut done = 0;
        while done < buffer.len() {
            match self.seek_read(&mut buffer[done..], offset + done as u64)? {
                0 => return Err(io::Error::new(ErrorKind::UnexpectedEof, "failed to fill whole buffer")),
                len => done += len,
            }
        }
        Ok(())
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            match self.seek_write(&bytes[done..], offset + done as u64)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                len => done += len,
            }
        }
        Ok(())
    }
}

pub fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

/// A folder is fixed while it is some program's current folder, or while anything in it is open.
pub fn is_fixed(error: &io::Error) -> bool {
    is_in_use(error) || error.kind() == ErrorKind::CrossesDevices
}

fn is_in_use(error: &io::Error) -> bool {
    let code = error.raw_os_error().unwrap_or(0) as u32;
    matches!(code, ERROR_ACCESS_DENIED | ERROR_SHARING_VIOLATION | ERROR_DELETE_PENDING)
}

pub fn is_mount_point(path: &Path) -> bool {
    match (FileId::at(path), path.parent().map(FileId::at)) {
        (Ok(_), None) => true,
        (Ok(own), Some(Ok(above))) => own.volume != above.volume,
        _ => false,
    }
}

/// Only what is open for writing can be flushed, and not every file system flushes a folder.
pub fn sync(paths: &[&Path]) -> io::Result<()> {
    for path in paths {
        let flush = || File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?.sync_all();
        if path.is_dir() { _ = flush() } else { patiently(flush)? }
    }
    Ok(())
}

pub fn patiently<T>(change: impl Fn() -> io::Result<T>) -> io::Result<T> {
    const PATIENCE: Duration = Duration::from_secs(2);
    let started = Instant::now();
    loop {
        match change() {
            Err(error) if is_in_use(&error) && started.elapsed() < PATIENCE => {
                std::thread::sleep(Duration::from_millis(20));
            }
            result => return result,
        }
    }
}

pub const HOLDS_OPEN_FILES: bool = true;

pub fn is_held(path: &Path) -> bool {
    let opened = patiently(|| match File::options().access_mode(DELETE).open(path) {
        Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION as i32) => Err(error),
        _ => Ok(()),
    });
    opened.is_err()
}

/// Explorer leaves the first two, and Excel the last beside each workbook that is open.
pub fn is_litter(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    (name == "desktop.ini" || name == "thumbs.db" || name.starts_with("~$"))
        && fs::metadata(path).is_ok_and(|found| found.file_attributes() & FILE_ATTRIBUTE_HIDDEN != 0)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    volume: u32,
    index: (u32, u32),
}

impl FileId {
    #[allow(unsafe_code)]
    pub fn of(file: &File) -> io::Result<Self> {
        let mut found = BY_HANDLE_FILE_INFORMATION::default();
        // SAFETY: the handle is open, and the call only fills in `found`.
        if unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut found) } == 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { volume: found.dwVolumeSerialNumber, index: (found.nFileIndexHigh, found.nFileIndexLow) })
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        Self::of(&File::options().access_mode(0).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?)
    }
}

pub fn change_mark(found: &Metadata) -> String {
    found.creation_time().to_string()
}

// A new file inherits its rights from its folder, and has neither a mode nor a group.

pub fn share_with_all(_: &File) -> io::Result<()> {
    Ok(())
}

pub fn keep_mode(_: &Path, _: &Metadata) -> io::Result<()> {
    Ok(())
}

pub fn group(_: &Metadata) -> Option<u32> {
    None
}

pub fn inherited_group(_: &Metadata) -> Option<u32> {
    None
}

pub fn set_group(_: &Path, _: u32) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

/// Symbolic links need a privilege that most users lack, so they come last.
pub fn alias(target: &Path, name: &Path) -> io::Result<()> {
    // Wine reports success for links that it has not made.
    let check = |()| if is_alias(target, name) { Ok(()) } else { Err(io::Error::from(ErrorKind::Unsupported)) };
    if !target.is_dir() {
        return fs::hard_link(target, name).or_else(|_| windows_fs::symlink_file(target, name).and_then(check));
    }
    junction::create(target, name).and_then(check).or_else(|_| {
        // A junction starts as an empty folder.
        _ = fs::remove_dir(name);
        windows_fs::symlink_dir(target, name).and_then(check)
    })
}

pub fn is_alias(target: &Path, name: &Path) -> bool {
    FileId::at(name).is_ok_and(|id| FileId::at(target).ok() == Some(id))
}
