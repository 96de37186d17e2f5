//! Runs shell sessions against the real binary: those in `cases/*.cases`, and the `console` blocks of the docs.
//!
//! In a session, `$ ` and `> ` lines are one bash script, and the other lines are its whole stdout. In a `.cases` file,
//! `## title` opens a session, which runs in an empty folder; a tab is written as an arrow and a CR as `\r`, and `$DATA`
//! is the folder of samples. A page's blocks are one session, which runs beside copies of `samples` and `examples`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use libtest_mimic::{Arguments, Failed, Trial};

const PRELUDE: &str = r#"
set -euo pipefail
# The binary is built already, and another cargo would wait for the one that runs these tests.
cargo() { [[ $* == "run --release -q -- "* ]] && partwise "${@:5}"; }
# show DIR: each file's name and rows, leaving out the hidden ones.
show() { (cd "$1"; find . -type f ! -name '[._]*' | LC_ALL=C sort | while IFS= read -r f; do echo "[${f#./}]"; cat "$f"; done); }
# warns WORD... -- COMMAND: it must succeed, with every word on stderr.
warns() { exits 0 "$@"; }
# fails WORD... -- COMMAND: the job must fail, with status 1 and every word on stderr.
fails() { exits 1 "$@"; }
# refuses WORD... -- COMMAND: the same for a mistake in the command, whose status is 2.
refuses() { exits 2 "$@"; }
exits() {
  local wanted=$1 words=() status=0 said word; shift
  while [[ $1 != -- ]]; do words+=("$1"); shift; done; shift
  said=$("$@" 2>&1 >/dev/null) || status=$?
  [[ $status == $wanted && $said != *panicked* && $said != *'unexpected argument'* ]] || { echo "exit $status: $said" >&2; return 1; }
  for word in "${words[@]}"; do grep -qiE -- "$word" <<<"$said" || { echo "no '$word' in: $said" >&2; return 1; }; done
}
"#;

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for file in files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases"), "cases") {
        for case in format!("\n{}", fs::read_to_string(&file).unwrap()).split("\n## ").skip(1) {
            let (title, session) = case.trim_end_matches('\n').split_once('\n').unwrap();
            let (name, session) = (format!("{}: {title}", file.file_stem().unwrap().display()), session.to_owned());
            trials.push(Trial::test(name, move || run(&session, tempfile::tempdir()?.path())));
        }
    }
    for page in [root(), root().join("docs")].iter().flat_map(|folder| files(folder, "md")) {
        let text = fs::read_to_string(&page).unwrap();
        let blocks = text.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        let session = blocks.collect::<String>();
        if !session.is_empty() {
            trials.push(Trial::test(page.file_name().unwrap().to_string_lossy(), move || {
                let folder = tempfile::tempdir()?;
                run(&format!("$ cp -R \"$DATA\" \"$DATA/../examples\" .\n{session}"), folder.path())
            }));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = all.filter(|path| path.extension().is_some_and(|own| own == extension)).collect();
    files.sort();
    files
}

fn run(session: &str, folder: &Path) -> Result<(), Failed> {
    let (script, expected): (Vec<_>, Vec<_>) =
        session.lines().partition(|line| line.starts_with("$ ") || line.starts_with("> "));
    let script = script.iter().fold(PRELUDE.to_owned(), |script, line| script + &line[2..] + "\n");
    let tools = Path::new(env!("CARGO_BIN_EXE_partwise")).parent().unwrap();
    let done = Command::new("bash")
        .args(["-c", &script])
        .current_dir(folder)
        .env("PATH", format!("{}:{}", tools.display(), std::env::var("PATH")?))
        .env("DATA", root().join("samples"))
        .env("FIXTURES", Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"))
        .stdin(Stdio::null())
        .output()?;
    let visible = |text: &str| text.replace('\t', "→").replace('\r', "\\r").trim_end_matches('\n').to_owned();
    let (got, expected) = (visible(&String::from_utf8_lossy(&done.stdout)), visible(&expected.join("\n")));
    if done.status.success() && got == expected {
        return Ok(());
    }
    let stderr = String::from_utf8_lossy(&done.stderr);
    Err(format!("{}\n--- expected\n{expected}\n--- got\n{got}\n--- stderr\n{stderr}", done.status).into())
}
