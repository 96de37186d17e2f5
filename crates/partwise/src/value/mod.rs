//! Values as bytes. A value comes back as it went in, or the job fails.
//!
//! postcard writes no names or tags, so bytes that are misread may still decode. Three checks stand against that: a
//! value may leave out no field, must use up all its bytes, and must come back with the variants that it had.

mod inspect;

use std::any::type_name;
use std::fmt::Display;

use partwise_base::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use inspect::Inspection;

/// A type that can be the value of a pair: any that has serde's `Serialize` and `Deserialize`.
///
/// Values are stored with [postcard](https://docs.rs/postcard), which cannot read back a type that uses `flatten`,
/// `untagged`, `tag` or `skip_serializing_if`. Such a value fails the job. A field marked `skip` is not stored: the
/// partitioner sees it, and the reducer gets its default.
pub trait Value: Serialize + DeserializeOwned + 'static {}

impl<V: Serialize + DeserializeOwned + 'static> Value for V {}

#[inline]
pub(crate) fn encode<V: Value>(value: &V, bytes: &mut Vec<u8>) -> Result {
    let Inspection { skipped, variants, .. } = Inspection::of(value);
    if let Some(field) = skipped {
        return Err(unfit::<V>(format_args!("it leaves out its field `{field}`")));
    }
    postcard::serialize_with_flavor(value, Append(bytes)).map_err(unfit::<V>)?;
    bytes.extend_from_slice(seal(&variants.to_le_bytes()));
    Ok(())
}

#[inline]
pub(crate) fn decode<V: Value>(bytes: &[u8]) -> Result<V> {
    let (value, rest) = postcard::take_from_bytes(bytes).map_err(unfit::<V>)?;
    if !rest.iter().eq(seal(&Inspection::of(&value).variants.to_le_bytes())) {
        return Err(unfit::<V>("it is not read as it was written"));
    }
    Ok(value)
}

/// Fails if `value` would not come back, which is best known before all the input is read.
pub(crate) fn check<V: Value>(value: &V) -> Result {
    let mut bytes = Vec::new();
    encode(value, &mut bytes)?;
    decode::<V>(&bytes).map(drop)
}

/// About how much memory `value` owns outside itself.
#[inline]
pub(crate) fn heap_bytes<V: Value>(value: &V) -> usize {
    if std::mem::needs_drop::<V>() { Inspection::of(value).heap } else { 0 }
}

/// What follows a value: the sum of its variants, in no more bytes than it needs. Most values have none.
#[inline]
fn seal(variants: &[u8; 4]) -> &[u8] {
    &variants[..4 - u32::from_le_bytes(*variants).leading_zeros() as usize / 8]
}

#[cold]
fn unfit<V>(problem: impl Display) -> Error {
    Error::usage(format_args!(
        "a value of type `{}` cannot be stored and read back: {problem}\n  \
         values cannot use serde's `flatten`, `untagged`, `tag`, `skip_serializing_if` or skipped variants",
        type_name::<V>()
    ))
}

struct Append<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Append<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
