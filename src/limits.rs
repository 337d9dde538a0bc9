//! What the system lets this process have: memory, address space and open files.

use std::fs;
use std::path::Path;

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};
use sysinfo::{MemoryRefreshKind, RefreshKind};

const MB: u64 = 1 << 20;
/// Open files that are not clients.
const OTHER_FILES: usize = 32;

pub struct MemoryLimits {
    pub machine: u64,
    cgroup: Option<u64>,
    address_space: Option<u64>,
}

impl MemoryLimits {
    pub fn find() -> Self {
        let wanted = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
        let machine = sysinfo::System::new_with_specifics(wanted).map_or(u64::MAX, |system| system.total_memory());
        let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let cgroup = cgroup_limit(&membership, Path::new("/sys/fs/cgroup")).filter(|&limit| limit < machine);
        let soft_limit =
            |resource| getrlimit(resource).ok().map(|(soft, _)| soft).filter(|&soft| soft != RLIM_INFINITY);
        let address_space = [Resource::RLIMIT_AS, Resource::RLIMIT_DATA].into_iter().filter_map(soft_limit).min();
        Self { machine, cgroup, address_space }
    }

    /// What a share such as `75%` is a share of.
    pub fn available(&self) -> u64 {
        self.cgroup.unwrap_or(self.machine)
    }

    /// A `maxmemory` that keeps the process alive, and the limit that calls for it.
    pub fn fitting_maxmemory(&self, stacks: usize) -> Option<(usize, String)> {
        // Beyond the promise, a container pays for socket buffers and for the command in flight.
        let in_cgroup =
            |limit: u64| ((limit / 5 * 4).saturating_sub(16 * MB).max(limit / 4), "the container's memory", limit);
        // Address space also goes to code, stacks, and free pages that are not resident.
        let in_space = |limit: u64| {
            ((limit.saturating_sub(64 * MB + stacks as u64) / 3 * 2).max(limit / 16), "the address space", limit)
        };
        let (bytes, what, limit) =
            self.cgroup.map(in_cgroup).into_iter().chain(self.address_space.map(in_space)).min()?;
        Some((bytes as usize, format!("{what} limit of {limit} bytes")))
    }
}

/// The tightest limit on a process's cgroup or any above it, in version 2 or 1. `membership` is `/proc/self/cgroup`.
fn cgroup_limit(membership: &str, root: &Path) -> Option<u64> {
    let limits = membership.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        // A container may see its own cgroup as the root, while the path is still the host's.
        let groups = Path::new(path.trim_start_matches('/')).ancestors();
        groups.filter_map(|group| fs::read_to_string(mount.join(group).join(file)).ok()?.trim().parse().ok()).min()
    });
    limits.min()
}

/// Raises the limit on open files towards what `clients` need. Returns how many it then allows.
pub fn allow_clients(clients: usize) -> usize {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return clients };
    let wanted = ((clients + OTHER_FILES + 256) as u64).min(hard);
    let files = if wanted > soft && setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).is_ok() { wanted } else { soft };
    clients.min((files as usize).saturating_sub(OTHER_FILES).max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(membership: &str, files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        cgroup_limit(membership, root.path())
    }

    #[test]
    fn the_tightest_cgroup_above_the_process_counts() {
        let files =
            [("a/b/memory.max", "max\n"), ("a/memory.max", "500\n"), ("memory.max", "900\n"), ("c/memory.max", "1\n")];
        assert_eq!(limit("0::/a/b\n", &files), Some(500));
        assert_eq!(limit("0::/\n", &[("memory.max", "max\n")]), None);
    }

    #[test]
    fn version_1_is_found_under_a_path_that_only_the_host_has() {
        assert_eq!(
            limit("5:cpu:/x\n4:memory:/docker/abc\n0::/\n", &[("memory/memory.limit_in_bytes", "700\n")]),
            Some(700)
        );
    }

    #[test]
    fn the_default_under_a_container_leaves_room_for_the_promise() {
        for cgroup in [32 * MB, 256 * MB, 64 << 30] {
            let limits = MemoryLimits { machine: 1 << 40, cgroup: Some(cgroup), address_space: None };
            let (bytes, _) = limits.fitting_maxmemory(0).unwrap();
            assert!(bytes as u64 * 105 / 100 + 12 * MB < cgroup && bytes as u64 >= cgroup / 4);
        }
    }
}
