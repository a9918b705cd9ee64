//! One process to a bridge. The kernel drops the lock when its holder dies.

use std::fs::{File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::{Place, host_error};
use crate::Error;

/// An exclusive lock on a file that holds the id of the process which took it.
#[derive(Debug)]
pub(super) struct Lock {
    _file: File,
}

impl Lock {
    /// The file is the one that tinygrad locks, so the two keep out of each other's way.
    pub fn take(place: Place) -> Result<Self, Error> {
        Self::take_file(Path::new(&format!("/tmp/am_{place}.lock")), place)
    }

    fn take_file(path: &Path, place: Place) -> Result<Self, Error> {
        let failed = host_error("lock the bridge");
        let failed = |error: io::Error| failed(format!("{}: {error}", path.display()));
        let file = open_for_all_users(path).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => sign(&file).map(|()| Self { _file: file }).map_err(failed),
            Err(TryLockError::Error(error)) => Err(failed(error)),
            Err(TryLockError::WouldBlock) => {
                let holder = io::read_to_string(&file).ok().and_then(|text| text.parse().ok());
                Err(Error::Busy { place: place.to_string(), holder })
            }
        }
    }
}

fn open_for_all_users(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).custom_flags(libc::O_NOFOLLOW);
    match options.clone().create_new(true).open(path) {
        Ok(file) => file.set_permissions(Permissions::from_mode(0o666)).map(|()| file),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => options.open(path),
        Err(error) => Err(error),
    }
}

fn sign(mut file: &File) -> io::Result<()> {
    // Anyone may plant a link in /tmp, and writing through it would ruin another file.
    if file.metadata()?.nlink() > 1 {
        return Err(io::Error::other("it is a link to another file"));
    }
    file.set_len(0)?;
    write!(file, "{}", std::process::id())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_taker_learns_the_holder_until_it_lets_go() {
        let folder = tempfile::tempdir().unwrap();
        let take =
            || Lock::take_file(&folder.path().join("lock"), Place { bus: 4, address: 2, is_fast: true });
        let first = take().unwrap();
        assert_eq!(
            take().unwrap_err(),
            Error::Busy { place: "usb:4-2".into(), holder: Some(std::process::id()) }
        );
        drop(first);
        take().unwrap();
    }
}
