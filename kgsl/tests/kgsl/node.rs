//! The real system calls, on files that are not a GPU.

#![allow(unsafe_code, reason = "the system calls are")]

use std::fs::Permissions;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::ptr::NonNull;

use hcq_kgsl::{CacheOp, Device, Errno, Error, Node, Options, Source, System};
use hcq_test_support::{Outcome, Trial, trials};
use tempfile::NamedTempFile;

pub fn trials() -> Vec<Trial> {
    trials![
        a_missing_node_is_named,
        an_unreadable_node_names_the_permission,
        another_file_is_not_kgsl,
        a_file_is_mapped_and_its_cache_lines_maintained,
        a_mapping_that_the_kernel_refuses_is_an_error,
    ]
}

fn a_missing_node_is_named() -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let message = Node::open(folder.path().join("kgsl-3d0")).unwrap_err().to_string();
    assert!(message.contains("kgsl-3d0: it does not exist"), "{message}");
    Ok(())
}

fn an_unreadable_node_names_the_permission() -> Outcome {
    const NOBODY: libc::uid_t = 65534;
    let file = NamedTempFile::new().unwrap();
    file.as_file().set_permissions(Permissions::from_mode(0o000)).unwrap();
    let open = || {
        // SAFETY: this only has the new thread give up root's right to any file, if it had that.
        unsafe { libc::setfsuid(NOBODY) };
        Node::open(file.path()).unwrap_err()
    };
    let error = std::thread::scope(|scope| scope.spawn(open).join().unwrap());
    assert!(matches!(error, Error::Open { errno: Errno::EACCES, .. }), "{error}");
    assert!(error.to_string().contains("read and write permission is needed"), "{error}");
    Ok(())
}

fn another_file_is_not_kgsl() -> Outcome {
    let file = NamedTempFile::new().unwrap();
    let opened = Device::open(Node::open(file.path()).unwrap(), Options::default());
    for error in [opened.unwrap_err(), Device::probe(Node::open(file.path()).unwrap()).unwrap_err()] {
        // qemu answers an ioctl that it does not know by itself, with ENOSYS.
        assert!(matches!(error, Error::NotKgsl(Errno::ENOTTY | Errno::ENOSYS)), "{error}");
    }
    Ok(())
}

/// On aarch64 this executes the cache instructions, up to the last byte of the mapping.
fn a_file_is_mapped_and_its_cache_lines_maintained() -> Outcome {
    const PAGE: usize = 4096;
    let file = NamedTempFile::new().unwrap();
    file.as_file().set_len(2 * PAGE as u64).unwrap();
    let node = Node::open(file.path()).unwrap();
    for (source, offset) in [(Source::Device(PAGE as u64), PAGE), (Source::DmaBuf(file.as_fd()), 0)] {
        let start = node.mmap(source, PAGE).unwrap();
        for (value, op) in (1..).zip([CacheOp::Clean, CacheOp::Invalidate, CacheOp::Flush]) {
            // SAFETY: all of this is within the page that was just mapped.
            unsafe {
                start.write_bytes(value, PAGE);
                node.maintain_cache(op, NonNull::slice_from_raw_parts(start.add(3), PAGE - 3));
            }
            let mut stored = [0; PAGE];
            file.as_file().read_exact_at(&mut stored, offset as u64).unwrap();
            assert_eq!(stored, [value; PAGE], "{op:?}");
        }
        // SAFETY: this is the whole mapping, and its last use.
        unsafe { node.munmap(NonNull::slice_from_raw_parts(start, PAGE)) };
    }
    Ok(())
}

fn a_mapping_that_the_kernel_refuses_is_an_error() -> Outcome {
    let file = NamedTempFile::new().unwrap();
    let node = Node::open(file.path()).unwrap();
    for (offset, length) in [(0, 0), (1, 4096), (u64::MAX, 4096)] {
        assert_eq!(node.mmap(Source::Device(offset), length), Err(Errno::EINVAL));
    }
    Ok(())
}
