//! Why a value could not be computed, in a form that is cheap enough to make for every row.

use partwise_base::{Error, Remedy};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Problem {
    /// What follows the text at fault in a message, such as "is not a number".
    pub cause: &'static str,
    pub advice: &'static [Advice],
}

/// A [`Remedy`] that is a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    /// When it helps, and the option's name.
    Pass(&'static str, &'static str),
    /// The same, with a value for the option.
    PassWith(&'static str, &'static str, &'static str),
    /// Advice that names no option.
    Say(&'static str),
}

impl Problem {
    pub const fn new(cause: &'static str, advice: &'static [Advice]) -> Self {
        Self { cause, advice }
    }

    /// Adds its advice to `error`.
    pub fn advise(self, mut error: Error) -> Error {
        for advice in self.advice {
            error = error.advising(match *advice {
                Advice::Pass(purpose, name) => Remedy::option(purpose, name),
                Advice::PassWith(purpose, name, value) => Remedy::option_with(purpose, name, value),
                Advice::Say(advice) => Remedy::other(advice),
            });
        }
        error
    }
}

impl From<&'static str> for Problem {
    fn from(cause: &'static str) -> Self {
        Self::new(cause, &[])
    }
}
