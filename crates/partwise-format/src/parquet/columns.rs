//! The columns of a Parquet file: what each one means, and which of them a job may read.

use std::sync::Arc;

use parquet::basic::{ConvertedType as Converted, LogicalType as Logical, Repetition, TimeUnit, Type as Physical};
use parquet::file::metadata::KeyValue;
use parquet::schema::types::{Type, TypePtr};
use partwise_base::{Error, Remedy, Result, quoted};

use super::kind::LeafKind;

#[derive(Clone, Debug)]
pub struct ParquetColumns {
    pub(super) fields: Vec<TypePtr>,
    pub(super) kinds: Vec<LeafKind>,
    /// What Arrow knows and Parquet's types cannot say, such as a zone's name or that a number is a duration.
    pub(super) arrow_schema: Option<KeyValue>,
}

/// Names are the header's affair.
impl PartialEq for ParquetColumns {
    fn eq(&self, other: &Self) -> bool {
        self.fields.len() == other.fields.len() && self.fields.iter().zip(&other.fields).all(|(a, b)| same_type(a, b))
    }
}

/// Writers store one type in different ways, which does not keep their rows apart.
pub(super) fn same_type(a: &Type, b: &Type) -> bool {
    match column_kind(a) {
        kind if kind != column_kind(b) => false,
        LeafKind::Opaque | LeafKind::Nested => nullable(a, "").ok() == nullable(b, "").ok(),
        _ => true,
    }
}

impl ParquetColumns {
    pub(super) fn new(fields: Vec<TypePtr>, arrow_schema: Option<KeyValue>) -> Self {
        Self { kinds: fields.iter().map(|field| column_kind(field)).collect(), fields, arrow_schema }
    }

    /// Refuses a job that reads a column whose spelling is not its value.
    pub(super) fn check_use(&self, slots: &[usize]) -> Result {
        let Some(&slot) = slots.iter().find(|&&slot| self.kinds.get(slot) == Some(&LeafKind::Opaque)) else {
            return Ok(());
        };
        let name = self.fields[slot].name();
        let cause = format!("the column {} has a type that only split and sort can copy", quoted(name.as_bytes()));
        Err(Error::failed(cause).in_column(name).advising(Remedy::other("cast it to text or a number first")))
    }
}

fn column_kind(field: &Type) -> LeafKind {
    if is_repeated(field) { LeafKind::Nested } else { kind_of(field) }
}

fn is_repeated(field: &Type) -> bool {
    let info = field.get_basic_info();
    info.has_repetition() && info.repetition() == Repetition::REPEATED
}

/// Of one value, even if the field repeats.
pub(super) fn kind_of(field: &Type) -> LeafKind {
    let info = field.get_basic_info();
    let &Type::PrimitiveType { physical_type: physical, precision, scale, type_length, .. } = field else {
        return LeafKind::Nested;
    };
    let tick = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1000,
        TimeUnit::NANOS => 1,
    };
    let whole = |bits, is_signed| LeafKind::Whole { bits, is_signed };
    // Older writers give only a converted type. The library fills it in from a logical type, where one matches.
    match (info.logical_type_ref(), info.converted_type()) {
        (Some(Logical::Timestamp(time)), _) => {
            LeafKind::Timestamp { tick: tick(&time.unit), is_utc: time.is_adjusted_to_u_t_c }
        }
        (Some(Logical::Time(time)), _) => LeafKind::Clock { tick: tick(&time.unit) },
        (Some(Logical::Uuid), _) => LeafKind::Uuid,
        (Some(Logical::Unknown), _) => LeafKind::Null,
        (_, Converted::UTF8 | Converted::ENUM | Converted::JSON) => LeafKind::Text,
        (_, Converted::DECIMAL) if precision <= 38 && (0..=precision).contains(&scale) => {
            LeafKind::Decimal { precision, scale: scale as usize }
        }
        (_, Converted::DATE) => LeafKind::Date,
        (_, Converted::TIME_MILLIS) => LeafKind::Clock { tick: 1_000_000 },
        (_, Converted::TIME_MICROS) => LeafKind::Clock { tick: 1000 },
        (_, Converted::TIMESTAMP_MILLIS) => LeafKind::Timestamp { tick: 1_000_000, is_utc: true },
        (_, Converted::TIMESTAMP_MICROS) => LeafKind::Timestamp { tick: 1000, is_utc: true },
        (_, Converted::INT_8) => whole(8, true),
        (_, Converted::INT_16) => whole(16, true),
        (_, Converted::INT_32) => whole(32, true),
        (_, Converted::INT_64) => whole(64, true),
        (_, Converted::UINT_8) => whole(8, false),
        (_, Converted::UINT_16) => whole(16, false),
        (_, Converted::UINT_32) => whole(32, false),
        (_, Converted::UINT_64) => whole(64, false),
        (None, Converted::NONE) => match physical {
            Physical::BOOLEAN => LeafKind::Bool,
            Physical::INT32 => whole(32, true),
            Physical::INT64 => whole(64, true),
            Physical::INT96 => LeafKind::Int96,
            Physical::FLOAT => LeafKind::Float,
            Physical::DOUBLE => LeafKind::Double,
            Physical::BYTE_ARRAY => LeafKind::Binary { len: None },
            Physical::FIXED_LEN_BYTE_ARRAY => LeafKind::Binary { len: Some(type_length) },
        },
        _ => LeafKind::Opaque,
    }
}

/// Another input with the same types may have nulls where this one allows none.
pub(super) fn nullable(field: &Type, name: &str) -> Result<TypePtr> {
    let info = field.get_basic_info();
    let repetition = if is_repeated(field) { Repetition::REPEATED } else { Repetition::OPTIONAL };
    let (logical, id) = (info.logical_type_ref().cloned(), info.has_id().then(|| info.id()));
    let built = match *field {
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
            Type::primitive_type_builder(name, physical_type)
                .with_repetition(repetition)
                .with_converted_type(info.converted_type())
                .with_logical_type(logical)
                .with_length(type_length)
                .with_precision(precision)
                .with_scale(scale)
                .with_id(id)
                .build()
        }
        Type::GroupType { ref fields, .. } => Type::group_type_builder(name)
            .with_repetition(repetition)
            .with_converted_type(info.converted_type())
            .with_logical_type(logical)
            .with_fields(fields.clone())
            .with_id(id)
            .build(),
    };
    built.map(Arc::new).map_err(Error::failed)
}
