//! The rows that stand behind a stage's feeds once the job is running.

use std::sync::{Arc, Mutex};

use partwise_base::{Error, Result, lock};
use partwise_format::Format;
use partwise_format::input::{ReadOptions, Reader, Source};

use crate::{Files, Settings};

/// What a feed comes to: one of the job's inputs, or the records that an earlier stage left.
#[derive(Clone)]
pub struct Supply {
    /// Its index among the job's inputs. Records have none.
    pub input: Option<usize>,
    pub files: Arc<Files>,
    pub options: ReadOptions,
    /// Whether its rows add to `read`.
    pub is_counted: bool,
    /// The number of its first source that has rows or a header, if it is an input that has been checked.
    pub first_source: Option<usize>,
    /// The reader that checked it. It may have begun on a pipe, so it is the first to be used.
    checker: Option<Arc<Mutex<Option<Reader>>>>,
}

impl Supply {
    pub fn new(input: Option<usize>, files: Arc<Files>, options: ReadOptions, is_counted: bool) -> Self {
        Self { input, files, options, is_counted, first_source: None, checker: None }
    }

    pub fn records(sources: Vec<Source>, is_counted: bool) -> Self {
        let options = ReadOptions { format: Some(Format::RECORDS), ..ReadOptions::default() };
        Self::new(None, Files::of(sources).into(), options, is_counted)
    }

    pub(crate) fn checked_by(self, reader: Reader) -> Self {
        let first_source = reader.first().map(|(source, _)| source.number);
        Self { first_source, checker: Some(Arc::new(Mutex::new(Some(reader)))), ..self }
    }

    /// Whether `--max-bad` covers its rows. It does not cover a joined table's.
    pub(crate) fn may_have_bad_rows(&self) -> bool {
        self.is_counted || self.input.is_none()
    }

    pub fn sources(&self) -> Result<Vec<Source>> {
        self.files.sources()
    }

    /// Its stored bytes, where that is known.
    pub fn size(&self) -> Option<u64> {
        self.files.sources().ok()?.iter().map(Source::size).sum()
    }

    /// A reader at its start.
    pub fn open(&self, in_order: bool, settings: &Settings) -> Result<Reader> {
        if let Some(mut reader) = self.checker.as_ref().and_then(|checker| lock(checker).take()) {
            if in_order {
                reader.keep_order();
            }
            settings.watch.begin("reading", self.size());
            return Ok(reader);
        }
        let sources = self.files.sources()?;
        if let Some(pipe) = sources.iter().find(|source| self.checker.is_some() && source.is_pipe()) {
            return Err(Error::failed("the job reads it twice, but it is a pipe").in_file(&pipe.name));
        }
        settings.reader(sources, &self.options, in_order)
    }
}

/// A stage's side feeds, and what it may know of the run.
#[derive(Clone)]
pub struct Side {
    pub supplies: Vec<Supply>,
    /// The earlier stages that were not needed.
    pub passed_over: Vec<usize>,
    pub settings: Settings,
}

impl Side {
    /// Reads the side feed with this index, in order. It may be read any number of times.
    pub fn reader(&self, feed: usize) -> Result<Reader> {
        self.supplies[feed].open(true, &self.settings)
    }

    /// The stored bytes of the side feed with this index, where that is known.
    pub fn size(&self, feed: usize) -> Option<u64> {
        self.supplies[feed].size()
    }

    pub fn was_passed_over(&self, stage: usize) -> bool {
        self.passed_over.contains(&stage)
    }

    /// On a cluster, `memory` is a task's.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }
}
