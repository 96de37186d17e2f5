//! What the reader must know of a chunk's bytes before it splits them, found in one pass.

use fearless_simd::{Level, dispatch, prelude::*, u8x32};

#[derive(Debug, PartialEq, Eq)]
pub struct Census {
    pub line_feeds: u64,
    pub has_return: bool,
    pub has_quote: bool,
    pub is_ascii: bool,
}

impl Census {
    pub fn of(bytes: &[u8], quote: u8) -> Self {
        let (windows, rest) = bytes.as_chunks::<32>();
        let mut census = Self::plainly(rest, quote);
        dispatch!(Level::new(), simd => {
            // A byte's distance from the one that is sought is 0 only where it is found.
            let (mut to_return, mut to_quote) = (u8x32::splat(simd, u8::MAX), u8x32::splat(simd, u8::MAX));
            let (mut all_bits, mut line_feeds) = (u8x32::splat(simd, 0), 0);
            for window in windows {
                let window = u8x32::from_slice(simd, window);
                line_feeds += u64::from(window.simd_eq(b'\n').to_bitmask().count_ones());
                to_return = to_return.min(window ^ u8x32::splat(simd, b'\r'));
                to_quote = to_quote.min(window ^ u8x32::splat(simd, quote));
                all_bits |= window;
            }
            census.line_feeds += line_feeds;
            census.has_return |= to_return.reduce_min() == 0;
            census.has_quote |= to_quote.reduce_min() == 0;
            census.is_ascii &= all_bits.reduce_max().is_ascii();
        });
        census
    }

    fn plainly(bytes: &[u8], quote: u8) -> Self {
        Self {
            line_feeds: bytes.iter().filter(|&&byte| byte == b'\n').count() as u64,
            has_return: bytes.contains(&b'\r'),
            has_quote: bytes.contains(&quote),
            is_ascii: bytes.is_ascii(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Census;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(300) })]

        #[test]
        fn it_agrees_with_its_twin(text in "([a\n]{0,50}[a\r\"é]){0,3}") {
            prop_assert_eq!(Census::of(text.as_bytes(), b'"'), Census::plainly(text.as_bytes(), b'"'));
        }
    }
}
