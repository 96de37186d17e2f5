//! File names for parts: inside the folder, never hidden, at most 255 bytes, readable, and distinct even on a disk
//! that ignores case.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use partwise_base::{Error, Remedy, Result};
use partwise_platform::path::is_forbidden;
use unicode_normalization::UnicodeNormalization;

use super::Part;

/// A path inside the output folder, with `{part}` where the part goes.
#[derive(Clone, Debug)]
pub struct Template {
    text: String,
    /// The bytes that a part may take.
    room: usize,
    /// Whether a part's name is its `key=value` folders, spelled already.
    is_hive: bool,
}

const HOLE: &str = "{part}";
/// No value can take it, since a value's `%` becomes `%25`.
const NULL_NAME: &str = "%NULL";

impl Template {
    pub fn new(text: &str) -> Result<Self> {
        let refuse = |problem: &str| {
            let error = Error::usage(format_args!("'{text}' cannot name the parts: {problem}"));
            Err(error.advising(Remedy::option("to name them otherwise", "name")))
        };
        let text = text.replace(std::path::is_separator, "/");
        if !text.contains(HOLE) {
            return refuse("it must hold {part}");
        }
        if let Some(unknown) = unknown_placeholder(&text) {
            return refuse(&format!("nothing fills in {unknown}, since {HOLE} is the only placeholder"));
        }
        if text.contains('\0') || text.split('/').any(|level| level.is_empty() || level.starts_with(['.', '_'])) {
            return refuse("it must be a path inside the output folder, with no name that starts with `.` or `_`");
        }
        if let Some(level) = text.split('/').find(|level| is_forbidden(level)) {
            return refuse(&format!("this system allows no file to be called '{level}'"));
        }
        let room = text.split('/').map(room_in).min().unwrap_or(0);
        if room < 32 {
            return refuse("it is too long");
        }
        Ok(Self { text, room, is_hive: false })
    }

    /// Each part is a file of this name in its own folders.
    pub fn hive(file: &str) -> Result<Self> {
        Ok(Self { is_hive: true, ..Self::new(&format!("{HOLE}/{file}"))? })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The path of each part. Those in `taken` keep theirs; where others would clash, the later in order gets a suffix.
    pub fn assign<'a>(
        &self,
        parts: impl Iterator<Item = &'a Part>,
        mut taken: BTreeMap<Part, String>,
    ) -> BTreeMap<Part, String> {
        let mut used: HashSet<_> = taken.values().map(|path| fold_case(path)).collect();
        let mut parts: Vec<_> = parts.filter(|part| !taken.contains_key(part)).collect();
        parts.sort();
        if self.is_hive {
            super::hive::assign(&parts, &self.text[HOLE.len() + 1..], &mut taken);
            return taken;
        }
        for part in parts {
            let path = (0..).map(|attempt| self.path(part, attempt)).find(|path| used.insert(fold_case(path)));
            taken.extend(path.map(|path| (part.clone(), path)));
        }
        taken
    }

    fn path(&self, part: &Part, attempt: u32) -> String {
        let name = match part {
            Part::Null => NULL_NAME.into(),
            Part::Number(number) => format!("{number:05}"),
            Part::Name(name) => escape(name),
        };
        if attempt == 0 && name.len() <= self.room {
            return self.text.replace(HOLE, &name);
        }
        let suffix = format!("~{:08x}", crc32fast::hash(name.as_bytes()).wrapping_add(attempt.saturating_sub(1)));
        self.text.replace(HOLE, &format!("{}{suffix}", &name[..name.floor_char_boundary(self.room - suffix.len())]))
    }
}

/// The bytes that a part may take in one level of a template.
fn room_in(level: &str) -> usize {
    const LONGEST_NAME: usize = 255;
    let holes = level.matches(HOLE).count();
    let Some(free) = LONGEST_NAME.checked_sub(level.len() - holes * HOLE.len()) else { return 0 };
    free.checked_div(holes).unwrap_or(LONGEST_NAME)
}

fn unknown_placeholder(template: &str) -> Option<&str> {
    template.split(HOLE).find_map(|between| {
        let rest = &between[between.find('{')?..];
        Some(&rest[..=rest.find('}')?])
    })
}

/// What a disk that ignores case and composition takes a path for.
pub(super) fn fold_case(path: &str) -> String {
    path.to_uppercase().to_lowercase().nfd().collect()
}

/// Percent-encodes what a common file system forbids, hides or drops.
fn escape(value: &str) -> String {
    let mut name = String::new();
    for (at, c) in value.char_indices() {
        let is_hiding = at == 0 && matches!(c, '.' | '_');
        let is_dropped = at + 1 == value.len() && matches!(c, '.' | ' ');
        if is_hiding || is_dropped || c.is_control() || r#"/\%:*?"<>|"#.contains(c) {
            c.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| _ = write!(name, "%{byte:02X}"));
        } else {
            name.push(c);
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(values: &[&str], taken: &[(&str, &str)]) -> Vec<String> {
        let parts: Vec<_> = values.iter().map(|value| Part::named(value)).collect();
        let taken = taken.iter().map(|(value, path)| (Part::named(value), path.to_string())).collect();
        let paths = Template::new("{part}.csv").unwrap().assign(parts.iter(), taken);
        parts.iter().map(|part| paths[part].clone()).collect()
    }

    #[test]
    fn awkward_values_get_safe_names() {
        let expected = ["%2E.%2Fx.csv", "%5FSUCCESS.csv", "北门 A.csv", "%NULL.csv", "%25NULL.csv"];
        assert_eq!(names(&["../x", "_SUCCESS", "北门 A", "", "%NULL"], &[]), expected);
        assert!(names(&[&"桩".repeat(200)], &[])[0].len() <= 255);
    }

    #[test]
    fn names_that_differ_only_in_case_or_composition_get_a_suffix() {
        assert_eq!(names(&["ab", "AB"], &[]), ["ab~9e83486d.csv", "AB.csv"]);
        assert_eq!(names(&["ab", "AB"], &[("ab", "ab.csv")]), ["ab.csv", "AB~30694c07.csv"]);
        assert!(names(&["é", "e\u{301}"], &[])[0].contains('~'));
    }
}
