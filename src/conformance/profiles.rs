//! The profiler.

use std::thread;
use std::time::{Duration, Instant};

use zerocopy::IntoBytes;

use super::subject::{holds, load, tick};
use super::{Check, Subject, ensure, kernels, named, recordings, report, same};
use crate::profile::{Detail, Profile, Profiler, Track};
use crate::{Device, Replay, Signal, args};

named![
    profile_kernel_run,
    profile_copyin,
    profile_multiops,
    profile_multidev,
    profile_deps,
    profile_sync,
    profile_replay,
    profile_names_stay_text,
];

fn profile(devices: &[&Device], detail: Detail, work: impl FnOnce() -> Check) -> Check<Profile> {
    devices.iter().try_for_each(|device| tick(device).map(drop))?;
    let profiler = Profiler::start(devices, detail)?;
    work()?;
    Ok(profiler.finish()?)
}

/// Checks each event's name, device and track.
fn shows(profile: &Profile, expected: &[(&str, usize, Track)]) -> Check {
    same(
        &profile.events.iter().map(|event| (&*event.name, event.device, event.track)).collect::<Vec<_>>(),
        expected,
    )
}

fn in_order(profile: &Profile) -> Check {
    for [earlier, later] in profile.events.array_windows() {
        ensure!(earlier.start + earlier.duration <= later.start, "{earlier:?} overlaps {later:?}");
    }
    Ok(())
}

fn profile_kernel_run(Subject { device, .. }: &Subject) -> Check {
    let (add, a, b) = (load(device, kernels::add_scalar)?, device.buffer(256)?, device.buffer(256)?);
    let launch = || Ok(device.queue().exec(&add, [1, 1, 1], args![&b, &a, 8]).submit()?);
    shows(&profile(&[device], Detail::Commands, launch)?, &[("add_scalar", 0, Track::Compute)])?;
    holds(&b, &[8; 64])
}

fn profile_copyin(Subject { device, .. }: &Subject) -> Check {
    let buffer = device.buffer(8)?;
    let profile = profile(&[device], Detail::Commands, || Ok(buffer.write(0, [3u32, 4].as_bytes())?))?;
    shows(&profile, &[(&format!("host -> {}", device.name()), 0, Track::Copy)])?;
    holds(&buffer, &[3, 4])
}

fn profile_multiops(Subject { device, .. }: &Subject) -> Check {
    let (add, a, b) = (load(device, kernels::add_scalar)?, device.buffer(256)?, device.buffer(256)?);
    let profile = profile(&[device], Detail::Commands, || {
        a.write(0, [1u32; 64].as_bytes())?;
        device.queue().exec(&add, [1, 1, 1], args![&b, &a, 1]).submit()?;
        holds(&b, &[2; 64])
    })?;
    let (up, down) = (format!("host -> {}", device.name()), format!("{} -> host", device.name()));
    shows(&profile, &[(&up, 0, Track::Copy), ("add_scalar", 0, Track::Compute), (&down, 0, Track::Copy)])?;
    in_order(&profile)?;
    same(&profile.dependencies, &[(0, 1), (1, 2)])
}

fn profile_multidev(subject: &Subject) -> Check {
    let devices = [&subject.device, subject.peer()?];
    let write = || devices.iter().try_for_each(|device| Ok(device.buffer(8)?.write(0, &[1])?));
    let names = devices.map(|device| format!("host -> {}", device.name()));
    shows(
        &profile(&devices, Detail::Commands, write)?,
        &[(&names[0], 0, Track::Copy), (&names[1], 1, Track::Copy)],
    )
}

fn profile_deps(subject: &Subject) -> Check {
    let (device, peer, ready) = (&subject.device, subject.peer()?, Signal::new(0));
    let (add, a, b, c) =
        (load(device, kernels::add_scalar)?, device.buffer(256)?, device.buffer(256)?, peer.buffer(256)?);
    let profile = profile(&[device, peer], Detail::Commands, || {
        device.queue().exec(&add, [1, 1, 1], args![&b, &a, 1]).signal(&ready, 1).submit()?;
        Ok(peer.copy_queue().wait(&ready, 1).copy(&c, &b).submit()?)
    })?;
    let (down, across) =
        (format!("{} -> host", device.name()), format!("{} -> {}", device.name(), peer.name()));
    shows(
        &profile,
        &[("add_scalar", 0, Track::Compute), (&down, 0, Track::Copy), (&across, 1, Track::Copy)],
    )?;
    same(&profile.dependencies, &[(0, 1), (0, 2)])
}

/// An event must lie between the host's two readings around it, give or take the error that the profile states.
fn profile_sync(subject: &Subject) -> Check {
    let (devices, mut windows) = ([&subject.device, subject.peer()?], Vec::new());
    let profile = profile(&devices, Detail::Submissions, || {
        devices.iter().try_for_each(|device| {
            thread::sleep(Duration::from_millis(100));
            let before = Instant::now();
            device.queue().memory_barrier().submit()?;
            device.synchronize()?;
            windows.push(before..Instant::now());
            Ok(())
        })
    })?;
    ensure!(profile.events.len() == 2);
    for ((event, window), &error) in profile.events.iter().zip(windows).zip(&profile.clock_errors) {
        let (start, window) = (profile.origin + event.start, window.start - error..window.end + error);
        ensure!(window.contains(&start), "an event at {start:?} lies outside {window:?}");
    }
    report(format!("clocks within {:.0?}", profile.clock_errors))
}

fn profile_replay(subject: &Subject) -> Check {
    let device = &subject.device;
    let mut replay = Replay::new(device, &recordings::chain(subject, 2)?)?;
    let mut frame = |value: u32| {
        replay.set_input("x", [value; 64].as_bytes())?;
        replay.run()?;
        same(&replay.output("y")?, [value + 2; 64].as_bytes())
    };
    let fine = profile(&[device], Detail::Commands, || frame(1))?;
    let (up, down) = (format!("host -> {}", device.name()), format!("{} -> host", device.name()));
    let steps = [("step 1", 0, Track::Compute), ("step 2", 0, Track::Compute)];
    shows(&fine, &[(&up, 0, Track::Copy), steps[0], steps[1], (&down, 0, Track::Copy)])?;
    in_order(&fine)?;
    same(&fine.dependencies, &[(0, 1), (1, 2), (2, 3)])?;
    shows(&profile(&[device], Detail::Submissions, || frame(5))?, &[("submission", 0, Track::Compute)])?;
    frame(9)
}

fn profile_names_stay_text(Subject { device, .. }: &Subject) -> Check {
    let name = "\"}],\\ \n\u{0}\u{7f} é";
    let (add, a, b) = (load(device, kernels::add_scalar)?, device.buffer(256)?, device.buffer(256)?);
    let launch = || Ok(device.queue().label(name).exec(&add, [1, 1, 1], args![&b, &a, 1]).submit()?);
    let mut text = Vec::new();
    profile(&[device], Detail::Commands, launch)?.write_trace(&mut text).expect("a vector takes any bytes");
    let trace: serde_json::Value = serde_json::from_slice(&text).unwrap_or_default();
    let events = trace["traceEvents"].as_array().into_iter().flatten();
    same(
        &events.filter(|event| event["ph"] == "X").map(|event| &event["name"]).collect::<Vec<_>>(),
        &[&name.into()],
    )
}
