//! The reader against csv-core: with chunks of a few bytes, several threads, and a file cut into ranges anywhere.

use std::sync::Mutex;

use partwise_base::Warning;
use partwise_format::input::{Block, Delimiter, Origin, Pace, ReadOptions, Reader, Source};
use partwise_store::Location;
use proptest::prelude::*;

/// A row's place as a message would give it, and its fields; a bad row has none.
type Row = (String, Vec<Vec<u8>>);

/// The rows up to the first fault, and that fault.
#[derive(Debug, Default, PartialEq)]
struct Outcome {
    rows: Vec<Row>,
    fault: Option<String>,
}

#[derive(Clone, Debug)]
enum Way {
    Stream,
    File,
    /// In ranges that start at these shares of the file, as a cluster's tasks read it.
    Ranges(Vec<f64>),
}

fn read(text: &str, delimiter: u8, way: &Way, chunk_bytes: usize, threads: usize) -> Outcome {
    let options = ReadOptions { delimiter: Some(Delimiter::Byte(delimiter)), ragged: true, ..ReadOptions::default() };
    read_with(text, options, way, chunk_bytes, threads).0
}

/// Also returns how many rows were skipped, and the warnings.
fn read_with(
    text: &str,
    options: ReadOptions,
    way: &Way,
    chunk_bytes: usize,
    threads: usize,
) -> (Outcome, u64, Vec<Warning>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let len = text.len() as u64;
    let whole = Source::new("in", Origin::File { location: Location::local(file.path()), len });
    let sources = match way {
        Way::Stream => vec![Source::new("in", Origin::Memory(text.as_bytes().into()))],
        Way::File => vec![whole],
        Way::Ranges(shares) => {
            let mut cuts: Vec<_> = shares.iter().map(|share| (share * len as f64) as u64).chain([0, len]).collect();
            cuts.sort();
            cuts.dedup();
            cuts.windows(2).map(|cut| Source { split: Some(cut[0]..cut[1]), ..whole.clone() }).collect()
        }
    };
    let pace = Pace { chunk_bytes, remote_chunk_bytes: chunk_bytes, in_order: false, memory: usize::MAX };
    let reader = Reader::new(sources, options, pace, Default::default()).unwrap();

    let (found, skipped) = (Mutex::new(Vec::new()), Mutex::new(0));
    let work = || {
        let mut block = Block::default();
        while reader.next(&mut block) {
            *skipped.lock().unwrap() += block.skipped;
            let good = block.rows.iter().map(|&row| (row, block.fields(row).map(Vec::from).collect()));
            let mut rows: Vec<_> = good.chain(block.bad.iter().map(|bad| (bad.row, Vec::new()))).collect();
            rows.sort_by_key(|(row, _)| block.position(*row));
            let rows = rows.into_iter().map(|(row, fields)| (reader.place(block.source, block.line(row)), fields));
            let outcome = Outcome { rows: rows.collect(), fault: block.fault.as_ref().map(ToString::to_string) };
            found.lock().unwrap().push(((block.source, block.sequence), outcome));
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));

    let (mut found, mut all) = (found.into_inner().unwrap(), Outcome::default());
    found.sort_by_key(|(order, _)| *order);
    for (_, Outcome { rows, fault }) in found {
        if all.fault.is_none() {
            all.rows.extend(rows);
            all.fault = fault;
        }
    }
    let mut counters = reader.counters();
    (all, counters.skipped + skipped.into_inner().unwrap(), counters.warnings.take())
}

/// The rows that are not blank. `text` has only what csv-core and the reader define alike.
fn csv_core_rows(text: &str, delimiter: u8) -> Vec<Row> {
    let mut reader = csv_core::ReaderBuilder::new().delimiter(delimiter).build();
    let (mut rows, mut at, mut line, mut counted) = (Vec::new(), 0, 1, 0);
    let (mut bytes, mut ends) = (vec![0; text.len() + 1], vec![0; text.len() + 1]);
    let text = format!("{text}\n");
    loop {
        let start = text.len() - text[at..].trim_start_matches(['\r', '\n']).len();
        line += text[counted..start].replace("\r\n", "\n").matches(['\r', '\n']).count();
        let (result, read, _, width) = reader.read_record(&text.as_bytes()[at..], &mut bytes, &mut ends);
        if result != csv_core::ReadRecordResult::Record {
            return rows;
        }
        let starts = std::iter::once(&0).chain(&ends);
        let fields: Vec<_> = starts.zip(&ends[..width]).map(|(&start, &end)| bytes[start..end].to_vec()).collect();
        if fields.iter().any(|field| !field.trim_ascii().is_empty()) {
            rows.push((format!("in, line {line}"), fields));
        }
        (at, counted) = (at + read, start);
    }
}

/// Pieces of sound text, each repeated so that some files are long: a range is cut within a few thousand bytes of its
/// start, and a chunk within a thousand of its last quote. Some quoted fields hold what looks like rows.
fn sound_text() -> impl Strategy<Value = String> {
    let field = r#"([ab中 ]{0,5}|[ab]"[ab"]{0,2}|"([ab,\r\n]|""){0,5}"|"[\r\n,]{1,2}"|"")"#;
    let rows = prop::string::string_regex(&format!("({field}(,|,|\n|\r\n|\r)){{0,8}}")).unwrap();
    let times = || prop_oneof![5 => Just(1usize), 1 => 1..400usize];
    let piece = prop_oneof![
        5 => (rows, times()).prop_map(|(rows, times)| rows.repeat(times)),
        1 => ("a{0,20},b\r?\n", times()).prop_map(|(row, times)| row.repeat(times)),
        1 => ("(a{0,20},b\r?\n|\"\",\"\"\n)", times()).prop_map(|(row, times)| format!("\"{}\"\n", row.repeat(times))),
    ];
    (prop::collection::vec(piece, 0..8), prop::string::string_regex(field).unwrap())
        .prop_map(|(pieces, last)| pieces.concat() + &last)
}

/// Rows that are sound under every option at once, with comments among them. `;` stands for the delimiter.
fn text_for_options() -> impl Strategy<Value = String> {
    let field = r#"( ?([ab]|\\[;'\\\nN]){0,4}| ?'([ab;\n#]|''|\\['\\]){0,5}' ?|Total|1)"#;
    let rows =
        prop::string::string_regex(&format!(r"({field}(;{field}){{0,2}}\r?\n|#[a';\\]{{0,3}}\n){{1,5}}")).unwrap();
    let piece = (rows, prop_oneof![3 => Just(1usize), 1 => 1..200usize]).prop_map(|(rows, times)| rows.repeat(times));
    prop::collection::vec(piece, 0..6).prop_map(|pieces| pieces.concat())
}

fn way() -> impl Strategy<Value = Way> {
    prop_oneof![1 => Just(Way::Stream), 1 => Just(Way::File), 3 => prop::collection::vec(0.0..1.0, 1..8).prop_map(Way::Ranges)]
}

fn chunk_bytes() -> impl Strategy<Value = usize> {
    prop_oneof![1..10usize, 10..200usize, 1000..9000usize]
}

#[test]
fn short_rows_that_end_with_their_chunks_are_not_one_long_row() {
    let source = Source::new("in", Origin::Memory(("a\r".repeat(20) + "\"b\"\r").as_bytes().into()));
    let pace = Pace { chunk_bytes: 2, remote_chunk_bytes: 2, in_order: true, memory: usize::MAX };
    let options = ReadOptions { max_row_bytes: 3, delimiter: Some(Delimiter::Byte(b',')), ..ReadOptions::default() };
    let reader = Reader::new(vec![source], options, pace, Default::default()).unwrap();
    let (mut block, mut rows) = (Block::default(), 0);
    while reader.next(&mut block) {
        assert!(block.fault.is_none(), "{:?}", block.fault);
        rows += block.rows.len();
    }
    assert_eq!(rows, 21);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(250) })]

    #[test]
    fn sound_text_is_read_as_csv_core_reads_it(
        text in sound_text(), way in way(), chunk_bytes in chunk_bytes(), threads in 1..4usize,
    ) {
        let expected = Outcome { rows: csv_core_rows(&text, b','), fault: None };
        prop_assert_eq!(read(&text, b',', &way, chunk_bytes, threads), expected);
    }

    #[test]
    fn any_text_is_read_alike_in_chunks_of_any_size(
        text in "[a,\t\"\r\n]{0,120}",
        delimiter in prop::sample::select(&b",\t"[..]),
        way in prop_oneof![Just(Way::Stream), Just(Way::File)],
        chunk_bytes in 1..20usize,
        threads in 1..4usize,
    ) {
        let whole = read(&text, delimiter, &Way::File, 1 << 20, 1);
        if whole.fault.is_none() && whole.rows.iter().all(|(_, fields)| !fields.is_empty()) {
            prop_assert_eq!(&whole.rows, &csv_core_rows(&text, delimiter));
        }
        prop_assert_eq!(read(&text, delimiter, &way, chunk_bytes, threads), whole);
    }

    /// So a cluster's tasks give the rows, the counts and the warnings that one process does.
    #[test]
    fn the_options_read_alike_in_any_chunks_and_ranges(
        text in text_for_options(),
        delimiter in prop::sample::select(&[";", ";;", "\t"][..]),
        (skip, skip_footer) in (0..2u64, 0..3u64),
        way in way(),
        chunk_bytes in prop_oneof![1 => 1..10usize, 5 => 10..200usize, 5 => 1000..9000usize],
    ) {
        let (head, foot) = ("'title\n".repeat(skip as usize), "'end\n\n".repeat(skip_footer as usize));
        let text = format!("{head}k;v\n{text}{foot}").replace(';', delimiter);
        let options = ReadOptions {
            delimiter: delimiter.parse().ok(),
            quote: Some(b'\''),
            escape: Some(b'\\'),
            comment: "#".parse().ok(),
            multiline: delimiter == "\t",
            trim: true,
            ragged: true,
            skip,
            skip_footer,
            ..ReadOptions::default()
        };
        let whole = read_with(&text, options.clone(), &Way::File, 1 << 20, 1);
        prop_assert!(whole.0.fault.is_none() && whole.0.rows.iter().all(|(_, fields)| !fields.is_empty()), "{:?}", whole);
        prop_assert_eq!(read_with(&text, options, &way, chunk_bytes, 2), whole);
    }

    /// Where a quote is never closed, the tasks may blame different lines, but one of them must fail.
    #[test]
    fn ranges_of_flawed_text_give_the_same_rows_or_a_fault(
        text in (sound_text(), "[a,\t\"\r\n]{0,12}", sound_text()).prop_map(|(a, b, c)| a + &b + &c),
        delimiter in prop::sample::select(&b",,\t"[..]),
        shares in prop::collection::vec(0.0..1.0, 1..8),
        chunk_bytes in 10..9000usize,
    ) {
        let whole = read(&text, delimiter, &Way::File, 1 << 20, 1);
        let in_ranges = read(&text, delimiter, &Way::Ranges(shares), chunk_bytes, 1);
        prop_assert_eq!(in_ranges.fault.is_some(), whole.fault.is_some());
        if whole.fault.is_none() {
            prop_assert_eq!(in_ranges, whole);
        }
    }
}
