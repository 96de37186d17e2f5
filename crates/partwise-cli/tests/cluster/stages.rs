//! Joins, windows and chains. Each of their stages is an application of its own.

use crate::scene::{Scene, assert_says, contents};
use crate::{PARTWISE, inputs, program};

pub fn ordered_groups_with_the_same_warning(scene: &Scene) {
    let input = scene.put(scene.hdfs("charges.csv"), &inputs::charges());
    let group = [PARTWISE, "group", &input, "--columns=pile,kwh,start", "--by=pile", "--agg=sum(kwh)"];
    let job = [&group[..], &["--route=month(start)", "--order-by=pile desc", "--top=20", "-o"]].concat();
    // The piles are ordered as text, which only the tasks can see.
    let said = scene.same_in_stages(&job, &scene.hdfs("out"), &["--quiet"]);
    assert_says(&said, &["number(pile)"]);
    assert_eq!(said.matches("note: ").count(), 1, "{said}");
}

pub fn a_chain_of_two_inputs_on_the_library(scene: &Scene) {
    let input = scene.put(scene.hdfs("words"), &inputs::words(&["last"]));
    scene.put(scene.local("more.csv"), &format!("id,word\n1,new\n2,{:040}\n", 7));
    let job = [&program::path(), program::CHAIN_FLAG, "--input=more=more.csv", &input];
    let said = scene.same_in_stages(&job, &scene.hdfs("out"), &[]);
    assert_says(&said, &["3 map and 3 reduce tasks", "stage 2 of 2", "read 20,003 rows"]);
    assert_says(&contents(&scene.hdfs("out"))["part-r-00001"], &["1 last 20001\n"]);
}

pub fn a_shuffled_join(scene: &Scene) {
    let input = scene.put(scene.hdfs("charges.csv"), &(inputs::charges() + "7,many,x,y\n"));
    // Piles from 450 on have no row, and the table is too large for its share of the memory.
    let rows: String = (0..450).chain(1000..30_000).map(|pile| format!("{pile},city {}\n", pile % 7)).collect();
    scene.put(scene.local("piles.csv"), &format!("id,city\n{rows}7,twice\n"));
    let map = [PARTWISE, "map", &input, "--columns=pile,kwh", "--left-join=piles.csv as p on pile = p.id"];
    let rest = ["--select=line_number(), p.city, kwh * 2", "--parts=2", "--route=pile % 2", "--max-bad=1", "-o"];
    let said = scene.same_in_stages(&[&map[..], &rest].concat(), &scene.hdfs("out"), &["--memory=1M"]);
    assert_says(&said, &["stage 1 of 3", "stage 3 of 3", "no match", "1 rejected"]);
}

pub fn a_window(scene: &Scene) {
    let input = scene.put(scene.hdfs("charges.csv"), &inputs::charges());
    let sort = [PARTWISE, "sort", &input, "--columns=pile,kwh,start,end", "--per=pile", "--order-by=time(start)"];
    let select = "--select=pile, row_number(), minutes_between(lag(end), start), running_sum(kwh), median(kwh)";
    let job = [&sort[..], &[select, "--top=30", "--parts=3", "--route=pile % 3", "-o"]].concat();
    scene.same_on_yarn(&job, &scene.hdfs("out"), &[]);
}

pub fn a_job_of_three_steps(scene: &Scene) {
    let input = scene.put(scene.hdfs("charges.csv"), &inputs::charges());
    let job = r#"
        columns = "pile,kwh,start"
        parts = 2

        [[step]]
        name = "totals"
        command = "group"
        by = "pile"
        agg = "sum(kwh) as total"

        [[step]]
        command = "map"
        input = ["@input"]
        join = "@totals as t on pile = t.pile"
        select = "month(start) as month, kwh / t.total as share"

        [[step]]
        command = "group"
        by = "month"
        agg = "sum(share), first(share), last(share)"
    "#;
    let job = [PARTWISE, "run", &scene.put(scene.local("job.toml"), job), &input, "-o"];
    assert_eq!(scene.same_in_stages(&job, &scene.hdfs("out"), &[]).matches("submitted application_").count(), 3);
}
