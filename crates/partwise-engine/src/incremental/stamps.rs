//! Asks the stores for the stamps of many files, with one listing for each remote folder.

use std::collections::{BTreeMap, HashMap};

use partwise_base::Result;
use partwise_store::{Location, REQUESTS_AT_ONCE, Stamp};

use crate::each_in_parallel;
use crate::key::common_len;

/// `None` for a file that is not there.
pub fn stamps(files: &[Location]) -> Result<Vec<Option<Stamp>>> {
    let (mut stamps, mut folders) = (vec![None; files.len()], BTreeMap::<_, Vec<_>>::new());
    for (index, file) in files.iter().enumerate() {
        match (file.path.parent(), file.path.file_name()) {
            (Some(folder), Some(name)) if !file.is_local() => {
                folders.entry((file.store.prefix(), folder)).or_default().push((index, name.to_string_lossy()));
            }
            _ => stamps[index] = partwise_store::local_stamp(&file.path).map_err(file.cannot("read"))?,
        }
    }
    let folders = Vec::from_iter(folders);
    let listings = each_in_parallel(&folders, REQUESTS_AT_ONCE, |((_, folder), names)| {
        let (index, first) = &names[0];
        let shared = names.iter().map(|(_, name)| common_len(first.as_bytes(), name.as_bytes())).min().unwrap_or(0);
        let folder = files[*index].with_path(folder);
        let listed = folder.store.list_stamps(&folder.path, &first[..first.floor_char_boundary(shared)]);
        match listed {
            Err(_) if folder.stat()?.is_none() => Ok(HashMap::new()),
            listed => Ok(HashMap::from_iter(listed.map_err(folder.cannot("list"))?)),
        }
    })?;
    for ((_, names), listed) in folders.iter().zip(listings) {
        for (index, name) in names {
            stamps[*index] = listed.get(&**name).cloned();
        }
    }
    Ok(stamps)
}

/// As the ledger has it for a file of the output, which commits move and link.
pub fn of_output(stamp: &Stamp) -> Option<String> {
    Some(format!("{} {}", stamp.len, stamp.version.as_ref()?))
}

/// As the ledger has it for an input.
pub fn of_input(stamp: &Stamp) -> Option<String> {
    Some(format!("{} {}", of_output(stamp)?, stamp.change_mark))
}

/// Whether a file is known not to have changed.
pub fn is_same(then: &Option<String>, now: &Option<String>) -> bool {
    then.is_some() && then == now
}
