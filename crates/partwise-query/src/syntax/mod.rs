//! From what the user typed to trees of expressions.

mod parse;
mod span;
mod template;
mod token;

pub use parse::{Expr, Form, Item, parse_items, parse_one, parse_order};
pub use span::Span;
pub use template::{Piece, parse_template};
pub use token::canonical;
