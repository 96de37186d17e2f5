//! Jobs of several stages, feeds and side feeds, on threads and in tasks.

use std::sync::{Arc, OnceLock};

use partwise_base::Watch;
use partwise_base::counters::Counters;
use partwise_engine::{Feed, Side, refuse_bad_rows};
use partwise_format::input::{Origin, RowOrigin};
use partwise_format::records;

use super::*;

/// Sorts the rows of its feeds by their text, and hands each on as `file<tab>line<tab>text`.
struct Gather {
    plan: Plan,
    is_needed: bool,
}

impl Stage for Gather {
    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn is_needed(&self, _: &Side) -> Result<bool> {
        Ok(self.is_needed)
    }

    fn mapper<'a>(&'a self, _: usize, reader: &'a Reader) -> Box<dyn Mapper + 'a> {
        Box::new(GatherMapper(self.plan.parts, reader))
    }

    fn reducer(&self) -> Box<dyn Reducer + '_> {
        Box::new(CopyRows { top: None })
    }
}

struct GatherMapper<'a>(Parts, &'a Reader);

impl Mapper for GatherMapper<'_> {
    fn map(&mut self, block: &mut Block, out: &mut Collector) -> Result {
        for row in block.rows.clone() {
            let (text, mut key, mut record) = (String::from_utf8_lossy(block.text(row)), Vec::new(), Vec::new());
            if text == "early" {
                block.reject(row, Error::failed("the first stage says so"));
                continue;
            }
            // Longer names come first, so the parts' order is not that of their names.
            if self.0 == Parts::Named {
                Parts::put_name(&mut key, &[9 - text.len() as u8], &text.len().to_string());
            }
            key::put_text(&mut key, text.as_bytes());
            out.put_position(&mut key, block.position(row));
            let file = &self.1.sources()[block.source].name;
            records::put(&mut record, |out| out.extend(format!("{file}\t{}\t{text}", block.line(row)).bytes()));
            out.push_row(&key, &record)?;
        }
        Ok(())
    }
}

/// Copies what [`Gather`] made, or plain rows, and adds the number of rows in its side feed to each.
struct Print {
    plan: Plan,
    side_rows: OnceLock<usize>,
}

impl Stage for Print {
    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn prepare(&self, side: &Side) -> Result {
        let (reader, mut block, mut rows) = (side.reader(0)?, Block::default(), 0);
        while reader.next(&mut block) {
            refuse_bad_rows(&block, &reader)?;
            rows += block.rows.len();
        }
        assert_eq!(*self.side_rows.get_or_init(|| rows), rows);
        Ok(())
    }

    fn mapper<'a>(&'a self, _: usize, _: &'a Reader) -> Box<dyn Mapper + 'a> {
        Box::new(self)
    }

    fn reducer(&self) -> Box<dyn Reducer + '_> {
        Box::new(CopyRows { top: None })
    }

    fn shape(&self, _: Option<(&Source, &Layout)>) -> Result<Shape> {
        Ok(Shape { names: Some(Template::new("{part}.csv")?), ..Shape::default() })
    }

    fn review(&self, counters: &Counters, watch: &Watch) {
        watch.warn(format!("{} rows were used", counters.used));
    }
}

impl Mapper for &Print {
    fn map(&mut self, block: &mut Block, out: &mut Collector) -> Result {
        let mut one_part = key::Keys::default();
        one_part.end();
        for row in block.rows.clone() {
            let bytes = if block.layout.is_records() { &block.bytes[block.record(row)] } else { block.text(row) };
            let text = String::from_utf8_lossy(bytes).into_owned();
            if let [file, line, "late"] = text.split('\t').collect::<Vec<_>>()[..] {
                let origin = RowOrigin { file: file.into(), line: line.parse().unwrap(), text: "late".into() };
                block.reject_as(row, Error::failed("the last stage says so"), origin);
                continue;
            }
            let line = format!("{} {}\n", text.rsplit('/').next().unwrap(), self.side_rows.get().unwrap());
            out.copy_rows(&one_part, |_| (block.position(row), line.as_bytes()))?;
        }
        Ok(())
    }
}

fn lines(files: Files) -> Input {
    Input::counted(files.into(), ReadOptions { plain_lines: true, needs_lines: true, ..ReadOptions::default() })
}

/// Gathers the scene's two files, and prints that with the rows of `side` counted.
fn job(scene: &Scene, parts: Parts, is_needed: bool, side: Feed) -> Job<'static> {
    let inputs = ["in/0.csv", "in/1.csv"].map(|name| lines(Files::new(vec![scene.place(name).path]))).into();
    let gather = Plan { feeds: vec![Feed::Input(0), Feed::Input(1)], ..Plan::new(parts, Flow::Reduce) };
    let print = Plan { feeds: vec![Feed::Stage(0)], side_feeds: vec![side], ..Plan::new(Parts::ONE, Flow::Copy) };
    let (gather, print) = (Gather { plan: gather, is_needed }, Print { plan: print, side_rows: OnceLock::new() });
    Job {
        inputs,
        stages: vec![Box::new(gather), Box::new(print)],
        side_files: Vec::new(),
        recipe: partwise_engine::Recipe::refusal(),
    }
}

fn run_here(scene: &Scene, job: &Job) -> Result<Report> {
    drive(job, &Threads, Destination::Path(scene.place("here")), &scene.settings)
}

#[test]
fn rejects_of_every_stage_come_in_input_order() {
    let mut scene = Scene::new(&["b\nlate\nearly\na\n".into(), "early\na\n".into()]);
    scene.settings.max_bad = Some(MaxBad::Rows(3));
    let report = run_here(&scene, &job(&scene, Parts::ONE, true, Feed::Input(1))).unwrap();
    let files = scene.files("here");
    assert_eq!(files["00000.csv"], "0.csv\t4\ta 2\n1.csv\t2\ta 2\n0.csv\t1\tb 2\n");
    let places: Vec<_> = files["_REJECTS"].lines().map(|line| &line.rsplit('/').next().unwrap()[..15]).collect();
    assert_eq!(places, [r#"0.csv","line":2"#, r#"0.csv","line":3"#, r#"1.csv","line":1"#]);
    assert_eq!((report.counters.read, report.counters.rejected, report.counters.used), (6, 3, 3));
    assert_eq!(scene.settings.watch.take_notes(), ["3 rows were used"]);
}

#[test]
fn whoever_reads_a_stage_that_is_passed_over_reads_its_first_feed() {
    let scene = Scene::new(&["b\na\n".into(), "c\n".into()]);
    let report = run_here(&scene, &job(&scene, Parts::ONE, false, Feed::Stage(0))).unwrap();
    assert_eq!((&scene.files("here")["00000.csv"][..], report.counters.read), ("b 2\na 2\n", 2));
}

#[test]
fn a_bad_row_of_an_input_that_is_not_counted_always_fails_the_job() {
    let mut scene = Scene::new(&["a\n".into(), "b\nearly\n".into()]);
    scene.settings.max_bad = Some(MaxBad::Rows(9));
    let mut job = job(&scene, Parts::ONE, true, Feed::Input(0));
    job.inputs[1].is_counted = false;
    for error in [run_here(&scene, &job).unwrap_err(), scene.job_in_tasks(&job, 2, None).unwrap_err()] {
        assert_eq!((error.line, &error.cause[..]), (Some(2), "the first stage says so"));
    }
}

#[test]
fn a_pipe_can_be_looked_at_and_then_read_twice() {
    let scene = Scene::new(&[String::new(), String::new()]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    let (pipe, row) = (path.clone(), "x".repeat(999) + "\n");
    let writing = std::thread::spawn(move || std::fs::write(pipe, row.repeat(1500)));
    let mut job = job(&scene, Parts::ONE, true, Feed::Input(0));
    job.inputs[0].files = Arc::new(Files::of(vec![Source::new("pipe", Origin::Pipe(path))]));
    assert!(job.inputs[0].files.layout(&job.inputs[0].options).unwrap().is_some());
    assert_eq!(run_here(&scene, &job).unwrap().counters.written, 1500);
    assert!(scene.files("here")["00000.csv"].ends_with("x 1500\n"));
    writing.join().unwrap().unwrap();
}

#[test]
fn tasks_run_several_stages_as_one_process_does() {
    for seed in 0..12 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut file = || -> String {
            let row = |number: u32| match number {
                0..9 => "early\n".into(),
                9..18 => "late\n".into(),
                _ => format!("{number}\n"),
            };
            (0..random.usize(..600)).map(|_| row(random.u32(..2000))).collect()
        };
        let mut scene = Scene::new(&[file(), file()]);
        scene.settings.max_bad = Some(MaxBad::Percent(50.0));
        let (parts, side) =
            ([Parts::ONE, Parts::Named][seed as usize % 2], [Feed::Stage(0), Feed::Input(1)][seed as usize / 6]);
        let job = || job(&scene, parts, seed % 3 > 0, side);
        run_here(&scene, &job()).unwrap();
        scene.job_in_tasks(&job(), random.u64(300..2000), None).unwrap();
        assert_eq!(scene.files("tasks"), scene.files("here"), "seed {seed}");
        assert_eq!(scene.place("").list().unwrap().len(), 3, "the work folder is gone");
    }
}
