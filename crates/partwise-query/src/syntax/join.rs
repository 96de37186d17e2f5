//! The text of a join: `TABLE as NAME[(COLUMNS)] on A = B [and ...]`.

use partwise_base::Result;

use super::parse::{COMPARISON, Parser};
use super::token::unquote;
use super::{Expr, Node, Span};

#[derive(Clone, Debug)]
pub struct JoinClause {
    pub address: String,
    pub address_span: Span,
    pub name: String,
    pub name_span: Span,
    /// The names of the columns, for a table with no header.
    pub columns: Vec<String>,
    /// The two sides of each `=`, as they were written.
    pub conditions: Vec<[Expr; 2]>,
}

const EXAMPLE: &str = "a join is written as 'piles.csv as p on pile = p.id'";

pub fn parse_join(whole: &Span) -> Result<JoinClause> {
    let text = whole.text().trim_start();
    let start = whole.range.end - text.len();
    let (address, len) = if text.starts_with('\'') {
        unquote(text, '\'').ok_or_else(|| whole.at(start..start + 1).mistake("this quote is never closed"))?
    } else {
        let len = find_as(text).ok_or_else(|| whole.mistake(format_args!("the table needs a name\n{EXAMPLE}")))?;
        (text[..len].trim_end().into(), len)
    };
    Parser::whole(&whole.at(start + len..whole.range.end), |parser| {
        parser.expect("as")?;
        let (name_span, name) = (parser.here(), parser.name()?);
        let mut columns = Vec::new();
        if parser.eat("(") {
            columns = parser.list(Parser::name)?;
            parser.expect(")")?;
        }
        if !parser.eat("on") {
            return parser.expected(&format!("`on` here\n{EXAMPLE}"));
        }
        let mut conditions = vec![condition(parser)?];
        while parser.eat("and") {
            conditions.push(condition(parser)?);
        }
        Ok(JoinClause { address, address_span: whole.at(start..start + len), name, name_span, columns, conditions })
    })
}

/// The place of the blank before the first word `as`.
fn find_as(text: &str) -> Option<usize> {
    text.as_bytes().windows(4).position(|four| {
        four[0].is_ascii_whitespace() && four[1..3].eq_ignore_ascii_case(b"as") && four[3].is_ascii_whitespace()
    })
}

fn condition(parser: &mut Parser) -> Result<[Expr; 2]> {
    let left = parser.expr(COMPARISON)?;
    if !parser.eat("=") {
        return parser.expected("`=` here\nrows are joined on equal keys; any other condition goes in --where");
    }
    Ok([left, parser.expr(COMPARISON)?])
}

impl JoinClause {
    /// What follows the point, if `expr` is a column of this table.
    pub fn column_in<'e>(&self, expr: &'e Expr) -> Option<&'e Expr> {
        let (table, column) = expr.as_member()?;
        let is_ours = matches!(&table.node, Node::Column(name) if partwise_format::input::same_name(name, &self.name));
        is_ours.then_some(column)
    }
}
