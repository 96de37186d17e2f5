//! Hints that make a big array cheaper to reach at random. None changes what any code computes.

/// How many items ahead of its use an item is asked for (`phone` benchmark).
pub const AHEAD: usize = 24;

const HUGE_PAGE: usize = 2 << 20;

/// Starts to bring the item at `index` into the cache. Any index will do.
#[inline(always)]
#[allow(unsafe_code)]
pub fn prefetch<T>(items: &[T], index: usize) {
    let address = items.as_ptr().wrapping_add(index);
    // SAFETY: a prefetch reads and writes nothing that the program can see, and never faults, whatever the address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    _ = address;
}

/// Loads all of `items` before any is needed. Nothing else is done meanwhile, so the cache misses overlap. A loop of
/// prefetches would not do, since a processor drops those that it has no room for.
#[inline(always)]
pub fn touch(items: impl Iterator<Item = u8>) {
    std::hint::black_box(items.fold(0, |all, item| all ^ item));
}

/// Makes room for `len` items in all, and asks for huge pages if that is a megabyte or more.
/// They halve the time of the `charging` and `sort` benchmarks, where most accesses would miss the TLB.
#[inline]
pub fn reserve<T>(items: &mut Vec<T>, len: usize) {
    if len > items.capacity() {
        grow(items, len.max(2 * items.capacity()));
    }
}

#[cold]
fn grow<T>(items: &mut Vec<T>, len: usize) {
    /// Left to the allocator's header, so that the whole mapping is a number of huge pages, which Linux then aligns.
    const HEADER: usize = 64;
    let bytes = len * size_of::<T>();
    if bytes < HUGE_PAGE / 2 {
        return items.reserve_exact(len - items.len());
    }
    items.reserve_exact(len.max((bytes.next_multiple_of(HUGE_PAGE) - HEADER) / size_of::<T>()) - items.len());
    partwise_platform::process::advise_huge_pages(items);
}
