//! SIMD vectors of either precision, and buffers aligned for them.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

/// The f64 values in a cache line, which is also the widest vector.
pub(crate) const LINE: usize = 8;

/// pulp's operations, named alike for `f32` and `f64`.
pub trait Lanes: Pod {
    /// One register of values.
    type Vector<S: Simd>: Pod;
    /// The whole vectors of a slice, and the rest.
    fn vectors_mut<S: Simd>(values: &mut [Self]) -> (&mut [Self::Vector<S>], &mut [Self]);
    /// This value in every lane.
    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;
    /// The first values of a slice, with zeros where it ends.
    fn load<S: Simd>(simd: S, values: &[Self]) -> Self::Vector<S>;
    /// Writes as many lanes as fit.
    fn store<S: Simd>(simd: S, values: &mut [Self], vector: Self::Vector<S>);
    /// `a + b`.
    fn plus<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// `a b + c`.
    fn fused<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>)
    -> Self::Vector<S>;
    /// The sum of the lanes.
    fn total<S: Simd>(simd: S, vector: Self::Vector<S>) -> Self;
}

macro_rules! impl_lanes {
    ($t:ty, $vector:ident, $split_mut:ident, $splat:ident, $load:ident, $store:ident,
     $add:ident, $fused:ident, $total:ident) => {
        impl Lanes for $t {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn vectors_mut<S: Simd>(values: &mut [$t]) -> (&mut [S::$vector], &mut [$t]) {
                S::$split_mut(values)
            }

            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$vector {
                simd.$splat(self)
            }

            #[inline(always)]
            fn load<S: Simd>(simd: S, values: &[$t]) -> S::$vector {
                simd.$load(values)
            }

            #[inline(always)]
            fn store<S: Simd>(simd: S, values: &mut [$t], vector: S::$vector) {
                simd.$store(values, vector)
            }

            #[inline(always)]
            fn plus<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$add(a, b)
            }

            #[inline(always)]
            fn fused<S: Simd>(simd: S, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                simd.$fused(a, b, c)
            }

            #[inline(always)]
            fn total<S: Simd>(simd: S, vector: S::$vector) -> $t {
                simd.$total(vector)
            }
        }
    };
}
impl_lanes! {
    f32, f32s, as_mut_simd_f32s, splat_f32s, partial_load_f32s, partial_store_f32s,
    add_f32s, mul_add_e_f32s, reduce_sum_f32s
}
impl_lanes! {
    f64, f64s, as_mut_simd_f64s, splat_f64s, partial_load_f64s, partial_store_f64s,
    add_f64s, mul_add_e_f64s, reduce_sum_f64s
}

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
