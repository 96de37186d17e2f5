//! Notices keys that look alike and are not: one with outer blanks, two that differ only by a no-break space, and a
//! number in full-width digits.
//!
//! It looks at each group once, so it finds such a key wherever in the input it was, and costs a row nothing.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use partwise_base::{Remedy, Warning, Warnings, quoted};
use partwise_format::input::trim;

/// `text` is a group's value of the key with this index, which is a column as it was read.
#[inline]
pub fn check(index: usize, text: &[u8], warnings: &mut Warnings) {
    // The first bytes of all blanks, and of full-width digits.
    let is_odd = |byte: u8| byte <= b' ' || byte == 0xC2 || byte & 0xFE == 0xE2 || byte == 0xEF;
    if text.iter().fold(false, |found, &byte| found | is_odd(byte)) {
        check_closely(index, text, warnings);
    }
}

fn check_closely(index: usize, text: &[u8], warnings: &mut Warnings) {
    let is_odd_space = |c: char| c.is_whitespace() && !c.is_ascii();
    // The same key is named whichever thread meets it, and only if the reader has not named a line.
    let rank = || FixedState::default().hash_one(text) | 1 << 63;
    let is_full_width = |text: &str| text.chars().all(|c| ('０'..='９').contains(&c));
    if trim(text).len() < text.len() {
        if warnings.would_keep("blanks", rank()) {
            let sign =
                format!("the key {} has outer blanks, which keep it apart from the same key without", quoted(text));
            warnings
                .add(rank(), Warning::new("blanks", sign, Remedy::option("to drop the blanks around fields", "trim")));
        }
    } else if text[0] == 0xEF && str::from_utf8(text).is_ok_and(is_full_width) {
        if warnings.would_keep("digits", rank()) {
            let sign = format!(
                "the key {} has full-width digits, which keep it apart from the same key in plain ones",
                quoted(text)
            );
            warnings.add(rank(), Warning::new("digits", sign, Remedy::other("to join them, group by number(x)")));
        }
    } else if let Some(odd) = str::from_utf8(text).ok().filter(|text| !text.is_ascii() && text.contains(is_odd_space)) {
        warnings.add_spaced_key(index, text, odd.replace(is_odd_space, " ").as_bytes());
    } else if warnings.takes_plain_keys() && text.contains(&b' ') {
        warnings.add_spaced_key(index, text, text);
    }
}
