//! The functions and operators. Each function is one line of [`FUNCTIONS`], which also gives its help.

mod call;
mod float;
mod json;
mod list;
mod logic;
mod lookup;
mod number;
pub mod pattern;
mod route;
mod text;
pub mod time;

use std::fmt::Write;

pub use call::Call;
pub use json::warn_of_empty_members;
pub use list::{Expand, List, ListProgress};
pub use logic::coalesce;
pub use number::{arithmetic, trimmed};
use partwise_base::Result;
pub use route::{hashed_part, numbered_part};

use crate::builder::{Type, Typed};
use crate::value::Rounding;

type Bind = fn(Call) -> Result<Typed>;
type BindList = fn(Call) -> Result<List>;

#[derive(Clone, Copy)]
pub struct Function {
    /// Such as `round(x, [places])`: brackets mark what may be left out, and `...` any number more.
    pub usage: &'static str,
    pub help: &'static str,
    /// `None` for an aggregate or a function of a window, which only some scopes bind.
    pub bind: Option<Bind>,
    /// Only for a list, which `--each` binds.
    pub bind_list: Option<BindList>,
}

const fn row(usage: &'static str, help: &'static str, bind: Bind) -> Function {
    Function { usage, help, bind: Some(bind), bind_list: None }
}

const fn window(usage: &'static str, help: &'static str) -> Function {
    Function { usage, help, bind: None, bind_list: None }
}

const fn list(usage: &'static str, help: &'static str, bind_list: BindList) -> Function {
    Function { usage, help, bind: Some(list::misplaced), bind_list: Some(bind_list) }
}

#[rustfmt::skip]
const FUNCTIONS: [(&str, &[Function]); 8] = [
    ("Any type", &[
        row("number(x)", "x read as a number", |call| stated(call, Type::Number)),
        row("float(x)", "x read as a 64-bit float", |call| stated(call, Type::Float)),
        row("time(x)", "x read as a time", |call| stated(call, Type::Time)),
        row("text(x)", "x as text, compared by its bytes", |call| stated(call, Type::StatedText)),
        row("coalesce(x, ...)", "The first that is not null", logic::coalesce),
        row("nullif(x, y)", "Null where x equals y, else x", logic::nullif),
    ]),
    ("Text", &[
        row("substr(x, start, [length])", "Characters counted from 1, or from -1 at the end", text::substr),
        row("left(x, n)", "The first n characters", text::left),
        row("right(x, n)", "The last n characters", text::right),
        row("length(x)", "The number of characters", text::length),
        row("lower(x)", "In lower case", |call| text::recase(call, <[u8]>::make_ascii_lowercase, str::to_lowercase)),
        row("upper(x)", "In upper case", |call| text::recase(call, <[u8]>::make_ascii_uppercase, str::to_uppercase)),
        row("trim(x, [characters])", "Without outer blanks, or those characters", text::trim),
        row("replace(x, old, new)", "With every `old` replaced", text::replace),
        row("split_part(x, separator, n)", "The nth piece, from 1, or from -1 at the end", text::split_part),
        row("starts_with(x, prefix)", "Whether x starts so", text::starts_with),
        row("ends_with(x, suffix)", "Whether x ends so", text::ends_with),
        row("contains(x, text)", "Whether x holds that text", text::contains),
        row("regexp_extract(x, pattern, [group])", "The first match, or that group of it; null if there is none", pattern::regexp_extract),
        row("regexp_matches(x, pattern, [options])", "Whether the pattern matches somewhere in x", pattern::regexp_matches),
        row("regexp_replace(x, pattern, new, [options])", "With the first match replaced, or all with 'g'; \\1 is a group", pattern::regexp_replace),
        row("lpad(x, n, [fill])", "Filled on the left, or cut, to n characters", |call| text::pad(call, true)),
        row("rpad(x, n, [fill])", "Filled on the right, likewise", |call| text::pad(call, false)),
        row("fixed(x, places)", "The number x written with exactly so many places", number::fixed),
    ]),
    ("Numbers", &[
        row("abs(x)", "Without its sign", number::abs),
        row("round(x, [places])", "Rounded half away from zero", |call| number::round(call, Rounding::HalfAwayFromZero)),
        row("floor(x)", "Rounded down to an integer", |call| number::round(call, Rounding::Down)),
        row("ceil(x)", "Rounded up to an integer", |call| number::round(call, Rounding::Up)),
        row("least(x, ...)", "The least that is not null", |call| logic::extreme(call, std::cmp::Ordering::Less)),
        row("greatest(x, ...)", "The greatest that is not null", |call| logic::extreme(call, std::cmp::Ordering::Greater)),
        row("sqrt(x)", "The square root, as a float", |call| float::mapping(call, f64::sqrt)),
        row("ln(x)", "The natural logarithm, as a float", |call| float::mapping(call, f64::ln)),
        row("exp(x)", "e to the power x, as a float", |call| float::mapping(call, f64::exp)),
        row("pow(x, y)", "x to the power y, as a float", float::pow),
    ]),
    ("Times", &[
        row("year(t)", "Such as 2020", |call| time::field(call, |time| time.date().0.into())),
        row("quarter(t)", "1 to 4", |call| time::field(call, |time| time.date().1.div_ceil(3).into())),
        row("month(t)", "1 to 12", |call| time::field(call, |time| time.date().1.into())),
        row("day(t)", "1 to 31", |call| time::field(call, |time| time.date().2.into())),
        row("hour(t)", "0 to 23", |call| time::field(call, |time| (time.clock() / 3600).into())),
        row("minute(t)", "0 to 59", |call| time::field(call, |time| (time.clock() / 60 % 60).into())),
        row("second(t)", "0 to 59", |call| time::field(call, |time| (time.clock() % 60).into())),
        row("weekday(t)", "1 for Monday to 7 for Sunday", |call| time::field(call, |time| (time.days() + 3).rem_euclid(7) + 1)),
        row("year_month(t)", "Such as 2020-01", time::year_month),
        row("date(t)", "The day, such as 2020-01-03", |call| stated(call, Type::Date)),
        row("date_trunc(unit, t)", "The start of t's 'hour', 'day', 'week', 'month' or other unit", time::date_trunc),
        row("strftime(t, format)", "t written in a format such as '%Y-%m-%d'", time::strftime),
        row("epoch(t)", "The seconds from 1970 to t", time::epoch),
        row("from_epoch(x)", "The time x seconds after 1970", |call| time::from_epoch(call, 0)),
        row("from_epoch_ms(x)", "The time x milliseconds after 1970", |call| time::from_epoch(call, 3)),
        row("duration(x)", "The seconds in a length such as 30:00:00", time::duration),
        row("seconds_between(a, b)", "Whole seconds elapsed from a to b", time::between::<1>),
        row("minutes_between(a, b)", "Whole minutes elapsed", time::between::<60>),
        row("hours_between(a, b)", "Whole hours elapsed", time::between::<3600>),
        row("days_between(a, b)", "Whole spans of 24 hours elapsed", time::between::<86_400>),
    ]),
    ("Lists, for --each", &[
        list("words(x)", "The runs between ASCII blanks", list::words),
        list("split(x, separator)", "Every piece; an empty one is null", list::split),
        list("regexp_extract_all(x, pattern, [group])", "Each match, or that group of it", list::regexp_extract_all),
        list("chars(x)", "Each character", list::chars),
        list("list(x, ...)", "Those values", list::list),
        list("series(from, to)", "The integers from one to the other, both included", list::series),
        list("elements(x)", "Those of a JSON array or a Parquet list", list::elements),
        list("periods(from, to, unit)", "The start of each calendar unit, such as 'month', that the span touches", list::periods),
    ]),
    ("The row's place", &[
        row("file_name()", "The last component of its file's path", without_row),
        row("line_number()", "Its first line in that file", without_row),
    ]),
    ("Windows, for sort --select", &[
        window("row_number()", "The row's place in its window, from 1"),
        window("rank()", "The place of the first row that ties with it"),
        window("dense_rank()", "The same, but with no gap after a tie"),
        window("lag(x, [n])", "x in the row before, or n rows before; null if there is none"),
        window("lead(x, [n])", "x in the row after, likewise"),
        window("running_sum(x)", "The total of x up to and including this row"),
    ]),
    ("Routing", &[
        row("which_prefix(x, prefix, ...)", "The place, from 1, of the longest prefix that x has; else 0", route::which_prefix),
        row("bucket(x, limit, ...)", "How many limits are <= x", route::bucket),
        row("hash(x)", "Hadoop's hash of x as text, without its sign bit", route::hash),
        row("lookup(table, x)", "The second column of that file where the first equals x; else null", |call| lookup::lookup(call, false)),
        row("lookup_prefix(table, x)", "The same, where the first is the longest prefix of x", |call| lookup::lookup(call, true)),
    ]),
];

impl Function {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        FUNCTIONS.iter().flat_map(|(_, functions)| *functions)
    }

    pub fn name(&self) -> &'static str {
        self.usage.split('(').next().unwrap_or_default()
    }

    pub fn takes(&self, count: usize) -> bool {
        let (listed, is_open) =
            (if self.usage.ends_with("()") { 0 } else { self.usage.split(',').count() }, self.usage.contains("..."));
        count >= listed - self.usage.matches('[').count() - usize::from(is_open) && (is_open || count <= listed)
    }
}

/// The functions of [`FUNCTIONS`] with their help, under headings.
pub fn help() -> String {
    FUNCTIONS.iter().map(|(heading, functions)| help_section(heading, functions)).collect()
}

pub fn help_section(heading: &str, functions: &[Function]) -> String {
    let mut help = format!("\n{heading}:\n");
    let width = functions.iter().map(|function| function.usage.len()).max().unwrap_or(0);
    for function in functions {
        _ = writeln!(help, "  {:width$}  {}", function.usage, function.help);
    }
    help
}

/// `call.name` is an operator as the parser names it.
pub fn operator(call: Call) -> Result<Typed> {
    match call.name {
        "and" | "or" => logic::connect(call),
        "not" => logic::not(call),
        "case" => logic::case(call),
        "is null" => logic::is_null(call),
        "in" => logic::is_in(call),
        "between" => logic::between(call),
        "=" | "!=" | "<" | "<=" | ">" | ">=" => logic::compare(call),
        "like" => pattern::like(call),
        "||" => text::concatenate(call),
        "number" => stated(call, Type::Number),
        "." => json::member(call),
        "[]" => json::index(call),
        "filter" => Err(call.span.mistake("only an aggregate takes a `filter`")),
        "negate" => number::negate(call),
        _ => number::arithmetic(call),
    }
}

/// The scope of a row binds these itself.
fn without_row(call: Call) -> Result<Typed> {
    Err(call.span.mistake("this is known only of an input row; put it in --by, or in an aggregate"))
}

fn stated(call: Call, to: Type) -> Result<Typed> {
    Ok(Typed { span: call.span, ..call.builder.convert(&call.args[0], to)? })
}
