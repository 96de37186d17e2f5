//! Hadoop's own partitioners, to the bit.

use partwise_engine::hash;

use crate::fields::KeyFields;

#[derive(Clone, Debug)]
pub enum Hash {
    Text,
    /// The keys are the offsets of lines, which are `LongWritable`s.
    Offset,
    Fields(KeyFields),
}

impl Hash {
    #[inline(always)]
    pub fn part(&self, key: &[u8], parts: u32) -> u32 {
        if parts == 1 { 0 } else { hash::part(self.of(key), parts) }
    }

    fn of(&self, key: &[u8]) -> i32 {
        let fold = |base: i32| move |hash: i32, unit: i32| hash.wrapping_mul(base).wrapping_add(unit);
        match self {
            Self::Text => hash::text(key),
            Self::Offset => key.iter().map(|digit| i32::from(digit - b'0')).fold(0, fold(10)),
            Self::Fields(fields) => {
                let key = String::from_utf8_lossy(key);
                if fields.specs.is_empty() {
                    return key.encode_utf16().map(i32::from).fold(0, fold(31));
                }
                fields.specs.iter().filter_map(|spec| fields.select(spec, key.as_bytes())).fold(0, hash::extend)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use partwise_base::Watch;

    use super::*;

    #[test]
    fn hashes_are_those_of_hadoop() {
        let recorded = [
            ("-k1,2", "ab.cd.ef", 92_548_430),
            ("-k1,1 -k2,2", "ab.cd.ef", 2_987_074),
            ("-k2", "ab.cd.ef", 94_455_118),
            ("-k2,9", "ab.cd.ef", 94_455_118),
            ("-k2,2", "ab.cd.ef", 3169),
            ("-k1.2,1.2", "ab.cd.ef", 98),
            ("-k1.1,1.4", "ab.cd.ef", 2_985_430),
            ("-k4,4", "ab.cd.ef", 0),
            ("-k1,1", "充电桩", 1_480_305_739),
            ("", "充电桩", 20_950_489),
            ("", "😀", 1_772_899),
        ];
        for (options, key, expected) in recorded {
            let fields = KeyFields::parse(options, b".", &Watch::default()).unwrap();
            assert_eq!(hash::masked(Hash::Fields(fields).of(key.as_bytes())), expected, "{options} {key}");
        }
        assert_eq!(Hash::Offset.of(b"13726230503"), 841_328_615);
    }
}
