//! Parses SQL's expressions by precedence. No tree is deeper than a limit, so all that walk one may recurse.

use partwise_base::Result;
use partwise_format::input::same_name;

use super::Span;
use super::token::{Token, tokens};

#[derive(Clone, Debug)]
pub struct Expr {
    pub node: Node,
    pub args: Vec<Expr>,
    pub span: Span,
    height: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Column(String),
    Place(isize),
    /// `$0`.
    Line,
    Text(String),
    Number(String),
    Bool(bool),
    Null,
    /// In `count(*)`, and for all columns in `--select`.
    Star,
    /// `interval 8 hour`: the unit, in the singular, with the count as its argument.
    Interval(&'static str),
    /// An operator between each argument and the next, applied from the left. A long sum is thus not a deep one.
    Chain(Vec<&'static str>),
    /// Any other operator, with its operands as arguments. In `a.b` the second is the text `b`, a place or a star.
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
pub struct OrderTerm {
    pub expr: Expr,
    pub is_descending: bool,
}

const DEEPEST: usize = 200;
/// `end` is missing on purpose: logs have a column of that name, and no operand can stand where `case` ends.
const RESERVED: [&str; 13] =
    ["and", "as", "between", "case", "distinct", "else", "in", "is", "like", "not", "or", "then", "when"];

const UNITS: [&str; 9] = ["millisecond", "second", "minute", "hour", "day", "week", "month", "quarter", "year"];

const NOT: u8 = 3;
pub(super) const COMPARISON: u8 = 4;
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

/// Items, among which `*` may stand.
pub fn parse_select(whole: &Span) -> Result<Vec<Item>> {
    Parser::whole(whole, |parser| parser.list(Parser::selected))
}

pub fn parse_order(whole: &Span) -> Result<Vec<OrderTerm>> {
    Parser::whole(whole, |parser| parser.list(Parser::ordered))
}

impl Expr {
    /// The column that has all of `span` for its name.
    pub(super) fn column(span: Span) -> Self {
        Self { node: Node::Column(span.text().into()), args: Vec::new(), span, height: 0 }
    }

    /// The two sides of `a.b`.
    pub fn as_member(&self) -> Option<(&Self, &Self)> {
        (self.node == Node::Operator(".")).then(|| (&self.args[0], &self.args[1]))
    }

    /// Whether `holds` for it or for any expression inside it.
    pub fn any(&self, holds: &impl Fn(&Self) -> bool) -> bool {
        holds(self) || self.args.iter().any(|arg| arg.any(holds))
    }

    /// If this chain of operators starts with the whole chain `other`, how many of its operators that has.
    pub fn starts_like(&self, other: &Self) -> Option<usize> {
        let (Node::Chain(all), Node::Chain(first)) = (&self.node, &other.node) else { return None };
        (all.starts_with(first) && self.args.iter().zip(&other.args).all(|(a, b)| a.is_like(b))).then_some(first.len())
    }

    /// Whether the two are written alike, but for blanks, brackets and case.
    pub fn is_like(&self, other: &Self) -> bool {
        match (&self.node, &other.node) {
            (Node::Column(a), Node::Column(b)) => same_name(a, b),
            (a, b) => {
                a == b
                    && self.args.len() == other.args.len()
                    && self.args.iter().zip(&other.args).all(|(a, b)| a.is_like(b))
            }
        }
    }
}

pub(super) struct Parser {
    tokens: Vec<(Token, Span)>,
    at: usize,
    depth: usize,
}

impl Parser {
    pub fn whole<T>(whole: &Span, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut parser = Self { tokens: tokens(whole)?, at: 0, depth: 0 };
        let parsed = parse(&mut parser)?;
        match parser.tokens[parser.at].0 {
            Token::End => Ok(parsed),
            Token::Word(_) if let Some(advice) = parser.advice_for_clause() => {
                Err(parser.here().mistake(format_args!("this clause of SQL cannot stand here\n{advice}")))
            }
            Token::Word(_) if matches!(parser.tokens[parser.at - 1].0, Token::Word(_)) && !parser.is_at("as") => {
                parser.expected("an operator here; a column's name that has blanks goes in \"double quotes\"")
            }
            _ => parser.expected("an operator or the end here"),
        }
    }

    /// Our way to say what SQL says with the word that is next.
    fn advice_for_clause(&self) -> Option<&'static str> {
        let is_followed_by = |word: &str| matches!(self.ahead(1), Token::Word(next) if next == word);
        if self.is_at("group") && is_followed_by("by") {
            Some("the keys go in --by and the aggregates in --agg: partwise group --by site --agg 'count(*)'")
        } else if self.is_at("order") && is_followed_by("by") {
            Some("the order goes in --order-by")
        } else if self.is_at("where") {
            Some("a condition on rows goes in --where, and one on an aggregate's rows in `filter (where ...)`")
        } else if self.is_at("having") {
            Some("a condition on groups goes in --having")
        } else if self.is_at("limit") {
            Some("--top N keeps the first N rows")
        } else {
            None
        }
    }

    /// The token so many places after the next.
    fn ahead(&self, places: usize) -> &Token {
        self.tokens.get(self.at + places).map_or(&Token::End, |(token, _)| token)
    }

    pub fn here(&self) -> Span {
        self.tokens[self.at].1.clone()
    }

    pub fn expected<T>(&self, what: &str) -> Result<T> {
        Err(self.tokens[self.at].1.mistake(format_args!("expected {what}")))
    }

    fn is_at(&self, wanted: &str) -> bool {
        match &self.tokens[self.at].0 {
            Token::Word(word) => word == wanted,
            Token::Symbol(symbol) => *symbol == wanted,
            _ => false,
        }
    }

    pub fn eat(&mut self, wanted: &str) -> bool {
        let found = self.is_at(wanted);
        self.at += usize::from(found);
        found
    }

    pub fn expect(&mut self, wanted: &str) -> Result {
        if self.eat(wanted) { Ok(()) } else { self.expected(&format!("`{wanted}` here")) }
    }

    /// The expression from `first` to the last token taken.
    fn node(&self, first: &Span, node: Node, args: Vec<Expr>) -> Result<Expr> {
        let height = args.iter().map(|arg| arg.height + 1).max().unwrap_or(0);
        self.check_depth(height)?;
        Ok(Expr { node, args, span: first.to(&self.tokens[self.at - 1].1), height })
    }

    fn check_depth(&self, depth: usize) -> Result {
        match depth {
            ..=DEEPEST => Ok(()),
            _ => Err(self.tokens[self.at].1.mistake(format_args!("the expression is nested more than {DEEPEST} deep"))),
        }
    }

    pub fn list<T>(&mut self, mut one: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![one(self)?];
        while self.eat(",") {
            items.push(one(self)?);
        }
        Ok(items)
    }

    fn selected(&mut self) -> Result<Item> {
        let here = self.here();
        if !self.eat("*") {
            return self.item();
        }
        Ok(Item { expr: self.node(&here, Node::Star, Vec::new())?, name: "*".into(), has_alias: false })
    }

    fn item(&mut self) -> Result<Item> {
        let expr = self.expr(0)?;
        if !self.eat("as") {
            let name = if let Node::Column(name) = &expr.node { name.clone() } else { expr.span.text().into() };
            return Ok(Item { expr, name, has_alias: false });
        }
        Ok(Item { expr, name: self.name()?, has_alias: true })
    }

    pub fn name(&mut self) -> Result<String> {
        let name = match &self.tokens[self.at] {
            (Token::Word(_), span) => span.text().into(),
            (Token::Name(name) | Token::Text(name), _) => name.clone(),
            _ => return self.expected("a name here"),
        };
        self.at += 1;
        Ok(name)
    }

    fn ordered(&mut self) -> Result<OrderTerm> {
        Ok(OrderTerm { expr: self.expr(0)?, is_descending: !self.eat("asc") && self.eat("desc") })
    }

    /// Takes the operators that bind tighter than `looser`.
    pub fn expr(&mut self, looser: u8) -> Result<Expr> {
        self.check_depth(self.depth)?;
        self.depth += 1;
        let operand = self.operand()?;
        let mut left = self.reach_into(operand)?;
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

    /// Takes any `.b` and `[1]` that follow an operand.
    fn reach_into(&mut self, mut whole: Expr) -> Result<Expr> {
        loop {
            let (operator, inner) = if self.eat(".") {
                let here = self.here();
                let node = match self.ahead(0) {
                    Token::Word(_) => Node::Text(here.text().into()),
                    Token::Name(name) => Node::Text(name.clone()),
                    Token::Place(place) => Node::Place(*place),
                    Token::Symbol("*") => Node::Star,
                    _ => return self.expected("a name after the point"),
                };
                self.at += 1;
                (".", self.node(&here, node, Vec::new())?)
            } else if self.eat("[") {
                let index = self.expr(0)?;
                self.expect("]")?;
                ("[]", index)
            } else {
                return Ok(whole);
            };
            whole = self.node(&whole.span.clone(), Node::Operator(operator), vec![whole, inner])?;
        }
    }

    fn chain(&self, mut left: Expr, name: &'static str, right: Expr) -> Result<Expr> {
        let Node::Chain(names) = &mut left.node else {
            return self.node(&left.span.clone(), Node::Chain(vec![name]), vec![left, right]);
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
        let test = self.node(&first, Node::Operator(name), args)?;
        if is_negated { self.node(&first, Node::Operator("not"), vec![test]) } else { Ok(test) }
    }

    fn operand(&mut self) -> Result<Expr> {
        let (token, first) = self.tokens[self.at].clone();
        self.at += 1;
        let (node, args) = match token {
            Token::Symbol("(") => {
                let inner = self.expr(0)?;
                self.expect(")")?;
                return Ok(Expr { span: first.to(&self.tokens[self.at - 1].1), ..inner });
            }
            Token::Symbol("-") => (Node::Operator("negate"), vec![self.expr(SIGN)?]),
            Token::Symbol("+") => (Node::Operator("number"), vec![self.expr(SIGN)?]),
            Token::Number => (Node::Number(first.text().into()), Vec::new()),
            Token::Text(text) => (Node::Text(text), Vec::new()),
            Token::Name(name) => (Node::Column(name), Vec::new()),
            Token::Place(place) => (Node::Place(place), Vec::new()),
            Token::Line => (Node::Line, Vec::new()),
            Token::Word(word) => match word.as_str() {
                "not" => (Node::Operator("not"), vec![self.expr(NOT)?]),
                "case" => (Node::Operator("case"), self.case()?),
                "null" => (Node::Null, Vec::new()),
                "true" | "false" => (Node::Bool(word == "true"), Vec::new()),
                _ if RESERVED.contains(&word.as_str()) => {
                    let problem = "expected a value here; if this is a column, put it in \"double quotes\"";
                    return Err(first.mistake(problem));
                }
                "interval" if self.is_at_interval() => self.interval()?,
                _ if self.eat("(") => {
                    let (node, args) = self.call(word)?;
                    let call = self.node(&first, node, args)?;
                    return self.after_call(call);
                }
                _ => (Node::Column(first.text().into()), Vec::new()),
            },
            // In a shell's double quotes, `$1` vanishes.
            _ => {
                return Err(first.mistake(
                    "expected a value here\nif the shell swallowed a $1, put the expression in 'single quotes'",
                ));
            }
        };
        self.node(&first, node, args)
    }

    /// After the word `interval`, which is otherwise a column's name.
    fn is_at_interval(&self) -> bool {
        match self.ahead(0) {
            Token::Number | Token::Text(_) | Token::Symbol("(") => true,
            Token::Symbol("-") => matches!(self.ahead(2), Token::Word(word) if unit_named(word).is_some()),
            _ => false,
        }
    }

    /// `8 hour`, `(n) days` or `'8 hours'`.
    fn interval(&mut self) -> Result<(Node, Vec<Expr>)> {
        let mut count = self.operand()?;
        if let Node::Text(text) = &count.node
            && let Some((number, unit)) = text.trim().split_once(' ')
            && let Some(unit) = unit_named(&unit.trim().to_lowercase())
        {
            count.node = Node::Text(number.into());
            return Ok((Node::Interval(unit), vec![count]));
        }
        if let Token::Word(word) = self.ahead(0)
            && let Some(unit) = unit_named(word)
        {
            self.at += 1;
            return Ok((Node::Interval(unit), vec![count]));
        }
        self.expected(&format!("a unit here: {}", UNITS.join(", ")))
    }

    /// Takes `filter (where ...)`, and refuses `over`.
    fn after_call(&mut self, mut call: Expr) -> Result<Expr> {
        if self.eat("filter") {
            self.expect("(")?;
            self.expect("where")?;
            let condition = self.expr(0)?;
            self.expect(")")?;
            call = self.node(&call.span.clone(), Node::Operator("filter"), vec![call, condition])?;
        }
        if self.is_at("over") {
            return Err(self.here().mistake(
                "there is no `over`; a window is given by --per and --order-by\n\
                 for example: partwise sort --per site --order-by 'time(start)' --select 'site, running_sum(kwh)'",
            ));
        }
        Ok(call)
    }

    /// Each condition and its result, then the result for all other rows.
    fn case(&mut self) -> Result<Vec<Expr>> {
        let subject = if self.is_at("when") { None } else { Some(self.expr(0)?) };
        // The subject is copied for each `when`, so nested ones would grow without bound.
        if let Some(subject) = subject.as_ref().filter(|subject| subject.any(&is_case)) {
            return Err(subject.span.mistake("a `case` cannot be the subject of another; write `case when ... = ...`"));
        }
        let mut args = Vec::new();
        while args.is_empty() || self.is_at("when") {
            self.expect("when")?;
            let condition = self.expr(0)?;
            args.push(match &subject {
                Some(subject) => {
                    self.node(&condition.span.clone(), Node::Chain(vec!["="]), vec![subject.clone(), condition])?
                }
                None => condition,
            });
            self.expect("then")?;
            args.push(self.expr(0)?);
        }
        let here = self.tokens[self.at - 1].1.clone();
        args.push(if self.eat("else") { self.expr(0)? } else { self.node(&here, Node::Null, Vec::new())? });
        self.expect("end").map(|()| args)
    }

    fn call(&mut self, name: String) -> Result<(Node, Vec<Expr>)> {
        let (is_distinct, here) = (self.eat("distinct"), self.tokens[self.at].1.clone());
        let mut args = if self.is_at(")") {
            Vec::new()
        } else if self.eat("*") {
            vec![self.node(&here, Node::Star, Vec::new())?]
        } else {
            self.list(|parser| parser.expr(0))?
        };
        let mut descending = Vec::new();
        if self.eat("order") {
            self.expect("by")?;
            for OrderTerm { expr, is_descending } in self.list(Self::ordered)? {
                args.push(expr);
                descending.push(is_descending);
            }
        }
        if name == "cast" && self.is_at("as") {
            return self.expected("no `as` here; a type is given by number(x), time(x) or text(x)");
        }
        self.expect(")")?;
        Ok((Node::Call { name, is_distinct, descending }, args))
    }
}

fn is_case(expr: &Expr) -> bool {
    expr.node == Node::Operator("case")
}

fn unit_named(word: &str) -> Option<&'static str> {
    UNITS.into_iter().find(|unit| word.strip_suffix('s').unwrap_or(word) == *unit)
}
