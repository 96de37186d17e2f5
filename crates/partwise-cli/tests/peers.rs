//! Runs the scripts in `peers/`, which compare the binary with other tools. They need a `python3` on the PATH that has
//! what `peers/requirements.txt` lists.

use std::path::Path;
use std::process::Command;

fn run(script: &str) {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/peers").join(script);
    let folder = tempfile::tempdir().unwrap();
    let status = Command::new("python3").arg(script).arg(env!("CARGO_BIN_EXE_partwise")).current_dir(&folder).status();
    assert!(status.expect("python3 is on the PATH").success());
}

#[test]
#[ignore = "needs Python with DuckDB"]
fn random_jobs_agree_with_duckdb() {
    run("random_jobs.py");
}

#[test]
#[cfg(all(feature = "parquet", feature = "xlsx"))]
#[ignore = "needs Python with DuckDB, pyarrow and openpyxl"]
fn peers_read_our_formats_and_we_read_theirs() {
    run("formats.py");
}
