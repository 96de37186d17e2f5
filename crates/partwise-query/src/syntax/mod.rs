//! From what the user typed to trees of expressions.

mod join;
mod parse;
mod span;
mod template;
mod token;

pub use join::{JoinClause, parse_join};
pub use parse::{Expr, Item, Node, parse_items, parse_one, parse_order, parse_select};
pub use span::Span;
pub use template::{Piece, parse_template};
pub use token::canonical;
