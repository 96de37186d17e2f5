//! Moves bytes between this machine and the cluster.

use std::io::{self, Read, Write};

use partwise_base::{Error, Result, Watch};
use partwise_store::Location;

/// These threads mostly wait for servers.
pub const TRANSFERS_AT_ONCE: usize = 8;

/// Stores what `from` holds, which errors call `name`, and returns its length.
pub fn store(from: impl Read, name: &str, to: &Location, watch: &Watch) -> Result<u64> {
    let mut file = to.store.create(&to.path).map_err(to.cannot("write"))?;
    let len = copy(from, name, |bytes| file.write_all(bytes).map_err(to.cannot("write")), watch)?;
    file.finish().map_err(to.cannot("write"))?;
    Ok(len)
}

pub fn copy(mut from: impl Read, name: &str, mut write: impl FnMut(&[u8]) -> Result, watch: &Watch) -> Result<u64> {
    let (mut buffer, mut len) = (vec![0; 2 << 20], 0);
    loop {
        watch.check()?;
        match from.read(&mut buffer) {
            Ok(0) => return Ok(len),
            Ok(read) => {
                write(&buffer[..read])?;
                watch.advance(read as u64);
                len += read as u64;
            }
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(Error::io("read", name, cause)),
        }
    }
}
