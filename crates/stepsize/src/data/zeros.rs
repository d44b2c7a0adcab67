//! Memory for whole matrices.

/// Zeros for a large array of numbers. Huge pages, where the system grants them on request, make
/// their first touch several times faster.
pub fn large_zeros<T: bytemuck::Pod + Default>(length: usize) -> Vec<T> {
    let mut zeros = vec![T::default(); length];
    request_huge_pages(bytemuck::cast_slice_mut(&mut zeros));
    zeros
}

#[cfg(target_os = "linux")]
fn request_huge_pages(bytes: &mut [u8]) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = bytes.as_ptr().align_offset(HUGE_PAGE);
    if let Some(aligned) = bytes.get_mut(skipped..).filter(|aligned| aligned.len() >= HUGE_PAGE) {
        // SAFETY: the range lies within the slice, and this advice changes none of its content.
        unsafe { libc::madvise(aligned.as_mut_ptr().cast(), aligned.len(), libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn request_huge_pages(_: &mut [u8]) {}
