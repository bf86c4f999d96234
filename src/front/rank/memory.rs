//! The memory that a job may use on this node.

use std::fs;
use std::path::Path;

/// The node's memory, or this process's cgroup limit if that is lower.
pub(super) fn node_bytes() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    system.total_memory().min(cgroup_limit(&groups, Path::new("/sys/fs/cgroup")).unwrap_or(u64::MAX))
}

/// The lowest limit on the way from the process's group up to the root. `sysinfo` reads the root's
/// alone, which is a container's limit but not a batch job's.
fn cgroup_limit(groups: &str, mount: &Path) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            "memory" => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse::<u64>().ok();
        Path::new(group).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_the_process_counts_in_both_cgroup_versions() {
        let mount = std::env::temp_dir().join(format!("haloex-cgroup-{}", std::process::id()));
        for (file, limit) in [
            ("memory.max", "9000\n"),
            ("job/memory.max", "4000\n"),
            ("job/task/memory.max", "max\n"),
            ("other/memory.max", "10\n"),
            ("memory/job/memory.limit_in_bytes", "3000\n"),
        ] {
            fs::create_dir_all(mount.join(file).parent().unwrap()).unwrap();
            fs::write(mount.join(file), limit).unwrap();
        }
        assert_eq!(cgroup_limit("0::/job/task\n", &mount), Some(4000));
        assert_eq!(cgroup_limit("0::/\n", &mount), Some(9000));
        assert_eq!(cgroup_limit("5:cpu:/other\n4:memory:/job/task\n", &mount), Some(3000));
        assert_eq!(cgroup_limit("5:cpu:/other\n", &mount), None);
        fs::remove_dir_all(mount).unwrap();
    }
}
