//! One command as a step of a job: where its rows come from, and what becomes of those that it computes.

use partwise_base::Result;
use partwise_engine::Shape;
use partwise_format::input::{Layout, Source};
use partwise_format::records;
use partwise_store::output::JobEntry;

use crate::builder::{Type, Typed};
use crate::options::CommonArgs;
use crate::output::{OutputOptions, RowOutput};
use crate::route::Route;
use crate::rows::{NamedRows, Naming, RowBinder, RowSource};
use crate::syntax::Expr;
use crate::value::{Cell, Heap, encode};

/// A step's place in its job.
pub struct StepPlace<'a> {
    pub source: RowSource,
    /// What `@NAME` can stand for.
    pub earlier: &'a [NamedRows],
    pub is_last: bool,
}

/// What the steps after a step know of its rows.
pub struct StepColumns {
    pub columns: Vec<(String, Type)>,
    pub naming: Naming,
}

/// The last step prints its rows. Every other encodes them, so that their values keep their types.
pub enum StepOutput {
    Printed(Box<RowOutput>),
    Encoded(Vec<Typed>),
}

impl StepPlace<'_> {
    pub fn binder<'a>(&self, args: &'a CommonArgs) -> Result<RowBinder<'a>> {
        RowBinder::new(args, self.source.clone(), self.earlier)
    }

    /// `bind` binds an expression of `--line`.
    pub fn output(
        &self,
        options: OutputOptions,
        route: &Route,
        columns: &[(String, Typed)],
        bind: impl FnMut(&Expr) -> Result<Typed>,
    ) -> Result<StepOutput> {
        if self.is_last {
            return Ok(StepOutput::Printed(RowOutput::new(options, route, columns, bind)?.into()));
        }
        Ok(StepOutput::Encoded(columns.iter().map(|(_, typed)| typed.clone()).collect()))
    }
}

impl StepColumns {
    pub fn new(columns: &[(String, Typed)], naming: Naming) -> Self {
        Self { columns: columns.iter().map(|(name, typed)| (name.clone(), typed.of)).collect(), naming }
    }
}

impl StepOutput {
    /// What [`Self::put`] needs for each row.
    pub fn values(&self) -> &[Typed] {
        match self {
            Self::Printed(output) => &output.values,
            Self::Encoded(values) => values,
        }
    }

    /// Appends row `at` of `columns`, which hold [`Self::values`], or says why the format cannot hold it.
    #[inline(always)]
    pub fn put(
        &self,
        columns: &[&[Cell]],
        at: usize,
        heap: &Heap,
        out: &mut Vec<u8>,
    ) -> std::result::Result<(), String> {
        match self {
            Self::Printed(output) => return output.print(columns, at, heap, out),
            Self::Encoded(values) => records::put(out, |out| {
                for (value, column) in values.iter().zip(columns) {
                    encode::put(value.kind(), column[at], heap, out);
                }
            }),
        }
        Ok(())
    }

    pub fn shape(&self, naming: Naming, first: Option<(&Source, &Layout)>, job: &JobEntry) -> Result<Shape> {
        let first = first.map(|(_, layout)| layout);
        match self {
            Self::Printed(output) => output.shape(naming.has_names(first)?, first, job.clone()),
            Self::Encoded(_) => Ok(Shape::default()),
        }
    }
}
