//! What this process holds.

use std::time::Duration;
use std::{fs, thread};

/// Its descriptors, its threads, and its mappings of shared memory.
pub fn holdings() -> [usize; 3] {
    let count = |folder| fs::read_dir(folder).unwrap().count();
    let shared = fs::read_to_string("/proc/self/maps").unwrap().matches(" rw-s ").count();
    [count("/proc/self/fd"), count("/proc/self/task"), shared]
}

/// A thread that was joined stays listed for a moment.
pub fn assert_back_to(before: [usize; 3], context: &str) {
    let is_back = || holdings().iter().zip(before).all(|(&now, before)| now <= before);
    (0..2000).take_while(|_| !is_back()).for_each(|_| thread::sleep(Duration::from_millis(5)));
    assert!(is_back(), "{context}: {:?} from {before:?}", holdings());
}

/// A field of its status, such as `VmRSS:`, in bytes.
pub fn memory(field: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status.split(field).nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap() << 10
}
