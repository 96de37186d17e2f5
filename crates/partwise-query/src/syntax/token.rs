//! Cuts an expression into tokens.

use partwise_base::Result;

use super::Span;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    /// A keyword, a function or a column, in lower case.
    Word(String),
    /// A column in double quotes.
    Name(String),
    Text(String),
    Number,
    /// `$1` is place 0, and `$-1` is place -1.
    Place(isize),
    /// `$0`.
    Line,
    Symbol(&'static str),
    End,
}

/// Each before any that it starts with.
const SYMBOLS: [&str; 21] =
    ["//", "||", "<=", ">=", "<>", "!=", "==", "+", "-", "*", "/", "%", "<", ">", "=", "(", ")", ",", ".", "[", "]"];

/// The last token is [`Token::End`].
pub fn tokens(whole: &Span) -> Result<Vec<(Token, Span)>> {
    let (mut tokens, mut rest) = (Vec::new(), whole.text());
    loop {
        rest = rest.trim_start();
        let start = whole.range.end - rest.len();
        let (token, len) = next(rest).map_err(|(problem, len)| whole.at(start..start + len).mistake(problem))?;
        tokens.push((token, whole.at(start..start + len)));
        rest = &rest[len..];
        if len == 0 {
            return Ok(tokens);
        }
    }
}

/// The same text for expressions that differ only in blanks, case or needless quotes. Output folders store it.
pub fn canonical(whole: &Span) -> Result<String> {
    let words = tokens(whole)?.into_iter().filter_map(|(token, span)| match token {
        Token::Word(word) => Some(word),
        Token::Name(name)
            if next(&name).is_ok_and(|(token, len)| matches!(token, Token::Word(_)) && len == name.len()) =>
        {
            Some(name.to_lowercase())
        }
        Token::Name(_) => Some(span.text().to_lowercase()),
        Token::End => None,
        _ => Some(span.text().into()),
    });
    Ok(words.collect::<Vec<_>>().join(" "))
}

fn is_in_word(c: char) -> bool {
    c == '_' || c.is_alphanumeric() || !(c.is_ascii() || c.is_whitespace() || "，（）‘’“”；".contains(c))
}

/// A token or a problem, with its length.
fn next(text: &str) -> std::result::Result<(Token, usize), (&'static str, usize)> {
    let run =
        |from: usize, within: fn(char) -> bool| text[from..].find(|c| !within(c)).map_or(text.len(), |len| from + len);
    let digits = |from: usize| run(from, |c| c.is_ascii_digit());
    let Some(first) = text.chars().next() else { return Ok((Token::End, 0)) };
    match first {
        '\'' | '"' => {
            let (inner, len) = unquote(text, first).ok_or(("this quote is never closed", 1))?;
            Ok((if first == '"' { Token::Name(inner) } else { Token::Text(inner) }, len))
        }
        '$' => {
            let len = digits(1 + usize::from(text.starts_with("$-")));
            match text[1..len].parse::<i32>() {
                Ok(number @ 1..) => Ok((Token::Place(number as isize - 1), len)),
                Ok(number @ ..=-1) => Ok((Token::Place(number as isize), len)),
                Ok(0) if len == 2 => Ok((Token::Line, len)),
                _ => Err(("columns count from $1 at the start, or from $-1 at the end", len)),
            }
        }
        _ if digits(usize::from(first == '.')) > usize::from(first == '.') => {
            let mut len = digits(0);
            if text[len..].starts_with('.') {
                len = digits(len + 1);
            }
            if let Some(exponent) = text[len..].strip_prefix(['e', 'E']) {
                let start = len + 1 + usize::from(exponent.starts_with(['+', '-']));
                len = if digits(start) > start { digits(start) } else { len };
            }
            match run(len, is_in_word) {
                end if end > len => Err(("a name that starts with a digit needs double quotes", end)),
                _ => Ok((Token::Number, len)),
            }
        }
        _ if is_in_word(first) => Ok((Token::Word(text[..run(0, is_in_word)].to_lowercase()), run(0, is_in_word))),
        _ if text.starts_with("--") => Err(("there are no comments in expressions; for two minus signs, write - -", 2)),
        _ => match SYMBOLS.into_iter().find(|symbol| text.starts_with(symbol)) {
            Some(symbol @ ("<>" | "==")) => Ok((Token::Symbol(if symbol == "<>" { "!=" } else { "=" }), 2)),
            Some(symbol) => Ok((Token::Symbol(symbol), symbol.len())),
            None => Err((advice_for(first), first.len_utf8())),
        },
    }
}

fn advice_for(c: char) -> &'static str {
    match c {
        '&' | '|' | '!' => "conditions are joined with `and`, `or` and `not`",
        '，' | '（' | '）' | '‘' | '’' | '“' | '”' | '；' => {
            "this is not the ASCII mark that it looks like"
        }
        _ => {
            "this character has no meaning here; text goes in 'single quotes', and an awkward column's name in \"double\""
        }
    }
}

/// A quote inside is written twice.
pub(super) fn unquote(text: &str, quote: char) -> Option<(String, usize)> {
    let (mut inner, mut at) = (String::new(), 1);
    loop {
        let len = text[at..].find(quote)?;
        inner += &text[at..at + len];
        at += len + 1;
        if !text[at..].starts_with(quote) {
            return Some((inner, at));
        }
        inner.push(quote);
        at += 1;
    }
}
