//! The least that a dispatch needs: some memory, and its registers.

use std::collections::BTreeMap;

use hcq_amdgpu::code::{CodeObject, Signature};
use hcq_amdgpu::{Chip, Shaders};
use hcq_mock::rdna::{Dispatch, Generation};
use hcq_mock::shader::{Memory, PAGE_SIZE, Protection};

pub const CHIPS: [Chip; 2] = [Chip::Gfx1100, Chip::Gfx1201];
const SHADERS: Shaders =
    Shaders { engines: 1, compute_units: 1, scratch_slots_per_unit: 1, lds_size: 1 << 16 };

pub fn generation(chip: Chip) -> Generation {
    if chip == Chip::Gfx1100 { Generation::Rdna3 } else { Generation::Rdna4 }
}

/// Buffers with unmapped gaps between them.
#[derive(Default)]
pub struct Machine {
    buffers: BTreeMap<u64, (Vec<u8>, Protection)>,
}

impl Machine {
    /// Each buffer has a multiple of 4 GiB after its first page, so that sums of addresses must carry.
    pub fn map(&mut self, bytes: &[u8], protection: Protection) -> u64 {
        let address = ((self.buffers.len() as u64 + 1) << 33) - PAGE_SIZE as u64;
        let mut padded = bytes.to_vec();
        padded.resize(bytes.len().next_multiple_of(PAGE_SIZE), 0);
        self.buffers.insert(address, (padded, protection));
        address
    }

    pub fn buffer(&self, address: u64) -> &[u8] {
        &self.buffers[&address].0
    }

    /// One workgroup of one wave, with 8 vector registers and the address of `arguments` in `s[0:1]`.
    pub fn launch(&mut self, chip: Chip, code: &[u8], arguments: &[u64]) -> Dispatch {
        let arguments: Vec<u8> = arguments.iter().flat_map(|argument| argument.to_le_bytes()).collect();
        let address = self.map(&arguments, Protection::ReadOnly);
        let mut user_data = [0; 16];
        user_data[..2].copy_from_slice(&[address as u32, (address >> 32) as u32]);
        Dispatch {
            generation: generation(chip),
            entry: self.map(code, Protection::ReadOnly),
            rsrc1: 0xf0 << 12,
            rsrc2: 2 << 1,
            tmpring_size: 0,
            user_data,
            groups: [1; 3],
            group_size: [32, 1, 1],
        }
    }

    /// The same, with the registers that a compiled kernel asks for.
    pub fn launch_kernel(
        &mut self,
        chip: Chip,
        object: &CodeObject,
        name: &str,
        group_size: [u32; 3],
        arguments: &[u64],
    ) -> Dispatch {
        let arguments_size = size_of_val(arguments) as u32;
        let pointers = Vec::from_iter((0..arguments_size).step_by(8));
        let signature = Signature { name, workgroup: group_size, arguments_size, pointers: &pointers };
        let kernel = object.kernel(signature, SHADERS).unwrap();
        let [rsrc1, rsrc2, _] = kernel.resources(chip.generation());
        let dispatch = self.launch(chip, object.image(), arguments);
        let tmpring_size = 1 | (32 * kernel.scratch_size).div_ceil(256) << 12;
        Dispatch { entry: dispatch.entry + kernel.entry, rsrc1, rsrc2, tmpring_size, group_size, ..dispatch }
    }

    fn find(&mut self, address: u64) -> Option<(&mut [u8], Protection)> {
        let (start, (bytes, protection)) = self.buffers.range_mut(..=address).next_back()?;
        let rest = bytes.get_mut((address - start) as usize..).filter(|rest| !rest.is_empty())?;
        Some((rest, *protection))
    }
}

impl Memory for Machine {
    fn load_page(&mut self, address: u64, bytes: &mut [u8; PAGE_SIZE]) -> Result<Protection, String> {
        let (rest, protection) = self.find(address).ok_or("nothing is mapped there")?;
        bytes.copy_from_slice(&rest[..PAGE_SIZE]);
        Ok(protection)
    }

    fn store(&mut self, address: u64, bytes: &[u8]) {
        self.find(address).unwrap().0[..bytes.len()].copy_from_slice(bytes);
    }
}
