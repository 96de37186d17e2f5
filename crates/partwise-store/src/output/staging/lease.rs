//! An empty file that its run rewrites every few seconds, so that other runs can tell that it lives.
//!
//! Ages are differences between the server's own stamps, so no two clocks need agree.

use std::hash::{BuildHasher, RandomState};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use partwise_base::{Result, lock};
use partwise_platform::process::{self, machine};

use crate::Location;

/// Dropping it removes the file.
pub struct Lease {
    file: Location,
    /// When the last renewal began; `None` once another run has removed the file. Unlike `Instant`, this clock runs
    /// on while the machine sleeps.
    renewed: Arc<Mutex<Option<SystemTime>>>,
    heartbeat: Option<(Sender<()>, JoinHandle<()>)>,
}

const RENEWAL: Duration = Duration::from_secs(5);

impl Lease {
    /// A lease that goes unrenewed for longer than `lapse` is given up for good.
    pub fn take(file: Location, lapse: Duration) -> Result<Self> {
        let mut lease = Self { file, renewed: Arc::new(Mutex::new(Some(SystemTime::now()))), heartbeat: None };
        lease.file.write_all(b"")?;
        let (file, renewed, (stop, stopped)) = (lease.file.clone(), lease.renewed.clone(), mpsc::channel());
        let beat = move || {
            while stopped.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                let began = SystemTime::now();
                let is_kept = match file.stat() {
                    Ok(None) => false,
                    Ok(Some(_)) if file.write_all(b"").is_ok() => true,
                    _ => continue,
                };
                let mut renewed = lock(&renewed);
                *renewed = (is_kept && is_within(*renewed, lapse)).then_some(began);
                if renewed.is_none() {
                    return;
                }
            }
        };
        lease.heartbeat = Some((stop, thread::Builder::new().spawn(beat).map_err(lease.file.cannot("write"))?));
        Ok(lease)
    }

    pub fn was_renewed_within(&self, limit: Duration) -> bool {
        is_within(*lock(&self.renewed), limit)
    }

    /// Asks the server whether no other run has taken this one for dead.
    pub fn stands(&self) -> Result<bool> {
        Ok(self.file.stat()?.is_some() && lock(&self.renewed).is_some())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A renewal still on its way would bring the file back.
        if let Some((stop, heartbeat)) = self.heartbeat.take() {
            drop(stop);
            _ = heartbeat.join();
        }
        _ = self.file.remove();
    }
}

fn is_within(then: Option<SystemTime>, limit: Duration) -> bool {
    then.is_some_and(|then| then.elapsed().unwrap_or_default() < limit)
}

/// A name that no other run has: its machine, its process and a random number.
pub fn run_name() -> String {
    format!("{:016x}-{}-{:016x}", machine().unwrap_or(0), std::process::id(), random())
}

/// Whether the run of this name was on this machine and has ended, which saves waiting for its lease to expire.
pub fn has_ended(run: &str) -> bool {
    let process = machine().and_then(|machine| run.strip_prefix(&format!("{machine:016x}-"))?.split_once('-'));
    process.is_some_and(|(number, _)| number.parse().is_ok_and(process::has_ended))
}

/// Seeded by the system, so that runs started together on like machines still differ.
pub fn random() -> u64 {
    RandomState::new().hash_one(())
}
