//! Memory for whole matrices.

/// Zeros for a large matrix. Huge pages, where the system grants them on request, make their
/// first touch several times faster.
pub fn large_zeros(length: usize) -> Vec<f64> {
    #[allow(unused_mut)]
    let mut zeros = vec![0.0; length];
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let skipped = zeros.as_ptr().align_offset(HUGE_PAGE).min(length);
        let aligned = &mut zeros[skipped..];
        // SAFETY: the range lies within the vector, and this advice changes none of its content.
        unsafe { libc::madvise(aligned.as_mut_ptr().cast(), size_of_val(aligned), libc::MADV_HUGEPAGE) };
    }
    zeros
}
