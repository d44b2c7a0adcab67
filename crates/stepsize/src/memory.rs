//! Memory for large arrays. Huge pages, where the system grants them on request, make its first
//! touch several times faster.

/// Zeros for a large array of numbers, on huge pages where the system has them.
pub fn large_zeros<T: bytemuck::Pod + Default>(length: usize) -> Vec<T> {
    let zeros = vec![T::default(); length];
    request_huge_pages(zeros.as_ptr(), length);
    zeros
}

/// Asks for huge pages under `length` values that have not been touched yet.
#[cfg(target_os = "linux")]
pub(crate) fn request_huge_pages<T>(start: *const T, length: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
    let bytes = (length * size_of::<T>()).saturating_sub(skipped);
    if bytes >= HUGE_PAGE {
        // SAFETY: this advice changes the content of no memory, whatever the range.
        unsafe {
            libc::madvise(start.wrapping_byte_add(skipped).cast_mut().cast(), bytes, libc::MADV_HUGEPAGE)
        };
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn request_huge_pages<T>(_: *const T, _: usize) {}
