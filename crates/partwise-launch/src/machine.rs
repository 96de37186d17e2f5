//! What this machine has to offer.

use partwise_engine::Settings;
use sysinfo::{MemoryRefreshKind, Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// Every core, and half of the memory that the machine or this process's cgroup allows.
pub fn default_settings() -> Settings {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    Settings::new(threads, allowed_memory().and_then(|bytes| (bytes / 2).try_into().ok()).unwrap_or(1 << 30))
}

fn allowed_memory() -> Option<u64> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    let cgroup = system.process(pid).and_then(Process::cgroup_limits).map_or(u64::MAX, |limits| limits.total_memory);
    Some(cgroup.min(system.total_memory())).filter(|&bytes| bytes > 0)
}
