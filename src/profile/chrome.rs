//! Chrome's trace format, which Perfetto opens.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Event, Profile, Track};
use crate::{Result, write_whole};

impl Profile {
    /// Saves it as a Chrome trace, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_whole(path, |file| self.write_trace(file))
    }

    /// Writes it as Chrome trace JSON: a process for each device, with a compute and a copy track, and an
    /// arrow for each dependency.
    pub fn write_trace(&self, mut writer: impl Write) -> io::Result<()> {
        let names = self.devices.iter().enumerate().flat_map(|(device, name)| {
            let title = |kind, track, name: &str| {
                json!({"ph": "M", "name": kind, "pid": device + 1, "tid": thread(device, track), "args": {"name": name}})
            };
            let tracks = [(Track::Compute, "compute"), (Track::Copy, "copy")];
            let tracks = tracks.map(|(track, name)| title("thread_name", track, name));
            [title("process_name", Track::Compute, name)].into_iter().chain(tracks)
        });
        let slices = self.events.iter().map(|event| {
            at(event, json!({"ph": "X", "name": event.name, "dur": microseconds(event.duration)}))
        });
        // Chrome ties each end of an arrow to the slice that starts with it, and Perfetto to the one around it.
        let arrows = self.dependencies.iter().enumerate().flat_map(|(id, &(from, to))| {
            let end = |phase, event| {
                at(&self.events[event], json!({"ph": phase, "name": "data", "id": id, "bp": "e"}))
            };
            [end("s", from), end("f", to)]
        });
        writer.write_all(b"{\"traceEvents\": [")?;
        for (index, entry) in names.chain(slices).chain(arrows).enumerate() {
            write!(writer, "{}\n{entry}", if index == 0 { "" } else { "," })?;
        }
        writer.write_all(b"\n]}\n")
    }
}

/// Thread ids are shared by all processes.
fn thread(device: usize, track: Track) -> usize {
    1000 + 2 * device + usize::from(track == Track::Copy)
}

/// Places `entry` at the start of an event.
fn at(event: &Event, mut entry: Value) -> Value {
    entry["cat"] = "gpu".into();
    entry["pid"] = (event.device + 1).into();
    entry["tid"] = thread(event.device, event.track).into();
    entry["ts"] = microseconds(event.start).into();
    entry
}

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}
