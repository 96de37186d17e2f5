//! What a command line asks for, checked once and before any work.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::time::Duration;

use partwise_base::{Error, Result, Watch};
use partwise_store::compress::Codec;

use crate::args::StreamArgs;
use crate::classes::{self, Basis, InputFormat};
use crate::fields::KeyFields;
use crate::lines::{Cut, Joiner};
use crate::order::KeyOrder;
use crate::properties::JobConf;
use crate::route::Hash;
use crate::sources::{Paths, RECURSIVE, Subfolders};
use crate::splits::{Size, Splitting};

pub struct StreamJob {
    pub paths: Paths,
    pub splitting: Splitting,
    /// How an input line is cut. Without it, the key is the line's offset.
    pub input: Option<Cut>,
    pub mapper: Option<TaskCommand>,
    pub partitioner: PartitionerChoice,
    pub order: KeyOrder,
    pub combiner: Option<TaskCommand>,
    pub reducer: ReducerChoice,
    /// 0 for a job that only maps.
    pub reduces: u32,
    pub protocol: Protocol,
    pub output: OutputRules,
    pub rules: Rules,
    pub files: Vec<String>,
    pub archives: Vec<String>,
    /// What commands find in their environment: properties, then `-cmdenv`.
    pub properties: BTreeMap<String, String>,
    pub variables: Vec<(String, String)>,
}

pub struct TaskCommand {
    pub role: &'static str,
    pub text: String,
    /// There is at least one.
    pub words: Vec<String>,
}

pub enum PartitionerChoice {
    Hash(Hash),
    Command(TaskCommand),
}

pub enum ReducerChoice {
    Identity,
    Aggregate,
    Command(TaskCommand),
}

/// The lines that commands read and print. A combiner's are a reducer's.
pub struct Protocol {
    pub map_input: Joiner,
    pub map_output: Cut,
    pub reduce_input: Joiner,
    pub reduce_output: Cut,
}

pub struct OutputRules {
    pub join: Joiner,
    pub codec: Option<Codec>,
    pub is_lazy: bool,
    pub is_marked: bool,
}

/// What a command may do, and how it is heard.
#[derive(Clone)]
pub struct Rules {
    pub may_fail: bool,
    pub may_stop_reading: bool,
    pub timeout: Option<Duration>,
    pub max_row_bytes: usize,
    pub reporter: String,
    pub is_quiet: bool,
}

pub const MAY_STOP_READING: &str = "stream.minRecWrittenToEnableSkip_";

impl StreamJob {
    pub fn new(mut args: StreamArgs, watch: &Watch) -> Result<Self> {
        let names = ["HADOOP_USER_NAME", "USER", "LOGNAME", "USERNAME"];
        let user = names.into_iter().find_map(|name| std::env::var(name).ok()).unwrap_or_default();
        args.properties.set("mapreduce.job.user.name", &user);
        let (properties, max_row_bytes) = (&args.properties, args.max_row_bytes.unwrap_or(64 << 20));
        let format = args.input_format.as_ref().map(|name| classes::INPUT_FORMATS.require("-inputformat", name));
        let format = format.unwrap_or(Ok(InputFormat::Text))?;
        args.output_format.iter().try_for_each(|name| classes::OUTPUT_FORMATS.require("-outputformat", name))?;

        let mapper = TaskCommand::unless("mapper", &args.mapper, |name| classes::MAPPERS.find(name).is_some())?;
        let (reducer, reduces) = reducer(&args)?;
        let mut combiner =
            TaskCommand::unless("combiner", &args.combiner, |name| classes::REDUCERS.find(name).is_some())?;
        if reduces == 0 || matches!(reducer, ReducerChoice::Aggregate) {
            combiner.take().inspect(|_| watch.note("as in Hadoop, a job with this reducer runs no -combiner".into()));
        }
        let has_offset_keys = mapper.is_none() && format != InputFormat::KeyValue;
        let (partitioner, order) = shuffling(&args, reduces, has_offset_keys, watch)?;
        let protocol = Protocol::new(properties, format, mapper.is_some(), watch)?;
        let reads_text = combiner.is_some() || !matches!(reducer, ReducerChoice::Identity);
        if has_offset_keys && (reads_text || (reduces > 0 && matches!(order, KeyOrder::Fields(_)))) {
            return Err(Error::usage(
                "without a mapper command the keys are byte offsets, which Hadoop gives to no reducer or comparator; \
                 pass -mapper cat",
            ));
        }
        let has_null_values = protocol.map_output == Cut::KeyOnly;
        if (combiner.is_some() && (has_null_values || protocol.reduce_output == Cut::KeyOnly))
            || (has_null_values && matches!(reducer, ReducerChoice::Aggregate))
        {
            return Err(Error::usage("keyonlytext output has no values, so it cannot be combined or aggregated"));
        }
        let last_cut =
            if let ReducerChoice::Command(_) = reducer { &protocol.reduce_output } else { &protocol.map_output };
        let with_cached = |named: &[String], property| {
            let cached = properties.text(property).unwrap_or_default();
            named.iter().map(String::as_str).chain(cached.split_terminator(',')).map(String::from).collect()
        };
        let job = Self {
            paths: paths(&args, user)?,
            splitting: splitting(properties, format, max_row_bytes)?,
            input: input_cut(properties, format, watch)?,
            output: OutputRules::new(&args, last_cut, watch)?,
            rules: Rules::new(&args, max_row_bytes)?,
            files: with_cached(&args.files, "mapreduce.job.cache.files"),
            archives: with_cached(&args.archives, "mapreduce.job.cache.archives"),
            properties: properties.all().collect(),
            variables: variables(&args.variables, watch)?,
            mapper,
            partitioner,
            order,
            combiner,
            reducer,
            reduces,
            protocol,
        };
        properties.refuse_the_rest()?;
        args.passed_over.iter().for_each(|flag| watch.note(format!("{flag} has no effect without Java or a cluster")));
        Ok(job)
    }

    pub fn commands(&self) -> impl Iterator<Item = &TaskCommand> {
        let partitioner =
            if let PartitionerChoice::Command(command) = &self.partitioner { Some(command) } else { None };
        let reducer = if let ReducerChoice::Command(command) = &self.reducer { Some(command) } else { None };
        [self.mapper.as_ref(), partitioner, self.combiner.as_ref(), reducer].into_iter().flatten()
    }
}

impl TaskCommand {
    /// The command in `text`, unless there is none or it names a class.
    fn unless(role: &'static str, text: &Option<String>, is_class: impl Fn(&str) -> bool) -> Result<Option<Self>> {
        let Some(text) = text.as_ref().filter(|text| !is_class(text)) else { return Ok(None) };
        match words(text) {
            words if words.is_empty() => Err(Error::usage(format_args!("-{role} is empty"))),
            words => Ok(Some(Self { role, text: text.clone(), words })),
        }
    }
}

/// There is no shell: words end at spaces and at every quote that opens or closes.
fn words(text: &str) -> Vec<String> {
    let mut quote = None;
    let ends_word = |c| match (quote, c) {
        (None, '\'' | '"') => quote.replace(c).is_none(),
        (None, _) => c == ' ',
        (Some(_), _) => quote.take_if(|open| *open == c).is_some(),
    };
    text.split(ends_word).filter(|word| !word.is_empty()).map(String::from).collect()
}

fn reducer(args: &StreamArgs) -> Result<(ReducerChoice, u32)> {
    let reduces = args.properties.number("mapreduce.job.reduces")?.unwrap_or(1);
    Ok(match args.reducer.as_deref() {
        name if reduces == 0 || name == Some("NONE") => (ReducerChoice::Identity, 0),
        Some(name) if classes::AGGREGATORS.find(name).is_some() => (ReducerChoice::Aggregate, reduces),
        _ => {
            let command = TaskCommand::unless("reducer", &args.reducer, |name| classes::REDUCERS.find(name).is_some())?;
            (command.map_or(ReducerChoice::Identity, ReducerChoice::Command), reduces)
        }
    })
}

fn shuffling(
    args: &StreamArgs,
    reduces: u32,
    has_offset_keys: bool,
    watch: &Watch,
) -> Result<(PartitionerChoice, KeyOrder)> {
    const COMPARATOR: &str = "mapreduce.job.output.key.comparator.class";
    const GROUPING: &str = "mapreduce.job.output.group.comparator.class";
    let properties = &args.properties;
    let between = separator(properties, "mapreduce.map.output.key.field.separator", watch)?;
    // Without its class, Hadoop passes over the options in silence.
    let fields = |options: Option<String>, basis, class: &str| match basis {
        Some(Basis::KeyFields) => KeyFields::parse(&options.unwrap_or_default(), &between, watch).map(Some),
        _ => {
            options.inspect(|options| watch.note(format!("as in Hadoop, '{options}' does nothing without {class}")));
            Ok(None)
        }
    };

    let leading = properties.number::<u32>("num.key.fields.for.partition")?.filter(|&count| count > 0);
    let options =
        leading.map(|count| format!("-k1,{count}")).or(properties.text("mapreduce.partition.keypartitioner.options"));
    let named = args.partitioner.clone().or(properties.text("mapred.partitioner.class"));
    let basis = named.as_ref().and_then(|name| classes::PARTITIONERS.find(name));
    let mut command = TaskCommand::unless("partitioner", &named, |_| basis.is_some())?;
    if let Some(command) = command.take_if(|_| reduces == 0) {
        watch.note(format!("as in Hadoop, a job without reducers does not run the partitioner {}", command.text));
    }
    let whole = if has_offset_keys { Hash::Offset } else { Hash::Text };
    let hash = fields(options, basis, "-partitioner KeyFieldBasedPartitioner")?.map_or(whole, Hash::Fields);

    let class =
        |property| properties.text(property).map(|name| classes::COMPARATORS.require(property, &name)).transpose();
    let basis = class(COMPARATOR)?;
    // A command sees no mark between groups, so Hadoop's own comparators change nothing here.
    class(GROUPING)?;
    let options = properties.text("mapreduce.partition.keycomparator.options");
    let order = match fields(options, basis, &format!("-D {COMPARATOR}=KeyFieldBasedComparator"))? {
        Some(fields) if !fields.specs.is_empty() => KeyOrder::Fields(fields),
        _ if has_offset_keys => KeyOrder::Offsets,
        _ => KeyOrder::Bytes,
    };
    Ok((command.map_or(PartitionerChoice::Hash(hash), PartitionerChoice::Command), order))
}

impl Protocol {
    fn new(properties: &JobConf, format: InputFormat, has_mapper: bool, watch: &Watch) -> Result<Self> {
        let is_key_only = |side: &str| {
            let name = format!("stream.{side}");
            match properties.text(&name).map(|value| value.to_lowercase()).as_deref() {
                None | Some("text") => Ok(false),
                Some("keyonlytext") if side != "map.input" => Ok(true),
                Some(other) => {
                    Err(Error::usage(format_args!("{name}={other} is not supported: rows are lines of text")))
                }
            }
        };
        let cut = |phase| -> Result<_> {
            let separator = separator(properties, &format!("stream.{phase}.output.field.separator"), watch)?;
            let fields = properties.number(&format!("stream.num.{phase}.output.key.fields"))?.unwrap_or(1).max(1);
            Ok(if is_key_only(&format!("{phase}.output"))? { Cut::KeyOnly } else { Cut::After { fields, separator } })
        };
        let map_output = match cut("map")? {
            Cut::KeyOnly if !has_mapper => return Err(Error::usage("stream.map.output needs a mapper command")),
            cut => cut,
        };
        is_key_only("map.input")?;
        let map_input = Joiner::With(joiner(properties, "stream.map.input.field.separator", watch));
        let ignores_key = properties.flag("stream.map.input.ignoreKey")?.unwrap_or(format == InputFormat::Text);
        let mut before_value = joiner(properties, "stream.reduce.input.field.separator", watch);
        if map_output == Cut::KeyOnly {
            before_value.extend(b"(null)");
        }
        Ok(Self {
            map_input: if ignores_key { Joiner::ValueOnly } else { map_input },
            map_output,
            reduce_input: if is_key_only("reduce.input")? { Joiner::KeyOnly } else { Joiner::With(before_value) },
            reduce_output: cut("reduce")?,
        })
    }
}

impl OutputRules {
    /// `last_cut` is that of the last command that rows pass through.
    fn new(args: &StreamArgs, last_cut: &Cut, watch: &Watch) -> Result<Self> {
        const CODEC: &str = "mapreduce.output.fileoutputformat.compress.codec";
        let properties = &args.properties;
        let join = Joiner::With(joiner(properties, "mapreduce.output.textoutputformat.separator", watch));
        let codec = properties.text(CODEC).map_or(Ok(Codec::Deflate), |name| classes::CODECS.require(CODEC, &name));
        let is_compressed = properties.flag("mapreduce.output.fileoutputformat.compress")?.unwrap_or(false);
        Ok(Self {
            join: if *last_cut == Cut::KeyOnly { Joiner::KeyOnly } else { join },
            codec: is_compressed.then_some(codec).transpose()?,
            is_lazy: args.is_lazy,
            is_marked: properties.flag("mapreduce.fileoutputcommitter.marksuccessfuljobs")?.unwrap_or(true),
        })
    }
}

impl Rules {
    fn new(args: &StreamArgs, max_row_bytes: usize) -> Result<Self> {
        let properties = &args.properties;
        let skips_after = properties.number::<u64>(MAY_STOP_READING)?;
        if skips_after.is_some_and(|rows| rows > 0) {
            return Err(Error::usage(format_args!("the property {MAY_STOP_READING} is supported only as 0")));
        }
        let timeout = properties.number("mapreduce.task.timeout")?.unwrap_or(600_000);
        Ok(Self {
            may_fail: !properties.flag("stream.non.zero.exit.is.failure")?.unwrap_or(true),
            may_stop_reading: skips_after.is_some(),
            timeout: (timeout > 0).then(|| Duration::from_millis(timeout)),
            max_row_bytes,
            reporter: properties.text("stream.stderr.reporter.prefix").unwrap_or("reporter:".into()),
            is_quiet: args.run.quiet,
        })
    }
}

fn paths(args: &StreamArgs, user: String) -> Result<Paths> {
    let properties = &args.properties;
    let skips = properties.flag("mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs")?;
    let subfolders = match (properties.flag(RECURSIVE)?, skips) {
        (Some(true), _) => Subfolders::Read,
        (_, Some(true)) => Subfolders::Skip,
        _ => Subfolders::Refuse,
    };
    let (inputs, output) = (args.inputs.clone(), args.output.clone().unwrap_or_default());
    Ok(Paths { inputs, output, default_store: properties.text("fs.defaultFS"), user, subfolders })
}

fn splitting(properties: &JobConf, format: InputFormat, max_row_bytes: usize) -> Result<Splitting> {
    let least = properties.number("mapreduce.input.fileinputformat.split.minsize")?.unwrap_or(0);
    let block = properties.number("fs.local.block.size")?.map_or(32 << 20, NonZeroU64::get);
    let lines = properties.number("mapreduce.input.lineinputformat.linespermap")?.map_or(1, NonZeroU64::get);
    let delimiter = properties.text("textinputformat.record.delimiter");
    Ok(Splitting {
        size: if format == InputFormat::NLine { Size::Lines(lines) } else { Size::Bytes(block.max(least)) },
        // Hadoop's other formats do not look at it.
        delimiter: delimiter.filter(|text| format == InputFormat::Text && !text.is_empty()).map(Vec::from),
        max_row_bytes,
    })
}

fn input_cut(properties: &JobConf, format: InputFormat, watch: &Watch) -> Result<Option<Cut>> {
    const NAME: &str = "mapreduce.input.keyvaluelinerecordreader.key.value.separator";
    // Hadoop takes the low byte of its first character.
    let first = String::from_utf8_lossy(&separator(properties, NAME, watch)?).encode_utf16().next();
    let separator = first.map(|unit| unit as u8).into_iter().collect();
    Ok((format == InputFormat::KeyValue).then_some(Cut::After { fields: 1, separator }))
}

/// What is put between a key and a value.
fn joiner(properties: &JobConf, name: &str, watch: &Watch) -> Vec<u8> {
    let text = properties.text(name).unwrap_or("\t".into());
    if text == "\\t" {
        watch.note(format!("{name} is a backslash and a `t`, as in Hadoop; in bash, a tab is $'\\t'"));
    }
    text.into()
}

/// What is searched for between them.
fn separator(properties: &JobConf, name: &str, watch: &Watch) -> Result<Vec<u8>> {
    let text = Some(joiner(properties, name, watch)).filter(|text| !text.is_empty());
    text.ok_or_else(|| Error::usage(format_args!("the property {name} must not be empty")))
}

/// Hadoop joins all `-cmdenv` values with spaces, and then cuts them at every space.
fn variables(assignments: &[String], watch: &Watch) -> Result<Vec<(String, String)>> {
    let mut variables = Vec::new();
    for assignment in assignments {
        for (index, word) in assignment.split(' ').enumerate() {
            match word.split_once('=').filter(|(name, _)| !name.is_empty()) {
                Some((name, value)) => variables.push((name.into(), value.into())),
                None if index == 0 => return Err(Error::usage(format_args!("-cmdenv {assignment}: write NAME=VALUE"))),
                None => watch.note(format!("as in Hadoop, a -cmdenv value ends at a space, so '{word}' is dropped")),
            }
        }
    }
    Ok(variables)
}
