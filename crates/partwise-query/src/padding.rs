//! Notices keys that look alike and are not: one with outer blanks, and two that differ only by a no-break space.
//!
//! It looks at each group once, so it finds such a key wherever in the input it was, and costs a row nothing.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use partwise_base::{Remedy, Warning, Warnings, quoted};
use partwise_format::input::trim;

/// `text` is a group's value of the key with this index, which is a column as it was read.
#[inline]
pub fn check(index: usize, text: &[u8], warnings: &mut Warnings) {
    // The first bytes of all blanks.
    if text.iter().any(|byte| matches!(byte, b' ' | b'\t' | 0xC2 | 0xE2 | 0xE3)) {
        check_closely(index, text, warnings);
    }
}

fn check_closely(index: usize, text: &[u8], warnings: &mut Warnings) {
    let is_odd_space = |c: char| c.is_whitespace() && !c.is_ascii();
    if trim(text).len() < text.len() {
        // The same key is named whichever thread meets it, and only if the reader has not named a line.
        let rank = FixedState::default().hash_one(text) | 1 << 63;
        if warnings.would_keep("blanks", rank) {
            let sign =
                format!("the key {} has outer blanks, which keep it apart from the same key without", quoted(text));
            warnings
                .add(rank, Warning::new("blanks", sign, Remedy::option("to drop the blanks around fields", "trim")));
        }
    } else if let Some(odd) = str::from_utf8(text).ok().filter(|text| !text.is_ascii() && text.contains(is_odd_space)) {
        warnings.add_spaced_key(index, text, odd.replace(is_odd_space, " ").as_bytes());
    } else if warnings.takes_plain_keys() && text.contains(&b' ') {
        warnings.add_spaced_key(index, text, text);
    }
}
