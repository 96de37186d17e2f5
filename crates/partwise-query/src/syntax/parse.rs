//! Parses SQL's expressions by precedence. No tree is deeper than a limit, so all that walk one may recurse.

use partwise_base::Result;
use partwise_format::input::same_name;

use super::Span;
use super::token::{Token, tokens};

#[derive(Clone, Debug)]
pub struct Expr {
    pub form: Form,
    pub args: Vec<Expr>,
    pub span: Span,
    height: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    Column(String),
    Place(isize),
    Text(String),
    Number(String),
    Bool(bool),
    Null,
    /// Only in `count(*)`.
    Star,
    /// An operator between each argument and the next, applied from the left. A long sum is thus not a deep one.
    Chain(Vec<&'static str>),
    /// Any other operator, with its operands as arguments.
    Operator(&'static str),
    /// The last arguments are those after `order by`, one for each flag in `descending`.
    Call {
        name: String,
        is_distinct: bool,
        descending: Vec<bool>,
    },
}

/// One of a list, such as `sum(kwh) as total`.
#[derive(Clone, Debug)]
pub struct Item {
    pub expr: Expr,
    /// Its alias, or else the expression as typed.
    pub name: String,
    pub has_alias: bool,
}

#[derive(Clone, Debug)]
pub struct Ordered {
    pub expr: Expr,
    pub is_descending: bool,
}

const DEEPEST: usize = 200;
/// `end` is missing on purpose: logs have a column of that name, and no operand can stand where `case` ends.
const RESERVED: [&str; 13] =
    ["and", "as", "between", "case", "distinct", "else", "in", "is", "like", "not", "or", "then", "when"];

const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const SIGN: u8 = 8;
const OPERATORS: [(u8, &[&str]); 6] = [
    (1, &["or"]),
    (2, &["and"]),
    (COMPARISON, &["=", "!=", "<", "<=", ">", ">="]),
    (5, &["||"]),
    (6, &["+", "-"]),
    (7, &["*", "/", "//", "%"]),
];

pub fn parse_one(whole: &Span) -> Result<Expr> {
    Parser::whole(whole, |parser| parser.expr(0))
}

pub fn parse_items(whole: &Span) -> Result<Vec<Item>> {
    Parser::whole(whole, |parser| parser.list(Parser::item))
}

pub fn parse_order(whole: &Span) -> Result<Vec<Ordered>> {
    Parser::whole(whole, |parser| parser.list(Parser::ordered))
}

impl Expr {
    /// The column that has all of `span` for its name.
    pub(super) fn column(span: Span) -> Self {
        Self { form: Form::Column(span.text().into()), args: Vec::new(), span, height: 0 }
    }

    /// Whether the two are written alike, but for blanks, brackets and case.
    pub fn is_like(&self, other: &Self) -> bool {
        match (&self.form, &other.form) {
            (Form::Column(a), Form::Column(b)) => same_name(a, b),
            (a, b) => {
                a == b
                    && self.args.len() == other.args.len()
                    && self.args.iter().zip(&other.args).all(|(a, b)| a.is_like(b))
            }
        }
    }
}

struct Parser {
    tokens: Vec<(Token, Span)>,
    at: usize,
    depth: usize,
}

impl Parser {
    fn whole<T>(whole: &Span, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut parser = Self { tokens: tokens(whole)?, at: 0, depth: 0 };
        let parsed = parse(&mut parser)?;
        match parser.tokens[parser.at].0 {
            Token::End => Ok(parsed),
            Token::Word(_) if matches!(parser.tokens[parser.at - 1].0, Token::Word(_)) && !parser.is_at("as") => {
                parser.expected("an operator here; a column's name that has blanks goes in \"double quotes\"")
            }
            _ => parser.expected("an operator or the end here"),
        }
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        Err(self.tokens[self.at].1.mistake(format_args!("expected {what}")))
    }

    fn is_at(&self, wanted: &str) -> bool {
        match &self.tokens[self.at].0 {
            Token::Word(word) => word == wanted,
            Token::Symbol(symbol) => *symbol == wanted,
            _ => false,
        }
    }

    fn eat(&mut self, wanted: &str) -> bool {
        let found = self.is_at(wanted);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, wanted: &str) -> Result {
        if self.eat(wanted) { Ok(()) } else { self.expected(&format!("`{wanted}` here")) }
    }

    /// The expression from `first` to the last token taken.
    fn node(&self, first: &Span, form: Form, args: Vec<Expr>) -> Result<Expr> {
        let height = args.iter().map(|arg| arg.height + 1).max().unwrap_or(0);
        self.check_depth(height)?;
        Ok(Expr { form, args, span: first.to(&self.tokens[self.at - 1].1), height })
    }

    fn check_depth(&self, depth: usize) -> Result {
        match depth {
            ..=DEEPEST => Ok(()),
            _ => Err(self.tokens[self.at].1.mistake(format_args!("the expression is nested more than {DEEPEST} deep"))),
        }
    }

    fn list<T>(&mut self, mut one: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![one(self)?];
        while self.eat(",") {
            items.push(one(self)?);
        }
        Ok(items)
    }

    fn item(&mut self) -> Result<Item> {
        let expr = self.expr(0)?;
        if !self.eat("as") {
            let name = if let Form::Column(name) = &expr.form { name.clone() } else { expr.span.text().into() };
            return Ok(Item { expr, name, has_alias: false });
        }
        let name = match &self.tokens[self.at] {
            (Token::Word(_), span) => span.text().into(),
            (Token::Name(name) | Token::Text(name), _) => name.clone(),
            _ => return self.expected("a name here"),
        };
        self.at += 1;
        Ok(Item { expr, name, has_alias: true })
    }

    fn ordered(&mut self) -> Result<Ordered> {
        Ok(Ordered { expr: self.expr(0)?, is_descending: !self.eat("asc") && self.eat("desc") })
    }

    /// Takes the operators that bind tighter than `looser`.
    fn expr(&mut self, looser: u8) -> Result<Expr> {
        self.check_depth(self.depth)?;
        self.depth += 1;
        let mut left = self.operand()?;
        loop {
            let mut operators =
                OPERATORS.iter().flat_map(|&(power, names)| names.iter().map(move |&name| (power, name)));
            if let Some((power, name)) = operators.find(|&(power, name)| power > looser && self.eat(name)) {
                let right = self.expr(power)?;
                left = self.chain(left, name, right)?;
            } else if COMPARISON > looser && ["is", "not", "in", "between", "like"].iter().any(|word| self.is_at(word))
            {
                left = self.test(left)?;
            } else {
                self.depth -= 1;
                return Ok(left);
            }
        }
    }

    fn chain(&self, mut left: Expr, name: &'static str, right: Expr) -> Result<Expr> {
        let Form::Chain(names) = &mut left.form else {
            return self.node(&left.span.clone(), Form::Chain(vec![name]), vec![left, right]);
        };
        names.push(name);
        (left.height, left.span) = (left.height.max(right.height + 1), left.span.to(&right.span));
        left.args.push(right);
        self.check_depth(left.height).map(|()| left)
    }

    /// `is null`, `in`, `between` or `like`, each perhaps with `not`.
    fn test(&mut self, left: Expr) -> Result<Expr> {
        let (first, mut args) = (left.span.clone(), vec![left]);
        let (has_is, is_negated) = (self.eat("is"), self.eat("not"));
        let name = if has_is {
            self.expect("null")?;
            "is null"
        } else if self.eat("in") {
            self.expect("(")?;
            args.extend(self.list(|parser| parser.expr(0))?);
            self.expect(")")?;
            "in"
        } else if self.eat("between") {
            args.push(self.expr(COMPARISON)?);
            self.expect("and")?;
            args.push(self.expr(COMPARISON)?);
            "between"
        } else if self.eat("like") {
            args.push(self.expr(COMPARISON)?);
            "like"
        } else {
            return self.expected("`in`, `between` or `like` here");
        };
        let test = self.node(&first, Form::Operator(name), args)?;
        if is_negated { self.node(&first, Form::Operator("not"), vec![test]) } else { Ok(test) }
    }

    fn operand(&mut self) -> Result<Expr> {
        let (token, first) = self.tokens[self.at].clone();
        self.at += 1;
        let (form, args) = match token {
            Token::Symbol("(") => {
                let inner = self.expr(0)?;
                self.expect(")")?;
                return Ok(Expr { span: first.to(&self.tokens[self.at - 1].1), ..inner });
            }
            Token::Symbol("-") => (Form::Operator("negate"), vec![self.expr(SIGN)?]),
            Token::Symbol("+") => (Form::Operator("number"), vec![self.expr(SIGN)?]),
            Token::Number => (Form::Number(first.text().into()), Vec::new()),
            Token::Text(text) => (Form::Text(text), Vec::new()),
            Token::Name(name) => (Form::Column(name), Vec::new()),
            Token::Place(place) => (Form::Place(place), Vec::new()),
            Token::Word(word) => match word.as_str() {
                "not" => (Form::Operator("not"), vec![self.expr(NOT)?]),
                "case" => (Form::Operator("case"), self.case()?),
                "null" => (Form::Null, Vec::new()),
                "true" | "false" => (Form::Bool(word == "true"), Vec::new()),
                _ if RESERVED.contains(&word.as_str()) => {
                    let problem = "expected a value here; if this is a column, put it in \"double quotes\"";
                    return Err(first.mistake(problem));
                }
                _ if self.eat("(") => self.call(word)?,
                _ => (Form::Column(first.text().into()), Vec::new()),
            },
            // In a shell's double quotes, `$1` vanishes.
            _ => {
                return Err(first.mistake(
                    "expected a value here\nif the shell swallowed a $1, put the expression in 'single quotes'",
                ));
            }
        };
        self.node(&first, form, args)
    }

    /// Each condition and its result, then the result for all other rows.
    fn case(&mut self) -> Result<Vec<Expr>> {
        let subject = if self.is_at("when") { None } else { Some(self.expr(0)?) };
        // The subject is copied for each `when`, so nested ones would grow without bound.
        if let Some(subject) = subject.as_ref().filter(|subject| has_case(subject)) {
            return Err(subject.span.mistake("a `case` cannot be the subject of another; write `case when ... = ...`"));
        }
        let mut args = Vec::new();
        while args.is_empty() || self.is_at("when") {
            self.expect("when")?;
            let condition = self.expr(0)?;
            args.push(match &subject {
                Some(subject) => {
                    self.node(&condition.span.clone(), Form::Chain(vec!["="]), vec![subject.clone(), condition])?
                }
                None => condition,
            });
            self.expect("then")?;
            args.push(self.expr(0)?);
        }
        let here = self.tokens[self.at - 1].1.clone();
        args.push(if self.eat("else") { self.expr(0)? } else { self.node(&here, Form::Null, Vec::new())? });
        self.expect("end").map(|()| args)
    }

    fn call(&mut self, name: String) -> Result<(Form, Vec<Expr>)> {
        let (is_distinct, here) = (self.eat("distinct"), self.tokens[self.at].1.clone());
        let mut args = match () {
            _ if self.is_at(")") => Vec::new(),
            _ if self.eat("*") => vec![self.node(&here, Form::Star, Vec::new())?],
            _ => self.list(|parser| parser.expr(0))?,
        };
        let mut descending = Vec::new();
        if self.eat("order") {
            self.expect("by")?;
            for Ordered { expr, is_descending } in self.list(Self::ordered)? {
                args.push(expr);
                descending.push(is_descending);
            }
        }
        if name == "cast" && self.is_at("as") {
            return self.expected("no `as` here; a type is given by number(x), time(x) or text(x)");
        }
        self.expect(")")?;
        Ok((Form::Call { name, is_distinct, descending }, args))
    }
}

fn has_case(expr: &Expr) -> bool {
    expr.form == Form::Operator("case") || expr.args.iter().any(has_case)
}
