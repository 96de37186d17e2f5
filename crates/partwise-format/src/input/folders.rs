//! Folders called `key=value`, which are columns of the files below them unless a file has a column of that name.

use std::sync::{Arc, Mutex};

use partwise_base::counters::Counters;
use partwise_base::{Error, ErrorKind, Remedy, Result, Watch};

use super::open::Opened;
use super::{Column, Header, ReadOptions, Source, same_name};

impl Source {
    /// The value that its folders give a column. Of two folders with one key, the inner one counts.
    pub fn folder_value(&self, column: &Column) -> Option<&str> {
        let Column::Named(name) = column else { return None };
        self.folders.iter().rfind(|(key, _)| same_name(key, name)).map(|(_, value)| value.as_str())
    }

    pub(super) fn open_in_folders(
        &self,
        options: &ReadOptions,
        watch: &Arc<Watch>,
        counters: &Arc<Mutex<Counters>>,
    ) -> Result<Opened> {
        if self.folders.is_empty() || !options.takes_columns {
            return self.open(options, watch, counters);
        }
        let mut opened = match self.format(options) {
            Some(format) if format.names_columns() => self.open(options, watch, counters)?,
            _ => self.open_text_in_folders(options, watch, counters)?,
        };
        let layout = Arc::make_mut(&mut opened.layout);
        let is_own = |name: &str| layout.names.iter().any(|own| same_name(own, name));
        for column in &options.columns {
            let value = self.folder_value(column).filter(|_| !matches!(column, Column::Named(name) if is_own(name)));
            layout.folder_values.push(value.map(String::from));
        }
        for (key, _) in &self.folders {
            if !is_own(key) && !layout.folder_names.contains(key) {
                layout.folder_names.push(key.clone());
            }
        }
        Ok(opened)
    }

    /// A header is found by the job's names, so it is looked for without those that folders give.
    fn open_text_in_folders(
        &self,
        options: &ReadOptions,
        watch: &Arc<Watch>,
        counters: &Arc<Mutex<Counters>>,
    ) -> Result<Opened> {
        let (given, others): (Vec<_>, Vec<_>) =
            (0..options.columns.len()).partition(|&index| self.folder_value(&options.columns[index]).is_some());
        let columns = others.iter().map(|&index| options.columns[index].clone()).collect();
        let fewer = ReadOptions { columns, ..options.clone() };
        let mut opened = self.open(&fewer, watch, counters).map_err(|error| match error.kind() {
            ErrorKind::NoColumn(index) => error.with_kind(ErrorKind::NoColumn(others[index])),
            _ => error,
        })?;
        let layout = Arc::make_mut(&mut opened.layout);
        layout.slots.resize(others.len(), 0);
        let mut is_header_seen = given.is_empty() || fewer.has_named_columns() || layout.names_columns();
        for index in given {
            let is_named =
                |own: &String| matches!(&options.columns[index], Column::Named(name) if same_name(own, name));
            let slot = layout.names.iter().position(is_named);
            is_header_seen |= slot.is_some();
            layout.slots.insert(index, slot.unwrap_or(0) as isize);
        }
        if options.header == Header::Present && options.is_header_implied && !is_header_seen && !layout.is_empty() {
            let error = Error::usage("the job names only folders' columns, so say whether the first row is a header");
            return Err(error
                .in_file(&self.name)
                .advising(Remedy::option("if it is", "header"))
                .advising(Remedy::option("if not", "no-header")));
        }
        Ok(opened)
    }
}

/// For each source, whether its folders show that the job would filter out all its rows.
///
/// A folder may be named after a column that the files have too, with other values. So one file is always opened, and
/// only the keys that it lacks count.
pub fn refuted(sources: &[Source], options: &ReadOptions, watch: &Watch) -> Result<Vec<bool>> {
    let refute = |own: &[String]| -> Vec<_> {
        let is_own = |column: &Column| matches!(column, Column::Named(name) if own.iter().any(|o| same_name(o, name)));
        let refutes = |source: &Source| {
            let values = options.columns.iter().map(|column| source.folder_value(column).filter(|_| !is_own(column)));
            let values: Vec<_> = values.collect();
            values.iter().any(Option::is_some) && options.pruner.as_ref().is_some_and(|p| p.refutes_values(&values))
        };
        sources.iter().map(refutes).collect()
    };
    let at_first_sight = refute(&[]);
    if !at_first_sight.contains(&true) {
        return Ok(at_first_sight);
    }
    let has_key = |at: &usize| options.columns.iter().any(|column| sources[*at].folder_value(column).is_some());
    let mut candidates: Vec<_> = (0..sources.len()).filter(|at| has_key(at) && !sources[*at].is_pipe()).collect();
    candidates.sort_by_key(|&at| at_first_sight[at]);
    let unheard = Arc::new(Watch::new(watch.interrupt.clone()));
    for at in candidates {
        for source in sources[at].clone().into_sheets(options, &unheard)? {
            let layout = source.open_in_folders(options, &unheard, &Arc::default())?.layout;
            if !layout.is_empty() {
                let mut refuted = refute(&layout.names);
                // It also gives the output its header.
                refuted[at] = false;
                return Ok(refuted);
            }
        }
    }
    Ok(vec![false; sources.len()])
}
