//! Drives a mapper over blocks, a batch of pairs at a time, and ties each failure to its row.

use std::sync::OnceLock;

use partwise_base::{Error, ErrorKind};
use partwise_engine::{BATCH, Collector};
use partwise_format::input::{BadRow, Block, Reader};

use crate::chain::Routing;
use crate::error::{Boxed, from_user, guard};
use crate::route::Router;
use crate::row::BlockText;
use crate::sink::{BatchPlace, PairSink};
use crate::{Emit, Key, Result, Row, Value};

/// Turns rows into pairs, as Hadoop's `Mapper` does.
///
/// Each thread that gets rows has a clone of its own. Which rows a clone sees varies from run to run, so use its state
/// for buffers, tables and caches, and not to relate one row to the next.
#[diagnostic::on_unimplemented(note = "for a closure, call `map` rather than `mapper`")]
pub trait Mapper<K: Key, V>: Send + Sync + 'static {
    /// Called before this clone's first row. An error fails the job.
    fn setup(&mut self) -> Result {
        Ok(())
    }

    /// Emits any number of pairs. An error makes the row bad, and takes back the pairs that it emitted.
    fn map(&mut self, row: &Row, out: &mut Emit<K, V>) -> Result;

    /// Called after this clone's last row, unless the job has failed. An error fails the job.
    ///
    /// Pairs from here follow those of the rows, in no fixed order. A map-only job refuses them.
    fn cleanup(&mut self, _out: &mut Emit<K, V>) -> Result {
        Ok(())
    }
}

/// A mapper with its loop compiled around it, so that a batch takes one dynamic call.
pub(crate) trait MapRows<K: Key, V>: Mapper<K, V> {
    /// Maps rows from `out.row` on until the batch is full. If it fails or panics, `out.row` is the row at fault.
    fn map_rows(&mut self, rows: &BlockText, out: &mut Emit<K, V>, bad: &mut Vec<BadRow>) -> Result;
}

impl<K: Key, V, M: Mapper<K, V>> MapRows<K, V> for M {
    fn map_rows(&mut self, rows: &BlockText, out: &mut Emit<K, V>, bad: &mut Vec<BadRow>) -> Result {
        for &row in &rows.block.rows[out.row as usize..] {
            let before = out.batch.len();
            if before >= BATCH {
                break;
            }
            match self.map(&rows.row(row), out) {
                Ok(()) if out.refusal.is_none() => out.counters.filtered += u64::from(out.batch.len() == before),
                mapped => {
                    let error = partwise_base::Error::failed(reason(mapped.err(), out.refusal.take())?);
                    bad.push(BadRow { row, error, origin: None });
                    out.batch.truncate(before);
                }
            }
            out.row += 1;
        }
        Ok(())
    }
}

/// Why a row is bad. A mistake in the job is no fault of the row's, and cannot be set aside.
#[cold]
fn reason(error: Option<Boxed>, refusal: Option<String>) -> Result<String> {
    match error.map(from_user) {
        Some(mistake) if mistake.kind() == ErrorKind::Usage => Err(mistake.into()),
        error => Ok(refusal.or(error.map(|error| error.to_string())).unwrap_or_default()),
    }
}

pub(crate) type NewMapper<K, V> = dyn Fn() -> Box<dyn MapRows<K, V>> + Send + Sync;
pub(crate) type NewSink<V> = dyn Fn() -> Box<dyn PairSink<V>> + Send + Sync;

/// Where some of a job's pairs come from.
pub(crate) enum Producer<K: Key, V> {
    Mapper(Box<NewMapper<K, V>>),
    EarlierJob,
}

/// A job's side of the map, with the types of its pairs.
pub(crate) struct Mapping<K: Key, V> {
    /// One for each feed.
    pub producers: Vec<Producer<K, V>>,
    pub route: Router<K, V>,
    pub sink: Box<NewSink<V>>,
}

/// The same, without them.
pub(crate) trait MapSide: Send + Sync {
    fn task<'a>(&'a self, feed: usize, reader: &'a Reader) -> Box<dyn partwise_engine::Mapper + 'a>;
    fn describe_key(&self, key: &[u8]) -> String;
}

impl<K: Key, V: Value> MapSide for Mapping<K, V> {
    fn task<'a>(&'a self, feed: usize, reader: &'a Reader) -> Box<dyn partwise_engine::Mapper + 'a> {
        match &self.producers[feed] {
            Producer::Mapper(new_mapper) => {
                let lines_before = OnceLock::new();
                Box::new(MapTask { mapping: self, new_mapper: &**new_mapper, reader, lines_before, work: None })
            }
            Producer::EarlierJob => Box::new(Routing::new(self)),
        }
    }

    fn describe_key(&self, key: &[u8]) -> String {
        crate::key::describe::<K>(key)
    }
}

/// One thread's share of the map of an input.
struct MapTask<'a, K: Key, V> {
    mapping: &'a Mapping<K, V>,
    new_mapper: &'a NewMapper<K, V>,
    reader: &'a Reader,
    lines_before: OnceLock<u64>,
    /// Begun at the first block. A failure may leave it half changed, so it is dropped then, and begun afresh should
    /// the engine go on to look for a failure in an earlier file.
    work: Option<MapWork<K, V>>,
}

struct MapWork<K: Key, V> {
    mapper: Box<dyn MapRows<K, V>>,
    outlet: Outlet<K, V>,
}

/// An error, with the index in the block of the row that caused it, if one did.
type RowFailure = (Error, Option<u32>);

impl<K: Key, V: 'static> partwise_engine::Mapper for MapTask<'_, K, V> {
    fn map(&mut self, block: &mut Block, out: &mut Collector) -> partwise_base::Result {
        let mut work = match self.work.take() {
            Some(work) => work,
            None => guard(|| self.begin()).map_err(|error| error.within("in the mapper's setup"))?,
        };
        let mut bad = std::mem::take(&mut block.bad);
        let mapped =
            work.map(&BlockText::new(block, self.reader, &self.lines_before, &mut String::new()), &mut bad, out);
        block.bad = bad;
        match mapped {
            Ok(()) => self.work = Some(work),
            Err((error, None)) => return Err(error),
            Err((error, Some(row))) => {
                let row = block.rows[row as usize];
                // The job reports whichever comes first in the input.
                block.bad.retain(|bad| bad.row.span().start < row.span().start);
                let line = self.reader.whole_line(block.source, block.line(row));
                return Err(error
                    .at_line(&self.reader.sources()[block.source].name, line)
                    .showing_row(block.text(row)));
            }
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Collector) -> partwise_base::Result {
        let Some(mut work) = self.work.take() else { return Ok(()) };
        work.clean_up(out).map_err(|error| error.within("in the mapper's cleanup"))?;
        work.outlet.finish(out)
    }
}

impl<K: Key, V: 'static> MapTask<'_, K, V> {
    fn begin(&self) -> Result<MapWork<K, V>> {
        let mut mapper = (self.new_mapper)();
        mapper.setup()?;
        Ok(MapWork { mapper, outlet: Outlet::new(self.mapping) })
    }
}

impl<K: Key, V: 'static> MapWork<K, V> {
    fn map(&mut self, rows: &BlockText, bad: &mut Vec<BadRow>, out: &mut Collector) -> Result<(), RowFailure> {
        let Self { mapper, outlet } = self;
        outlet.emit.row = 0;
        while (outlet.emit.row as usize) < rows.block.rows.len() {
            guard(|| mapper.map_rows(rows, &mut outlet.emit, bad)).map_err(|error| (error, Some(outlet.emit.row)))?;
            outlet.flush(Some(rows.block), out)?;
        }
        Ok(())
    }

    fn clean_up(&mut self, out: &mut Collector) -> partwise_base::Result {
        guard(|| self.mapper.cleanup(&mut self.outlet.emit))?;
        if let Some(reason) = self.outlet.emit.refusal.take() {
            return Err(Error::failed(reason));
        }
        self.outlet.flush(None, out).map_err(|(error, _)| error)
    }
}

/// The way from a thread's emitted pairs to the engine.
pub(crate) struct Outlet<K: Key, V> {
    pub emit: Emit<K, V>,
    sink: Box<dyn PairSink<V>>,
}

impl<K: Key, V: 'static> Outlet<K, V> {
    pub fn new(mapping: &Mapping<K, V>) -> Self {
        Self { emit: Emit::new(mapping.route.clone()), sink: (mapping.sink)() }
    }

    pub fn flush(&mut self, block: Option<&Block>, out: &mut Collector) -> Result<(), RowFailure> {
        let (batch, mut place) = (&mut self.emit.batch, BatchPlace { block, pair: None });
        if out.is_tallying() {
            batch.keys.iter().for_each(|key| out.tally(key));
        }
        if batch.len() > 0 {
            guard(|| self.sink.take(batch, &mut place, out))
                .map_err(|error| (error, place.pair.map(|pair| batch.rows[pair])))?;
            batch.truncate(0);
        }
        Ok(())
    }

    pub fn finish(mut self, out: &mut Collector) -> partwise_base::Result {
        out.counters.add(&self.emit.counters);
        guard(|| self.sink.finish(out))
    }
}
