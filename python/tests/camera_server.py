"""A VisionIPC server with the layouts of commaai/msgq. Each line of standard input makes it send something."""

import mmap
import os
import socket
import struct
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

from reference import frame_bytes

LAYOUT = SimpleNamespace(width=1344, height=760, stride=1408, uv_offset=1_081_344)
LENGTH, BUFFERS, STREAMS = 2_428_928, 18, (0, 2)
# Small, so that the queues lap.
HEADER, QUEUE = 384, 4096

name, flaw = sys.argv[1:]
server_id = os.getpid()


def allocate():
    descriptor = os.memfd_create("frame")
    os.ftruncate(descriptor, 4096 if flaw == "short buffer" else LENGTH + 8)
    return descriptor


buffers = {stream: [allocate() for _ in range(BUFFERS)] for stream in STREAMS}
queues = {}
for stream in STREAMS:
    descriptor = os.open(f"/dev/shm/msgq_visionipc_{name}_{stream}", os.O_RDWR | os.O_CREAT)
    os.ftruncate(descriptor, HEADER + QUEUE)
    queues[stream] = mmap.mmap(descriptor, 0)


def describe(stream, index):
    sizes = (LAYOUT.width, LAYOUT.height, 1000 if flaw == "stride" else LAYOUT.stride, LAYOUT.uv_offset)
    return struct.pack("4Qi4Q2Q2QIi", LENGTH, LENGTH + 8, 1, 2, 3, *sizes, 4, 5, server_id, index, stream, 0)


def serve(listener):
    while True:
        with listener.accept()[0] as client:
            (stream,) = struct.unpack("I", client.recv(4))
            if stream == 0xFFFFFFFF:
                client.send(struct.pack("2I", *STREAMS))
            elif stream in STREAMS:
                reply = b"".join(describe(stream, index) for index in range(BUFFERS))
                socket.send_fds(client, [reply[:-3] if flaw == "reply" else reply], buffers[stream])


def announce(stream, number):
    index, start = 99 if flaw == "index" else number % BUFFERS, number * 50_000_000 + stream * 1_000_000
    message = struct.pack("QQIQQ?7x", server_id, index, number, start, start + 10, True)
    queue = queues[stream]
    pointer, laps = struct.unpack_from("2I", queue, 8)
    if pointer + 64 >= QUEUE:
        struct.pack_into("q", queue, HEADER + pointer, -1)
        pointer, laps = 0, laps + 1
    struct.pack_into("q48s", queue, HEADER + pointer, 40 if flaw == "length" else len(message), message)
    memoryview(queue).cast("Q")[1] = laps << 32 | pointer + 56


path = Path(f"/tmp/visionipc_{name}")
path.unlink(missing_ok=True)
listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
listener.bind(str(path))
listener.listen()
threading.Thread(target=serve, args=[listener], daemon=True).start()
print("ready", flush=True)
for line in sys.stdin:
    number, *cameras = map(int, line.split())
    for camera in cameras:
        os.pwrite(buffers[STREAMS[camera]][number % BUFFERS], frame_bytes(number, camera, LAYOUT), 0)
        announce(STREAMS[camera], number)
    print("sent", flush=True)
