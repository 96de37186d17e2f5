use std::borrow::Cow;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf, Prefix};

pub const GLOBS_IGNORE_CASE: bool = true;

pub fn shown(path: &Path) -> Cow<'_, str> {
    let text = path.to_string_lossy().replace('\\', "/");
    match (text.strip_prefix("//?/UNC/"), text.strip_prefix("//?/")) {
        (Some(share), _) => format!("//{share}").into(),
        (None, Some(rest)) if has_drive(path) => rest.to_owned().into(),
        _ => text.into(),
    }
}

pub fn plain(path: &Path) -> &Path {
    dunce::simplified(path)
}

/// `out\aux.csv` is a device unless the path starts with `\\?\`. A bare `NUL` or `CON` is meant as one.
pub fn literal(path: &Path) -> Cow<'_, Path> {
    let Some(first_reserved) = path.iter().position(is_reserved) else { return path.into() };
    let is_bare = path.iter().count() == 1 && path.extension().is_none();
    let above: PathBuf = path.iter().take(first_reserved).collect();
    match absolute(&Path::new(".").join(above)) {
        Ok(mut literal) if !is_bare => {
            literal.extend(path.iter().skip(first_reserved));
            literal.into()
        }
        _ => path.into(),
    }
}

/// `canonicalize` gives this form too, but fails on some RAM disks and shared folders.
pub fn absolute(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let mut levels = path.components();
    let Some(Component::Prefix(start)) = levels.next() else { return Ok(path) };
    let start = match start.kind() {
        Prefix::Disk(letter) => format!(r"\\?\{}:\", char::from(letter)).into(),
        Prefix::UNC(server, share) => [r"\\?\UNC".as_ref(), server, share].join(OsStr::new(r"\")),
        _ => return Ok(path),
    };
    Ok(Path::new(&start).join(levels.as_path()))
}

pub fn has_drive(path: &Path) -> bool {
    let Some(Component::Prefix(start)) = path.components().next() else { return false };
    matches!(start.kind(), Prefix::Disk(_) | Prefix::VerbatimDisk(_))
}

pub fn of_file_address(bytes: &[u8]) -> PathBuf {
    bytes.strip_prefix(b"/").map(from_bytes).filter(|rest| has_drive(rest)).unwrap_or_else(|| from_bytes(bytes))
}

pub fn from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

pub fn is_forbidden(name: &str) -> bool {
    name.ends_with(['.', ' ']) || name.contains(|c| c < ' ' || r#"<>:"\|?*"#.contains(c))
}

/// The names are those of Microsoft's "Naming Files, Paths, and Namespaces", with any extension.
pub fn is_reserved(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_uppercase();
    let stem = name.split('.').next().unwrap_or_default().trim_end_matches(' ');
    match stem.strip_prefix("COM").or(stem.strip_prefix("LPT")) {
        Some(number) => number.chars().count() == 1 && "123456789¹²³".contains(number),
        None => ["AUX", "CON", "CONIN$", "CONOUT$", "NUL", "PRN"].contains(&stem),
    }
}

/// A path with `*` or `?` is an invalid name here.
pub fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_shown_as_on_other_systems() {
        assert_eq!(shown(Path::new(r"logs\一月.csv")), "logs/一月.csv");
        assert_eq!(shown(Path::new(r"\\?\C:\logs")), "C:/logs");
        assert_eq!(shown(Path::new(r"\\?\UNC\server\share\logs")), "//server/share/logs");
    }

    #[test]
    fn a_device_name_becomes_a_file_name_whether_or_not_its_folder_exists() {
        assert_eq!(literal(Path::new("Q:/a/../b/aux/t.csv")).as_os_str(), r"\\?\Q:\b\aux\t.csv");
        assert_eq!(literal(Path::new(r"\\server\share\CON.csv")).as_os_str(), r"\\?\UNC\server\share\CON.csv");
        assert_eq!(literal(Path::new("NUL")).as_os_str(), "NUL");
    }

    #[test]
    fn device_names_are_told_from_those_that_only_start_alike() {
        for name in ["con", "AUX.csv", "nul .tar.gz", "COM1", "lpt².csv"] {
            assert!(is_reserved(name.as_ref()), "{name}");
        }
        for name in ["console.csv", "COM", "COM12", "x.con", "a=CON"] {
            assert!(!is_reserved(name.as_ref()), "{name}");
        }
    }
}
