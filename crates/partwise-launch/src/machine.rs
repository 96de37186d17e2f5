//! What this machine has to offer.

use partwise_engine::Settings;
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// Every core, and half of the memory that the machine or this process's cgroup allows.
pub fn default_settings() -> Settings {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let cgroup = sysinfo::get_current_pid().ok().and_then(|pid| {
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
        system.process(pid)?.cgroup_limits()
    });
    let memory = cgroup.map_or(u64::MAX, |limits| limits.total_memory).min(system.total_memory());
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    Settings::new(threads, (memory / 2).max(32 << 20).try_into().unwrap_or(1 << 30))
}
