//! The types that can be keys: how each becomes bytes that sort in its order, and how Hadoop would hash it.

use std::cmp::Reverse;
use std::fmt::{self, Write};

use jiff::civil::{Date, DateTime, Time};
use partwise_engine::hash as hadoop;
use partwise_engine::key::{invert, put_text, take_text};

/// A type that pairs can be grouped and ordered by.
///
/// | Key | Is passed as | Order | Hashed as Hadoop's |
/// |---|---|---|---|
/// | `String` | `&str` | by bytes | `Text` |
/// | integers of up to 64 bits | itself | numeric | `IntWritable`, `LongWritable` |
/// | `bool` | itself | `false` first | `BooleanWritable` |
/// | `()` | itself | one group for each part | `NullWritable` |
/// | jiff's `Date` and `DateTime` | itself | earliest first | `Text`, in ISO 8601 |
/// | tuples of two to six keys | a tuple of those | field by field | `Text`, with the fields joined by tabs |
/// | `Reverse<K>` | `Reverse` of that | reversed | `K` |
///
/// No other type can implement it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key",
    note = "a key is a `String`, an integer, a `bool`, `()`, a `Date`, a `DateTime`, or a tuple or `Reverse` of those"
)]
pub trait Key: Sealed + Default + 'static {
    /// The key as it is passed to and from a job's code: the same, but with `&str` for each `String`.
    type Ref<'a>: Copy;

    #[doc(hidden)]
    fn lend(&self) -> Self::Ref<'_>;

    #[doc(hidden)]
    fn put(key: Self::Ref<'_>, bytes: &mut Vec<u8>);

    /// Becomes the key that starts `bytes`, and returns its length there. It leaves `bytes` as they were.
    #[doc(hidden)]
    fn take(&mut self, bytes: &mut [u8]) -> usize;

    #[doc(hidden)]
    fn print(key: Self::Ref<'_>, out: &mut impl Write) -> fmt::Result;

    #[doc(hidden)]
    fn hash_code(key: Self::Ref<'_>) -> i32 {
        let mut hash = TextHash(hadoop::text(b""));
        _ = Self::print(key, &mut hash);
        hash.0
    }
}

pub trait Sealed {}

/// Hadoop's hash of a key, without its sign bit. `hash % parts` is the part that Hadoop's `HashPartitioner` chooses.
///
/// ```
/// assert_eq!(partwise::hash::<String>("hello") % 12, 5);
/// ```
#[inline]
pub fn hash<K: Key>(key: K::Ref<'_>) -> usize {
    hadoop::masked(K::hash_code(key)) as usize
}

/// An encoded key as the user would write it.
pub(crate) fn describe<K: Key>(bytes: &[u8]) -> String {
    let (mut key, mut text) = (K::default(), String::new());
    key.take(&mut bytes.to_vec());
    _ = K::print(key.lend(), &mut text);
    text
}

struct TextHash(i32);

impl Write for TextHash {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 = hadoop::extend(self.0, text.as_bytes());
        Ok(())
    }
}

impl Sealed for String {}

impl Key for String {
    type Ref<'a> = &'a str;

    #[inline]
    fn lend(&self) -> &str {
        self
    }

    #[inline(always)]
    fn put(key: &str, bytes: &mut Vec<u8>) {
        put_text(bytes, key.as_bytes());
    }

    #[inline]
    fn take(&mut self, bytes: &mut [u8]) -> usize {
        let (mut text, mut rest) = (std::mem::take(self).into_bytes(), &*bytes);
        text.clear();
        take_text(&mut rest, &mut text);
        *self = Self::from_utf8(text).expect("a key was text when it was emitted");
        bytes.len() - rest.len()
    }

    #[inline]
    fn print(key: &str, out: &mut impl Write) -> fmt::Result {
        out.write_str(key)
    }
}

/// A key that is passed by value and stored as the key `$stored`.
macro_rules! stored_as {
    ($key:ty, $stored:ty, $store:expr, $load:expr $(, $hash:expr)?) => {
        impl Sealed for $key {}

        impl Key for $key {
            type Ref<'a> = Self;

            #[inline]
            fn lend(&self) -> Self {
                *self
            }

            #[inline]
            fn put(key: Self, bytes: &mut Vec<u8>) {
                let stored: $stored = $store(key);
                bytes.extend_from_slice(&stored.to_be_bytes());
            }

            #[inline]
            fn take(&mut self, bytes: &mut [u8]) -> usize {
                *self = $load(<$stored>::from_be_bytes(std::array::from_fn(|at| bytes[at])));
                size_of::<$stored>()
            }

            fn print(key: Self, out: &mut impl Write) -> fmt::Result {
                write!(out, "{key}")
            }

            $(#[inline]
            fn hash_code(key: Self) -> i32 {
                $hash(key)
            })?
        }
    };
}

/// Flipping the sign bit puts negative numbers first. A `LongWritable`'s hash is its low 32 bits.
macro_rules! integers {
    ($($key:ty),*) => {
        $(stored_as!($key, $key, |key| key ^ <$key>::MIN, |stored| stored ^ <$key>::MIN, |key| key as i32);)*
    };
}

integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
stored_as!(bool, u8, u8::from, |stored| stored != 0, |key: bool| i32::from(!key));
stored_as!(Date, u32, store_date, load_date);
stored_as!(DateTime, u128, store_time, load_time);

#[inline]
fn store_date(date: Date) -> u32 {
    let [high, low] = (date.year() ^ i16::MIN).to_be_bytes();
    u32::from_be_bytes([high, low, date.month() as u8, date.day() as u8])
}

#[inline]
fn load_date(stored: u32) -> Date {
    Date::constant((stored >> 16) as i16 ^ i16::MIN, (stored >> 8) as i8, stored as i8)
}

#[inline]
fn store_time(time: DateTime) -> u128 {
    let clock = u32::from_be_bytes([time.hour() as u8, time.minute() as u8, time.second() as u8, 0]);
    u128::from(store_date(time.date())) << 96 | u128::from(clock) << 64 | time.subsec_nanosecond() as u128
}

#[inline]
fn load_time(stored: u128) -> DateTime {
    let [hour, minute, second, _] = ((stored >> 64) as u32).to_be_bytes().map(u8::cast_signed);
    load_date((stored >> 96) as u32).to_datetime(Time::constant(hour, minute, second, stored as i32))
}

impl Sealed for () {}

impl Key for () {
    type Ref<'a> = ();

    fn lend(&self) {}

    fn put((): (), _: &mut Vec<u8>) {}

    fn take(&mut self, _: &mut [u8]) -> usize {
        0
    }

    fn print((): (), _: &mut impl Write) -> fmt::Result {
        Ok(())
    }

    fn hash_code((): ()) -> i32 {
        0
    }
}

impl<K: Key> Sealed for Reverse<K> {}

impl<K: Key> Key for Reverse<K> {
    type Ref<'a> = Reverse<K::Ref<'a>>;

    #[inline]
    fn lend(&self) -> Self::Ref<'_> {
        Reverse(self.0.lend())
    }

    #[inline]
    fn put(key: Self::Ref<'_>, bytes: &mut Vec<u8>) {
        let start = bytes.len();
        K::put(key.0, bytes);
        invert(&mut bytes[start..]);
    }

    #[inline]
    fn take(&mut self, bytes: &mut [u8]) -> usize {
        invert(bytes);
        let len = self.0.take(bytes);
        invert(bytes);
        len
    }

    fn print(key: Self::Ref<'_>, out: &mut impl Write) -> fmt::Result {
        K::print(key.0, out)
    }

    fn hash_code(key: Self::Ref<'_>) -> i32 {
        K::hash_code(key.0)
    }
}

macro_rules! tuple {
    ($($field:ident $at:tt),*) => {
        impl<$($field: Key),*> Sealed for ($($field,)*) {}

        impl<$($field: Key),*> Key for ($($field,)*) {
            type Ref<'a> = ($($field::Ref<'a>,)*);

            #[inline]
            fn lend(&self) -> Self::Ref<'_> {
                ($(self.$at.lend(),)*)
            }

            #[inline(always)]
            fn put(key: Self::Ref<'_>, bytes: &mut Vec<u8>) {
                $($field::put(key.$at, bytes);)*
            }

            #[inline]
            fn take(&mut self, bytes: &mut [u8]) -> usize {
                let mut len = 0;
                $(len += self.$at.take(&mut bytes[len..]);)*
                len
            }

            fn print(key: Self::Ref<'_>, out: &mut impl Write) -> fmt::Result {
                $(out.write_str(if $at == 0 { "" } else { "\t" })?;
                $field::print(key.$at, out)?;)*
                Ok(())
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
tuple!(A 0, B 1, C 2, D 3, E 4);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5);

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn parts_are_those_that_hadoop_chooses() {
        assert_eq!(["", "a", "13726230503", "充电桩", "😀"].map(|key| hash::<String>(key) % 12), [1, 8, 9, 2, 4]);
        assert_eq!([7, -1, i32::MIN].map(|key| hash::<i32>(key) % 12), [7, 7, 0]);
        assert_eq!([-1, 4_294_967_297, 13_726_230_503].map(|key| hash::<i64>(key) % 12), [7, 1, 11]);
        assert_eq!((hash::<bool>(true), hash::<bool>(false), hash::<()>(())), (0, 1, 0));
        assert_eq!(hash::<(String, Reverse<i8>)>(("中", Reverse(-3))), hash::<String>("中\t-3"));
    }

    type Mixed = (Reverse<String>, i8, String, Reverse<(bool, u16)>, DateTime, Reverse<Reverse<i64>>);

    fn mixed() -> impl Strategy<Value = Mixed> {
        let nanos = prop_oneof![0..3i128, -(10i128.pow(20))..10i128.pow(20)];
        let time = nanos.prop_map(|nanos| DateTime::ZERO + SignedDuration::from_nanos_i128(nanos));
        ("[\0\u{1}中]{0,2}", -1..=1i8, "a?", any::<bool>(), 255..=256u16, time, any::<i64>())
            .prop_map(|(a, b, c, d, e, f, g)| (Reverse(a), b, c, Reverse((d, e)), f, Reverse(Reverse(g))))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(30) })]

        #[test]
        fn keys_keep_their_order_and_come_back(mut keys in prop::collection::vec(mixed(), 400)) {
            let mut encoded = vec![Vec::new(); keys.len()];
            keys.iter().zip(&mut encoded).for_each(|(key, bytes)| Mixed::put(key.lend(), bytes));
            keys.sort();
            encoded.sort();
            let mut back = Mixed::default();
            for (key, bytes) in keys.iter().zip(&mut encoded) {
                prop_assert_eq!(Key::take(&mut back, bytes), bytes.len());
                prop_assert_eq!(&back, key);
            }
        }
    }
}
