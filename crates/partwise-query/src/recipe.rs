//! Whether `--incremental` can keep a job's output exact, and the words by which a later run knows the job again.
//!
//! The words are stored, so those for a given job must never change. Every option is named here, so that a new one does
//! not compile until someone has decided whether it changes the parts.

use std::collections::{BTreeMap, BTreeSet};

use partwise_base::{Error, Remedy, Result};
use partwise_engine::Recipe;
use partwise_store::Location;

use crate::options::{CommonArgs, GroupArgs, InputArgs, LayoutArgs, MapArgs, OrderArgs, SplitArgs};
use crate::rows::in_words;
use crate::step::StepColumns;
use crate::steps::Query;
use crate::syntax::{Span, parse_join};

/// `columns` are those of the last of `steps`.
pub fn recipe(steps: &[&Query], columns: &StepColumns, lookups: &BTreeSet<String>) -> Result<Recipe> {
    let mut words = Words { options: BTreeMap::new(), prefix: String::new() };
    for (number, query) in (1..).zip(steps) {
        check_step(query, number == 1, number == steps.len())?;
        if steps.len() > 1 {
            words.prefix = format!("step {number}: ");
        }
        words.add_query(query)?;
    }
    let mut tables = Vec::new();
    for address in lookups {
        let is_local = Location::parse(address)?.is_local();
        tables.push(if is_local { steps[0].common().folder.join(address) } else { address.into() });
    }
    let names: Vec<_> = columns.columns.iter().map(|(name, _)| name.as_str()).collect();
    Ok(Recipe {
        options: words.options,
        columns: (!names.is_empty()).then(|| names.join(", ")),
        is_partitioned: steps.iter().any(|query| !query.common().partition_by.is_empty()),
        lookups: tables,
    })
}

/// New rows must change nothing of what the old ones gave, but for the totals of the last step.
fn check_step(query: &Query, is_first: bool, is_last: bool) -> Result {
    let (common, refuse) = (query.common(), |what: &str| Error::usage(format_args!("--incremental cannot {what}")));
    let two_jobs = || Remedy::other("run the rest as a second job on the output of an incremental one");
    match query {
        Query::Sort(_) => {
            return Err(refuse("continue a sort, whose new rows would lie among the old").advising(two_jobs()));
        }
        Query::Group(_) if !is_last => return Err(refuse("go on after a group").advising(two_jobs())),
        Query::Group(args) if args.order.ranges => {
            return Err(refuse("continue --ranges, which each run cuts in other places"));
        }
        _ => {}
    }
    if !common.full_join.is_empty() {
        return Err(refuse("continue a --full-join, since a new row may match a table's row that had no match"));
    }
    if !is_first && !common.input.is_empty() {
        return Err(refuse("continue a step that reads anything but the step before it").advising(two_jobs()));
    }
    for join in common.join.iter().chain(&common.left_join) {
        if parse_join(&Span::new("--join", join))?.address.starts_with('@') && common.job_file.is_some() {
            return Err(refuse("join the rows of a step, since a table must not change").advising(two_jobs()));
        }
    }
    if is_last && !common.is_routed() {
        let error = Error::usage("--incremental keeps its state in a folder of parts");
        return Err(error.advising(Remedy::option_with("for a folder with one part", "parts", 1)));
    }
    Ok(())
}

struct Words {
    options: BTreeMap<String, String>,
    /// Says whose options are being added.
    prefix: String,
}

impl Words {
    fn add(&mut self, option: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.options.insert(format!("{}{option}", self.prefix), value.to_string());
        }
    }

    fn add_switch(&mut self, option: &str, is_given: bool) {
        self.add(option, is_given.then_some("given"));
    }

    fn add_list(&mut self, option: &str, values: &[String]) {
        self.add(option, (!values.is_empty()).then(|| serde_json::json!(values)));
    }

    fn add_expressions(&mut self, option: &'static str, typed: &[String]) -> Result {
        self.add(option, in_words(option, typed)?);
        Ok(())
    }

    fn add_query(&mut self, query: &Query) -> Result {
        let (command, by, layout) = match query {
            Query::Group(GroupArgs { by, agg, having, order, common: _, layout }) => {
                let OrderArgs { order_by, per, top, ranges: _ } = order;
                self.add_expressions("--agg", agg)?;
                self.add_expressions("--having", having.as_slice())?;
                self.add_expressions("--order-by", order_by)?;
                self.add_expressions("--per", per)?;
                self.add("--top", *top);
                ("group", by, Some(layout))
            }
            Query::Map(MapArgs { select, by, common: _, layout }) => {
                self.add_expressions("--select", select)?;
                ("map", by, Some(layout))
            }
            Query::Split(SplitArgs { by, common: _ }) => ("split", by, None),
            Query::Sort(_) => return Ok(()),
        };
        self.add("the command", Some(command));
        self.add_expressions("--by", by)?;
        if let Some(LayoutArgs { format, line }) = layout {
            self.add("--format", format.map(|format| format.name()));
            self.add("--line", line.as_ref());
        }
        self.add_common(query.common())
    }

    fn add_common(&mut self, common: &CommonArgs) -> Result {
        #[rustfmt::skip]
        let CommonArgs {
            filter, names, parameters, each, join, left_join, parts, route, partition_by, name, expect, compress, bom,
            reading, tables,
            // A limit may be raised, and the input and the output may move.
            max_each: _, input: _, output: _, full_join: _, earlier_steps: _, folder: _, job_file: _, has_terminal: _,
            is_incremental: _,
        } = common;
        self.add_expressions("--where", filter.as_slice())?;
        self.add_expressions("--let", &[&names[..], parameters].concat())?;
        self.add_expressions("--each", each)?;
        self.add_list("--join", join);
        self.add_list("--left-join", left_join);
        self.add("--parts", *parts);
        self.add_expressions("--route", route.as_slice())?;
        self.add_expressions("--partition-by", partition_by)?;
        self.add("--name", name.as_ref());
        self.add_list("--expect", expect);
        self.add("--compress", compress.map(|codec| codec.extension()));
        self.add_switch("--bom", *bom);
        self.add_reading(reading);
        let step = self.prefix.clone();
        for (table, reading) in tables.iter().filter(|(table, _)| !table.starts_with('@')) {
            self.prefix = format!("{step}[tables.{table}] ");
            self.add("is there", Some("yes"));
            self.add_reading(reading);
        }
        self.prefix = step;
        Ok(())
    }

    fn add_reading(&mut self, reading: &InputArgs) {
        #[rustfmt::skip]
        let InputArgs {
            columns, header, no_header, rename, delimiter, pattern, trim, skip, skip_footer, comment, quote, no_quote,
            escape, multiline, ragged, encoding, input_format, sheet, null, decimal_comma, thousands, date_format, tz,
            max_row_bytes: _,
        } = reading;
        let renames: Vec<_> = rename.iter().flatten().map(|(old, new)| format!("{old}={new}")).collect();
        self.add_list("--columns", columns);
        self.add_switch("--header", *header);
        self.add_switch("--no-header", *no_header);
        self.add_list("--rename", &renames);
        self.add("--delimiter", *delimiter);
        self.add("--pattern", pattern.as_ref().map(|pattern| pattern.as_str()));
        self.add_switch("--trim", *trim);
        self.add("--skip", *skip);
        self.add("--skip-footer", *skip_footer);
        self.add("--comment", comment.as_ref().map(|marker| String::from_utf8_lossy(marker)));
        self.add("--quote", quote.map(char::from));
        self.add_switch("--no-quote", *no_quote);
        self.add("--escape", escape.map(char::from));
        self.add_switch("--multiline", *multiline);
        self.add_switch("--ragged", *ragged);
        self.add("--encoding", encoding.map(|encoding| encoding.name()));
        self.add("--input-format", input_format.map(|format| format.name()));
        self.add("--sheet", sheet.as_ref());
        self.add_list("--null", null);
        self.add_switch("--decimal-comma", *decimal_comma);
        self.add("--thousands", *thousands);
        self.add_list("--date-format", date_format);
        self.add("--tz", tz.as_ref());
    }
}
