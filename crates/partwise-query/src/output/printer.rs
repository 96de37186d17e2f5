//! How a computed row becomes text.

use fearless_simd::{Level, dispatch, prelude::*, u8x16};
use partwise_base::quoted;
use partwise_engine::key::{Keys, append, first_16};
use partwise_format::{Format, Syntax};
use partwise_store::output::Part;

use super::staging;
use crate::value::{Cell, Heap, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Tabs, and no way to quote.
    Hadoop,
    Format(Format),
    /// Tabs, which become columns on a terminal.
    Aligned,
    /// From `--line`.
    Free,
}

/// A style's rules for text, looked up once.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Quoting {
    /// A tab or a line break is refused.
    Impossible,
    /// Control characters are shown as escapes.
    Escapes,
    None,
    Json,
    /// Nothing is printed: the row is staged as values.
    Values,
    /// Empty text is quoted where it must differ from null.
    Quotes {
        delimiter: u8,
        quotes_empty: bool,
    },
}

/// Prints values with fixed text around them.
pub struct Printer {
    pub style: Style,
    quoting: Quoting,
    /// Each value's kind, and the text before it.
    values: Vec<(Kind, Vec<u8>)>,
    end: Vec<u8>,
}

impl Printer {
    /// `has_lead` says that [`Style::lead`] starts each row.
    pub fn table(style: Style, columns: &[(String, Kind)], has_lead: bool) -> Self {
        let (quoting, mut values) = (style.quoting(), Vec::new());
        for (name, kind) in columns {
            let mut before = Vec::from_iter((!values.is_empty()).then_some(quoting.delimiter()));
            if quoting == Quoting::Json {
                before.extend((values.is_empty() && !has_lead).then_some(b'{'));
                before.extend(format!("{}:", serde_json::Value::from(name.as_str())).bytes());
            }
            values.push((*kind, before));
        }
        Self { style, quoting, values, end: if quoting == Quoting::Json { "}\n" } else { "\n" }.into() }
    }

    /// `texts` stand before, between and after the values.
    pub fn free(kinds: Vec<Kind>, mut texts: Vec<Vec<u8>>) -> Self {
        let end = [texts.pop().unwrap_or_default(), b"\n".into()].concat();
        Self { style: Style::Free, quoting: Quoting::None, values: kinds.into_iter().zip(texts).collect(), end }
    }

    /// Appends the row at `at` of `columns`, or says why this style cannot hold it.
    #[inline(always)]
    pub fn write(&self, columns: &[&[Cell]], at: usize, heap: &Heap, out: &mut Vec<u8>) -> Result<(), String> {
        if self.quoting == Quoting::Values {
            staging::stage(self.values.iter().zip(columns).map(|((kind, _), column)| (*kind, column[at])), heap, out);
            return Ok(());
        }
        let (start, is_json) = (out.len(), self.quoting == Quoting::Json);
        for ((kind, before), column) in self.values.iter().zip(columns) {
            push_short(before, out);
            match (kind, column[at]) {
                (_, Cell::NULL) if is_json => out.extend_from_slice(b"null"),
                (Kind::Text, text) if text.is_value() => self.quoting.write_text(heap.text(text), out)?,
                (Kind::Time | Kind::Date, time) if is_json => {
                    out.push(b'"');
                    heap.print(*kind, time, out);
                    out.push(b'"');
                }
                (kind, cell) => heap.print(*kind, cell, out),
            }
        }
        // Readers of CSV pass over an empty line.
        if out.len() == start && matches!(self.quoting, Quoting::Quotes { quotes_empty: false, .. }) {
            out.extend_from_slice(b"\"\"");
        }
        push_short(&self.end, out);
        Ok(())
    }

    /// Sets `out` to the first `count` rows.
    pub fn write_all(&self, columns: &[&[Cell]], count: usize, heap: &Heap, out: &mut Keys) -> Result<(), String> {
        out.clear();
        let kinds = self.values.iter().map(|(kind, _)| *kind);
        if self.quoting == Quoting::Values
            && staging::stage_all(kinds.zip(columns.iter().copied()).collect(), heap, out)
        {
            return Ok(());
        }
        for at in 0..count {
            self.write(columns, at, heap, &mut out.bytes)?;
            out.end();
        }
        Ok(())
    }
}

/// Whether it has something, but no control character, quote or comma.
#[inline(always)]
fn is_plain(text: &[u8]) -> bool {
    let has_syntax = |piece: &[u8]| {
        dispatch!(Level::baseline(), simd => {
            let bytes = u8x16::from_slice(simd, &first_16(piece).to_le_bytes());
            let syntax = (bytes.simd_le(0x1F) | bytes.simd_eq(b'"') | bytes.simd_eq(b',')).to_bitmask();
            (syntax.trailing_zeros() as usize) < piece.len()
        })
    };
    !text.is_empty() && !text.chunks(16).any(has_syntax)
}

#[inline(always)]
fn push_short(text: &[u8], out: &mut Vec<u8>) {
    match text {
        [] => {}
        [byte] => out.push(*byte),
        _ => append(out, text),
    }
}

impl Quoting {
    fn delimiter(self) -> u8 {
        match self {
            Self::Quotes { delimiter, .. } => delimiter,
            Self::Json => b',',
            _ => b'\t',
        }
    }

    #[inline(always)]
    fn write_text(self, text: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        if self == Self::None || self != Self::Json && is_plain(text) {
            append(out, text);
            return Ok(());
        }
        self.write_text_plainly(text, out)
    }

    fn write_text_plainly(self, text: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let is_broken = text.iter().any(|&byte| byte == self.delimiter() || byte == b'\n' || byte == b'\r');
        match self {
            Self::Impossible if is_broken => {
                return Err(format!(
                    "{} has a tab or a line break, which Hadoop's text cannot hold; pass --format csv",
                    quoted(text)
                ));
            }
            Self::Escapes => {
                let shown = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
                out.extend(String::from_utf8_lossy(text).chars().map(shown).collect::<String>().bytes());
            }
            Self::Json => _ = serde_json::to_writer(out, &String::from_utf8_lossy(text)),
            Self::Quotes { delimiter, quotes_empty }
                if is_broken
                    || text.is_empty() && quotes_empty
                    || if delimiter == b'\t' { text.starts_with(b"\"") } else { text.contains(&b'"') } =>
            {
                out.push(b'"');
                text.iter().for_each(|&byte| out.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"'))));
                out.push(b'"');
            }
            _ => out.extend_from_slice(text),
        }
        Ok(())
    }
}

impl Style {
    fn quoting(self) -> Quoting {
        match self {
            Self::Hadoop => Quoting::Impossible,
            Self::Aligned => Quoting::Escapes,
            Self::Free => Quoting::None,
            Self::Format(format) => match format.syntax() {
                Syntax::Delimited(delimiter) => Quoting::Quotes { delimiter, quotes_empty: format.is_binary() },
                Syntax::Json { .. } => Quoting::Json,
                Syntax::Values => Quoting::Values,
            },
        }
    }

    /// Empty for a style that has none.
    pub fn header<'a>(self, names: impl Iterator<Item = &'a str>) -> Vec<u8> {
        let (quoting, mut header) = (self.quoting(), Vec::new());
        if matches!(quoting, Quoting::Escapes | Quoting::Quotes { .. }) {
            for name in names {
                _ = quoting.write_text(name.as_bytes(), &mut header);
                header.push(quoting.delimiter());
            }
            header.pop();
            header.push(b'\n');
        }
        header
    }

    /// Writes the `part` column, where all parts share one stream.
    pub fn lead(self) -> fn(&Part, &mut Vec<u8>) {
        fn cell(quoting: Quoting, part: &Part, out: &mut Vec<u8>) {
            _ = quoting.write_text(part.to_string().as_bytes(), out);
            out.push(quoting.delimiter());
        }
        fn delimited<const DELIMITER: u8>(part: &Part, out: &mut Vec<u8>) {
            cell(Quoting::Quotes { delimiter: DELIMITER, quotes_empty: false }, part, out);
        }
        match self.quoting() {
            Quoting::Json => |part, out| out.extend(format!("{{\"part\":{},", serde_json::json!(part)).bytes()),
            Quoting::Quotes { delimiter: b',', .. } => delimited::<b','>,
            Quoting::Escapes => |part, out| cell(Quoting::Escapes, part, out),
            _ => delimited::<b'\t'>,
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
            let formats = Format::all_names().map(|name| Style::Format(name.parse().unwrap()));
            for style in [Style::Hadoop, Style::Aligned].into_iter().chain(formats).map(Style::quoting) {
                let (mut quick, mut plain) = (Vec::new(), Vec::new());
                prop_assert_eq!(style.write_text(text.as_bytes(), &mut quick), style.write_text_plainly(text.as_bytes(), &mut plain));
                prop_assert_eq!(quick, plain);
            }
        }
    }
}
