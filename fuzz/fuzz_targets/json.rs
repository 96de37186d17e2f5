//! Any text: the reader of JSON Lines agrees with serde_json, and nothing that reads JSON panics.

#![no_main]

use partwise_format::input::{self, Block, Origin, Pace, ReadOptions, Reader, Source};
use partwise_format::json::nested;

#[path = "../../crates/partwise-format/src/json/twin.rs"]
mod twin;

libfuzzer_sys::fuzz_target!(|text: &str| {
    twin::compare(text);
    _ = nested::member(text.as_bytes(), "a");
    _ = nested::element(text.as_bytes(), -1);

    let source = Source::new("in.json", Origin::Memory(text.as_bytes().into()));
    if let Ok(reader) = Reader::new(vec![source], ReadOptions::default(), Pace::in_order(1 << 30), Default::default()) {
        let mut block = Block::default();
        while reader.next(&mut block) {}
    }
});
