//! A driver in a process that gets killed, with its mock GPU in one that does not.
#![allow(unsafe_code)]

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use hcq_usb::{Transfer, Transport, TransportError};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

const CONTROL_OUT: u8 = 0;
const CONTROL_IN: u8 = 1;
const BULK_OUT: u8 = 2;
const BULK_IN: u8 = 3;
const PAUSE: u8 = 4;

/// It is followed by `length` bytes, and answered by whether it came in time and as many bytes again.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C, packed)]
struct Request {
    kind: u8,
    request: u8,
    value: u16,
    index: u16,
    length: usize,
    microseconds: u64,
}

/// Runs `drive` in a child, and kills that in place of its transfer number `at`. Says whether it got so far.
pub fn at_transfer(
    at: u64,
    mut bridge: impl Transport,
    drive: impl FnOnce(Box<dyn Transport>) -> hcq::Result<()>,
) -> bool {
    let ((mut socket, theirs), speed) = (UnixStream::pair().unwrap(), bridge.link_speed());
    // SAFETY: the only other thread is the mock's, which the child leaves alone, and the child never returns.
    let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
        drop(socket);
        std::process::exit(drive(Box::new(Remote { socket: theirs, speed })).is_err().into());
    };
    drop(theirs);
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let (mut count, mut request) = (0, Request::new_zeroed());
    while socket.read_exact(request.as_mut_bytes()).is_ok() {
        count += u64::from(request.kind != PAUSE);
        if count == at {
            kill(child, Signal::SIGKILL).unwrap();
            assert_eq!(waitpid(child, None), Ok(WaitStatus::Signaled(child, Signal::SIGKILL, false)));
            return true;
        }
        serve(request, &mut socket, &mut bridge);
    }
    drop(socket);
    assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
    false
}

fn serve(asked: Request, socket: &mut UnixStream, bridge: &mut impl Transport) {
    let Request { kind, request, value, index, length, microseconds } = asked;
    let (time, data) = (Duration::from_micros(microseconds), &mut vec![0; length][..]);
    socket.read_exact(data).unwrap();
    let transfer = match kind {
        CONTROL_OUT => Transfer::ControlOut { request, value, index, data },
        CONTROL_IN => Transfer::ControlIn { request, value, index, data },
        BULK_OUT => Transfer::BulkOut(data),
        BULK_IN => Transfer::BulkIn(data),
        _ => return bridge.pause(time),
    };
    let outcome = bridge.transfer(&mut [transfer], time);
    assert!(matches!(outcome, Ok(()) | Err(TransportError::TimedOut)), "{outcome:?}");
    socket.write_all(&[&[outcome.is_ok().into()], &*data].concat()).unwrap();
}

struct Remote {
    socket: UnixStream,
    speed: u32,
}

impl Transport for Remote {
    fn transfer(&mut self, transfers: &mut [Transfer<'_>], timeout: Duration) -> Result<(), TransportError> {
        transfers.iter_mut().try_for_each(|transfer| {
            let (kind, request, value, index, data) = match *transfer {
                Transfer::ControlOut { request, value, index, data } => {
                    (CONTROL_OUT, request, value, index, data)
                }
                Transfer::ControlIn { request, value, index, ref data } => {
                    (CONTROL_IN, request, value, index, &**data)
                }
                Transfer::BulkOut(data) => (BULK_OUT, 0, 0, 0, data),
                Transfer::BulkIn(ref data) => (BULK_IN, 0, 0, 0, &**data),
            };
            let (length, microseconds) = (data.len(), timeout.as_micros() as u64);
            let request = Request { kind, request, value, index, length, microseconds };
            self.socket.write_all(&[request.as_bytes(), data].concat()).unwrap();
            let mut answer = vec![0; 1 + length];
            self.socket.read_exact(&mut answer).unwrap();
            if let Transfer::ControlIn { data, .. } | Transfer::BulkIn(data) = transfer {
                data.copy_from_slice(&answer[1..]);
            }
            (answer[0] != 0).ok_or(TransportError::TimedOut)
        })
    }

    fn pause(&mut self, duration: Duration) {
        let request =
            Request { kind: PAUSE, microseconds: duration.as_micros() as u64, ..Request::new_zeroed() };
        self.socket.write_all(request.as_bytes()).unwrap();
    }

    fn link_speed(&self) -> u32 {
        self.speed
    }
}
