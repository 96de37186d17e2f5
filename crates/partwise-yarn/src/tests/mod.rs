//! The client and the tasks against the embedded engine, on many more inputs than a cluster has time for. A sort of
//! the records stands where Hadoop's shuffle does; `partwise-cli/tests/cluster` has the real one.

mod stages;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use partwise_base::{Error, Result};
use partwise_engine::{
    Collector, CopyRows, Destination, Files, Flow, Input, Job, Mapper, MaxBad, Parts, Plan, Reducer, Report, Settings,
    Shape, Stage, Threads, drive, hash, key,
};
use partwise_format::input::{Block, Column, Header, Layout, ReadOptions, Reader, Source};
use partwise_store::Location;
use partwise_store::compress::Codec;
use partwise_store::output::{Encoder, Template};

use crate::client::Client;
use crate::map::map;
use crate::order::{Assignment, StageOrder};
use crate::properties::ClusterProperties;
use crate::reduce::reduce;
use crate::work::{StageFolder, Work};

/// Sorts rows by their column `key`, and routes them by it. A key of `bad` is a bad row.
struct Sort {
    plan: Plan,
    options: ReadOptions,
}

impl Sort {
    fn new(parts: Parts, flow: Flow) -> Self {
        let columns = vec![Column::Named("key".into())];
        let options = ReadOptions { columns, header: Header::Present, copied: true, ..ReadOptions::default() };
        Self { plan: Plan::new(parts, flow), options }
    }
}

impl Stage for Sort {
    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn shape(&self, first: Option<(&Source, &Layout)>) -> Result<Shape> {
        let header = first.map(|(_, layout)| layout.header.clone()).unwrap_or_default();
        let names = Some(Template::new("{part}.csv").unwrap());
        Ok(Shape { encoder: Encoder { header, ..Encoder::default() }, names, ..Shape::default() })
    }

    fn mapper<'a>(&'a self, _: usize, _: &'a Reader) -> Box<dyn Mapper + 'a> {
        Box::new(ByKey(self.plan.parts))
    }

    fn reducer(&self) -> Box<dyn Reducer + '_> {
        Box::new(CopyRows { top: None })
    }
}

struct ByKey(Parts);

impl Mapper for ByKey {
    fn map(&mut self, block: &mut Block, out: &mut Collector) -> Result {
        for row in block.rows.clone() {
            let (field, mut key) = (&block.bytes[block.field(row, block.layout.slots[0]).unwrap()], Vec::new());
            if field == b"bad" {
                block.reject(row, Error::failed("it says so"));
                continue;
            }
            match self.0 {
                Parts::Numbered(count) => self.0.put_number(&mut key, hash::part(hash::text(field), count)),
                Parts::Named => Parts::put_name_bytes(&mut key, b"", &field[..1]),
                Parts::Ranges(_) => {}
            }
            out.tally(&[&key, field].concat());
            key::put_text(&mut key, field);
            key.extend(block.position(row).to_be_bytes());
            out.push_row(&key, &block.bytes[row.span()])?;
        }
        Ok(())
    }
}

/// A folder with the input in `in`.
struct Scene {
    folder: tempfile::TempDir,
    settings: Settings,
}

impl Scene {
    fn new(files: &[String]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("in")).unwrap();
        for (number, text) in files.iter().enumerate() {
            fs::write(folder.path().join(format!("in/{number}.csv")), text).unwrap();
        }
        Self { folder, settings: Settings { sync: false, ..Settings::new(2, 16 << 20) } }
    }

    fn place(&self, name: &str) -> Location {
        Location::local(self.folder.path().join(name))
    }

    fn job<'a>(&self, sort: &'a Sort) -> Job<'a> {
        let input = Input::counted(Files::new(vec![self.place("in").path]).into(), sort.options.clone());
        Job {
            inputs: vec![input],
            stages: vec![Box::new(sort)],
            side_files: Vec::new(),
            recipe: partwise_engine::Recipe::refusal(),
        }
    }

    fn here(&self, sort: &Sort) -> Result<Report> {
        drive(&self.job(sort), &Threads, Destination::Path(self.place("here")), &self.settings)
    }

    fn in_tasks(&self, sort: &Sort, split_bytes: u64, stdout: Option<&mut Vec<u8>>) -> Result<Report> {
        self.job_in_tasks(&self.job(sort), split_bytes, stdout)
    }

    fn job_in_tasks(&self, job: &Job, split_bytes: u64, stdout: Option<&mut Vec<u8>>) -> Result<Report> {
        let (properties, work) =
            (ClusterProperties { split_bytes, ..ClusterProperties::new(&[])? }, Work::inside(&self.place(""))?);
        let (output, mut unused) = (stdout.is_none().then(|| self.place("tasks")), Vec::new());
        let run_tasks = |order: &StageOrder, folder: &StageFolder| self.run_tasks(job, order, folder);
        let stdout = stdout.unwrap_or(&mut unused);
        Client::new(job, &properties, &work, self.settings.memory, stdout, &run_tasks).run(output, &self.settings)
    }

    fn run_tasks(&self, job: &Job, order: &StageOrder, work: &StageFolder) -> Result {
        // HDFS would make it with its first file.
        fs::create_dir_all(work.parts().path).unwrap();
        let mut sent = Vec::new();
        for line in fs::read_to_string(work.assignments().path).unwrap().lines().rev() {
            let assignment: Assignment = serde_json::from_str(line).unwrap();
            map(job, order, &assignment, &mut sent, &work.receipts(), &self.settings)?;
        }
        let (mut records, mut rest) = (Vec::new(), &sent[..]);
        while let Some(len) = rest.get(16..20) {
            records.extend(rest.split_off(..20 + u32::from_be_bytes(len.try_into().unwrap()) as usize));
        }
        records.sort();
        (0..order.reducers).try_for_each(|index| {
            let is_own = |record: &&[u8]| hash::part(hash::text(&record[4..8]), order.reducers) == index;
            let own = records.iter().copied().filter(is_own).collect::<Vec<_>>().concat();
            reduce(job, order, (index, &format!("attempt{index}")), &own[..], &work.receipts(), &self.settings)
        })
    }

    fn files(&self, name: &str) -> BTreeMap<String, String> {
        let read = |path: &Path| (path.file_name().unwrap().display().to_string(), fs::read_to_string(path).unwrap());
        fs::read_dir(self.place(name).path).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
    }

    /// The rows of numbered parts, one part after another.
    fn whole(&self, name: &str, parts: u32) -> String {
        let files = self.files(name);
        (0..parts)
            .map(|part| files[&format!("{part:05}.csv")].split_once("note\n").map_or("", |(_, rows)| rows))
            .collect()
    }
}

fn random_file(random: &mut fastrand::Rng, bad_one_in: u32) -> String {
    if random.u32(..5) == 0 {
        return String::new();
    }
    let notes = ["", "plain", "5\" pipe", "\"two\nlines\"", "\"\r\n\"\"x\"\",\n\n1,2\"", "\"a,b\""];
    let mut text = String::from(if random.bool() { "a title\n\nkey,note\n" } else { "key,note\n" });
    for _ in 0..random.usize(..900) {
        let key = if random.u32(..bad_one_in) == 0 { "bad".into() } else { random.u32(..300).to_string() };
        let (note, end) = (random.choice(notes).unwrap(), random.choice(["\n", "\n", "\r\n", "\r", "\n\n"]).unwrap());
        text += &format!("{key},{note}{end}");
    }
    text
}

#[test]
fn tasks_write_what_one_process_does() {
    for seed in 0..60 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let files: Vec<_> = (0..random.usize(..5)).map(|_| random_file(random, 50)).collect();
        let mut scene = Scene::new(&files);
        scene.settings.max_bad = Some(MaxBad::Percent(100.0));
        let parts = [Parts::ONE, Parts::Numbered(5), Parts::Numbered(300), Parts::Named, Parts::Ranges(4)];
        let job = Sort::new(parts[seed as usize % 5], random.choice([Flow::Reduce, Flow::ReduceWholeParts]).unwrap());
        scene.here(&job).unwrap();
        scene.in_tasks(&job, random.u64(1000..20_000), None).unwrap();
        if let Parts::Ranges(count) = job.plan.parts {
            assert_eq!(scene.whole("tasks", count), scene.whole("here", count), "seed {seed}");
            assert_eq!(scene.files("tasks").get("_REJECTS"), scene.files("here").get("_REJECTS"), "seed {seed}");
        } else {
            assert_eq!(scene.files("tasks"), scene.files("here"), "seed {seed}");
        }
        assert_eq!(scene.place("").list().unwrap().len(), 3, "the work folder is gone");
    }
}

#[test]
fn a_failure_names_the_true_line_and_leaves_nothing() {
    let rows = "1,\"a\r\nb\"\r\n".repeat(3000);
    let job = Sort::new(Parts::Numbered(3), Flow::Reduce);
    let cases = [
        (vec![format!("key,note\n{rows}bad,x\n{rows}")], None),
        (vec![format!("key,note\n{rows}bad,x\n{rows}bad,y\n{rows}")], Some(MaxBad::Rows(1))),
        (vec![format!("key,note\n{rows}bad,x\n{rows}")], Some(MaxBad::Percent(0.001))),
        (vec![format!("key,note\n{rows}2,\"open\n")], None),
        (vec![format!("key,note\n{rows}"), format!("key,other\n{rows}")], None),
    ];
    for (files, max_bad) in cases {
        let mut scene = Scene::new(&files);
        scene.settings.max_bad = max_bad;
        let error = scene.in_tasks(&job, 7000, None).unwrap_err();
        assert_eq!(error.to_string(), scene.here(&job).unwrap_err().to_string());
        assert_eq!(scene.place("").list().unwrap().len(), 1);
    }
}

#[test]
fn too_many_names_are_refused_though_no_task_sees_them_all() {
    let mut scene = Scene::new(&["1", "2", "3", "4"].map(|key| format!("key,note\n{key},x\n")));
    scene.settings.max_parts = 3;
    let error = scene.in_tasks(&Sort::new(Parts::Named, Flow::Reduce), 13, None).unwrap_err();
    assert!(error.to_string().contains("4 parts, more than 3"), "{error}");
}

#[test]
fn sampled_ranges_are_even_on_sorted_input() {
    let rows: String = (0..20_000).map(|row| format!("{row:05},{:600}\n", "x")).collect();
    let scene = Scene::new(&[format!("key,note\n{rows}")]);
    let report = scene.in_tasks(&Sort::new(Parts::Ranges(5), Flow::Reduce), 3_000_000, None).unwrap();
    assert!(report.files.iter().all(|file| (3400..4600).contains(&file.rows)), "{:?}", report.files);
    assert!(scene.whole("tasks", 5) == rows);
}

#[test]
fn compressed_files_are_sampled_and_read_whole() {
    let scene = Scene::new(&[]);
    for file in 0..4 {
        let rows: String = (0..5000).map(|row| format!("{},x\n", (row * 4 + file) * 7919 % 20_000)).collect();
        let bytes = Codec::Gzip.compress(format!("key,note\n{rows}").as_bytes()).unwrap();
        scene.place(&format!("in/{file}.csv.gz")).write_all(&bytes).unwrap();
    }
    let job = Sort::new(Parts::Ranges(4), Flow::Reduce);
    let report = scene.in_tasks(&job, 1000, None).unwrap();
    assert!(report.files.iter().all(|file| (4000..6000).contains(&file.rows)), "{:?}", report.files);
    scene.here(&job).unwrap();
    assert!(scene.whole("tasks", 4) == scene.whole("here", 4));
}

#[test]
fn stdout_gets_one_header_and_the_parts_in_order() {
    let scene = Scene::new(&["key,note\n3,a\n1,b\n".into(), "key,note\n2,c\n1,d\n".into()]);
    let mut stdout = Vec::new();
    let report = scene.in_tasks(&Sort::new(Parts::Named, Flow::Reduce), 20, Some(&mut stdout)).unwrap();
    assert_eq!((&stdout[..], report.counters.written), (&b"key,note\n1,b\n1,d\n2,c\n3,a\n"[..], 4));
}

#[test]
fn a_dry_run_adds_up_the_tasks() {
    let mut scene = Scene::new(&["key,note\n3,a\n1,b\n".into(), "key,note\n2,c\n1,d\n".into()]);
    scene.settings.dry_run = true;
    let report = scene.in_tasks(&Sort::new(Parts::Named, Flow::Reduce), 20, None).unwrap();
    assert_eq!(report.files.iter().map(|file| file.rows).collect::<Vec<_>>(), [2, 1, 1]);
    let skew = report.skew.unwrap();
    assert_eq!((skew.parts[0].1, &skew.heaviest_keys[0]), (2, &("1".into(), 2)));
    assert_eq!(scene.place("").list().unwrap().len(), 1);
}

#[test]
fn tasks_skip_and_warn_as_one_process_does() {
    let rows = "a,1\n".repeat(3000);
    let file = |name: &str| format!("title\n# about\nkey,n\n{rows}# {name},1\n{rows}Total,6000\n\"end\n");
    let mut scene = Scene::new(&[file("first"), file("second")]);
    let mut job = Sort::new(Parts::ONE, Flow::Reduce);
    (job.options.skip, job.options.skip_footer) = (1, 1);
    let warnings = |scene: &mut Scene| {
        let notes = std::mem::take(&mut scene.settings.watch).notes();
        notes.into_iter().filter(|note| note.is_warning).map(|note| note.text).collect::<Vec<_>>()
    };
    let here = (scene.here(&job).unwrap().counters, warnings(&mut scene));
    let in_tasks = (scene.in_tasks(&job, 5000, None).unwrap().counters, warnings(&mut scene));
    assert_eq!(here, in_tasks);
    assert_eq!((here.0.skipped, here.1.len()), (4, 2));
    assert!(here.1[0].contains("'# first,1'") && here.1[1].ends_with("--skip-footer 2"), "{:?}", here.1);
}
