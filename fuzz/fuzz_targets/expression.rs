//! Any text, in any option that takes an expression: it is refused, or it is bound and runs, without a panic.

#![no_main]

use partwise_engine::{Destination, Files, MaxBad, Settings, Threads, drive};
use partwise_format::input::{Origin, Source};
use partwise_query::{GroupArgs, Query};

const ROWS: &str = "a,n,t\n\
    x,1,2020-01-31 23:59:59\n\
    中文 é,-0.50,9999-12-31T23:59:59.999999999+14:00\n\
    838:59:59,99999999999999999999999999999999999999,0000-01-01\n\
    ,0,\n\
    007,1e-37,2020/3/29 2:30\n";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, text @ ..] = data else { return };
    // A lookup would read whatever file the text names.
    let Some(text) = str::from_utf8(text).ok().filter(|text| !text.to_lowercase().contains("lookup")) else { return };
    let mut args =
        GroupArgs { by: vec!["a".into()], agg: vec!["max(n) as n, max(time(t)) as t".into()], ..Default::default() };
    args.common.reading.tz = (choice & 8 != 0).then(|| "Europe/Berlin".into());
    args.common.max_each = 1000.try_into().ok();
    match choice % 8 {
        0 => args.agg = vec![text.into()],
        1 => args.common.filter = Some(text.into()),
        2 => args.common.route = Some(text.into()),
        3 => args.having = Some(text.into()),
        4 => args.order.order_by = vec![text.into()],
        5 => args.layout.line = Some(text.into()),
        6 => args.common.each = vec![text.into()],
        _ => (args.by, args.agg) = (vec![text.into()], vec!["count(*)".into()]),
    }
    let input = Files::of(vec![Source::new("input", Origin::Memory(ROWS.as_bytes().into()))]);
    if let Ok(job) = Query::Group(args).job_on(input) {
        // A dry run needs no file for its bad rows, so it gets past them.
        let dry_run = choice & 16 != 0;
        let max_bad = dry_run.then_some(MaxBad::Rows(9));
        let settings = Settings { chunk_bytes: 1024, dry_run, max_bad, ..Settings::new(1, 1 << 20) };
        _ = drive(&job, &Threads, Destination::Memory, &settings);
    }
});
