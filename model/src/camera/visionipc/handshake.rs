//! Asks a server for its streams and their buffers (`msgq/visionipc` in commaai/msgq).

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use hcq::SharedMemory;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags, SocketAddrUnix,
    SocketFlags, SocketType,
};
use zerocopy::{FromBytes, Immutable, KnownLayout};

use crate::camera::{Nv12, require};
use crate::{Error, Result};

const LIST_STREAMS: u32 = u32::MAX;
const MAX_BUFFERS: usize = 128;
const PATIENCE: Duration = Duration::from_secs(1);

/// `VisionBuf`, as a 64-bit server has it in memory.
#[derive(FromBytes, Immutable, KnownLayout)]
#[repr(C, packed)]
struct Description {
    _lengths_pointers_and_descriptor: [u64; 5],
    width: u64,
    height: u64,
    stride: u64,
    uv_offset: u64,
    _pointers: [u64; 2],
    server: u64,
    _index: u64,
    _stream_and_handle: u64,
}

pub(super) struct Buffers {
    pub(super) server: u64,
    buffers: Vec<(SharedMemory, Nv12)>,
}

impl Buffers {
    pub(super) fn get(&self, index: u64) -> Result<&(SharedMemory, Nv12)> {
        let count = self.buffers.len();
        let missing =
            || Error::Invalid(format!("the camera server announced buffer {index}, but has {count}"));
        self.buffers.get(index as usize).ok_or_else(missing)
    }

    pub(super) fn parse(bytes: &[u8], descriptors: Vec<OwnedFd>) -> Result<Self> {
        let (size, count) = (bytes.len(), descriptors.len());
        let descriptions =
            <[Description]>::ref_from_bytes(bytes).ok().filter(|all| all.len() == count && count > 0);
        let malformed = || {
            Error::Invalid(format!(
                "the camera server's reply is malformed: {size} bytes for {count} descriptors"
            ))
        };
        let descriptions = descriptions.ok_or_else(malformed)?;
        let open = |(it, descriptor): (&Description, OwnedFd)| {
            let [width, height, stride, uv_offset] =
                [it.width, it.height, it.stride, it.uv_offset].map(|size| size as usize);
            let (layout, memory) =
                (Nv12 { width, height, stride, uv_offset }, SharedMemory::open(descriptor)?);
            layout.check()?;
            let (size, needed) = (memory.size(), layout.size());
            require!(
                size >= needed as u64,
                "a buffer of the camera server is too short: it has {size} of its {needed} bytes"
            );
            Ok((memory, layout))
        };
        Ok(Self {
            server: descriptions[0].server,
            buffers: descriptions.iter().zip(descriptors).map(open).collect::<Result<_>>()?,
        })
    }
}

pub(super) fn streams(socket: &Path) -> Result<Option<Vec<u32>>> {
    let Some((bytes, _)) = ask(socket, LIST_STREAMS)? else { return Ok(None) };
    let (words, rest) = bytes.as_chunks();
    require!(rest.is_empty(), "the camera server's list of streams is malformed: {} bytes", bytes.len());
    Ok(Some(words.iter().copied().map(u32::from_ne_bytes).collect()))
}

pub(super) fn buffers(socket: &Path, stream: u32) -> Result<Option<Buffers>> {
    ask(socket, stream)?.map(|(bytes, descriptors)| Buffers::parse(&bytes, descriptors)).transpose()
}

/// `None` if there is no server, or it hangs up.
fn ask(path: &Path, request: u32) -> Result<Option<(Vec<u8>, Vec<OwnedFd>)>> {
    let exchange = || {
        let socket =
            net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        [Timeout::Send, Timeout::Recv]
            .into_iter()
            .try_for_each(|way| set_socket_timeout(&socket, way, Some(PATIENCE)))?;
        retry_on_intr(|| net::connect(&socket, &SocketAddrUnix::new(path)?))?;
        retry_on_intr(|| net::send(&socket, &request.to_ne_bytes(), SendFlags::NOSIGNAL))?;
        let mut bytes = vec![0; (MAX_BUFFERS + 1) * size_of::<Description>()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_BUFFERS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let reply = retry_on_intr(|| {
            net::recvmsg(&socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)
        })?;
        bytes.truncate(reply.bytes);
        let rights = control.drain().filter_map(|message| match message {
            RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors),
            _ => None,
        });
        Ok((bytes, rights.flatten().collect()))
    };
    match exchange() {
        Ok(reply) => Ok(Some(reply).filter(|(bytes, _)| !bytes.is_empty())),
        Err(Errno::NOENT | Errno::CONNREFUSED | Errno::CONNRESET | Errno::PIPE) => Ok(None),
        Err(Errno::AGAIN) => {
            Err(hcq::Error::Timeout { what: format!("an answer from {}", path.display()), after: PATIENCE }
                .into())
        }
        Err(errno) => Err(Error::file(path)(io::Error::from(errno))),
    }
}
