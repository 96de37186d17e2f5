//! Parquet and xlsx, from staged text to a file and back.

#![cfg(all(feature = "parquet", feature = "xlsx"))]

use std::io::{self, Cursor, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parquet::data_type::{Int32Type, Int96, Int96Type};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use partwise_base::{Error, ErrorKind, Result, Watch};
use partwise_format::input::{Block, Column, Contents, Header, Origin, Pace, ReadOptions, Reader, Source};
use partwise_format::table::ColumnType::{self, Bool, Number, Text, Time};
use partwise_format::table::{self, Schema, StagedValue, TableSpec};
use partwise_format::{Format, Syntax, records};
use partwise_store::Location;
use partwise_store::compress::Codec;

#[test]
fn computed_columns_come_back_from_parquet_under_every_codec() {
    let rows = "007,1,0.10,2020-01-03T14:30:00,true\n\"\",-9223372036854775808,-12345678901234567890.25,,false\n\
                ,,,,\n\"a,\"\"b\"\"\r\n站\",3,0.00,0001-01-01T00:00:00.000001,\n";
    for codec in [None, Some(Codec::Gzip), Some(Codec::Zstd)] {
        let spec = TableSpec { codec, ..computed(named("parquet"), &[Text, Number, Number, Time, Bool]) };
        assert_eq!(text(named("parquet"), &write(&spec, rows).unwrap()), format!("a,b,c,d,e\n{rows}"));
    }
    let spec = TableSpec { codec: Some(Codec::Bzip2), ..computed(named("parquet"), &[Text]) };
    assert_eq!(spec.check().unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn all_parts_get_the_type_that_any_needs() {
    let parts = ["1,1,2020-01-03T08:00:00+08:00\n", "0.125,9223372036854775808,2020-01-03T00:00:00.000000001Z\n", ""];
    let files = write_parts(&computed(named("parquet"), &[Number, Number, Time]), &parts, &Watch::default()).unwrap();
    assert_eq!(text(named("parquet"), &files[0]), "a,b,c\n1.000,1,2020-01-03T00:00:00Z\n");
    assert_eq!(text(named("parquet"), &files[1]), format!("a,b,c\n{}", parts[1]));
    assert_eq!(text(named("parquet"), &files[2]), "a,b,c\n");
    assert_eq!(schema(named("parquet"), &files[0]), schema(named("parquet"), &files[2]));
}

#[test]
fn parquet_refuses_what_it_would_have_to_round() {
    let spec = computed(named("parquet"), &[Number]);
    let nines = "9".repeat(38);
    assert_eq!(text(named("parquet"), &write(&spec, &format!("-{nines}\n")).unwrap()), format!("a\n-{nines}\n"));
    assert_fails(write(&spec, &format!("{nines}\n0.5\n")), "'a' needs 38 digits before the point and 1 after");
    assert_fails(write(&spec, "x\n"), "cannot hold 'x'");
    assert_fails(write(&spec, "1,2\n"), "damaged");
    assert_fails(write(&computed(named("parquet"), &[Time]), "9999-01-01T00:00:00.000000001\n"), "cannot hold");
}

#[test]
fn repeated_names_are_made_distinct() {
    let schema = Schema::Computed(["n", "N", "n_2", "n"].map(|name| (name.into(), Text)).into());
    let file = write(&copied(named("parquet"), schema), "").unwrap();
    assert_eq!(text(named("parquet"), &file), "n,N_3,n_2,n_4\n");
}

#[test]
fn a_large_part_has_several_row_groups() {
    let rows: String = (0..5000).map(|row| format!("{row},{}\n", "x".repeat(4000))).collect();
    let (spec, watch) = (computed(named("parquet"), &[Number, Text]), Watch::default());
    let file = write_parts(&spec, &[&rows], &watch).unwrap().remove(0);
    assert!(watch.progress().1.abs_diff(rows.len() as u64) < 500_000);
    assert!(text(named("parquet"), &file) == format!("a,b\n{rows}"));
    assert_eq!(SerializedFileReader::new(bytes::Bytes::from(file)).unwrap().num_row_groups(), 2);
}

#[test]
fn copied_parquet_keeps_its_types_and_values() {
    for (column, values) in [
        ("int32 a (INTEGER(8,true))", "-128\n\n127\n"),
        ("int32 a (UINT_32)", "4294967295\n"),
        ("int64 a (INTEGER(64,false))", "18446744073709551615\n"),
        ("int32 a (DECIMAL(9,2))", "-0.05\n1.50\n"),
        ("int64 a (DECIMAL(18,18))", "0.000000000000000001\n"),
        ("binary a (DECIMAL(30,1))", "12.7\n12.8\n-12.8\n-12.9\n0.0\n-0.1\n"),
        ("fixed_len_byte_array(3) a (DECIMAL(6,0))", "-999999\n"),
        ("float a", "0.1\n-0\nNaN\n-inf\n"),
        ("double a", "0.30000000000000004\n13800138000\n"),
        ("int32 a (DATE)", "1969-12-31\nout-of-range:2147483647\n"),
        ("int32 a (TIME_MILLIS)", "23:59:59.999\n"),
        ("int64 a (TIME(NANOS,false))", "00:00:00.000000001\n"),
        ("int64 a (TIMESTAMP_MILLIS)", "1969-12-31T23:59:59.999Z\n"),
        ("int64 a (TIMESTAMP(NANOS,false))", "2020-01-03T14:30:00.5\n"),
        ("int96 a", "9999-12-31T23:59:59.999999999\n"),
        ("fixed_len_byte_array(16) a (UUID)", "00112233-4455-6677-8899-aabbccddeeff\n"),
        ("binary a", "text\n\\xff\\x5cx\n\"\"\n"),
        ("int32 a (UNKNOWN)", "\n\n"),
    ] {
        let original = schema(named("parquet"), &parquet(&format!("required {column};"), |_| false));
        let file = write(&copied(named("parquet"), original.clone()), values).unwrap();
        assert_eq!(text(named("parquet"), &file), format!("a\n{values}"), "{column}");
        assert_eq!(schema(named("parquet"), &file), original, "{column}");
    }
}

#[test]
fn int96_counts_julian_days() {
    let file = parquet("required int96 a;", |group| {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<Int96Type>().write_batch(&[Int96::from(vec![0, 1, 2_451_545])], None, None).unwrap();
        column.close().is_ok()
    });
    assert_eq!(text(named("parquet"), &file), "a\n2000-01-01T00:00:04.294967296\n");
}

#[test]
fn parquet_schemas_differ_only_where_their_rows_do() {
    let of = |column| schema(named("parquet"), &parquet(column, |_| false));
    assert_eq!(of("required int32 a;"), of("optional int32 A (INT_32);"));
    assert_eq!(of("required int32 a (DECIMAL(9,2));"), of("required fixed_len_byte_array(4) a (DECIMAL(9,2));"));
    assert_ne!(of("required int32 a (DECIMAL(9,2));"), of("required int32 a (DECIMAL(9,3));"));
    assert_ne!(of("required int32 a;"), of("required int32 a (DATE);"));
}

#[test]
fn a_struct_is_spelled_as_json() {
    let file = parquet("required group point { required int32 x; required int32 y; } required int32 n;", |group| {
        [[1, 2], [3, 4], [5, 6]].iter().all(|values| {
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<Int32Type>().write_batch(values, None, None).unwrap();
            column.close().is_ok()
        })
    });
    assert_eq!(job("t.parquet", &file, Column::Named("n".into()), false).unwrap().0, ["5", "6"]);
    assert_eq!(job("t.parquet", &file, Column::At(-2), true).unwrap().0, [r#"{"x":1,"y":3}"#, r#"{"x":2,"y":4}"#]);
}

#[test]
fn lists_and_maps_of_every_age_come_back() {
    let list = |inner: &str| format!("optional group a (LIST) {{ {inner} }}");
    for (column, values) in [
        (list("repeated group list { optional double element; }"), &["[1.5,null,\"NaN\"]", "[]", ""][..]),
        (list("repeated int32 array;"), &["[1,2]", "", "[]"]),
        (list("repeated group array { required int32 x; }"), &[r#"[{"x":1},{"x":2}]"#]),
        (list("repeated group array (LIST) { repeated int32 array; }"), &["[[1,2],[],[3]]"]),
        ("repeated binary a (STRING);".into(), &[r#"["","\"\n"]"#, "[]"]),
        (
            "optional group a (MAP) { repeated group key_value { required int32 key; optional int32 value (DATE); } }"
                .into(),
            &[r#"{"1":"2020-01-03","2":null}"#, "{}", ""],
        ),
    ] {
        let rows: String = values
            .iter()
            .map(|value| format!("\"{}\"\n", value.replace('"', "\"\"")).replace("\"\"\n", "\n"))
            .collect();
        let file =
            write(&copied(named("parquet"), schema(named("parquet"), &parquet(&column, |_| false))), &rows).unwrap();
        assert_eq!(job("t.parquet", &file, Column::At(0), false).unwrap().0, values, "{column}");
    }
}

#[test]
fn splits_share_out_the_row_groups_and_keep_their_lines() {
    let schema = Arc::new(parse_message_type("message m { required int32 n; }").unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    for first in [2, 4, 6, 8] {
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<Int32Type>().write_batch(&[first, first + 1], None, None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
    }
    let file: Arc<[u8]> = writer.into_inner().unwrap().into();
    let options = ReadOptions { columns: vec![Column::At(0)], takes_columns: true, ..ReadOptions::default() };
    for step in [7, file.len() / 2, file.len()] {
        let (mut found, mut most) = (Vec::new(), 0);
        for start in (0..file.len() as u64).step_by(step) {
            let source = Source {
                split: Some(start..start + step as u64),
                ..Source::new("t.parquet", Origin::Memory(file.clone()))
            };
            let reader = Reader::new(vec![source], options.clone(), Pace::in_order(1 << 30), Arc::default()).unwrap();
            let (mut block, before) = (Block::default(), found.len());
            while reader.next(&mut block) {
                found.extend(
                    block.rows.iter().map(|&row| (block.line(row), block.columns[0].words[row.index()] as u64)),
                );
            }
            most = most.max(found.len() - before);
        }
        assert_eq!(found, (2..10).map(|n| (n, n)).collect::<Vec<_>>());
        assert_eq!(most == 8, step == file.len());
    }
}

#[test]
fn every_parquet_row_is_data() {
    let file = write(&computed(named("parquet"), &[Text]), "\na\nb\n\n").unwrap();
    assert_eq!(job("t.parquet", &file, Column::Named("a".into()), false).unwrap().0, ["", "a", "b", ""]);
    assert_fails(job("t.parquet", &file, Column::Named("b".into()), false), "has no column 'b'");
}

#[test]
fn computed_cells_are_text_unless_excel_holds_them_exactly() {
    let rows = "=1+1,0.3,2020-01-03T14:30:00.25,true\n007,1234567890123456,2020-01-03T14:30:00Z,false\n\
                ,13800138000,1899-12-31T00:00:00,\n\" a\r\n_x0041_\u{1}\",-2.50,1900-02-28,\n";
    let spec = computed(named("xlsx"), &[Text, Number, Time, Bool]);
    let expected = "\"=1+1\",0.3,2020-01-03T14:30:00.25,true\n\"007\",\"1234567890123456\",\"2020-01-03T14:30:00Z\",false\n\
                    ,13800138000,\"1899-12-31T00:00:00\",\n\" a\r\n_x0041_\u{1}\",-2.5,1900-02-28,\n";
    assert_eq!(text(named("xlsx"), &write(&spec, rows).unwrap()), format!("\"a\",\"b\",\"c\",\"d\"\n{expected}"));
    assert_eq!(text(named("xlsx"), &write(&TableSpec { header: Vec::new(), ..spec }, rows).unwrap()), expected);
}

#[test]
fn copied_cells_keep_their_kinds() {
    let rows = "\"7\",7,\"true\",true,\"2020-01-03\",2020-01-03\n\
                09:30:00,838:59:59,-0:00:01.5,1900-03-01T00:00:01,9007199254740991,0.000000123\n";
    let file = write(&copied(named("xlsx"), Schema::Workbook), rows).unwrap();
    assert_eq!(text(named("xlsx"), &file), rows);
    assert_eq!(schema(named("xlsx"), &file), Schema::Workbook);
}

#[test]
fn passing_a_limit_of_excel_is_an_error() {
    let spec = computed(named("xlsx"), &[Number]);
    let full = "\n".repeat((1 << 20) - 2) + "1\n";
    assert!(text(named("xlsx"), &write(&spec, &full).unwrap()) == format!("\"a\"\n{full}"));
    assert_fails(write(&spec, &(full + "2\n")), "1,048,576 rows");
    let spec = copied(named("xlsx"), Schema::Workbook);
    write(&spec, &format!("{}{}\n", ",".repeat(16_383), "x".repeat(32_767))).unwrap();
    assert_fails(write(&spec, &(",".repeat(16_384) + "\n")), "16,384");
    assert_fails(write(&spec, &format!("1,{}\n", "x".repeat(32_768))), "cell B1 is longer");
    assert_fails(TableSpec { codec: Some(Codec::Gzip), ..spec }.check(), "--compress");
}

#[test]
fn cells_are_read_as_excel_shows_them() {
    for (cell, in_1900, in_1904) in [
        ("><v>0.30000000000000004</v>", "0.3", None),
        ("><v>1.3800138E10</v>", "13800138000", None),
        ("><v>1234567890123456</v>", "1234567890123456", None),
        ("><v>2.9999999999999996</v>", "3", None),
        ("><f>1+1</f><v>2</v>", "2", None),
        ("><f>1+1</f><v/>", "\"=1+1\"", None),
        ("t='e'><v>#DIV/0!</v>", "\"#DIV/0!\"", None),
        ("s='1'><v>43833.604166666664</v>", "2020-01-03T14:30:00", Some("2024-01-04T14:30:00")),
        ("s='1'><v>43833.9999999999</v>", "2020-01-04", Some("2024-01-05")),
        ("s='1'><v>59</v>", "1900-02-28", Some("1904-02-29")),
        ("s='1'><v>60</v>", "1900-02-29", Some("1904-03-01")),
        ("s='1'><v>0.25</v>", "06:00:00", None),
        ("s='1'><v>13800138000</v>", "13800138000", None),
        ("s='1'><v>-1</v>", "-1", None),
        ("s='2'><v>1.25</v>", "30:00:00", None),
    ] {
        for (is_1904, expected) in [(false, in_1900), (true, in_1904.unwrap_or(in_1900))] {
            let file = workbook(is_1904, &[("visible", &format!("<row><c {cell}</c></row>"))]);
            assert_eq!(text(named("xlsx"), &file), format!("{expected}\n"), "{cell}");
        }
    }
}

#[test]
fn lines_are_rows_and_fields_are_columns() {
    let rows = "<row><c r='B2'><v>1</v></c></row><row><c r='A4'><v>2</v></c><c r='C4'><v>3</v></c></row>\
                <row><c r='XFD1048576' s='1'/></row>";
    assert_eq!(text(named("xlsx"), &workbook(false, &[("visible", rows)])), ",,\n,1,\n,,\n2,,3\n");
    assert_eq!(text(named("xlsx"), &workbook(false, &[("visible", "")])), "");
    for (cell, cause) in [("XFD1048576", "stray cells"), ("A1", "out of order"), ("A1048577", "damaged")] {
        let rows = format!("<row><c r='A1'><v>1</v></c><c r='{cell}'><v>2</v></c></row>");
        assert_fails(read(named("xlsx"), &workbook(false, &[("visible", &rows)])), cause);
    }
}

#[test]
fn what_is_not_read_is_noted() {
    let cell = |value| format!("<row><c><v>{value}</v></c></row>");
    let sheets = [("hidden", &*cell(1)), ("visible", &cell(2)), ("visible", ""), ("visible", &cell(4))];
    let (values, notes) = job("t.xlsx", &workbook(false, &sheets), Column::At(0), false).unwrap();
    assert_eq!(values, ["2"]);
    assert!(
        matches!(&notes[..], [note] if note.contains("t.xlsx: ") && note.contains("'S1', and not the data in 'S3';"))
    );
    assert!(job("t.xlsx", &workbook(false, &sheets[..3]), Column::At(0), false).unwrap().1.is_empty());
    let formula = workbook(false, &[("visible", "<row><c><f>1+1</f></c></row>")]);
    assert!(job("t.xlsx", &formula, Column::At(0), false).unwrap().1[0].contains("no saved value, the first in A1"));
}

#[test]
fn a_damaged_file_is_an_error_and_never_a_panic() {
    // A panic while reading becomes an error, so only a hook can see it. The libraries may panic; our code may not.
    static OWN_PANICS: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
    let show = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !table::catches_panic() {
            show(panic);
        } else if panic.location().is_some_and(|place| place.file().contains("crates/partwise")) {
            OWN_PANICS.lock().unwrap().push(panic.to_string());
        }
    }));
    let rows: String = (0..20).map(|row| format!("k{},{row}.5,2020-01-03T14:30:00,true\n", row % 3)).collect();
    for (format, step) in [(named("parquet"), 1), (named("xlsx"), 13)] {
        let file = write(&computed(format, &[Text, Number, Time, Bool]), &rows).unwrap();
        let whole = text(format, &file);
        for at in (0..file.len()).step_by(step) {
            assert_eq!(read(format, &file[..at]).unwrap_err().kind(), ErrorKind::Failed, "cut at {at}");
            for flip in [1, 0x80, 0xff] {
                let mut damaged = file.clone();
                damaged[at] ^= flip;
                match read(format, &damaged) {
                    Err(error) => assert_eq!(error.kind(), ErrorKind::Failed, "{error}"),
                    // Only a workbook always has checksums.
                    Ok(text) => assert!(format == named("parquet") || text == whole, "{flip:x} at {at}: {text}"),
                }
            }
        }
    }
    assert_eq!(*OWN_PANICS.lock().unwrap(), [""; 0]);
}

#[test]
fn a_failing_store_is_not_called_damage() {
    for format in [named("parquet"), named("xlsx")] {
        let vanished = Source::new("t", Origin::Temporary { file: tempfile::tempfile().unwrap().into(), len: 1000 });
        assert!(!open(format, vanished).err().unwrap().to_string().contains("damaged"));
    }
}

#[test]
fn an_interrupt_stops_writing() {
    let watch = Watch::default();
    watch.interrupt.store(true, Ordering::Relaxed);
    for format in [named("parquet"), named("xlsx")] {
        let error = write_parts(&computed(format, &[Text]), &["x\n"], &watch).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Interrupted);
    }
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, cause: &str) {
    let error = result.err().expect("it should fail").to_string();
    assert!(error.contains(cause), "{error}");
}

/// Columns called a, b, c and so on.
fn computed(format: Format, types: &[ColumnType]) -> TableSpec {
    let names: Vec<_> = ('a'..).take(types.len()).map(String::from).collect();
    let header = (names.join(",") + "\n").into_bytes();
    TableSpec::new(format, Schema::Computed(names.into_iter().zip(types.to_vec()).collect()), header, None)
}

fn copied(format: Format, schema: Schema) -> TableSpec {
    TableSpec::new(format, schema, Vec::new(), None)
}

fn write(spec: &TableSpec, rows: &str) -> Result<Vec<u8>> {
    Ok(write_parts(spec, &[rows], &Watch::default())?.remove(0))
}

fn write_parts(spec: &TableSpec, parts: &[&str], watch: &Watch) -> Result<Vec<Vec<u8>>> {
    let folder = tempfile::tempdir().unwrap();
    let place = |name: String| Location::local(folder.path().join(name));
    let files: Vec<_> = (0..parts.len()).map(|part| (place(format!("{part}")), place(format!("{part}.t")))).collect();
    files.iter().zip(parts).try_for_each(|((text, _), rows)| text.write_all(&staged(spec, rows)))?;
    table::write(spec, &files, watch)?;
    files.iter().map(|(_, table)| table.read_all()).collect()
}

/// Rows of CSV as a job would stage them, but with every value spelled.
fn staged(spec: &TableSpec, rows: &str) -> Vec<u8> {
    if spec.format.syntax() != Syntax::Values || !matches!(spec.schema, Schema::Computed(_)) {
        return rows.into();
    }
    let (mut staged, mut row, mut field) = (Vec::new(), Vec::new(), String::new());
    for c in rows.chars() {
        if !matches!(c, ',' | '\n') || field.starts_with('"') && field.matches('"').count() % 2 == 1 {
            field.push(c);
            continue;
        }
        match field.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
            Some(text) => StagedValue::Spelled(text.replace("\"\"", "\"").as_bytes()).put(&mut row),
            None if field.is_empty() => StagedValue::Null.put(&mut row),
            None => StagedValue::Spelled(field.as_bytes()).put(&mut row),
        }
        field.clear();
        if c == '\n' {
            records::put(&mut staged, |out| out.append(&mut row));
        }
    }
    staged
}

fn named(format: &str) -> Format {
    format.parse().unwrap()
}

/// The file's header and rows as text, and its schema.
fn open(format: Format, source: Source) -> Result<(String, Schema)> {
    match format.open(&source, &ReadOptions::default(), &Arc::default())? {
        Contents::Converted { text, schema } => {
            Ok((io::read_to_string(text).map_err(|cause| Error::io("read", "it", cause))?, schema.unwrap()))
        }
        Contents::Sections { layout, sections } => {
            let mut text = layout.header;
            for mut section in sections {
                let mut has_more = true;
                while has_more {
                    let mut block = Block::default();
                    has_more = section.read(&mut block, Pace::in_order(1 << 30))?;
                    text.extend(block.rows.iter().flat_map(|row| &block.bytes[row.span()]));
                }
            }
            Ok((String::from_utf8(text).unwrap(), layout.schema.unwrap()))
        }
        Contents::Text => panic!("it should be binary"),
    }
}

fn read(format: Format, file: &[u8]) -> Result<String> {
    Ok(open(format, Source::new("t", Origin::Memory(file.into())))?.0)
}

fn text(format: Format, file: &[u8]) -> String {
    read(format, file).unwrap()
}

fn schema(format: Format, file: &[u8]) -> Schema {
    open(format, Source::new("t", Origin::Memory(file.into()))).unwrap().1
}

/// The values that a job finds in one column, and the notes that it gets.
fn job(name: &str, file: &[u8], column: Column, copied: bool) -> Result<(Vec<String>, Vec<String>)> {
    let header = if matches!(column, Column::Named(_)) { Header::Present } else { Header::Absent };
    let options = ReadOptions { columns: vec![column], header, copied, ..ReadOptions::default() };
    let pace = Pace { chunk_bytes: 4096, remote_chunk_bytes: 4096, in_order: true, memory: 1 << 30 };
    let watch = Arc::new(Watch::default());
    let reader = Reader::new(vec![Source::new(name, Origin::Memory(file.into()))], options, pace, watch.clone())?;
    let (mut block, mut values) = (Block::default(), Vec::new());
    while reader.next(&mut block) {
        block.fault.take().map_or(Ok(()), Err)?;
        let fields = block.rows.iter().map(|&row| block.field(row, block.layout.slots[0]).unwrap());
        values.extend(fields.map(|field| String::from_utf8_lossy(&block.bytes[field]).into_owned()));
    }
    Ok((values, watch.take_notes()))
}

/// A Parquet file with these columns, and with one row group if `fill` says that it wrote one.
fn parquet(columns: &str, fill: impl FnOnce(&mut SerializedRowGroupWriter<Vec<u8>>) -> bool) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {columns} }}")).unwrap());
    let start = || SerializedFileWriter::new(Vec::new(), schema.clone(), Arc::default()).unwrap();
    let mut file = start();
    let mut group = file.next_row_group().unwrap();
    if !fill(&mut group) {
        return start().into_inner().unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap()
}

/// A workbook from each sheet's state and rows. Style 1 is a date and 2 a duration; each sheet claims the largest size.
fn workbook(is_1904: bool, sheets: &[(&str, &str)]) -> Vec<u8> {
    const KINDS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, xml: &str| {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(xml.replace('\'', "\"").as_bytes()).unwrap();
    };
    let (mut list, mut links) = (String::new(), String::new());
    for (n, (state, rows)) in sheets.iter().enumerate() {
        list += &format!("<sheet name='S{n}' sheetId='{n}' state='{state}' r:id='r{n}'/>");
        links += &format!("<Relationship Id='r{n}' Type='{KINDS}/worksheet' Target='worksheets/{n}.xml'/>");
        let sheet = format!("<worksheet><dimension ref='A1:XFD1048576'/><sheetData>{rows}</sheetData></worksheet>");
        add(&format!("xl/worksheets/{n}.xml"), &sheet);
    }
    let (link, epoch) = (format!("Type='{KINDS}/officeDocument' Target='xl/workbook.xml'"), u8::from(is_1904));
    add("_rels/.rels", &format!("<Relationships><Relationship Id='r' {link}/></Relationships>"));
    add("xl/_rels/workbook.xml.rels", &format!("<Relationships>{links}</Relationships>"));
    let book =
        format!("<workbook xmlns:r='{KINDS}'><workbookPr date1904='{epoch}'/><sheets>{list}</sheets></workbook>");
    add("xl/workbook.xml", &book);
    let styles = "<xf numFmtId='0'/><xf numFmtId='22'/><xf numFmtId='46'/>";
    add("xl/styles.xml", &format!("<styleSheet><cellXfs>{styles}</cellXfs></styleSheet>"));
    archive.finish().unwrap().into_inner()
}
