//! The template of `--line`: text, with expressions in braces.

use partwise_base::Result;

use super::{Expr, Span, parse_one};

pub enum Piece {
    Text(String),
    Hole(Expr),
}

const ESCAPES: [(&str, &str); 6] =
    [("\\t", "\t"), ("\\n", "\n"), ("\\r", "\r"), ("\\\\", "\\"), ("{{", "{"), ("}}", "}")];

/// A hole may be one of `names` as it stands, even a name that no expression could spell without quotes.
pub fn parse_template(whole: &Span, names: &[&str]) -> Result<Vec<Piece>> {
    let (mut pieces, mut rest) = (Vec::new(), whole.text());
    while let Some(first) = rest.chars().next() {
        let at = whole.range.end - rest.len();
        let (piece, len) = match ESCAPES.into_iter().find(|(escape, _)| rest.starts_with(escape)) {
            Some((escape, text)) => (Piece::Text(text.into()), escape.len()),
            None if first == '{' || first == '}' => {
                let unpaired =
                    || whole.at(at..at + 1).mistake("this brace has no partner; to print one, write it twice");
                let len = hole_len(rest).filter(|_| first == '{').ok_or_else(unpaired)?;
                let inside = whole.at(at + 1..at + len - 1);
                let is_name = names.iter().any(|name| partwise_format::input::same_name(name, inside.text()));
                (Piece::Hole(if is_name { Expr::column(inside) } else { parse_one(&inside)? }), len)
            }
            None => (Piece::Text(first.into()), first.len_utf8()),
        };
        pieces.push(piece);
        rest = &rest[len..];
    }
    Ok(pieces)
}

/// Up to and including the first closing brace outside quotes.
fn hole_len(text: &str) -> Option<usize> {
    let mut quote = None;
    let closes = |c: char| {
        match quote {
            None if c == '\'' || c == '"' => quote = Some(c),
            Some(open) if open == c => quote = None,
            _ => {}
        }
        quote.is_none() && c == '}'
    };
    text.find(closes).map(|at| at + 1)
}
