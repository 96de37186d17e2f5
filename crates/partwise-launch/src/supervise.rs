//! Stands between a running job and its user: signals in; notes, progress and errors out.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use partwise_base::{Error, ErrorKind, Result, Watch, lock};
use signal_hook::consts::{SIGINT, SIGTERM};

/// Runs `work`, showing the notes and the progress of `watch`. This takes over the process's signals, so it belongs in
/// `main`: the first Ctrl-C stops the job cleanly, and a second ends the process at once.
pub fn supervise<T>(watch: &Watch, quiet: bool, work: impl FnOnce() -> Result<T>) -> Result<T> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, 130, watch.interrupt.clone())
            .and_then(|_| signal_hook::flag::register(signal, watch.interrupt.clone()))
            .map_err(|cause| Error::io("handle", "signals", cause))?;
    }
    let (running, ended) = channel::<()>();
    let result = std::thread::scope(|scope| {
        if !quiet {
            scope.spawn(move || {
                let display = Display { watch, started: Instant::now() };
                while ended.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                    display.refresh();
                }
                display.finish();
            });
        }
        let _running = running;
        work()
    });
    watch.keep_warnings();
    Display { watch, started: Instant::now() }.show_notes();
    // Ctrl-C also kills whatever feeds the job, and the job may notice that first.
    result.map_err(|error| watch.check().err().unwrap_or(error))
}

/// Prints the error, if the user needs to hear of it.
pub fn exit_code(result: Result) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    if error.kind() != ErrorKind::ClosedPipe {
        _ = writeln!(std::io::stderr(), "error: {error}");
    }
    error.exit_status().into()
}

/// Stdout for a job's rows. On a terminal, the first of them ends the progress bar, which would be drawn over them.
pub struct Rows;

impl Write for Rows {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if io::stdout().is_terminal() {
            lock(&BAR).replace(ProgressBar::hidden()).inspect(ProgressBar::finish_and_clear);
        }
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

struct Display<'a> {
    watch: &'a Watch,
    started: Instant,
}

impl Display<'_> {
    fn refresh(&self) {
        self.show_notes();
        let (stage, done, total) = self.watch.progress();
        if !stage.is_empty() && self.started.elapsed() > Duration::from_millis(400) {
            let mut bar = lock(&BAR);
            // The target draws nothing unless stderr is a terminal.
            let bar = bar.get_or_insert_with(|| ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()));
            let template = match total {
                Some(_) => "{msg:10} {wide_bar} {percent:>3}% {elapsed}",
                None if done > 0 => "{msg:10} {spinner} {bytes} {elapsed}",
                None => "{msg:10} {spinner} {elapsed}",
            };
            ProgressStyle::with_template(template).into_iter().for_each(|style| bar.set_style(style));
            bar.set_length(total.unwrap_or(0));
            bar.set_position(done);
            bar.set_message(stage);
            bar.tick();
        }
    }

    fn show_notes(&self) {
        for note in self.watch.take_notes() {
            let show = || _ = writeln!(std::io::stderr(), "note: {note}");
            lock(&BAR).as_ref().map_or_else(show, |bar| bar.suspend(show));
        }
    }

    fn finish(self) {
        lock(&BAR).take().inspect(ProgressBar::finish_and_clear);
        self.show_notes();
    }
}
