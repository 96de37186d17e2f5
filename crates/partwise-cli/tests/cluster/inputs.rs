//! Seeded inputs, each of more than one split and at most two.

use fastrand::Rng;

pub const SPLIT_BYTES: usize = 600_000;

pub fn charges() -> String {
    rows(20_000, |random| {
        let day = format!("2020-{:02}-{:02}", random.u8(1..=11), random.u8(1..=28));
        let (pile, kwh, start, end) = (random.u32(..500), random.u32(..900), random.u8(..12), random.u8(12..24));
        format!("{pile},{kwh},{day} {start:02}:30:50,{day} {end:02}:10:00\n")
    })
}

pub fn traffic() -> String {
    rows(20_000, |random| {
        let (phone, site) = (random.u32(1300..1900), ["", "example.com\t视频\t"][random.usize(..2)]);
        format!("1363157985\t{phone}0000001\t{site}{}\t{}\t200\n", random.u32(..9999), random.u32(..9999))
    })
}

/// Has a header. It takes two splits as Parquet, in which it has three row groups.
pub fn readings() -> String {
    format!("pile,kwh\n{}", rows(320_000, |random| format!("{},{}\n", random.u32(..500), random.u32(..900))))
}

/// Has a header. Most of its lines look like rows, but are inside a quoted field.
pub fn notes() -> String {
    let rows = rows(8000, |random| {
        let lines = "5,5,\"\"no row\"\"\n".repeat(random.usize(..14));
        format!("{},{},\"{lines}\"\r\n", random.u32(..150), random.u32(..900))
    });
    format!("pile,kwh,note\r\n{rows}")
}

pub fn words(last: &[&str]) -> String {
    rows(20_000, |random| format!("{:040}\n", random.u32(..5000))) + &last.join("\n")
}

fn rows(count: usize, row: impl Fn(&mut Rng) -> String) -> String {
    let mut random = Rng::with_seed(1);
    (0..count).map(|_| row(&mut random)).collect()
}
