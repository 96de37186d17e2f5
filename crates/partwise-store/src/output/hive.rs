//! Hive's layout, where each folder is `key=value`, spelled so that DuckDB, Polars, pyarrow and Spark read it back.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Write;

use super::Part;
use super::naming::fold_case;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// A name has at most 255 bytes, and some are kept for telling apart names that differ only in case.
pub const LONGEST_FOLDER: usize = 240;

/// Whether a column's name can stand in a folder's as it is. Not every tool decodes it, and most hide some names.
pub fn is_plain_key(key: &str) -> bool {
    !key.is_empty() && !key.starts_with(['.', '_']) && !key.bytes().any(is_unsafe)
}

fn is_unsafe(byte: u8) -> bool {
    byte.is_ascii_control() || br##""#%'*+/:<=>?[\]^{|}"##.contains(&byte)
}

/// Appends a value as it stands after the `=`. Empty text is null.
pub fn push_value(value: &[u8], out: &mut Vec<u8>) {
    if value.is_empty() {
        out.extend_from_slice(NULL.as_bytes());
    }
    let looks_null = value.eq_ignore_ascii_case(b"null") || value == NULL.as_bytes();
    for (at, &byte) in value.iter().enumerate() {
        let is_dropped = at + 1 == value.len() && matches!(byte, b'.' | b' ');
        if is_unsafe(byte) || is_dropped || at == 0 && looks_null {
            _ = write!(out, "%{byte:02X}");
        } else {
            out.push(byte);
        }
    }
}

/// The key and the value of a folder called `key=value`. Null is empty text.
pub fn parse_folder(name: &str) -> Option<(String, String)> {
    let (key, value) = name.split_once('=').filter(|(key, _)| !key.is_empty())?;
    Some((decode(key), if value == NULL { String::new() } else { decode(value) }))
}

/// What is not sound percent-encoding stays as it is.
fn decode(text: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    while let Some((&byte, after)) = rest.split_first() {
        let digit = |at: usize| char::from(*after.get(at)?).to_digit(16);
        match (byte, digit(0), digit(1)) {
            (b'%', Some(high), Some(low)) => {
                bytes.push((16 * high + low) as u8);
                rest = &after[2..];
            }
            _ => {
                bytes.push(byte);
                rest = after;
            }
        }
    }
    String::from_utf8(bytes).unwrap_or_else(|_| text.into())
}

/// Adds to `taken` a path for each of `parts`, which are in order and are named by their folders.
pub(super) fn assign(parts: &[&Part], file: &str, taken: &mut BTreeMap<Part, String>) {
    // Each folder's path on the disk, by the path that its values have.
    let mut chosen = HashMap::new();
    for (part, path) in taken.iter() {
        let name = part.to_string() + "/";
        for ((end, _), (path_end, _)) in name.match_indices('/').zip(path.match_indices('/')) {
            chosen.insert(name[..=end].to_owned(), path[..=path_end].to_owned());
        }
    }
    let mut used: HashSet<_> = chosen.values().map(|path| fold_case(path)).collect();
    for &part in parts {
        let (mut wanted, mut path) = (String::new(), String::new());
        for folder in part.to_string().split('/') {
            wanted = format!("{wanted}{folder}/");
            if !chosen.contains_key(&wanted) {
                let mut spellings = (0..=folder.len()).map(|count| format!("{path}{}/", encode_letters(folder, count)));
                chosen.extend(spellings.find(|path| used.insert(fold_case(path))).map(|path| (wanted.clone(), path)));
            }
            path.clone_from(chosen.get(&wanted).unwrap_or(&wanted));
        }
        taken.insert(part.clone(), path + file);
    }
}

/// Percent-encodes the first so many characters of the value that a disk may take for others.
fn encode_letters(folder: &str, mut count: usize) -> String {
    let (key, value) = folder.split_once('=').unwrap_or(("", folder));
    let mut name = format!("{key}=");
    for (at, c) in value.char_indices() {
        let is_hex_digit = value.as_bytes()[at.saturating_sub(2)..at].contains(&b'%');
        if count > 0 && !is_hex_digit && (c.is_ascii_alphabetic() || !c.is_ascii()) {
            count -= 1;
            name.extend(c.to_string().bytes().map(|byte| format!("%{byte:02X}")));
        } else {
            name.push(c);
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_come_back() {
        for value in ["", "a=b", "x/y", "50%", "%41", "NULL", NULL, "北 门", "end.", "a\nb", "1+1"] {
            let mut name = b"k=".to_vec();
            push_value(value.as_bytes(), &mut name);
            assert_eq!(parse_folder(str::from_utf8(&name).unwrap()), Some(("k".into(), value.into())));
        }
        assert_eq!(parse_folder("k=50%").unwrap().1, "50%");
        assert_eq!(parse_folder("k=%ff").unwrap().1, "%ff");
    }

    #[test]
    fn folders_that_differ_only_in_case_are_kept_apart_at_every_level() {
        let mut taken = BTreeMap::from([(Part::named("c=ab/m=1"), "c=ab/m=1/f".to_owned())]);
        let parts = ["c=AB/m=1", "c=AB/m=2", "c=Ab/m=1", "c=ab/m=2"].map(Part::named);
        assign(&parts.each_ref(), "f", &mut taken);
        let paths = parts.map(|part| taken[&part].clone());
        assert_eq!(paths, ["c=%41B/m=1/f", "c=%41B/m=2/f", "c=%41%62/m=1/f", "c=ab/m=2/f"]);
    }
}
