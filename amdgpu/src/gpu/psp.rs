//! The platform security processor, through which all firmware is loaded.
//!
//! Its bootloader takes the secure OS through a mailbox. The OS then takes the other images as commands on a
//! ring in VRAM. Both fetch each image from the staging memory, through the MM hub. Layouts are those of
//! Linux's `psp_gfx_if.h`.

use std::time::Duration;

use super::hardware::{Hardware, PATIENCE, halves};
use super::layout::{PSP_COMMAND, PSP_FENCE, PSP_RING, PSP_RING_SIZE, STAGING, TRUSTED_MEMORY};
use crate::bus::Bar;
use crate::firmware::{Firmware, Image, SecureOs};
use crate::registers::{
    C2PMSG_35 as BOOTLOADER_COMMAND, C2PMSG_36 as BOOTLOADER_ADDRESS, C2PMSG_64 as RING_COMMAND,
    C2PMSG_67 as RING_WRITE_POINTER, C2PMSG_69 as RING_ADDRESS, C2PMSG_71 as RING_SIZE,
    C2PMSG_81 as SIGN_OF_LIFE,
};
use crate::{Error, Generation, Result};

const READY: u32 = 1 << 31;
const CREATE_KERNEL_RING: u32 = 0x2_0000;
const DESTROY_RINGS: u32 = 0x3_0000;
/// Linux waits this long after a ring command, since the reply can be read too early.
const RING_HANDSHAKE: Duration = Duration::from_millis(20);

const SETUP_TMR: u32 = 0x05;
const LOAD_IP_FW: u32 = 0x06;
const LOAD_TOC: u32 = 0x20;
const AUTOLOAD_RLC: u32 = 0x21;

// In words.
const FRAME_SIZE: usize = 16;
const COMMAND_SIZE: usize = 256;
const COMMAND_ID: usize = 2;
const COMMAND_ARGUMENTS: usize = 7;
const COMMAND_RESPONSE: u64 = 216;

pub fn is_running(hw: &mut Hardware) -> Result<bool> {
    Ok(hw.read(SIGN_OF_LIFE)? != 0)
}

/// Loads every image, and has the RLC hand them to their engines.
pub fn load(hw: &mut Hardware, firmware: &Firmware) -> Result<()> {
    if !is_running(hw)? {
        start_secure_os(hw, &firmware.secure_os)?;
    }
    create_ring(hw)?;
    let trusted_size = match &firmware.secure_os.contents {
        Some(contents) => send_image(hw, LOAD_TOC, contents)?,
        None => 0,
    };
    // The SMU must run before trusted memory is set up.
    send_image(hw, LOAD_IP_FW, &firmware.smu)?;
    if hw.generation() == Generation::Gfx11 {
        set_up_trusted_memory(hw, trusted_size)?;
    }
    for image in &firmware.engines {
        send_image(hw, LOAD_IP_FW, image)?;
    }
    submit(hw, "the start of the RLC", AUTOLOAD_RLC, &[]).map(drop)
}

fn start_secure_os(hw: &mut Hardware, os: &SecureOs) -> Result<()> {
    for image in &os.prelude {
        give_to_bootloader(hw, image)?;
        wait_for_bootloader(hw)?;
    }
    give_to_bootloader(hw, &os.kernel)?;
    hw.poll("the secure OS to start", PATIENCE, |hw| hw.read(SIGN_OF_LIFE), |word| word != 0).map(drop)
}

fn give_to_bootloader(hw: &mut Hardware, image: &Image) -> Result<()> {
    wait_for_bootloader(hw)?;
    stage(hw, image)?;
    hw.write(BOOTLOADER_ADDRESS.word((STAGING >> 20) as u32))?;
    hw.write(BOOTLOADER_COMMAND.word(image.kind))
}

fn wait_for_bootloader(hw: &mut Hardware) -> Result<()> {
    hw.wait_for("the security processor's bootloader", BOOTLOADER_COMMAND.masked(READY, READY))
}

fn stage(hw: &mut Hardware, image: &Image) -> Result<()> {
    log::debug!("loading {} bytes of {} as {:#x}", image.bytes.len(), image.file, image.kind);
    // Images are known to load with zeros behind them, not with the rest of an earlier one.
    hw.bus.upload(0, &[&image.bytes[..], &[0; 4]].concat())?;
    // Its read is also a round trip through the bus, behind the upload.
    hw.flush_hdp()
}

fn create_ring(hw: &mut Hardware) -> Result<()> {
    if hw.read(RING_SIZE)? != 0 {
        hw.write(RING_COMMAND.word(DESTROY_RINGS))?;
        hw.bus.pause(RING_HANDSHAKE);
    }
    hw.wait_for("the secure OS to take commands", RING_COMMAND.masked(READY, READY))?;
    // What an earlier boot left there could pass for an answer.
    hw.write_vram(PSP_FENCE, &[0])?;
    hw.write_wide(RING_ADDRESS, hw.controller_address(PSP_RING))?;
    hw.write(RING_SIZE.word(PSP_RING_SIZE))?;
    hw.write(RING_COMMAND.word(CREATE_KERNEL_RING))?;
    hw.bus.pause(RING_HANDSHAKE);
    hw.wait_for("the secure OS to create its ring", RING_COMMAND.masked(READY | 0xFFFF, READY))
}

fn set_up_trusted_memory(hw: &mut Hardware, size: u32) -> Result<()> {
    const GIVES_BOTH_ADDRESSES: u32 = 1 << 1;
    let room = TRUSTED_MEMORY.end - TRUSTED_MEMORY.start;
    if u64::from(size) > room {
        return Err(Error::TrustedMemory { wanted: size.into(), room });
    }
    let arguments = [
        halves(hw.controller_address(TRUSTED_MEMORY.start)),
        [size, GIVES_BOTH_ADDRESSES],
        halves(TRUSTED_MEMORY.start),
    ];
    submit(hw, "its trusted memory", SETUP_TMR, arguments.as_flattened()).map(drop)
}

fn send_image(hw: &mut Hardware, id: u32, image: &Image) -> Result<u32> {
    stage(hw, image)?;
    submit(hw, &image.file, id, [halves(STAGING), [image.bytes.len() as u32, image.kind]].as_flattened())
}

/// Runs one command. Returns the size of trusted memory, which is part of every response.
fn submit(hw: &mut Hardware, subject: &str, id: u32, arguments: &[u32]) -> Result<u32> {
    let ring_words = PSP_RING_SIZE / 4;
    let position = hw.read(RING_WRITE_POINTER)? % ring_words;
    let fence = position + 1;

    let mut command = [0; COMMAND_SIZE];
    command[COMMAND_ID] = id;
    command[COMMAND_ARGUMENTS..][..arguments.len()].copy_from_slice(arguments);
    hw.write_vram(PSP_COMMAND, &command)?;

    let mut frame = [0; FRAME_SIZE];
    frame[0..2].copy_from_slice(&halves(hw.controller_address(PSP_COMMAND)));
    frame[3..5].copy_from_slice(&halves(hw.controller_address(PSP_FENCE)));
    frame[5] = fence;
    hw.write_vram(PSP_RING + 4 * u64::from(position), &frame)?;
    hw.write(RING_WRITE_POINTER.word((position + FRAME_SIZE as u32) % ring_words))?;

    let read_fence = |hw: &mut Hardware| Ok(hw.bus.read_word(Bar::Vram, PSP_FENCE)?);
    hw.poll("the secure OS to finish a command", PATIENCE, read_fence, |word| word == fence)?;
    let mut response = [0; 5];
    hw.read_vram(PSP_COMMAND + 4 * COMMAND_RESPONSE, &mut response)?;
    match response {
        [0, .., trusted_size] => Ok(trusted_size),
        [status, ..] => Err(Error::SecurityProcessor { subject: subject.into(), status }),
    }
}
