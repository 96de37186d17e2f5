//! `--incremental`, with its input and its output on HDFS and S3, and with its new rows mapped on the cluster.

use std::collections::BTreeMap;

use partwise_store::Location;

use crate::scene::{Scene, assert_says, contents, run};
use crate::{PARTWISE, inputs};

const GROUP: [&str; 4] = [
    "--by=pile % 50",
    "--agg=sum(kwh), median(kwh), count(distinct kwh), first(kwh), last(line_number()), string_agg(kwh)",
    "--route=month(start)",
    "--order-by=sum(kwh) desc",
];
const LATE_ROWS: &str = "7,1,2020-01-05 10:00:00,2020-01-05 11:00:00\n8,2,2020-03-05 10:00:00,2020-03-05 11:00:00\n";

fn parts(folder: &str) -> BTreeMap<String, String> {
    contents(folder).into_iter().filter(|(path, _)| !path.starts_with('.')).collect()
}

/// Runs a fresh job here, for an incremental one to be compared with.
fn assert_as_fresh(scene: &Scene, job: &[&str], output: &str) {
    run(scene.command(&[job, &["-o", &scene.local("fresh"), "--overwrite"]].concat()), 0);
    assert!(parts(output) == parts(&scene.local("fresh")), "{output} is not what a fresh run writes");
}

pub fn nights_on_both_stores(scene: &Scene) {
    for (input, output) in [(scene.hdfs("in"), scene.s3("out")), (scene.s3("in"), scene.hdfs("out"))] {
        let job = [&[PARTWISE, "group", &input, "--columns=pile,kwh,start"][..], &GROUP].concat();
        let night = |status| run(scene.command(&[&job[..], &["-o", &output, "--incremental"]].concat()), status).1;
        let log = scene.put(format!("{input}/log"), &inputs::charges());
        assert_says(&night(0), &["1 new"]);
        assert_says(&night(0), &["1 unchanged", "changed 0 of"]);

        scene.put(format!("{input}/a-log.1"), &(inputs::charges() + LATE_ROWS));
        scene.put(log.clone(), &LATE_ROWS.replace("10:", "09:"));
        std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(|| night(0))).map(|one| one.join().unwrap()));
        assert_as_fresh(scene, &job, &output);

        scene.put(log.clone(), &LATE_ROWS.replace("10:", "08:"));
        assert_says(&night(1), &["in/log", "edited"]);
        Location::parse(&log).unwrap().remove().unwrap();
        assert_says(&night(0), &["1 gone"]);
        scene.put(format!("{output}/1.csv"), &parts(&output)["1.csv"].replace('1', "2"));
        assert_says(&night(1), &["1.csv", "edited"]);
    }
}

pub fn nights_on_the_cluster(scene: &Scene) {
    let (rows, input) = (inputs::charges(), scene.hdfs("log"));
    let group = [&[PARTWISE, "group", &input, "--columns=pile,kwh,start"][..], &GROUP].concat();
    let map = vec![PARTWISE, "map", &input, "--select=line_number(), $2", "--route=$1 % 3"];
    for (job, output) in [(group, scene.hdfs("groups")), (map, scene.local("rows"))] {
        let night = [&job[..], &["-o", &output, "--incremental"]].concat();
        scene.put(input.clone(), &rows[..=rows[..rows.len() / 5].rfind('\n').unwrap()]);
        run(scene.command(&night), 0);
        scene.put(input.clone(), &rows);
        assert_says(&run(scene.on_yarn(&night), 0).1, &["1 grown", "2 map and 2 reduce tasks"]);
        scene.put(input.clone(), &(rows.clone() + LATE_ROWS));
        run(scene.command(&night), 0);
        assert_as_fresh(scene, &job, &output);
    }
}
