//! What this machine has to offer.

use partwise_engine::Settings;
use partwise_platform::process::allowed_memory;

/// Every core, and half of the memory that the machine or this process's cgroup allows.
pub fn default_settings() -> Settings {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    Settings::new(threads, allowed_memory().and_then(|bytes| (bytes / 2).try_into().ok()).unwrap_or(1 << 30))
}
