//! A job's `-D` properties, under their current names. One of Hadoop's that nobody asked for is refused, unless it is
//! known not to bear on the result.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use partwise_base::{Error, Result, closest};

#[derive(Default)]
pub struct JobConf {
    values: BTreeMap<String, String>,
    asked: RefCell<BTreeSet<String>>,
}

/// Each current name with an old one.
const ALIASES: &[(&str, &str)] = &[
    ("fs.defaultFS", "fs.default.name"),
    ("mapreduce.input.fileinputformat.input.dir.recursive", "mapred.input.dir.recursive"),
    ("mapreduce.input.fileinputformat.inputdir", "mapred.input.dir"),
    ("mapreduce.input.fileinputformat.split.maxsize", "mapred.max.split.size"),
    ("mapreduce.input.fileinputformat.split.minsize", "mapred.min.split.size"),
    ("mapreduce.input.keyvaluelinerecordreader.key.value.separator", "key.value.separator.in.input.line"),
    ("mapreduce.input.lineinputformat.linespermap", "mapred.line.input.format.linespermap"),
    ("mapreduce.job.cache.archives", "mapred.cache.archives"),
    ("mapreduce.job.cache.files", "mapred.cache.files"),
    ("mapreduce.job.id", "mapred.job.id"),
    ("mapreduce.job.maps", "mapred.map.tasks"),
    ("mapreduce.job.name", "mapred.job.name"),
    ("mapreduce.job.output.group.comparator.class", "mapred.output.value.groupfn.class"),
    ("mapreduce.job.output.key.comparator.class", "mapred.output.key.comparator.class"),
    ("mapreduce.job.queuename", "mapred.job.queue.name"),
    ("mapreduce.job.reduces", "mapred.reduce.tasks"),
    ("mapreduce.job.user.name", "user.name"),
    ("mapreduce.map.input.file", "map.input.file"),
    ("mapreduce.map.input.length", "map.input.length"),
    ("mapreduce.map.input.start", "map.input.start"),
    ("mapreduce.map.maxattempts", "mapred.map.max.attempts"),
    ("mapreduce.map.output.compress", "mapred.compress.map.output"),
    ("mapreduce.map.output.key.field.separator", "map.output.key.field.separator"),
    ("mapreduce.output.fileoutputformat.compress", "mapred.output.compress"),
    ("mapreduce.output.fileoutputformat.compress.codec", "mapred.output.compression.codec"),
    ("mapreduce.output.fileoutputformat.compress.type", "mapred.output.compression.type"),
    ("mapreduce.output.fileoutputformat.outputdir", "mapred.output.dir"),
    ("mapreduce.output.textoutputformat.separator", "mapred.textoutputformat.separator"),
    ("mapreduce.partition.keycomparator.options", "mapred.text.key.comparator.options"),
    ("mapreduce.partition.keypartitioner.options", "mapred.text.key.partitioner.options"),
    ("mapreduce.reduce.maxattempts", "mapred.reduce.max.attempts"),
    ("mapreduce.task.attempt.id", "mapred.task.id"),
    ("mapreduce.task.id", "mapred.tip.id"),
    ("mapreduce.task.io.sort.mb", "io.sort.mb"),
    ("mapreduce.task.ismap", "mapred.task.is.map"),
    ("mapreduce.task.output.dir", "mapred.work.output.dir"),
    ("mapreduce.task.partition", "mapred.task.partition"),
    ("mapreduce.task.timeout", "mapred.task.timeout"),
];

/// What starts the name of a property that Hadoop itself may act on. Any other is the user's own.
const HADOOPS: &[&str] = &[
    "mapreduce.",
    "mapred.",
    "stream.",
    "textinputformat.",
    "aggregate.max.",
    "aggregator.descriptor.",
    "total.order.partitioner.",
    "io.compression.codecs",
    "io.serializations",
    "fs.s3a.",
];

/// Runs of words in the names of those that only tune, schedule or label a job; and what Streaming itself passes over.
const HARMLESS: &str = "name queuename queue pool priority tags capacity fairscheduler node-label-expression \
    memory memory-mb vcores resource opts heap ulimit jvm ubertask running speculative slowstart maxattempts \
    max-attempts sort merge shuffle buffer parallel inmem map.output.compress map.output.compression compress.type \
    log userlog profile debug counters acl-view-job acl-modify-job acls jobhistory end-notification client submit \
    classpath classloader application framework admin am jobtracker tracker tasktracker cluster local token tokens \
    hdfs-servers credentials symlink preserve algorithm.version list-status metainfo emit-timeline-data \
    encrypted-intermediate-data job.maps split.maxsize per.node per.rack";

impl JobConf {
    /// Takes `KEY=VALUE`.
    pub fn assign(&mut self, flag: &str, text: &str) -> Result {
        let (name, value) = text
            .split_once('=')
            .filter(|(name, _)| !name.trim().is_empty())
            .ok_or_else(|| Error::usage(format_args!("{flag} {text}: write it as KEY=VALUE")))?;
        self.set(name.trim(), value);
        Ok(())
    }

    /// As in Hadoop, an empty value brings back the default.
    pub fn set(&mut self, name: &str, value: &str) {
        let name = current(name).to_owned();
        _ = if value.is_empty() { self.values.remove(&name) } else { self.values.insert(name, value.into()) };
    }

    /// Adds the properties of a configuration file, below those that are set.
    pub fn add_file(&mut self, path: &str) -> Result {
        let refuse = |problem: &dyn std::fmt::Display| Error::usage(format_args!("cannot read {path}: {problem}"));
        let text = std::fs::read_to_string(path).map_err(|cause| refuse(&cause))?;
        let document = roxmltree::Document::parse(&text).map_err(|cause| refuse(&cause))?;
        let mut read = Self::default();
        for node in document.descendants() {
            let child = |tag| node.children().find(|child| child.has_tag_name(tag)).and_then(|child| child.text());
            let field = |tag| child(tag).or(node.attribute(tag));
            match (node.tag_name().name(), field("name")) {
                ("include", _) => return Err(refuse(&"it includes another file; name each with its own -conf")),
                ("property", Some(name)) => read.set(name.trim(), field("value").unwrap_or_default()),
                _ => {}
            }
        }
        read.values.append(&mut self.values);
        self.values = read.values;
        Ok(())
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.asked.borrow_mut().insert(name.into());
        self.values.get(name).map(|value| self.expand(value))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: String| text.trim().parse().map_err(|_| wrong(name, &text, "a whole number in range"));
        self.text(name).map(parse).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        let parse = |text: String| text.trim().to_lowercase().parse().map_err(|_| wrong(name, &text, "true or false"));
        self.text(name).map(parse).transpose()
    }

    /// Call it once every property that is implemented has been asked for.
    pub fn refuse_the_rest(&self) -> Result {
        let asked = self.asked.borrow();
        let is_harmless = |name: &str| {
            let name = format!(".{name}.");
            !name.ends_with(".class.") && HARMLESS.split(' ').any(|words| name.contains(&format!(".{words}.")))
        };
        let is_hadoops = |name: &str| HADOOPS.iter().any(|start| name.starts_with(start));
        let Some(name) =
            self.values.keys().find(|name| is_hadoops(name) && !asked.contains(*name) && !is_harmless(name))
        else {
            return Ok(());
        };
        let known = asked.iter().flat_map(|name| spellings(name));
        let slip = closest(name, known.filter(|known| known.len().abs_diff(name.len()) <= 1));
        Err(Error::usage(format_args!(
            "the property {name} is not supported, and ignoring it might change the result{}",
            slip.map(|known| format!("; did you mean {known}?")).unwrap_or_default()
        )))
    }

    pub fn all(&self) -> impl Iterator<Item = (String, String)> {
        self.values.iter().map(|(name, value)| (name.clone(), self.expand(value)))
    }

    /// Fills in `${property}`, `${env.NAME}` and `${env.NAME:-default}`. One that is not set stays as written.
    fn expand(&self, value: &str) -> String {
        let mut value = value.to_owned();
        // Hadoop's limit, which also ends a loop.
        for _ in 0..20 {
            let innermost = value.match_indices("${").find_map(|(at, _)| {
                let (name, after) = value[at + 2..].split_once('}').filter(|(name, _)| !name.contains(['$', ' ']))?;
                Some((&value[..at], name, after))
            });
            let Some((before, name, after)) = innermost else { break };
            let Some(filling) = self.filling(name) else { break };
            value = format!("{before}{filling}{after}");
        }
        value
    }

    fn filling(&self, name: &str) -> Option<String> {
        let Some(variable) = name.strip_prefix("env.") else { return self.values.get(current(name)).cloned() };
        let get = |variable| std::env::var(variable).ok();
        match (variable.split_once(":-"), variable.split_once('-')) {
            (Some((variable, default)), _) => get(variable).filter(|value| !value.is_empty()).or(Some(default.into())),
            (None, Some((variable, default))) => get(variable).or(Some(default.into())),
            (None, None) => get(variable),
        }
    }
}

/// The environment variables under which a command finds a property.
pub fn variables(name: &str) -> impl Iterator<Item = String> {
    spellings(name).map(|name| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

fn spellings(name: &str) -> impl Iterator<Item = &str> {
    [name].into_iter().chain(ALIASES.iter().filter(move |(new, _)| *new == name).map(|(_, old)| *old))
}

fn current(name: &str) -> &str {
    ALIASES.iter().find(|(_, old)| *old == name).map_or(name, |(new, _)| new)
}

fn wrong(name: &str, value: &str, expected: &str) -> Error {
    Error::usage(format_args!("the property {name} is '{value}', but must be {expected}"))
}
