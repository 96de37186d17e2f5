//! Tells an address from a local path, and holds the table of stores.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use partwise_base::{Error, Remedy, Result, lock};
use partwise_platform::path::{has_drive, of_file_address};

use crate::{Local, Store};

/// Makes the client for an authority, which is what stands between `://` and the path. It is empty in `scheme:/path`.
type Connect = fn(authority: &str) -> io::Result<Arc<dyn Store>>;

/// Each store's schemes, and how to reach it.
const STORES: &[(&[&str], Connect)] = &[
    #[cfg(feature = "hdfs")]
    (&["hdfs"], crate::hdfs::Hdfs::connect),
    #[cfg(feature = "s3")]
    (&["s3", "s3a"], crate::s3::S3::connect),
];

/// The schemes that a feature of this crate adds, each with that feature.
const FEATURES: [(&str, &str); 3] = [("hdfs", "hdfs"), ("s3", "s3"), ("s3a", "s3")];

/// Tools that tidy paths turn `gs://bucket` into `gs:/bucket`. After any other word, `:/` is part of a local path.
const WELL_KNOWN: &str =
    "abfs abfss adl az cos cosn dbfs file ftp gs hdfs http https obs oss s3 s3a s3n sftp viewfs wasb wasbs webhdfs";

/// The store that `address` names, and the path in it.
pub fn parse(address: &Path) -> Result<(Arc<dyn Store>, PathBuf)> {
    let Some((scheme, rest)) = split_scheme(address) else { return Ok((Arc::new(Local), address.into())) };
    if scheme == "file" {
        let path = match rest.strip_prefix(b"//localhost") {
            Some(path) if path.starts_with(b"/") => path,
            _ => rest.strip_prefix(b"//").unwrap_or(rest),
        };
        return Ok((Arc::new(Local), of_file_address(path)));
    }
    let cannot_use = |error: Error| error.within(format_args!("cannot use {}", address.display()));
    let Some((schemes, connect)) = STORES.iter().find(|(schemes, _)| schemes.contains(&&*scheme)) else {
        return Err(cannot_use(unserved(&scheme)));
    };
    let rest = str::from_utf8(rest).map_err(|_| cannot_use(Error::usage("it is not UTF-8")))?;
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash)),
        None => ("", rest),
    };
    let store = client(schemes[0], authority, *connect).map_err(|cause| Error::io("use", address.display(), cause))?;
    Ok((store, path.into()))
}

/// An address's scheme in lower case, and what follows its colon. A local path has none.
fn split_scheme(address: &Path) -> Option<(String, &[u8])> {
    let bytes = address.as_os_str().as_encoded_bytes();
    let len = bytes.iter().position(|byte| !byte.is_ascii_alphanumeric() && !b"+-._".contains(byte))?;
    let (scheme, rest) = (str::from_utf8(&bytes[..len]).ok()?.to_ascii_lowercase(), bytes[len..].strip_prefix(b":")?);
    let is_known = WELL_KNOWN.split(' ').any(|known| known == scheme);
    let is_address = rest.starts_with(b"//") && bytes[0].is_ascii_alphabetic() || rest.starts_with(b"/") && is_known;
    (is_address && !has_drive(address)).then_some((scheme, rest))
}

fn unserved(scheme: &str) -> Error {
    if let Some((_, feature)) = FEATURES.iter().find(|(known, _)| *known == scheme) {
        return Error::usage(format_args!(
            "it needs the `{feature}` feature of the partwise crate, which this program was built without"
        ));
    }
    let served: String = STORES.iter().map(|(schemes, _)| format!(", {}://", schemes[0])).collect();
    Error::usage(format_args!("partwise cannot reach {scheme}:// addresses, only local paths{served}"))
        .advising(Remedy::other("if it is a local path, start it with ./"))
}

/// One client for each authority, made when it is first named.
fn client(scheme: &str, authority: &str, connect: Connect) -> io::Result<Arc<dyn Store>> {
    static CLIENTS: Mutex<BTreeMap<String, Arc<dyn Store>>> = Mutex::new(BTreeMap::new());
    let (mut clients, named) = (lock(&CLIENTS), format!("{scheme}://{authority}"));
    if let Some(store) = clients.get(&named) {
        return Ok(store.clone());
    }
    let store = connect(authority)?;
    let store = clients.entry(store.prefix().into()).or_insert(store).clone();
    clients.insert(named, store.clone());
    Ok(store)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_paths_may_hold_colons() {
        for path in ["a:b", "notes:/x", "./gs://x", "10:30://x", "dir/s3://x", "hdfs:", "://x"] {
            assert_eq!(parse(Path::new(path)).unwrap().1, Path::new(path));
        }
    }

    #[test]
    fn each_spelling_of_a_file_address_is_the_same_path() {
        for address in ["file:///tmp/x", "file:/tmp/x", "FILE://localhost/tmp/x"] {
            assert_eq!(parse(Path::new(address)).unwrap().1, Path::new("/tmp/x"));
        }
    }
}
