//! Chooses the Parquet types that hold every value of a job's computed columns. No value is rounded or cut to fit.

use std::collections::HashSet;
use std::sync::Arc;

use parquet::basic::{LogicalType as Logical, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{Type, TypePtr};
use partwise_base::time::Written;
use partwise_base::{Error, Remedy, Result, quoted};

use super::columns::{ParquetColumns, nullable};
use crate::table::spelling::{SpelledDecimal, parse};
use crate::table::{ColumnType, Needs, Schema, StagedValue};

impl Needs {
    /// A value that does not parse is refused when it is written.
    #[inline(always)]
    pub fn note(&mut self, value: StagedValue, of: ColumnType) {
        match value {
            StagedValue::Number { units, scale } => {
                let digits = units.unsigned_abs().checked_ilog10().map_or(0, |log| log as usize + 1);
                self.whole_digits = self.whole_digits.max(digits.saturating_sub(scale.into()));
                self.scale = self.scale.max(scale.into());
            }
            StagedValue::Time { has_offset, .. } => self.has_offset |= has_offset,
            StagedValue::Spelled(text) if of == ColumnType::Number => self.note_number(text),
            StagedValue::Spelled(text) if of == ColumnType::Time => self.note_time(text),
            _ => {}
        }
    }

    fn note_number(&mut self, text: &[u8]) {
        if let Some(number) = SpelledDecimal::parse(text) {
            self.whole_digits = self.whole_digits.max(number.whole.len());
            self.scale = self.scale.max(number.fraction.len());
            self.passes_i64 |= number.whole.len() > 18 && parse::<i64>(text).is_none();
        }
    }

    fn note_time(&mut self, text: &[u8]) {
        if let Ok(time) = Written::parse(text) {
            self.has_offset |= time.offset.is_some();
            self.has_nanos |= time.nanos % 1000 != 0;
        }
    }
}

/// `input` has the types of the columns that the job passes on unchanged.
pub fn columns_for(
    computed: &[(String, ColumnType)],
    needs: &[Needs],
    input: Option<&Schema>,
) -> Result<ParquetColumns> {
    let names = distinct(computed.iter().map(|(name, _)| name.as_str()));
    let mut fields = Vec::new();
    for ((name, (_, of)), needs) in names.iter().zip(computed).zip(needs) {
        fields.push(match (of, input) {
            (&ColumnType::Field(slot), Some(Schema::Parquet(input))) if slot < input.fields.len() => {
                nullable(&input.fields[slot], name)?
            }
            _ => field_for(name, *of, *needs)?,
        });
    }
    Ok(ParquetColumns::new(fields, None))
}

/// Gives each repeat a number. Case does not tell names apart, as it does not for DuckDB and Spark.
fn distinct<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
    let mut taken: HashSet<_> = names.clone().map(str::to_lowercase).collect();
    let (mut seen, mut chosen_names) = (HashSet::new(), Vec::new());
    for name in names {
        let (mut chosen, mut number, mut is_free) = (name.to_owned(), 1, seen.insert(name.to_lowercase()));
        while !is_free {
            number += 1;
            chosen = format!("{name}_{number}");
            is_free = taken.insert(chosen.to_lowercase());
        }
        chosen_names.push(chosen);
    }
    chosen_names
}

pub fn field_for(name: &str, of: ColumnType, needs: Needs) -> Result<TypePtr> {
    let stored_as = |physical| Type::primitive_type_builder(name, physical).with_repetition(Repetition::OPTIONAL);
    let Needs { whole_digits, scale, .. } = needs;
    let field = match of {
        ColumnType::Text | ColumnType::Field(_) => {
            stored_as(Physical::BYTE_ARRAY).with_logical_type(Some(Logical::String))
        }
        ColumnType::Bool => stored_as(Physical::BOOLEAN),
        ColumnType::Float => stored_as(Physical::DOUBLE),
        ColumnType::Date => stored_as(Physical::INT32).with_logical_type(Some(Logical::Date)),
        ColumnType::Time => {
            let unit = if needs.has_nanos { TimeUnit::NANOS } else { TimeUnit::MICROS };
            stored_as(Physical::INT64).with_logical_type(Some(Logical::timestamp(needs.has_offset, unit)))
        }
        ColumnType::Number if scale == 0 && !needs.passes_i64 => stored_as(Physical::INT64),
        ColumnType::Number if whole_digits + scale > 38 => {
            let error = Error::failed(format_args!(
                "the column {} needs {whole_digits} digits before the point and {scale} after it, and a Parquet \
                 decimal has 38 in all",
                quoted(name.as_bytes())
            ));
            return Err(error.in_column(name).advising(Remedy::other("round() it, or write it as float() or text()")));
        }
        // Always 38, so that the type does not change with the size of a day's totals.
        ColumnType::Number => stored_as(Physical::FIXED_LEN_BYTE_ARRAY)
            .with_length(16)
            .with_logical_type(Some(Logical::decimal(scale as i32, 38)))
            .with_precision(38)
            .with_scale(scale as i32),
    };
    field.build().map(Arc::new).map_err(Error::failed)
}
