//! The security processor: its boot loader, and the ring of its secure OS (Linux's `psp_gfx_if.h`).

use std::time::Duration;

use super::Delay;
use super::firmware::{Part, is_made_up};
use crate::Complaint;
use crate::radeon::machine::Machine;
use crate::radeon::memory::hub::Permission;
use crate::radeon::memory::{SYSTEM, join, word_at};
use crate::radeon::registers::Hub;
use crate::radeon::registers::Reg::{self, *};
use crate::radeon::rules::{BAD_COMMAND, BAD_FIRMWARE, BOOT_ORDER, MISSING_HDP_FLUSH, MISSING_POLL};

const READY: u32 = 1 << 31;
/// The boot loader's commands, in the order in which it takes them, and whether every real file has the part.
const LOADER_STEPS: [(u32, Part, bool); 8] = [
    (0x8_0000, Part::KeyDatabase, true),
    (0x1000_0000, Part::SecurityPatchLevels, true),
    (0x1_0000, Part::SystemDriver, true),
    (0xB_0000, Part::SocDriver, false),
    (0xD_0000, Part::InterfaceDriver, false),
    (0xC_0000, Part::DebugDriver, false),
    (0xE_0000, Part::RasDriver, false),
    (0x2_0000, Part::SecureOs, true),
];

const CREATE_RING: u32 = 0x2_0000;
const DESTROY_RINGS: u32 = 0x3_0000;
const HANDSHAKE: Duration = Duration::from_millis(20);
const FRAME_WORDS: u32 = 16;
const COMMAND_SIZE: usize = 1024;
const RESPONSE_STATUS: u64 = 864;
const RESPONSE_TMR_SIZE: u64 = RESPONSE_STATUS + 16;

const SETUP_TMR: u32 = 0x05;
const LOAD_IP_FW: u32 = 0x06;
const LOAD_TOC: u32 = 0x20;
const AUTOLOAD_RLC: u32 = 0x21;
const TMR_SIZE: u32 = 0x120_0000;
const TMR_ALIGNMENT: u64 = 1 << 20;

/// Each of AMD's images but the key database of gfx11 has this at offset 16, and then its signed size.
const SIGNATURE: &[u8] = b"$PS1";
const SIGNATURE_HEADER: usize = 0x100;
const LARGEST_IMAGE: u32 = 1 << 20;

#[derive(Default)]
pub struct Psp {
    /// The step that the boot loader is busy with, and the next that it accepts.
    loading: Option<(usize, Delay)>,
    next_step: usize,
    /// Whether the first image was one of the mock's own.
    made_up: Option<bool>,
    /// When the ring was last created or destroyed, until the host has seen that done.
    handshake: Option<(Duration, Delay)>,
    /// The ring's offset in VRAM and its size in words.
    ring: Option<(u64, u32)>,
    read_pointer: u32,
    working: Option<Delay>,
    tmr_ready: bool,
    loaded: Vec<Part>,
}

impl Psp {
    pub fn reopen(&mut self) {
        (self.loading, self.handshake, self.working) = (None, None, None);
        if !self.is_alive() {
            self.next_step = 0;
        }
    }

    /// Forgets what was loaded through the ring, but keeps the secure OS.
    pub fn unload(&mut self) {
        (self.tmr_ready, self.loaded) = (false, Vec::new());
    }

    pub fn has_loaded(&self, part: Part) -> bool {
        self.loaded.contains(&part)
    }

    pub fn runs_made_up_firmware(&self) -> bool {
        self.made_up == Some(true)
    }

    fn is_alive(&self) -> bool {
        self.next_step == LOADER_STEPS.len()
    }
}

impl Machine {
    pub(super) fn read_psp(&mut self, register: Reg) -> Result<u32, Complaint> {
        let psp = &mut self.blocks.psp;
        match register {
            MP0_C2PMSG_35 | MP0_C2PMSG_81 => {
                if let Some((step, _)) = psp.loading.take_if(|(_, delay)| delay.poll()) {
                    self.load_component(step)?;
                }
                let psp = &self.blocks.psp;
                Ok(match register {
                    MP0_C2PMSG_35 if psp.loading.is_none() => READY,
                    MP0_C2PMSG_35 => self.registers.get(register),
                    _ => psp.is_alive().into(),
                })
            }
            MP0_C2PMSG_64 => {
                if let Some((since, _)) = psp.handshake {
                    psp.handshake.take_if(|(_, delay)| delay.poll());
                    self.require_pause(since, HANDSHAKE, "creating or destroying the PSP's ring");
                }
                Ok(if self.blocks.psp.is_alive() && self.blocks.psp.handshake.is_none() { READY } else { 0 })
            }
            _ => Ok(self.registers.get(register)),
        }
    }

    pub(super) fn write_psp(&mut self, register: Reg, value: u32) -> Result<(), Complaint> {
        match register {
            MP0_C2PMSG_35 => self.start_loading(value),
            MP0_C2PMSG_64 => self.control_ring(value),
            MP0_C2PMSG_67 => {
                let psp = &mut self.blocks.psp;
                if psp.ring.is_none() {
                    return Err(BOOT_ORDER.broken("a PSP command is sent before the ring is created"));
                } else if psp.handshake.is_some() {
                    return Err(
                        MISSING_POLL.broken("a PSP command is sent before the ring is reported ready")
                    );
                }
                psp.working = Some(Delay::new(&self.config));
                self.check_upload_is_flushed()
            }
            _ => Ok(()),
        }
    }

    fn start_loading(&mut self, command: u32) -> Result<(), Complaint> {
        let unknown = || BAD_COMMAND.broken(format!("the PSP's boot loader has no command {command:#x}"));
        let step = LOADER_STEPS.iter().position(|&(known, ..)| known == command).ok_or_else(unknown)?;
        let (part, psp) = (LOADER_STEPS[step].1, &mut self.blocks.psp);
        if psp.loading.is_some() {
            return Err(MISSING_POLL.broken(format!("{part:?} is sent while the PSP's boot loader is busy")));
        } else if step < psp.next_step {
            return Err(BOOT_ORDER.broken(format!("the PSP's boot loader is already past {part:?}")));
        }
        let in_file = |part| psp.runs_made_up_firmware() && Part::of_psp(self.config.chip).contains(part);
        let mut skipped = LOADER_STEPS[psp.next_step..step].iter();
        if let Some((_, missing, _)) = skipped.find(|(_, part, always)| *always || in_file(part)) {
            return Err(BOOT_ORDER.broken(format!("the PSP's boot loader needs {missing:?} before {part:?}")));
        }
        psp.loading = Some((step, Delay::new(&self.config)));
        self.check_upload_is_flushed()
    }

    fn load_component(&mut self, step: usize) -> Result<(), Complaint> {
        self.registers.require("the PSP's boot loader", [(MP0_C2PMSG_36, 0, 0)])?;
        let (part, address) = (LOADER_STEPS[step].1, u64::from(self.registers.get(MP0_C2PMSG_36)) << 20);
        self.blocks.psp.next_step = step + 1;
        self.verify(part, address, None).or_else(|complaint| match part {
            // Linux sends the table of patch levels to gfx11, and tinygrad the key database again.
            Part::SecurityPatchLevels if !self.config.is_gfx12() => {
                self.verify(Part::KeyDatabase, address, None)
            }
            _ => Err(complaint),
        })
    }

    fn check_upload_is_flushed(&self) -> Result<(), Complaint> {
        match self.bridge.dma.unflushed {
            true => Err(MISSING_HDP_FLUSH.broken("the PSP is given firmware with no flush after its upload")),
            false => Ok(()),
        }
    }

    /// Checks that `part` is at a virtual address: every byte of a made-up part, and the header of a real one.
    fn verify(&mut self, part: Part, address: u64, size: Option<u32>) -> Result<(), Complaint> {
        let wrong =
            |why: &str| BAD_FIRMWARE.broken(format!("the image at {address:#x} is not {part:?}: {why}"));
        if size.is_some_and(|size| size > LARGEST_IMAGE) {
            return Err(wrong("it is too large"));
        }
        let header = self.fetch_image(address, SIGNATURE_HEADER)?;
        if *self.blocks.psp.made_up.get_or_insert(is_made_up(&header)) {
            let wanted = part.bytes();
            if size.is_some_and(|size| size as usize != wanted.len()) {
                return Err(wrong(&format!("that has {} bytes", wanted.len())));
            }
            let found = self.fetch_image(address, wanted.len())?;
            let difference = found.iter().zip(&wanted).position(|(found, wanted)| found != wanted);
            return difference.map_or(Ok(()), |offset| Err(wrong(&format!("byte {offset} differs"))));
        }
        let signed_size = SIGNATURE_HEADER + word_at(&header, 20) as usize;
        let unsigned = part == Part::KeyDatabase && !self.config.is_gfx12();
        if !unsigned && !header[16..].starts_with(SIGNATURE) {
            return Err(wrong("it has no signature"));
        } else if size.is_some_and(|size| (size as usize) < signed_size) {
            return Err(wrong("it is shorter than its signature says"));
        }
        self.fetch_image(address, signed_size.min(LARGEST_IMAGE as usize)).map(drop)
    }

    fn fetch_image(&mut self, address: u64, len: usize) -> Result<Vec<u8>, Complaint> {
        let spans = self.translate(Hub::MM, address, len as u64, Permission::Read)?;
        for span in &spans {
            self.memory.caches.check_hdp_flushed("the PSP", &span.range)?;
            if span.range.start >= SYSTEM {
                self.land_for_psp();
            }
        }
        let mut image = vec![0; len];
        self.gather(&spans, &mut image);
        Ok(image)
    }

    fn control_ring(&mut self, command: u32) -> Result<(), Complaint> {
        if !self.blocks.psp.is_alive() {
            return Err(BOOT_ORDER.broken("the PSP's ring is set up before its secure OS runs"));
        }
        self.blocks.psp.ring = match command {
            DESTROY_RINGS => None,
            CREATE_RING if self.blocks.psp.ring.is_some() => {
                return Err(BOOT_ORDER.broken("the PSP's ring is created while the last one exists"));
            }
            CREATE_RING => {
                let user = "the PSP's ring";
                self.registers.require(user, [(MP0_C2PMSG_71, FRAME_WORDS * 4 - 1, 0)])?;
                let size = self.registers.get(MP0_C2PMSG_71).max(FRAME_WORDS * 4);
                let address = self.registers.pair(user, MP0_C2PMSG_69, MP0_C2PMSG_70)?;
                Some((self.in_frame_buffer(user, address, size.into())?, size / 4))
            }
            _ => return Err(BAD_COMMAND.broken(format!("the PSP has no ring command {command:#x}"))),
        };
        self.blocks.psp.read_pointer = self.registers.get(MP0_C2PMSG_67);
        self.blocks.psp.handshake = Some((self.now(), Delay::new(&self.config)));
        Ok(())
    }

    /// Counts a read of VRAM as a poll of the PSP's fence, and runs its commands when their time has come.
    pub fn poll_psp_ring(&mut self) -> Result<(), Complaint> {
        let psp = &mut self.blocks.psp;
        let (Some(_), Some((ring, words))) = (psp.working.take_if(Delay::poll), psp.ring) else {
            return Ok(());
        };
        let end = self.registers.get(MP0_C2PMSG_67) % words;
        if !end.is_multiple_of(FRAME_WORDS) {
            return Err(BAD_COMMAND.broken(format!("the PSP's write pointer {end:#x} is inside a frame")));
        }
        let mut at = std::mem::replace(&mut psp.read_pointer, end) % words / FRAME_WORDS * FRAME_WORDS;
        while at != end {
            let frame: [u8; 24] = self.memory.load(ring + u64::from(at) * 4);
            let address_at = |offset| join(word_at(&frame, offset), word_at(&frame, offset + 4));
            let command = self.in_frame_buffer("the PSP's command", address_at(0), COMMAND_SIZE as u64)?;
            let fence = self.in_frame_buffer("the PSP's fence", address_at(12), 4)?;
            let outcome = self.run_psp_command(command);
            self.memory.write(command + RESPONSE_STATUS, &u32::from(outcome.is_err()).to_le_bytes());
            self.memory.write(fence, &frame[20..]);
            self.note(outcome);
            at = (at + FRAME_WORDS) % words;
        }
        Ok(())
    }

    fn run_psp_command(&mut self, place: u64) -> Result<(), Complaint> {
        let command: [u8; COMMAND_SIZE] = self.memory.load(place);
        let argument = |index: usize| word_at(&command, 28 + 4 * index);
        let (address, size) = (join(argument(0), argument(1)), argument(2));
        let tmr_size = if self.config.traces { 0 } else { TMR_SIZE };
        let early =
            |what: &str, needs: Part| BOOT_ORDER.broken(format!("the PSP needs {needs:?} before {what}"));
        let parts = Part::of_blocks(self.config.chip);
        let psp = &self.blocks.psp;
        match word_at(&command, 8) {
            LOAD_TOC => {
                self.verify(Part::TableOfContents, address, Some(size))?;
                self.memory.write(place + RESPONSE_TMR_SIZE, &tmr_size.to_le_bytes());
                self.blocks.psp.loaded.push(Part::TableOfContents);
            }
            _ if !psp.has_loaded(Part::TableOfContents) => {
                return Err(early("any other", Part::TableOfContents));
            }
            SETUP_TMR if !psp.has_loaded(Part::Smu) => return Err(early("the TMR", Part::Smu)),
            SETUP_TMR => {
                let offset = self.in_frame_buffer("the TMR", address, size.into())?;
                if size < tmr_size || offset % TMR_ALIGNMENT != 0 || join(argument(4), argument(5)) != offset
                {
                    let detail =
                        format!("the TMR needs {tmr_size:#x} bytes on a MiB boundary, by both its addresses");
                    return Err(BAD_COMMAND.broken(detail));
                }
                self.blocks.psp.tmr_ready = true;
            }
            LOAD_IP_FW => {
                let unknown =
                    || BAD_COMMAND.broken(format!("this chip has no firmware of type {:#x}", argument(3)));
                let part = parts.into_iter().find(|&part| part as u32 == argument(3)).ok_or_else(unknown)?;
                if part != Part::Smu && !psp.tmr_ready && !self.config.is_gfx12() {
                    return Err(BOOT_ORDER.broken(format!("{part:?} is loaded before the TMR is set up")));
                } else if psp.has_loaded(Part::RlcG) {
                    return Err(
                        BOOT_ORDER.broken(format!("{part:?} is loaded after RlcG, which must be last"))
                    );
                }
                self.verify(part, address, Some(size))?;
                self.blocks.psp.loaded.push(part);
            }
            AUTOLOAD_RLC => match parts.into_iter().find(|&part| !psp.has_loaded(part)) {
                Some(missing) => return Err(early("the RLC autoload", missing)),
                None => self.start_autoload(),
            },
            id => return Err(BAD_COMMAND.broken(format!("the PSP has no command {id:#x}"))),
        }
        Ok(())
    }
}
