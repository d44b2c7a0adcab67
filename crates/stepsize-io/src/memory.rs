//! How much memory the rows may take before they are streamed.

use stepsize::Result;

use crate::message::{grouped, refuse};

/// The bytes that rows may take: `megabytes`, or else a third of what is free. The rest is for
/// the copy made while they are encoded, and for the work on them.
pub(crate) fn budget(megabytes: Option<u64>) -> u64 {
    megabytes.map_or_else(|| system::free_bytes() / 3, |megabytes| megabytes.saturating_mul(1 << 20))
}

/// Refuses content that cannot be streamed and does not fit, before any of it is read.
pub(crate) fn check_fits(what: &str, bytes: u64) -> Result<()> {
    let free = system::free_bytes();
    if bytes > free {
        refuse!(
            "{what} would need {} MB of memory, and {} MB is free",
            grouped(bytes >> 20),
            grouped(free >> 20)
        );
    }
    Ok(())
}

/// An empty vector with room for many numbers.
pub(crate) fn large_room<T: bytemuck::Pod + Default>(capacity: usize) -> Vec<T> {
    let mut room = stepsize::large_zeros(capacity);
    room.clear();
    room
}

/// Under `ulimit -v`, stops glibc from reserving 64 MB of addresses for each thread.
/// Call it before any thread starts.
pub fn economise_address_space() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if system::free_addresses().is_some() {
        // SAFETY: mallopt takes two integers and may be called at any time.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::read_to_string;
    use std::path::Path;

    /// The number after `label` on the first line of a file that begins so.
    fn number(file: impl AsRef<Path>, label: &str) -> Option<u64> {
        let text = read_to_string(file).ok()?;
        text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
    }

    pub fn free_addresses() -> Option<u64> {
        let limits = ["Max address space", "Max data size"].map(|label| number("/proc/self/limits", label));
        Some(
            limits.into_iter().flatten().min()?.saturating_sub(number("/proc/self/status", "VmSize:")? << 10),
        )
    }

    /// The tightest limit of some control groups and their parents, in either version.
    fn group_limit(groups: &str, mount: &Path) -> Option<u64> {
        let limits = groups.lines().filter_map(|line| {
            let (root, file, group) = match line.split_once(':')?.1.split_once(":/")? {
                ("", group) => (mount.to_owned(), "memory.max", group),
                ("memory", group) => (mount.join("memory"), "memory.limit_in_bytes", group),
                _ => return None,
            };
            Path::new(group).ancestors().filter_map(|up| number(root.join(up).join(file), "")).min()
        });
        limits.min()
    }

    pub fn free_bytes() -> u64 {
        let machine = number("/proc/meminfo", "MemAvailable:").map(|kilobytes| kilobytes << 10);
        let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
        let limits = [machine, free_addresses(), group_limit(&groups, Path::new("/sys/fs/cgroup"))];
        limits.into_iter().flatten().min().unwrap_or(super::ASSUMED_FREE)
    }

    #[test]
    fn a_parent_group_limits_its_children() {
        let mount = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(mount.path().join("memory/job")).unwrap();
        let files = [
            ("memory/job/memory.max", "max"),
            ("memory/memory.max", "700"),
            ("memory/memory.limit_in_bytes", "500"),
        ];
        files.iter().for_each(|(file, text)| std::fs::write(mount.path().join(file), text).unwrap());
        assert_eq!(group_limit("0::/memory/job\n", mount.path()), Some(700));
        assert_eq!(group_limit("5:cpu:/\n4:memory:/job\n0::/\n", mount.path()), Some(500));
        assert_eq!(group_limit("0::/\n", mount.path()), None);
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn free_bytes() -> u64 {
        super::ASSUMED_FREE
    }
}

/// What is taken to be free where the system does not say.
const ASSUMED_FREE: u64 = 8 << 30;
