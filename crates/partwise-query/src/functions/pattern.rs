//! Functions that match text against a pattern, which is compiled once.

use std::sync::Arc;

use partwise_base::{Remedy, Result};
use regex::bytes::{Regex, RegexBuilder};

use super::Call;
use super::text::slice;
use crate::builder::{Type, Typed};
use crate::kernel::{each_value, strict};
use crate::syntax::Span;
use crate::value::{Cell, Heap};

pub fn like(call: Call) -> Result<Typed> {
    let translate = |c: char| match c {
        '%' => ".*".into(),
        '_' => ".".into(),
        _ => regex::escape(c.encode_utf8(&mut [0; 4])),
    };
    let pattern: String = call.constant_text(1)?.chars().map(translate).collect();
    let regex = compile(&format!("(?s)^{pattern}$"), &call.args[1].span)?;
    matching(call, regex)
}

pub fn regexp_matches(call: Call) -> Result<Typed> {
    let (regex, _) = with_options(&call, 2, "cils")?;
    matching(call, regex)
}

fn matching(call: Call, regex: Regex) -> Result<Typed> {
    let kernel = strict(move |[text], heap| Cell::truth(regex.is_match(heap.text(text))));
    call.taking(&[Type::Text])?.reading(0..1, Type::Bool, kernel)
}

/// The second and third arguments: a pattern, and the number of one of its groups.
pub fn with_group(call: &Call) -> Result<(Regex, usize)> {
    let regex = compile(&call.constant_text(1)?, &call.args[1].span)?;
    let group = call.builder.as_constant(&call.args[2]).and_then(|group| Heap::default().put(group).as_integer());
    let Some(group) = group.and_then(|group| usize::try_from(group).ok()).filter(|&group| group < regex.captures_len())
    else {
        return Err(no_such_group(&regex, &call.args[2].span));
    };
    Ok((regex, group))
}

pub fn regexp_extract(call: Call) -> Result<Typed> {
    let call = call.or_integer(2, 0).taking(&[Type::Text, Type::Text, Type::Number])?;
    let (regex, group) = with_group(&call)?;
    call.reading(
        0..1,
        Type::Text,
        Arc::new(move |args, heap, out| {
            let mut groups = regex.capture_locations();
            each_value(args, out, |[text]| {
                let found = regex.captures_read(&mut groups, heap.text(text)).and_then(|_| groups.get(group));
                let is_whole = |&(start, end): &(usize, usize)| str::from_utf8(&heap.text(text)[start..end]).is_ok();
                found.filter(is_whole).map_or(Cell::NULL, |(start, end)| slice(text, start..end))
            });
        }),
    )
}

pub fn regexp_replace(call: Call) -> Result<Typed> {
    let (regex, options) = with_options(&call, 3, "cilsg")?;
    let replacement = replacement(&call.constant_text(2)?, &regex, &call.args[2].span)?;
    let most = if options.contains('g') { usize::MAX } else { 1 };
    call.taking(&[Type::Text])?.reading(
        0..1,
        Type::Text,
        Arc::new(move |args, heap, out| {
            let (mut groups, mut replaced) = (regex.capture_locations(), Vec::new());
            each_value(args, out, |[cell]| {
                let (text, mut done) = (heap.text(cell), 0);
                replaced.clear();
                // An empty match may fall inside a character.
                let is_between_characters = |at: usize| text.get(at).is_none_or(|&byte| byte as i8 >= -0x40);
                for found in regex.find_iter(text).filter(|found| is_between_characters(found.start())).take(most) {
                    replaced.extend_from_slice(&text[done..found.start()]);
                    done = found.end();
                    if replacement.len() > 1 {
                        regex.captures_read_at(&mut groups, text, found.start());
                    }
                    for (fixed, group) in &replacement {
                        replaced.extend_from_slice(fixed.as_bytes());
                        if let Some((start, end)) = group.and_then(|group| groups.get(group)) {
                            replaced.extend_from_slice(&text[start..end]);
                        }
                    }
                    if !heap.has_room(replaced.len()) {
                        return heap.too_much_text();
                    }
                }
                replaced.extend_from_slice(&text[done..]);
                if str::from_utf8(&replaced).is_ok() {
                    heap.put_text(&replaced)
                } else {
                    heap.fault("is cut inside a character by this pattern", cell)
                }
            });
        }),
    )
}

/// Pieces of fixed text, each but the last followed by a group of the match. `\1` is a group, and `\\` a backslash.
fn replacement(written: &str, regex: &Regex, span: &Span) -> Result<Vec<(String, Option<usize>)>> {
    let (mut pieces, mut fixed, mut chars) = (Vec::new(), String::new(), written.chars());
    while let Some(c) = chars.next() {
        if c != '\\' {
            fixed.push(c);
            continue;
        }
        match chars.next() {
            Some('\\') => fixed.push('\\'),
            Some(digit @ '0'..='9') => {
                let group = usize::from(digit as u8 - b'0');
                if group >= regex.captures_len() {
                    return Err(no_such_group(regex, span));
                }
                pieces.push((std::mem::take(&mut fixed), Some(group)));
            }
            _ => return Err(span.mistake(r"a backslash here starts a group, as in \1, or is doubled")),
        }
    }
    pieces.push((fixed, None));
    Ok(pieces)
}

fn no_such_group(regex: &Regex, span: &Span) -> partwise_base::Error {
    span.mistake(format_args!("the pattern's groups are 0 to {}", regex.captures_len() - 1))
}

/// The pattern in the second argument, under the options in the argument at `at`, which are letters of `allowed`.
fn with_options(call: &Call, at: usize, allowed: &str) -> Result<(Regex, String)> {
    let options = if call.args.len() > at { call.constant_text(at)? } else { String::new() };
    if let Some(unknown) = options.chars().find(|&letter| !allowed.contains(letter)) {
        let all = if allowed.contains('g') { ", and g replaces every match" } else { "" };
        let advice = format!("i ignores case, l takes the pattern literally, s lets a dot match a line break{all}");
        return Err(call.args[at]
            .span
            .mistake(format_args!("there is no option {unknown}"))
            .advising(Remedy::other(advice)));
    }
    let pattern = call.constant_text(1)?;
    let pattern = if options.contains('l') { regex::escape(&pattern) } else { pattern };
    let mut builder = RegexBuilder::new(&pattern);
    builder.case_insensitive(options.rfind('i') > options.rfind('c')).dot_matches_new_line(options.contains('s'));
    Ok((build(&builder, &call.args[1].span)?, options))
}

pub fn compile(pattern: &str, span: &Span) -> Result<Regex> {
    build(&RegexBuilder::new(pattern), span)
}

fn build(builder: &RegexBuilder, span: &Span) -> Result<Regex> {
    builder.build().map_err(|cause| {
        // The lines before the last repeat the pattern.
        let cause = cause.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        span.mistake(format_args!("this pattern cannot be used: {cause}"))
    })
}
