//! Buffers aligned for SIMD vectors.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

/// The f64 values in a cache line, which is also the widest vector.
pub(crate) const LINE: usize = 8;

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f64; LINE]);

/// Values that start on a cache line, so that no vector of them straddles two.
#[derive(Debug, Clone)]
pub(crate) struct Aligned<T> {
    lines: Vec<CacheLine>,
    len: usize,
    values: PhantomData<T>,
}

impl<T: Pod> Aligned<T> {
    pub(crate) fn zeros(len: usize) -> Self {
        let lines = vec![CacheLine::zeroed(); (len * size_of::<T>()).div_ceil(size_of::<CacheLine>())];
        Self { lines, len, values: PhantomData }
    }

    /// `values`, then zeros up to `len`.
    pub(crate) fn padded(values: impl IntoIterator<Item = T>, len: usize) -> Self {
        let mut padded = Self::zeros(len);
        padded.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
        padded
    }
}

impl<T: Pod> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &bytemuck::cast_slice(&self.lines)[..self.len]
    }
}

impl<T: Pod> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.len]
    }
}
