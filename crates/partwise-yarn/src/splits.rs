//! Shares the input out among map tasks, in input order.

use partwise_base::{Error, Result};
use partwise_format::input::Source;

use crate::order::SharedSource;

/// Opening a file costs a task about as much as reading this share of a split, so no task gets more files than this.
const MOST_FILES: u64 = 1000;

/// Cuts large files into even splits of at most `split_bytes`, and packs the rest. There is always at least one task.
/// `can_split` is asked of an index in `inputs`.
pub fn assign(
    inputs: &[SharedSource],
    can_split: impl Fn(usize) -> bool,
    split_bytes: u64,
) -> Result<Vec<Vec<SharedSource>>> {
    let (mut tasks, mut room) = (Vec::<Vec<SharedSource>>::new(), 0);
    for (index, input) in inputs.iter().enumerate() {
        let weight = input.len.max(split_bytes.div_ceil(MOST_FILES));
        if input.len > split_bytes && can_split(index) {
            if input.len > Source::LARGEST_TO_SPLIT {
                let name = &input.name;
                return Err(Error::failed(format_args!("{name} is larger than 4 TiB; store it as several files")));
            }
            let len = input.len.div_ceil(input.len.div_ceil(split_bytes));
            let splits = (0..input.len).step_by(len as usize).map(|start| start..input.len.min(start + len));
            tasks.extend(splits.map(|split| vec![SharedSource { split: Some(split), ..input.clone() }]));
            room = 0;
        } else if let Some(task) = tasks.last_mut().filter(|_| weight <= room) {
            task.push(input.clone());
            room -= weight;
        } else {
            tasks.push(vec![input.clone()]);
            room = split_bytes.saturating_sub(weight);
        }
    }
    tasks.resize(tasks.len().max(1), Vec::new());
    Ok(tasks)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tasks(files: &[(&str, u64)], split_bytes: u64) -> Result<Vec<String>> {
        let input = |&(name, len): &(&str, u64)| SharedSource { name: name.into(), len, ..SharedSource::default() };
        let show = |input: &SharedSource| input.split.as_ref().map_or(input.name.clone(), |split| format!("{split:?}"));
        let tasks = assign(&files.iter().map(input).collect::<Vec<_>>(), |index| files[index].0 != "gz", split_bytes)?;
        Ok(tasks.iter().map(|task| task.iter().map(show).collect::<Vec<_>>().join(" ")).collect())
    }

    #[test]
    fn large_files_are_cut_evenly_and_small_ones_packed() {
        let files = [("a", 40), ("b", 60), ("c", 1), ("big", 250), ("d", 0), ("gz", 900), ("e", 5)];
        assert_eq!(tasks(&files, 100).unwrap(), ["a b", "c", "0..84", "84..168", "168..250", "d", "gz", "e"]);
        assert_eq!(tasks(&[], 100).unwrap(), [""]);
        assert_eq!(tasks(&[("empty", 0); 2500], 1 << 30).unwrap().len(), 3);
        assert!(tasks(&[("huge", 5 << 40)], 1 << 30).is_err());
    }
}
