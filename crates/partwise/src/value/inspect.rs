//! Walks a value through serde to learn what its bytes do not tell. For a struct of numbers it compiles to nothing.

use std::fmt::{self, Display};

use serde::ser::{self, Serialize, Serializer};

#[derive(Default)]
pub struct Inspection {
    /// A field that was left out.
    pub skipped: Option<&'static str>,
    /// The sum of the indexes of its enums' variants, which is the same for any order of a set.
    pub variants: u32,
    /// An estimate of the memory that it owns.
    pub heap: usize,
    /// The size of what has been passed in the innermost collection.
    inline: usize,
}

/// What an allocator adds to each allocation, with its rounding.
const ALLOCATION: usize = 24;

impl Inspection {
    #[inline(always)]
    pub fn of(value: &impl Serialize) -> Self {
        let mut inspection = Self::default();
        // A value that fails here fails in postcard too, which reports it.
        _ = value.serialize(&mut inspection);
        // What is seen and does not fit in the value itself is in a box.
        inspection.heap += inspection.inline.saturating_sub(size_of_val(value));
        inspection
    }

    #[inline(always)]
    fn text(&mut self, len: usize) -> fmt::Result {
        self.inline += size_of::<String>();
        self.heap += if len == 0 { 0 } else { ALLOCATION + len + len / 2 };
        Ok(())
    }

    #[inline(always)]
    fn variant(&mut self, index: u32) -> &mut Self {
        self.variants = self.variants.wrapping_add(index);
        self.inline += 1;
        self
    }
}

/// A sequence or a map that is being walked.
pub struct Collection<'a> {
    inspection: &'a mut Inspection,
    outer_inline: usize,
    len: usize,
}

impl<'a> Collection<'a> {
    #[inline]
    fn begin(inspection: &'a mut Inspection) -> Result<Self, fmt::Error> {
        Ok(Self { outer_inline: std::mem::take(&mut inspection.inline), inspection, len: 0 })
    }

    /// A collection may have room for twice its items, and the smallest B-tree has room for eleven.
    #[inline]
    fn finish(self) -> fmt::Result {
        let Self { inspection, outer_inline, len } = self;
        if let Some(item) = inspection.inline.checked_div(len) {
            inspection.heap += ALLOCATION + (item + 1) * (2 * len).max(11);
        }
        inspection.inline = outer_inline + size_of::<Vec<u8>>();
        Ok(())
    }
}

macro_rules! scalars {
    ($($method:ident $type:ty),*) => {
        $(#[inline(always)]
        fn $method(self, _: $type) -> fmt::Result {
            self.inline += size_of::<$type>();
            Ok(())
        })*
    };
}

type Name = &'static str;

impl<'a> Serializer for &'a mut Inspection {
    type Ok = ();
    type Error = fmt::Error;
    type SerializeSeq = Collection<'a>;
    type SerializeMap = Collection<'a>;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    scalars!(serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64, serialize_i128 i128);
    scalars!(serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64, serialize_u128 u128);
    scalars!(serialize_f32 f32, serialize_f64 f64, serialize_bool bool, serialize_char char);

    #[inline]
    fn is_human_readable(&self) -> bool {
        false
    }

    #[inline]
    fn serialize_str(self, text: &str) -> fmt::Result {
        self.text(text.len())
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> fmt::Result {
        self.text(bytes.len())
    }

    /// Times and addresses come this way. They own nothing, and the default would allocate.
    #[inline]
    fn collect_str<T: Display + ?Sized>(self, _: &T) -> fmt::Result {
        self.text(0)
    }

    #[inline]
    fn serialize_none(self) -> fmt::Result {
        self.serialize_u64(0)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> fmt::Result {
        value.serialize(self.variant(0))
    }

    #[inline]
    fn serialize_unit(self) -> fmt::Result {
        Ok(())
    }

    #[inline]
    fn serialize_unit_struct(self, _: Name) -> fmt::Result {
        Ok(())
    }

    #[inline]
    fn serialize_unit_variant(self, _: Name, index: u32, _: Name) -> fmt::Result {
        self.variant(index).serialize_unit()
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> fmt::Result {
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: Name, index: u32, _: Name, value: &T) -> fmt::Result {
        value.serialize(self.variant(index))
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Collection<'a>, fmt::Error> {
        Collection::begin(self)
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Collection<'a>, fmt::Error> {
        Collection::begin(self)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self, fmt::Error> {
        Ok(self)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: Name, _: usize) -> Result<Self, fmt::Error> {
        Ok(self)
    }

    #[inline]
    fn serialize_tuple_variant(self, _: Name, index: u32, _: Name, _: usize) -> Result<Self, fmt::Error> {
        Ok(self.variant(index))
    }

    #[inline]
    fn serialize_struct(self, _: Name, _: usize) -> Result<Self, fmt::Error> {
        Ok(self)
    }

    #[inline]
    fn serialize_struct_variant(self, _: Name, index: u32, _: Name, _: usize) -> Result<Self, fmt::Error> {
        Ok(self.variant(index))
    }
}

/// The traits through which the fields of one value are passed; those with a `$name` for each can skip one.
macro_rules! fields {
    ($($trait:ident $method:ident $($name:ty)?),*) => {
        $(impl ser::$trait for &mut Inspection {
            type Ok = ();
            type Error = fmt::Error;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> fmt::Result {
                value.serialize(&mut **self)
            }

            $(fn skip_field(&mut self, name: $name) -> fmt::Result {
                self.skipped = Some(name);
                Ok(())
            })?

            #[inline(always)]
            fn end(self) -> fmt::Result {
                Ok(())
            }
        })*
    };
}

fields!(SerializeTuple serialize_element, SerializeTupleStruct serialize_field, SerializeTupleVariant serialize_field);
fields!(SerializeStruct serialize_field Name, SerializeStructVariant serialize_field Name);

impl ser::SerializeSeq for Collection<'_> {
    type Ok = ();
    type Error = fmt::Error;

    #[inline]
    fn serialize_element<T: Serialize + ?Sized>(&mut self, item: &T) -> fmt::Result {
        self.len += 1;
        item.serialize(&mut *self.inspection)
    }

    #[inline]
    fn end(self) -> fmt::Result {
        self.finish()
    }
}

impl ser::SerializeMap for Collection<'_> {
    type Ok = ();
    type Error = fmt::Error;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> fmt::Result {
        ser::SerializeSeq::serialize_element(self, key)
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> fmt::Result {
        value.serialize(&mut *self.inspection)
    }

    #[inline]
    fn end(self) -> fmt::Result {
        self.finish()
    }
}
