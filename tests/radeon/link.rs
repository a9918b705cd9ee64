//! The way to the GPU: links that are slow to come up or flaky, and data that is slow to land.

use std::time::Duration;

use hcq::Device;
use hcq_amdgpu::bus::{Bar, Bus, STAGING_SIZE};
use hcq_mock::radeon::Radeon;
use hcq_test_support::Outcome;
use hcq_usb::{Bridge, Error, LinkOptions, Transfer, Transport, TransportError};

use crate::rig::{Rig, noise};

fn bridge(options: &str, wait_seconds: u64) -> Result<Bridge, Error> {
    let radeon = Radeon::new(&format!("gfx1200,{options}")).unwrap();
    let link = LinkOptions { wait: Duration::from_secs(wait_seconds), ..LinkOptions::default() };
    Bridge::open(Box::new(radeon.connect()), link)
}

pub fn is_awaited_as_long_as_the_caller_says() -> Outcome {
    assert!(bridge("training=20000", 30).is_ok());
    assert!(matches!(bridge("training=20000", 10), Err(Error::NoLink { .. })));
    Ok(())
}

pub fn no_power_and_a_slow_cable_have_their_own_errors() -> Outcome {
    assert!(matches!(bridge("unpowered", 1), Err(Error::NoPower { .. })));
    assert!(matches!(bridge("slow", 1), Err(Error::SlowLink { speed: 480, .. })));
    let device = Device::open("mock:gfx1200,slow,least-speed=480").unwrap();
    assert!(device.info().description.contains("480 Mbit/s"));
    Ok(())
}

/// Firmware whose reading of the supply has no fifth byte.
struct Older<T>(T);

impl<T: Transport> Transport for Older<T> {
    fn transfer(&mut self, transfers: &mut [Transfer<'_>], timeout: Duration) -> Result<(), TransportError> {
        match transfers {
            [Transfer::ControlIn { request: 0xC0, data: [_, _, _, _, _], .. }] => {
                return Err(TransportError::Short { wanted: 5, moved: 4 });
            }
            [Transfer::ControlIn { request: 0xC0, data, .. }] => data.copy_from_slice(&[0xE0, 0x2E, 9, 0]),
            _ => self.0.transfer(transfers, timeout)?,
        }
        Ok(())
    }

    fn pause(&mut self, duration: Duration) {
        self.0.pause(duration);
    }

    fn link_speed(&self) -> u32 {
        self.0.link_speed()
    }
}

pub fn the_supply_is_read_from_either_firmware() -> Outcome {
    assert_eq!(bridge("prompt", 1).unwrap().health().unwrap().supply, Some((12_000, 1500)));
    let older = Box::new(Older(Radeon::new("gfx1200").unwrap().connect()));
    assert_eq!(
        Bridge::open(older, LinkOptions::default()).unwrap().health().unwrap().supply,
        Some((12_000, 9))
    );
    Ok(())
}

/// Damages every seventh request, until the hardware has had two seconds.
struct Flaky<T> {
    inner: T,
    requests: u32,
    age: Duration,
}

impl<T: Transport> Transport for Flaky<T> {
    fn transfer(&mut self, transfers: &mut [Transfer<'_>], timeout: Duration) -> Result<(), TransportError> {
        self.requests += 1;
        if self.age < Duration::from_secs(2) && self.requests.is_multiple_of(7) {
            return Err(TransportError::Damaged);
        }
        self.inner.transfer(transfers, timeout)
    }

    fn pause(&mut self, duration: Duration) {
        self.age += duration;
        self.inner.pause(duration);
    }

    fn link_speed(&self) -> u32 {
        self.inner.link_speed()
    }
}

pub fn opens_after_a_flaky_start_and_reports_it() -> Outcome {
    let radeon = Radeon::new("gfx1200").unwrap();
    let flaky = || Box::new(Flaky { inner: radeon.connect(), requests: 0, age: Duration::ZERO });
    let error = Device::over_usb(flaky(), &radeon.firmware(), "link-wait=1").unwrap_err();
    assert!(error.to_string().contains("damaged"), "{error}");

    let device = Device::over_usb(flaky(), &radeon.firmware(), "").unwrap();
    let description = &device.info().description;
    assert!(description.contains("Mbit/s") && !description.contains("(0 transfer errors"), "{description}");
    assert_eq!(device.buffer_with(b"settled").unwrap().to_vec().unwrap(), b"settled");
    Ok(())
}

/// The mock refuses a stream that would outlast its time-out at the real speed.
pub fn megabytes_survive_the_slow_path() -> Outcome {
    let mut bridge = bridge("late=1", 10).unwrap();
    let words: Vec<u32> = (0..1 << 20).collect();
    let mut read = vec![0; words.len()];
    bridge.write(Bar::Vram, 64 << 20, &words).unwrap();
    bridge.read(Bar::Vram, 64 << 20, &mut read).unwrap();
    assert!(read == words);
    Ok(())
}

pub fn an_access_outside_a_bar_is_refused() -> Outcome {
    let mut bridge = bridge("small-bar", 10).unwrap();
    let end = bridge.bar_size(Bar::Vram);
    for error in [bridge.write(Bar::Vram, end - 4, &[1, 2]), bridge.upload(0, &vec![0; STAGING_SIZE + 1])] {
        assert!(matches!(error.unwrap_err().0.downcast_ref(), Some(Error::OutOfRange { .. })));
    }
    bridge.write(Bar::Vram, end - 4, &[1]).unwrap();
    Ok(())
}

pub fn over_512_chunks_arrive_whole_when_fences_tear() -> Outcome {
    let rig = Rig::new("gfx1200,torn,late=5");
    let bytes = noise(1, 1_000_003).repeat(140);
    assert!(rig.device.buffer_with(&bytes).unwrap().to_vec().unwrap() == bytes);
    rig.finish()
}

/// Each payload is made of the marker that one of the next chunks would have, and those end where it lay.
pub fn payloads_may_land_late_and_hold_markers() -> Outcome {
    let rig = Rig::new("gfx1200,landing");
    let buffer = rig.device.buffer(STAGING_SIZE as u64).unwrap();
    let mut chunk = 0;
    for (ahead, invert) in [(1, false), (2, false), (1, true), (2, true)] {
        for len in [500_000, 400_000, 200_000, 100_000, 50_000, 1000] {
            chunk += 1;
            let marker: u32 = 0x5100_0000 + chunk + ahead;
            let bytes = if invert { !marker } else { marker }.to_le_bytes().repeat(len / 4);
            let mut read = vec![0; len];
            buffer.write(0, &bytes).unwrap();
            buffer.read(0, &mut read).unwrap();
            assert!(read == bytes, "chunk {chunk} was taken before it had landed");
        }
    }
    rig.finish()
}
