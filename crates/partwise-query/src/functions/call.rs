//! A call being bound: what a function's entry in the table works with.

use partwise_base::Result;

use crate::builder::{Builder, Type, Typed};
use crate::kernel::Kernel;
use crate::syntax::Span;

pub struct Call<'a> {
    pub builder: &'a mut Builder,
    pub name: &'static str,
    pub args: Vec<Typed>,
    pub span: Span,
}

impl<'a> Call<'a> {
    /// Converts the arguments; the last of `types` serves for all further ones.
    pub fn taking(mut self, types: &[Type]) -> Result<Self> {
        for (at, arg) in self.args.iter_mut().enumerate() {
            *arg = self.builder.convert(arg, types[at.min(types.len() - 1)])?;
        }
        Ok(self)
    }

    /// Supplies the argument at `at` if it was left out.
    pub fn or_integer(mut self, at: usize, integer: i64) -> Self {
        if self.args.len() == at {
            self.args.push(self.builder.integer(integer, &self.span));
        }
        self
    }

    /// The argument at `at`, which is the same for every row.
    pub fn constant_text(&self, at: usize) -> Result<String> {
        let text = self.builder.as_constant_text(&self.args[at]).map(String::from);
        text.ok_or_else(|| {
            self.args[at].span.mistake(format_args!("{} needs fixed text here, in 'single quotes'", self.name))
        })
    }

    pub fn giving(self, result: Type, kernel: Kernel) -> Result<Typed> {
        let count = self.args.len();
        self.reading(0..count, result, kernel)
    }

    /// For a kernel that may pass over all its arguments but the first.
    pub fn choosing(self, result: Type, kernel: Kernel) -> Result<Typed> {
        let Self { builder, name, args, span } = self;
        let first = args[0].clone();
        let choice = Call { builder: &mut *builder, name, args, span }.giving(result, kernel)?;
        builder.guard(&choice, &first);
        Ok(choice)
    }

    /// Whether any argument is a float, which makes arithmetic that of floats.
    pub fn has_float(&self) -> bool {
        self.args.iter().any(|arg| arg.of == Type::Float)
    }

    /// For a kernel that reads only some arguments, because the others are constants that are built into it.
    pub fn reading(self, read: std::ops::Range<usize>, result: Type, kernel: Kernel) -> Result<Typed> {
        let all: Vec<_> = self.args.iter().map(|arg| arg.step).collect();
        let read: Vec<_> = self.args[read].iter().collect();
        self.builder.apply(&format!("{} {all:?}", self.name), &read, result, &self.span, kernel)
    }

    /// Another call at the same place.
    pub fn inner(&mut self, name: &'static str, args: &[&Typed]) -> Call<'_> {
        Call { builder: self.builder, name, args: args.iter().copied().cloned().collect(), span: self.span.clone() }
    }
}
