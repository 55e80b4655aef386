//! Tells the allocator and the MySQL driver how much freed memory they may keep.
//!
//! These settings belong to the whole process, so the library leaves them to its host.

/// The driver's own default is 128 buffers, each of which grows to the largest batch or to 4 MiB.
const MYSQL_BUFFERS: (&str, &str) = ("MYSQL_ASYNC_BUFFER_POOL_CAP", "2");

struct Heaps {
    most: usize,
    /// A larger block comes straight from the kernel, and goes straight back. Left to itself,
    /// glibc raises this as it goes, and large messages then pile up in each thread's heap.
    largest_block_bytes: usize,
    spare_bytes: usize,
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Must be called before any thread is started.
#[allow(unsafe_code)]
pub fn keep_little() {
    let (name, value) = MYSQL_BUFFERS;
    if std::env::var_os(name).is_none() {
        // SAFETY: there is no other thread that could be reading the C library's environment.
        unsafe { std::env::set_var(name, value) };
    }
    set(&Heaps {
        most: cores().clamp(2, 8),
        largest_block_bytes: 512 << 10,
        spare_bytes: 16 << 20,
    });
}

/// For large commits. The kernel would take a sixth of their time to supply fresh pages for each.
pub fn keep_enough_for_large_commits() {
    set(&Heaps {
        most: cores() * 8,
        largest_block_bytes: 4 << 20,
        spare_bytes: 32 << 20,
    });
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn set(heaps: &Heaps) {
    for (setting, value) in [
        (libc::M_ARENA_MAX, heaps.most),
        (libc::M_MMAP_THRESHOLD, heaps.largest_block_bytes),
        (libc::M_TRIM_THRESHOLD, heaps.spare_bytes),
    ] {
        // SAFETY: the call takes no pointer, and holds the allocator's lock.
        unsafe { libc::mallopt(setting, value as libc::c_int) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn set(_: &Heaps) {}
