//! How a computed row becomes text.

use partwise_base::quoted;
use partwise_engine::key::append;
use partwise_format::Format;
use partwise_store::output::Part;

use crate::value::{Cell, Heap, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Tabs, and no way to quote.
    Hadoop,
    /// Parquet and xlsx are staged as CSV.
    Format(Format),
    /// Tabs, which become columns on a terminal.
    Aligned,
    /// From `--line`.
    Free,
}

/// Values with fixed text around them.
pub struct Form {
    pub style: Style,
    /// Each value's kind, and the text before it.
    values: Vec<(Kind, Vec<u8>)>,
    end: Vec<u8>,
}

impl Form {
    /// `has_lead` says that [`Style::lead`] starts each row.
    pub fn table(style: Style, columns: &[(String, Kind)], has_lead: bool) -> Self {
        let before = |at: usize, name: &str| match style {
            Style::Format(Format::Jsonl) => {
                let opening = if at > 0 {
                    ","
                } else if has_lead {
                    ""
                } else {
                    "{"
                };
                format!("{opening}{}:", serde_json::Value::from(name)).into_bytes()
            }
            _ => Vec::from_iter((at > 0).then_some(style.delimiter())),
        };
        let values = columns.iter().enumerate().map(|(at, (name, kind))| (*kind, before(at, name))).collect();
        Self { style, values, end: if style == Style::Format(Format::Jsonl) { "}\n" } else { "\n" }.into() }
    }

    /// `texts` stand before, between and after the values.
    pub fn free(kinds: Vec<Kind>, mut texts: Vec<Vec<u8>>) -> Self {
        let end = [texts.pop().unwrap_or_default(), b"\n".into()].concat();
        Self { style: Style::Free, values: kinds.into_iter().zip(texts).collect(), end }
    }

    pub fn width(&self) -> usize {
        self.values.len()
    }

    /// Appends the row at `at` of `columns`, or says why this style cannot hold it.
    #[inline(always)]
    pub fn write(&self, columns: &[&[Cell]], at: usize, heap: &Heap, out: &mut Vec<u8>) -> Result<(), String> {
        let (start, is_json) = (out.len(), self.style == Style::Format(Format::Jsonl));
        for ((kind, before), column) in self.values.iter().zip(columns) {
            push_short(before, out);
            match (kind, column[at]) {
                (_, Cell::NULL) if is_json => out.extend_from_slice(b"null"),
                (Kind::Text, text) if text.is_value() => self.style.write_text(heap.text(text), out)?,
                (Kind::Time | Kind::Date, time) if is_json => {
                    out.push(b'"');
                    heap.print(*kind, time, out);
                    out.push(b'"');
                }
                (kind, cell) => heap.print(*kind, cell, out),
            }
        }
        // Readers of CSV pass over an empty line.
        if out.len() == start && matches!(self.style, Style::Format(Format::Csv | Format::Tsv)) {
            out.extend_from_slice(b"\"\"");
        }
        push_short(&self.end, out);
        Ok(())
    }
}

#[inline(always)]
fn push_short(text: &[u8], out: &mut Vec<u8>) {
    match text {
        [] => {}
        [byte] => out.push(*byte),
        _ => append(out, text),
    }
}

impl Style {
    fn delimiter(self) -> u8 {
        match self {
            Self::Format(format) if format != Format::Tsv => b',',
            _ => b'\t',
        }
    }

    #[inline(always)]
    fn write_text(self, text: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let is_plain = || {
            !text.is_empty()
                && !text.iter().fold(false, |any, &byte| any | (byte < b' ') | (byte == b'"') | (byte == b','))
        };
        if self == Self::Free || self != Self::Format(Format::Jsonl) && is_plain() {
            append(out, text);
            return Ok(());
        }
        self.write_text_plainly(text, out)
    }

    fn write_text_plainly(self, text: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let is_broken = text.iter().any(|&byte| byte == self.delimiter() || byte == b'\n' || byte == b'\r');
        match self {
            Self::Hadoop if is_broken => {
                return Err(format!(
                    "{} has a tab or a line break, which Hadoop's text cannot hold; pass --format csv",
                    quoted(text)
                ));
            }
            Self::Aligned => {
                let shown = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
                out.extend(String::from_utf8_lossy(text).chars().map(shown).collect::<String>().bytes());
            }
            Self::Format(Format::Jsonl) => _ = serde_json::to_writer(out, &String::from_utf8_lossy(text)),
            Self::Format(format)
                if is_broken
                    || text.is_empty() && format.is_table()
                    || if format == Format::Tsv { text.starts_with(b"\"") } else { text.contains(&b'"') } =>
            {
                out.push(b'"');
                text.iter().for_each(|&byte| out.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"'))));
                out.push(b'"');
            }
            _ => out.extend_from_slice(text),
        }
        Ok(())
    }

    /// Empty for a style that has none.
    pub fn header<'a>(self, names: impl Iterator<Item = &'a str>) -> Vec<u8> {
        let mut header = Vec::new();
        if !matches!(self, Self::Hadoop | Self::Free | Self::Format(Format::Jsonl)) {
            for name in names {
                _ = self.write_text(name.as_bytes(), &mut header);
                header.push(self.delimiter());
            }
            header.pop();
            header.push(b'\n');
        }
        header
    }

    /// Writes the `part` column, where all parts share one stream.
    pub fn lead(self) -> fn(&Part, &mut Vec<u8>) {
        fn cell(style: Style, part: &Part, out: &mut Vec<u8>) {
            _ = style.write_text(part.to_string().as_bytes(), out);
            out.push(style.delimiter());
        }
        match self {
            Self::Format(Format::Jsonl) => {
                |part, out| out.extend(format!("{{\"part\":{},", serde_json::json!(part)).bytes())
            }
            Self::Format(Format::Csv) => |part, out| cell(Self::Format(Format::Csv), part, out),
            Self::Aligned => |part, out| cell(Self::Aligned, part, out),
            _ => |part, out| cell(Self::Format(Format::Tsv), part, out),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn plain_text_is_written_as_the_full_rules_would(text in "[a桩,\"\t\r\n\\\\ ]{0,4}") {
            for style in [Style::Hadoop, Style::Aligned].into_iter().chain([Format::Csv, Format::Tsv, Format::Jsonl, Format::Xlsx].map(Style::Format)) {
                let (mut quick, mut plain) = (Vec::new(), Vec::new());
                prop_assert_eq!(style.write_text(text.as_bytes(), &mut quick), style.write_text_plainly(text.as_bytes(), &mut plain));
                prop_assert_eq!(quick, plain);
            }
        }
    }
}
