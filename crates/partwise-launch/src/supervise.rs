//! Stands between a running job and its user: signals in; notes, progress and errors out.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use partwise_base::{Error, ErrorKind, Result, Watch, lock};
use partwise_platform::process::{take_signals, write_to_terminal};

/// Runs `work`, showing the notes and the progress of `watch`. This takes over the process's signals, so it belongs in
/// `main`: the first Ctrl-C stops the job cleanly, and a second ends the process at once.
pub fn supervise<T>(watch: &Watch, quiet: bool, work: impl FnOnce() -> Result<T>) -> Result<T> {
    take_signals(&watch.interrupt).map_err(|cause| Error::io("handle", "signals", cause))?;
    let (running, ended) = channel::<()>();
    let result = std::thread::scope(|scope| {
        scope.spawn(move || {
            let (display, mut blocked_ticks) = (Display { watch, started: Instant::now() }, 0);
            while ended.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                if !quiet {
                    display.refresh();
                }
                // A write to a pipe that nobody empties never returns, so the job cannot stop by itself.
                blocked_ticks = if watch.check().is_err() && IS_WRITING.load(Relaxed) { blocked_ticks + 1 } else { 0 };
                if blocked_ticks == 10 {
                    partwise_platform::exit_interrupted();
                }
            }
            if !quiet {
                display.finish();
            }
        });
        let _running = running;
        work()
    });
    for warning in watch.notes().iter().filter(|note| quiet && note.is_warning) {
        _ = writeln!(io::stderr(), "note: {}", warning.text);
    }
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
pub struct RowsOut;

impl Write for RowsOut {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if io::stdout().is_terminal() {
            lock(&BAR).replace(ProgressBar::hidden()).inspect(ProgressBar::finish_and_clear);
            return while_writing(|| write_to_terminal(bytes)).map(|()| bytes.len());
        }
        while_writing(|| io::stdout().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        while_writing(|| io::stdout().flush())
    }
}

static IS_WRITING: AtomicBool = AtomicBool::new(false);

fn while_writing<T>(write: impl FnOnce() -> T) -> T {
    IS_WRITING.store(true, Relaxed);
    let result = write();
    IS_WRITING.store(false, Relaxed);
    result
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
