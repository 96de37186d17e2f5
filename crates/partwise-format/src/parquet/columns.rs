//! The columns of a Parquet file: what each one means, and which of them a job may read or copy.

use parquet::basic::{ConvertedType as Converted, LogicalType as Logical, Repetition, TimeUnit, Type as Physical};
use parquet::file::metadata::KeyValue;
use parquet::schema::types::{Type, TypePtr};
use partwise_base::{Error, Result, quoted};

use super::kind::Kind;

#[derive(Clone, Debug)]
pub struct Columns {
    pub(super) fields: Vec<TypePtr>,
    pub(super) kinds: Vec<Kind>,
    /// What Arrow knows and Parquet's types cannot say, such as a zone's name or that a number is a duration.
    pub(super) arrow_schema: Option<KeyValue>,
}

/// Writers store one type in different ways, which does not keep their rows apart. Names are the header's affair.
impl PartialEq for Columns {
    fn eq(&self, other: &Self) -> bool {
        let pairs = self.fields.iter().zip(&other.fields).zip(&self.kinds);
        self.kinds == other.kinds && pairs.filter(|(_, kind)| **kind == Kind::Opaque).all(|((a, b), _)| a == b)
    }
}

impl Columns {
    pub(super) fn new(fields: Vec<TypePtr>, arrow_schema: Option<KeyValue>) -> Self {
        Self { kinds: fields.iter().map(|field| kind_of(field)).collect(), fields, arrow_schema }
    }

    pub(crate) fn check_use(&self, slots: &[isize], copied: bool) -> Result {
        let width = self.kinds.len() as isize;
        for (slot, (field, kind)) in (0..).zip(self.fields.iter().zip(&self.kinds)) {
            let is_read = || slots.contains(&slot) || slots.contains(&(slot - width));
            let problem = match kind {
                Kind::Nested if is_read() => "is a list, map or struct, which partwise does not read; flatten it first",
                Kind::Nested if copied => {
                    "is a list, map or struct, which split and sort cannot write back; drop or flatten it first"
                }
                Kind::Opaque if is_read() => {
                    "has a type that partwise can only copy; cast it to text or a number first"
                }
                _ => continue,
            };
            return Err(Error::failed(format_args!("the column {} {problem}", quoted(field.name().as_bytes()))));
        }
        Ok(())
    }
}

fn kind_of(field: &Type) -> Kind {
    let info = field.get_basic_info();
    let &Type::PrimitiveType { physical_type: physical, precision, scale, type_length, .. } = field else {
        return Kind::Nested;
    };
    let tick = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1000,
        TimeUnit::NANOS => 1,
    };
    let whole = |bits, is_signed| Kind::Whole { bits, is_signed };
    // Older writers give only a converted type. The library fills it in from a logical type, where one matches.
    match (info.logical_type_ref(), info.converted_type()) {
        _ if info.has_repetition() && info.repetition() == Repetition::REPEATED => Kind::Nested,
        (Some(Logical::Timestamp(time)), _) => {
            Kind::Timestamp { tick: tick(&time.unit), is_utc: time.is_adjusted_to_u_t_c }
        }
        (Some(Logical::Time(time)), _) => Kind::Clock { tick: tick(&time.unit) },
        (Some(Logical::Uuid), _) => Kind::Uuid,
        (Some(Logical::Unknown), _) => Kind::Null,
        (_, Converted::UTF8 | Converted::ENUM | Converted::JSON) => Kind::Text,
        (_, Converted::DECIMAL) if precision <= 38 && (0..=precision).contains(&scale) => {
            Kind::Decimal { precision, scale: scale as usize }
        }
        (_, Converted::DATE) => Kind::Date,
        (_, Converted::TIME_MILLIS) => Kind::Clock { tick: 1_000_000 },
        (_, Converted::TIME_MICROS) => Kind::Clock { tick: 1000 },
        (_, Converted::TIMESTAMP_MILLIS) => Kind::Timestamp { tick: 1_000_000, is_utc: true },
        (_, Converted::TIMESTAMP_MICROS) => Kind::Timestamp { tick: 1000, is_utc: true },
        (_, Converted::INT_8) => whole(8, true),
        (_, Converted::INT_16) => whole(16, true),
        (_, Converted::INT_32) => whole(32, true),
        (_, Converted::INT_64) => whole(64, true),
        (_, Converted::UINT_8) => whole(8, false),
        (_, Converted::UINT_16) => whole(16, false),
        (_, Converted::UINT_32) => whole(32, false),
        (_, Converted::UINT_64) => whole(64, false),
        (None, Converted::NONE) => match physical {
            Physical::BOOLEAN => Kind::Bool,
            Physical::INT32 => whole(32, true),
            Physical::INT64 => whole(64, true),
            Physical::INT96 => Kind::Int96,
            Physical::FLOAT => Kind::Float,
            Physical::DOUBLE => Kind::Double,
            Physical::BYTE_ARRAY => Kind::Binary { len: None },
            Physical::FIXED_LEN_BYTE_ARRAY => Kind::Binary { len: Some(type_length) },
        },
        _ => Kind::Opaque,
    }
}
