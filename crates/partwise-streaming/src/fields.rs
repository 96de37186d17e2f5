//! Key specs such as `-k2,2nr`, which Hadoop's key-field partitioner and comparator share.

use partwise_base::{Error, Result, Watch};

use crate::lines::find;

#[derive(Clone, Debug)]
pub struct KeyFields {
    separator: Vec<u8>,
    /// Empty if there were no options at all.
    pub specs: Vec<Spec>,
}

#[derive(Clone, Copy, Debug)]
pub struct Spec {
    /// A field and a byte in it, both from 1. In `end`, 0 stands for the last.
    start: (usize, usize),
    end: (usize, usize),
    pub is_numeric: bool,
    pub is_reversed: bool,
}

const WHOLE_KEY: Spec = Spec { start: (1, 1), end: (0, 0), is_numeric: false, is_reversed: false };

impl KeyFields {
    pub fn parse(options: &str, separator: &[u8], watch: &Watch) -> Result<Self> {
        let (mut specs, mut whole, mut words) = (Vec::new(), WHOLE_KEY, options.split_ascii_whitespace());
        while let Some(word) = words.next() {
            if let Some(text) = word.strip_prefix("-k") {
                let spec = if text.is_empty() { words.next() } else { Some(text) }.and_then(Spec::parse);
                specs.push(spec.ok_or_else(|| {
                    Error::usage(format_args!("cannot read the key spec in '{options}'; write -kF[.C][nr][,F[.C][nr]]"))
                })?);
            } else if let "-n" | "-r" | "-nr" = word {
                whole.is_numeric |= word.contains('n');
                whole.is_reversed |= word.contains('r');
            } else {
                watch.note(format!("'{word}' in '{options}' is ignored, as Hadoop knows only -k, -n, -r and -nr"));
            }
        }
        for spec in specs.iter_mut().filter(|spec| !spec.is_numeric && !spec.is_reversed) {
            (spec.is_numeric, spec.is_reversed) = (whole.is_numeric, whole.is_reversed);
        }
        if specs.is_empty() && !options.is_empty() {
            specs.push(whole);
        }
        Ok(Self { separator: separator.into(), specs })
    }

    /// What `spec` selects; `None` if it starts beyond the key.
    #[inline]
    pub fn select<'k>(&self, spec: &Spec, key: &'k [u8]) -> Option<&'k [u8]> {
        let start = self.field(spec.start.0, key)?.0 + spec.start.1 - 1;
        let end = match (spec.end.0 > 0).then(|| self.field(spec.end.0, key)).flatten() {
            Some((field, len)) => (field + if spec.end.1 == 0 { len } else { spec.end.1 }).min(key.len()),
            None => key.len(),
        };
        (start < key.len()).then(|| &key[start..end.max(start)])
    }

    /// Where a field starts, and its length. Hadoop measures a field from one byte past the start of the separator
    /// before it, but steps over whole separators, so with a long separator both drift. Jobs depend on that.
    fn field(&self, number: usize, key: &[u8]) -> Option<(usize, usize)> {
        let (mut rest, mut start) = (key, 0);
        for _ in 1..number {
            let len = find(&self.separator, rest)?;
            start += len + self.separator.len();
            rest = &rest[len + 1..];
        }
        Some((start, find(&self.separator, rest).unwrap_or(rest.len())))
    }
}

impl Spec {
    fn parse(text: &str) -> Option<Self> {
        let place = |text: &str, default_byte| {
            let number = |digits: &str| digits.parse::<u32>().ok().map(|number| number as usize);
            let text = text.trim_end_matches(['n', 'r']);
            match text.split_once('.') {
                Some((field, byte)) => number(field).zip(number(byte)),
                None => Some((number(text)?, default_byte)),
            }
        };
        let (start, end) = text.split_once(',').unwrap_or((text, "0"));
        let start = place(start, 1).filter(|&(field, byte)| field > 0 && byte > 0)?;
        Some(Self { start, end: place(end, 0)?, is_numeric: text.contains('n'), is_reversed: text.contains('r') })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_separator_drifts_as_in_hadoop() {
        let fields = KeyFields::parse("-k 2,2", b"::", &Watch::default()).unwrap();
        assert_eq!(fields.select(&fields.specs[0], b"ab::cd::ef"), Some(&b"cd:"[..]));
    }

    #[test]
    fn a_malformed_spec_is_refused() {
        for options in ["-k", "-kx", "-k0", "-k1.0", "-k1,", "-k1,2,3", "-k1n.2", "-k99999999999"] {
            assert!(KeyFields::parse(options, b"\t", &Watch::default()).is_err(), "{options}");
        }
    }
}
