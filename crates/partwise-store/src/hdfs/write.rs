//! Writes a file, also while a data node is dead and the name node does not know it yet.
//!
//! The client mends a block's pipeline that breaks midway, but not one that has a dead node from the start, and it
//! cannot ask the name node to leave a node out. So the first bytes of each block are held until the pipeline has
//! confirmed them. If it fails, they go to a new block, for which the name node draws other data nodes.

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hdfs_native::client::FileStatus;
use hdfs_native::file::FileWriter;
use hdfs_native::{HdfsError, WriteOptions};

use super::cluster::{Cluster, Session, plain};
use crate::Upload;
use crate::network::{wait, within};

pub struct NewFile {
    cluster: Arc<Cluster>,
    path: String,
    /// Empty once a write has failed for good, so that a file with a gap cannot be finished.
    writer: Option<(FileWriter, Arc<Session>)>,
    /// The end of the file, which has not been sent yet.
    held: Vec<u8>,
    /// With the held bytes.
    len: u64,
    /// Asked for once the file outgrows the bytes that are held.
    block_bytes: Option<u64>,
}

const HELD_BYTES: u64 = 64 << 10;
const ATTEMPTS: u32 = 24;
/// After this many failures, a block is tried with one replica less. A small cluster has no full pipeline without the
/// dead node. The name node adds the missing replicas later.
const ATTEMPTS_FOR_EACH_REPLICA: u32 = 2;
const CONFIRM_LIMIT: Duration = Duration::from_secs(10);
/// Added to that limit for each failure, in case the data nodes are only slow.
const PATIENCE: Duration = Duration::from_secs(2);
const WRITE_LIMIT: Duration = Duration::from_secs(600);

impl NewFile {
    pub fn create(cluster: Arc<Cluster>, path: String) -> io::Result<Self> {
        let mut file = Self { cluster, path, writer: None, held: Vec::new(), len: 0, block_bytes: None };
        file.begin(file.cluster.site.replication())?;
        Ok(file)
    }

    fn begin(&mut self, replication: Option<u32>) -> io::Result<()> {
        let (block_size, permission) = (self.cluster.site.block_bytes(), self.cluster.site.masked(0o666)?);
        let options = WriteOptions { block_size, replication, permission, overwrite: true, create_parent: true };
        let writer = self.cluster.ask(async |client| client.create(&self.path, &options).await)?;
        self.writer = Some((writer, self.cluster.session()));
        Ok(())
    }

    fn take_writer(&mut self) -> io::Result<(FileWriter, Arc<Session>)> {
        self.writer.take().ok_or_else(|| io::Error::other("an earlier write to it failed"))
    }

    fn status(&self) -> io::Result<FileStatus> {
        self.cluster.ask(async |client| client.get_file_info(&self.path).await)
    }

    fn set_replication(&self, replication: u32) -> io::Result<()> {
        self.cluster.ask(async |client| client.set_replication(&self.path, replication).await).map(drop)
    }

    /// Sends the held bytes, as often as it takes for the data nodes to confirm them.
    fn send_held(&mut self, is_last: bool) -> io::Result<()> {
        let (mut unsent, began) = (Bytes::from(std::mem::take(&mut self.held)), Instant::now());
        let (mut failures, mut full_replication) = (0u32, None);
        loop {
            let (mut writer, session) = self.take_writer()?;
            let send = async {
                writer.write_bytes(unsent.clone()).await?;
                if is_last {
                    writer.close().await
                } else {
                    confirm(&mut writer, CONFIRM_LIMIT + failures * PATIENCE).await
                }
            };
            let Err(error) = self.cluster.wait_for(&session, WRITE_LIMIT, send) else {
                if let Some(replication) = full_replication {
                    self.set_replication(replication)?;
                }
                self.writer = Some((writer, session));
                return Ok(());
            };
            failures += 1;
            if !is_of_the_network(&error) || failures == ATTEMPTS || began.elapsed() > WRITE_LIMIT {
                return Err(error);
            }
            drop(writer);
            let full = *full_replication.get_or_insert(self.status()?.replication.unwrap_or(1));
            let replication = full.saturating_sub(failures / ATTEMPTS_FOR_EACH_REPLICA).max(1);
            if unsent.len() as u64 == self.len {
                self.begin(Some(replication))?;
                continue;
            }
            match self.len.checked_sub(self.reopen(replication)?) {
                Some(missing) if missing <= unsent.len() as u64 => {
                    unsent = unsent.slice(unsent.len() - missing as usize..);
                }
                _ => return Err(error),
            }
        }
    }

    /// Has the name node close the file with what its data nodes hold, and opens it to append. Returns its length.
    fn reopen(&mut self, replication: u32) -> io::Result<u64> {
        // Each request starts the recovery anew, so they must not come too often.
        for seconds in [2, 4, 8, 16, 32, 64] {
            if self.cluster.ask(async |client| client.recover_lease(&self.path).await)? {
                break;
            }
            std::thread::sleep(Duration::from_secs(seconds));
        }
        self.set_replication(replication)?;
        let writer = self.cluster.ask(async |client| client.append(&self.path).await)?;
        let len = self.status()?.length as u64;
        self.writer = Some((writer, self.cluster.session()));
        Ok(len)
    }
}

/// Waits until the data nodes have all that was written. It needs a limit, because the client waits for ever when a
/// later node of the pipeline is dead.
async fn confirm(writer: &mut FileWriter, limit: Duration) -> Result<(), HdfsError> {
    match within(limit, "a data node", writer.hsync()).await? {
        // An erasure-coded file cannot be synced.
        Err(HdfsError::OperationFailed(_)) => Ok(()),
        synced => synced,
    }
}

/// Whether a connection failed, as opposed to a server refusing the request.
fn is_of_the_network(error: &io::Error) -> bool {
    use ErrorKind::{AlreadyExists, NotADirectory, NotFound, Other, PermissionDenied};
    !matches!(error.kind(), AlreadyExists | NotADirectory | NotFound | Other | PermissionDenied)
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let block_bytes = self.block_bytes.unwrap_or(u64::MAX);
        let (in_block, hold_until) = (self.len % block_bytes, HELD_BYTES.min(block_bytes));
        let room = if in_block < hold_until { hold_until - in_block } else { block_bytes - in_block };
        let bytes = &bytes[..room.min(bytes.len() as u64) as usize];
        self.len += bytes.len() as u64;
        if in_block >= hold_until {
            let (mut writer, session) = self.take_writer()?;
            wait(within(WRITE_LIMIT, &self.cluster.prefix, writer.write_bytes(Bytes::copy_from_slice(bytes))))?
                .map_err(plain)?;
            self.writer = Some((writer, session));
            return Ok(bytes.len());
        }
        self.held.extend_from_slice(bytes);
        if bytes.len() as u64 == room {
            self.send_held(false).inspect_err(|_| self.writer = None)?;
            if self.block_bytes.is_none() {
                self.block_bytes = self.status()?.blocksize.filter(|&bytes| bytes > 0);
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for NewFile {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.send_held(true)
    }
}
