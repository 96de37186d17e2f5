//! Tries each column's values as numbers and as times, in the job's styles and then in other common ones.

use partwise_base::Result;
use partwise_base::time::Written;
use partwise_format::input::Delimiter;

use super::sample::Sample;
use super::{Need, shell_word};
use crate::options::InputArgs;
use crate::value::{NumberStyle, TimeStyle};

pub struct PeekedColumns {
    /// What each reads as, given the `needs`.
    pub kinds: Vec<&'static str>,
    pub needs: Vec<Need>,
    /// What only the user can decide.
    pub ambiguities: Vec<String>,
    numbers: NumberStyle,
    date_formats: Vec<String>,
}

const NULLS: [&str; 11] = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", r"\N", "NaN", "None", "-", "--"];
const DATES: [&str; 11] = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%b %d, %Y",
    "%d %B %Y",
    "%B %d, %Y",
    "%a, %d %b %Y",
];
const CLOCKS: [&str; 7] = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %z"];

impl PeekedColumns {
    pub fn new(sample: &Sample, reading: &InputArgs) -> Result<Self> {
        let numbers =
            NumberStyle { point: if reading.decimal_comma { b',' } else { b'.' }, thousands: reading.thousands };
        let (kinds, needs, ambiguities) = Default::default();
        let mut columns = Self { kinds, needs, ambiguities, numbers, date_formats: reading.date_format.clone() };
        TimeStyle::new(&columns.date_formats, reading.tz.as_deref())?;
        let is_given = |value: &&str| !value.is_empty() && !reading.null.iter().any(|null| null.trim() == *value);
        let split_nulls = |slot| {
            sample.column(slot).map(str::trim).filter(is_given).partition::<Vec<&str>, _>(|value| NULLS.contains(value))
        };
        let (nulls, values): (Vec<Vec<_>>, Vec<Vec<_>>) = (0..sample.width()).map(split_nulls).unzip();

        if !reading.decimal_comma && reading.thousands.is_none() {
            columns.choose_numbers(&values, sample.layout.delimiter());
        }
        for (slot, (values, nulls)) in values.iter().zip(nulls).enumerate() {
            let kind = columns.kind(slot, values);
            columns.kinds.push(if values.is_empty() && !nulls.is_empty() { "text" } else { kind });
            for null in nulls.into_iter().filter(|_| kind == "numbers" || kind == "times") {
                columns.need(
                    format!("--null {}", shell_word(null)),
                    format!("it stands among the {kind} of ${}", slot + 1),
                );
            }
        }
        Ok(columns)
    }

    /// A first row is data if it has more numbers and times than names, where the rows below have numbers and times.
    pub fn have_header(&self, first_row: &[String]) -> bool {
        let times = TimeStyle::new(&self.date_formats, None).unwrap_or_default();
        let is_value = |text: &str| self.numbers.parse(text).is_some() || is_time(text, &times);
        let typed = first_row.iter().zip(&self.kinds).filter(|(text, kind)| **kind != "text" && !text.is_empty());
        let (values, names): (Vec<_>, Vec<_>) =
            typed.partition(|(text, _)| is_value(text) || text.starts_with(char::is_numeric));
        let names = names.iter().filter(|(text, kind)| **kind != "empty" && !NULLS.contains(&text.as_str()));
        names.count() >= values.len()
    }

    fn need(&mut self, option: String, reason: String) {
        if !self.needs.iter().any(|need| need.option == option) {
            self.needs.push(Need { option, reason });
        }
    }

    /// One style holds for the whole job, so the best is the one under which the most columns are numbers.
    fn choose_numbers(&mut self, columns: &[Vec<&str>], delimiter: Delimiter) {
        let style = |point, thousands| NumberStyle { point, thousands };
        let count = |style: NumberStyle| columns.iter().filter(|values| are_numbers(values, style)).count();
        let (comma, grouped) = (style(b',', None), style(b'.', Some(',')));
        let mut styles = vec![comma, grouped, style(b',', Some('.'))];
        styles.extend([' ', '\'', '’'].into_iter().flat_map(|mark| [style(b'.', Some(mark)), style(b',', Some(mark))]));
        let plain = count(self.numbers);
        let Some(best) = styles.into_iter().rev().max_by_key(|&style| count(style)).filter(|&best| count(best) > plain)
        else {
            return;
        };
        if count(comma) == count(grouped) && count(comma) == count(best) && delimiter != Delimiter::Byte(b';') {
            self.numbers = grouped;
            let both = "a comma in a number may be its point or mark thousands; pass --decimal-comma or --thousands ,";
            return self.ambiguities.push(both.into());
        }
        self.numbers = best;
        if best.point == b',' {
            self.need("--decimal-comma".into(), "numbers have a comma for their point".into());
        }
        if let Some(mark) = best.thousands {
            self.need(
                format!("--thousands {}", shell_word(&mark.to_string())),
                "numbers have marks between thousands".into(),
            );
        }
    }

    fn kind(&mut self, slot: usize, values: &[&str]) -> &'static str {
        let are_times = |formats: &[String]| {
            TimeStyle::new(formats, None).is_ok_and(|style| values.iter().all(|value| is_time(value, &style)))
        };
        if values.is_empty() {
            return "empty";
        } else if are_numbers(values, self.numbers) {
            return "numbers";
        } else if are_times(&self.date_formats) {
            return "times";
        }
        // `%Y` also takes a year of two digits, so it is tried only where `%y` fails.
        let formats = DATES.iter().flat_map(|date| CLOCKS.map(|clock| format!("{date}{clock}")));
        let formats = formats.filter_map(|long| {
            [long.replace("%Y", "%y"), long].into_iter().find(|one| are_times(std::slice::from_ref(one)))
        });
        let mut fitting: Vec<_> = formats.collect();
        fitting.dedup_by(|later, earlier| later.starts_with("%m") == earlier.starts_with("%m"));
        let options: Vec<_> = fitting.iter().take(2).map(|format| format!("--date-format '{format}'")).collect();
        match &options[..] {
            [] => return "text",
            [option] => {
                self.need(option.clone(), format!("the times in ${} do not start with the year", slot + 1));
                self.date_formats.append(&mut fitting);
            }
            _ => self.ambiguities.push(format!(
                "${} may have the day or the month first; pass {}",
                slot + 1,
                options.join(" or ")
            )),
        }
        "times"
    }
}

fn are_numbers(values: &[&str], style: NumberStyle) -> bool {
    values.iter().all(|value| style.parse(value).is_some())
}

fn is_time(text: &str, style: &TimeStyle) -> bool {
    style.fits_a_format(text) || Written::parse(text.as_bytes()).is_ok()
}
