//! Reads a source's first rows, and finds the options under which they are sound.

use std::io::Read;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use partwise_base::{Error, Remedy, Result, Watch};
use partwise_format::input::{Block, Column, Header, Layout, Origin, Pace, ReadOptions, Reader, Source, trim};
use partwise_store::encoding;

use super::Need;
use crate::options::InputArgs;

const SAMPLE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Sample {
    pub layout: Layout,
    pub rows: Vec<Vec<String>>,
    /// The first error, and any warnings.
    pub problems: Vec<String>,
    /// Each with what was seen.
    advice: Vec<(Remedy, String)>,
}

/// A pipe can be read only once, so its start is kept in memory. That is more than is ever read of it.
pub fn rereadable(source: &Source, reading: &InputArgs) -> Result<Source> {
    if !source.is_pipe() {
        return Ok(source.clone());
    }
    let is_binary = source.format(&reading.read_options()).is_some_and(|format| format.is_binary());
    let (mut bytes, wanted) = (Vec::new(), if is_binary { u64::MAX } else { 8 * SAMPLE_BYTES as u64 });
    let read = source.stored(&Default::default())?.take(wanted).read_to_end(&mut bytes);
    read.map_err(|cause| Error::io("read", &source.name, cause))?;
    Ok(Source::new(&source.name, Origin::Memory(bytes.into())))
}

impl Sample {
    /// Adds to `reading` each option that is advised and that it lacks.
    pub fn taking_advice(source: &Source, reading: &mut InputArgs, needs: &mut Vec<Need>) -> Result<Self> {
        let is_headless = reading.no_header || !reading.header && !reading.columns.is_empty();
        loop {
            let sample = Self::read(source, reading, if is_headless { Header::Absent } else { Header::Present });
            let advice = match &sample {
                Ok(sample) => sample.advice.clone(),
                Err(error) => advice_of(error),
            };
            let need = advice
                .into_iter()
                .find_map(|(remedy, reason)| Some(Need { option: take(&remedy, source, reading)?, reason }));
            match need {
                Some(need) => needs.push(need),
                None => return sample,
            }
        }
    }

    pub fn read(source: &Source, reading: &InputArgs, header: Header) -> Result<Self> {
        let pace =
            Pace { chunk_bytes: SAMPLE_BYTES, remote_chunk_bytes: SAMPLE_BYTES, in_order: true, memory: 1 << 30 };
        let mut options = ReadOptions { header, ..reading.read_options() };
        let open =
            |options: &ReadOptions| Reader::new(vec![source.clone()], options.clone(), pace, Watch::default().into());
        let mut reader = open(&options)?;
        // Such a format reads only the columns that a job names.
        if let Some((_, layout)) = reader.first().filter(|(_, layout)| layout.names_columns()) {
            let column = |(slot, name): (isize, &String)| {
                if layout.has_keys() { Column::Named(name.clone()) } else { Column::At(slot) }
            };
            options.columns = (0..).zip(&layout.names).map(column).collect();
            reader = open(&options)?;
        }
        let mut sample =
            Self { layout: reader.first().map(|(_, layout)| layout.clone()).unwrap_or_default(), ..Self::default() };
        let (mut block, mut error, mut blocks) = (Block::default(), None, 0);
        while error.is_none() && (blocks < 2 || sample.rows.is_empty()) && reader.next(&mut block) && block.source == 0
        {
            sample.add_rows(&block);
            let bad = block.bad.iter().min_by_key(|bad| block.line(bad.row));
            error = bad
                .map(|bad| reader.advise(&block, bad).at_line(&source.name, block.line(bad.row)))
                .or(block.fault.take());
            blocks += 1;
        }

        if let Some(delimiter) = sample.layout.likely_delimiter() {
            let remedy = Remedy::option_with("", "delimiter", delimiter.as_argument());
            sample.advice.push((remedy, "it splits the lines evenly".into()));
        }
        if let Some(error) = error {
            sample.advice.extend(advice_of(&error));
            sample.problems.push(error.to_string());
        }
        for warning in reader.counters().warnings.take() {
            sample.problems.push(warning.to_string());
            let reason =
                warning.sign.strip_prefix(&source.name).unwrap_or(&warning.sign).trim_start_matches([',', ':', ' ']);
            sample.advice.extend(warning.remedy.map(|remedy| (remedy, reason.into())));
        }
        if sample.rows.iter().flatten().any(|value| trim(value.as_bytes()).len() < value.len()) {
            sample.advice.push((Remedy::option("", "trim"), "some values have outer blanks".into()));
        }
        Ok(sample)
    }

    fn add_rows(&mut self, block: &Block) {
        let text = |field: &[u8]| String::from_utf8_lossy(field).into_owned();
        for &row in &block.rows {
            let named =
                block.layout.slots.iter().map(|&slot| text(&block.bytes[block.field(row, slot).unwrap_or_default()]));
            self.rows.push(if block.layout.names_columns() {
                named.collect()
            } else {
                block.fields(row).map(text).collect()
            });
        }
    }

    pub fn width(&self) -> usize {
        self.rows.iter().map(Vec::len).chain([self.layout.names.len()]).max().unwrap_or(0)
    }

    pub fn column(&self, slot: usize) -> impl Iterator<Item = &str> + Clone {
        self.rows.iter().map(move |row| row.get(slot).map_or("", String::as_str))
    }
}

fn advice_of(error: &Error) -> Vec<(Remedy, String)> {
    let reason = error.line.map_or(error.cause.clone(), |line| format!("line {line}: {}", error.cause));
    error.remedies.iter().map(|remedy| (remedy.clone(), reason.clone())).collect()
}

/// Sets the option that `remedy` names, and returns it as it is typed. One that is set already is left alone.
fn take(remedy: &Remedy, source: &Source, reading: &mut InputArgs) -> Option<String> {
    let Remedy::Option { name, value, .. } = remedy else { return None };
    let typed = value.clone().or_else(|| (name == "encoding").then(|| detect_encoding(source)).flatten());
    let value =
        typed.as_deref().map(|typed| if typed.starts_with(['\'', '"']) { &typed[1..typed.len() - 1] } else { typed });
    fn set<T>(option: &mut Option<T>, value: Option<T>) -> bool {
        let is_new = option.is_none() && value.is_some();
        *option = option.take().or(value);
        is_new
    }
    let switch_on = |switch: &mut bool| !std::mem::replace(switch, true);
    let byte = value.and_then(|value| value.bytes().next());
    let is_new = match (name.as_str(), value) {
        ("delimiter", Some(value)) => set(&mut reading.delimiter, value.parse().ok()),
        ("encoding", Some(value)) => set(&mut reading.encoding, encoding::named(value).ok()),
        ("input-format", Some(value)) => set(&mut reading.input_format, value.parse().ok()),
        ("comment", Some(value)) => set(&mut reading.comment, value.parse().ok()),
        ("skip", Some(value)) => set(&mut reading.skip, value.parse().ok()),
        ("skip-footer", Some(value)) => set(&mut reading.skip_footer, value.parse().ok()),
        ("quote", _) => !reading.no_quote && set(&mut reading.quote, byte),
        ("escape", _) => set(&mut reading.escape, byte),
        ("no-quote", _) => !reading.multiline && reading.quote.is_none() && switch_on(&mut reading.no_quote),
        ("trim", _) => switch_on(&mut reading.trim),
        ("ragged", _) => switch_on(&mut reading.ragged),
        _ => false,
    };
    let flag = if name == "delimiter" { "-d".into() } else { format!("--{name}") };
    is_new.then(|| typed.map_or(flag.clone(), |typed| format!("{flag} {typed}")))
}

fn detect_encoding(source: &Source) -> Option<String> {
    let mut bytes = Vec::new();
    source.decompressed(&Default::default()).ok()?.take(4 * SAMPLE_BYTES as u64).read_to_end(&mut bytes).ok()?;
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes, false);
    Some(detector.guess(None, Utf8Detection::Deny).name().to_lowercase())
}
