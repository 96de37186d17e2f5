//! The user's `-D` properties: those that the client reads, and those that go to Hadoop.

use partwise_base::{Error, Result, quoted};
use partwise_engine::parse_size;

use crate::wire::MOST_REDUCERS;

pub struct ClusterProperties {
    pub split_bytes: u64,
    pub reducers: Option<u32>,
    pub work_folder: Option<String>,
    /// Whether tasks have their own access to S3.
    pub is_s3_direct: bool,
    /// In order; of two with one key, the later counts.
    pub for_hadoop: Vec<(String, String)>,
}

pub const WORK_FOLDER: &str = "partwise.work.folder";

/// Starting a task takes seconds, about as long as mapping this much does (`bench/cluster.sh`).
const SPLIT_BYTES: u64 = 512 << 20;

/// The share of a container's memory that the job gets. Of the rest, Java's heap has as much as `DEFAULTS` says.
const MEMORY_SHARE: f64 = 0.35;

/// What a job may use of a container. Hadoop's default size is -1, which it takes for 1024.
pub fn container_memory(megabytes: Option<u32>) -> usize {
    (f64::from(megabytes.unwrap_or(1024)) * MEMORY_SHARE) as usize * (1 << 20)
}

const DEFAULTS: [(&str, &str); 5] = [
    ("mapreduce.job.heap.memory-mb.ratio", "0.4"),
    ("mapreduce.task.io.sort.mb", "100"),
    // These replace a site's -Xmx, which would leave no room for the job. Java only copies bytes here, so its
    // optimising compiler would cost more than it saves.
    ("mapreduce.map.java.opts", "-XX:TieredStopAtLevel=1"),
    ("mapreduce.reduce.java.opts", "-XX:TieredStopAtLevel=1"),
    // A reducer can do nothing but fetch until the last map has ended.
    ("mapreduce.job.reduce.slowstart.completedmaps", "0.8"),
];

const FIXED: [(&str, &str); 8] = [
    ("stream.map.input.ignoreKey", "true"),
    ("stream.map.output", "rawbytes"),
    ("stream.reduce.input", "rawbytes"),
    ("stream.non.zero.exit.is.failure", "true"),
    ("mapreduce.input.lineinputformat.linespermap", "1"),
    ("mapreduce.partition.binarypartitioner.left.offset", "0"),
    ("mapreduce.partition.binarypartitioner.right.offset", "3"),
    // Version 2 can leave a mix of two attempts' files.
    ("mapreduce.fileoutputcommitter.algorithm.version", "1"),
];

impl ClusterProperties {
    pub fn new(given: &[(String, String)]) -> Result<Self> {
        let own = DEFAULTS.iter().chain(&FIXED).map(|&(key, value)| (key.into(), value.into()));
        let mut properties = Self {
            split_bytes: SPLIT_BYTES,
            reducers: None,
            work_folder: None,
            is_s3_direct: false,
            for_hadoop: own.collect(),
        };
        for (key, value) in given {
            let wrong =
                |remedy: &str| Error::usage(format_args!("-D {key} cannot be {}; {remedy}", quoted(value.as_bytes())));
            match key.as_str() {
                "mapreduce.input.fileinputformat.split.maxsize" | "mapred.max.split.size" => {
                    properties.split_bytes = parse_size(value).map_err(|remedy| wrong(&remedy))? as u64;
                }
                "mapreduce.job.reduces" | "mapred.reduce.tasks" => {
                    let count = value.parse().ok().filter(|count| (1..=MOST_REDUCERS).contains(count));
                    properties.reducers = Some(count.ok_or_else(|| wrong("give a number of tasks, from 1"))?);
                }
                WORK_FOLDER => properties.work_folder = Some(value.clone()),
                "partwise.s3.direct" => {
                    properties.is_s3_direct = value.parse().map_err(|_| wrong("give true or false"))?;
                }
                _ if key.starts_with("partwise.") => {
                    return Err(Error::usage(format_args!(
                        "there is no property {key}; there are {WORK_FOLDER} and partwise.s3.direct"
                    )));
                }
                _ if key.starts_with("stream.") || FIXED.iter().any(|(fixed, _)| fixed == key) => {
                    return Err(wrong("the tasks depend on it, so leave it out"));
                }
                _ => properties.for_hadoop.push((key.clone(), value.clone())),
            }
        }
        Ok(properties)
    }

    /// The memory of a map task, as far as the client can tell: it does not read the site's own settings.
    pub fn map_memory(&self) -> usize {
        let given = self.for_hadoop.iter().rfind(|(key, _)| key == "mapreduce.map.memory.mb");
        container_memory(given.and_then(|(_, megabytes)| megabytes.parse().ok()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(key: &str, value: &str) -> Result<ClusterProperties> {
        ClusterProperties::new(&[(key.into(), value.into())])
    }

    #[test]
    fn a_property_is_read_or_passed_on_or_refused() {
        assert_eq!(given("mapreduce.input.fileinputformat.split.maxsize", "64M").unwrap().split_bytes, 64 << 20);
        assert_eq!(given("mapred.reduce.tasks", "7").unwrap().reducers, Some(7));
        let last = given("mapreduce.task.io.sort.mb", "50").unwrap().for_hadoop.pop();
        assert_eq!(last, Some(("mapreduce.task.io.sort.mb".into(), "50".into())));
        for (key, value) in [("mapreduce.job.reduces", "0"), ("stream.map.output", "text"), ("partwise.s3", "true")] {
            assert_eq!(given(key, value).err().map(|error| error.exit_status()), Some(2), "{key}");
        }
    }
}
