//! Closures in the four roles.
//!
//! The traits are not implemented for closures themselves, because Rust infers a closure's argument types only where
//! the bound is `Fn`.

use std::sync::Arc;

use crate::{Combiner, Emit, Key, Mapper, Output, Partitioner, Reducer, Result, Row, Values};

/// Its clones share one closure, and whatever that has captured.
pub struct Closure<F>(Arc<F>);

/// A closure that takes a group's values one by one.
pub struct Finish<F>(pub Closure<F>);

impl<F> Closure<F> {
    pub fn new(closure: F) -> Self {
        Self(Arc::new(closure))
    }
}

impl<F> Clone for Closure<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<F> Clone for Finish<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Key, V, F: Fn(&Row, &mut Emit<K, V>) -> Result + Send + Sync + 'static> Mapper<K, V> for Closure<F> {
    #[inline(always)]
    fn map(&mut self, row: &Row, out: &mut Emit<K, V>) -> Result {
        self.0(row, out)
    }
}

impl<K: Key, V, F: Fn(K::Ref<'_>, &V) -> usize + Send + Sync + 'static> Partitioner<K, V> for Closure<F> {
    fn partition(&self, key: K::Ref<'_>, value: &V, _: usize) -> usize {
        self.0(key, value)
    }
}

impl<V, F: Fn(&mut V, V) + Send + Sync + 'static> Combiner<V> for Closure<F> {
    #[inline(always)]
    fn combine(&self, total: &mut V, value: V) -> Result {
        self.0(total, value);
        Ok(())
    }
}

impl<K: Key, V, F> Reducer<K, V> for Closure<F>
where
    F: Fn(K::Ref<'_>, Values<V>, &mut Output) -> Result + Send + Sync + 'static,
{
    #[inline(always)]
    fn reduce(&mut self, key: K::Ref<'_>, values: Values<V>, out: &mut Output) -> Result {
        self.0(key, values, out)
    }
}

impl<K: Key, V, F: Fn(K::Ref<'_>, V, &mut Output) -> Result + Send + Sync + 'static> Reducer<K, V> for Finish<F> {
    #[inline(always)]
    fn reduce(&mut self, key: K::Ref<'_>, mut values: Values<V>, out: &mut Output) -> Result {
        values.try_for_each(|total| self.0.0(key, total, out))
    }
}
