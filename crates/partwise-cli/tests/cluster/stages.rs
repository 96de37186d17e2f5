//! Jobs of several stages, each of which is an application of its own.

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
