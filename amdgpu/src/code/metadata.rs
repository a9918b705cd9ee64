//! The note in which the compiler says how each kernel must be called. It is MessagePack, and optional.

use std::collections::BTreeMap;

use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, Object};
use serde::Deserialize;

use super::{CodeError, Elf};

const NT_AMDGPU_METADATA: u32 = 32;
/// LLVM's notes nest five deep.
const DEEPEST_NESTING: usize = 16;

/// What a kernel's caller says about it.
#[derive(Debug, Clone, Copy)]
pub struct Signature<'a> {
    /// The kernel's name in its code object.
    pub name: &'a str,
    /// The threads of one workgroup.
    pub workgroup: [u32; 3],
    /// The bytes of arguments that a launch passes.
    pub arguments_size: u32,
    /// The offsets of the pointers among them.
    pub pointers: &'a [u32],
}

#[derive(Deserialize)]
struct Note {
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<Convention>,
}

/// How one kernel must be called.
#[derive(Debug, Deserialize)]
pub(super) struct Convention {
    #[serde(rename = ".symbol")]
    symbol: String,
    #[serde(rename = ".reqd_workgroup_size")]
    workgroup: Option<[u32; 3]>,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub most_threads: u32,
    #[serde(rename = ".args")]
    arguments: Option<Vec<Argument>>,
}

#[derive(Debug, Deserialize)]
struct Argument {
    #[serde(rename = ".offset")]
    offset: u32,
    #[serde(rename = ".value_kind")]
    kind: String,
}

impl Convention {
    /// The conventions in `elf`, by kernel name.
    pub fn read_all(elf: &Elf<'_>) -> Result<BTreeMap<String, Self>, CodeError> {
        let Some(section) = elf.section_by_name(".note") else { return Ok(BTreeMap::new()) };
        let mut conventions = BTreeMap::new();
        for note in section.elf_section_header().notes(LE, elf.data())?.into_iter().flatten() {
            let note = note?;
            if note.name() == b"AMDGPU" && note.n_type(LE).0 == NT_AMDGPU_METADATA {
                let mut reader = rmp_serde::Deserializer::from_read_ref(note.desc());
                reader.set_max_depth(DEEPEST_NESTING);
                let damaged = |cause| CodeError::Damaged(format!("its metadata: {cause}"));
                for kernel in Note::deserialize(&mut reader).map_err(damaged)?.kernels {
                    conventions.insert(kernel.symbol.trim_end_matches(".kd").to_owned(), kernel);
                }
            }
        }
        Ok(conventions)
    }

    pub fn check(&self, signature: Signature<'_>) -> Result<(), CodeError> {
        let name = || signature.name.to_owned();
        if let Some(expected) = self.workgroup.filter(|&workgroup| workgroup != signature.workgroup) {
            return Err(CodeError::Workgroup { name: name(), expected, declared: signature.workgroup });
        }
        let Some(arguments) = &self.arguments else { return Ok(()) };
        let pointers = arguments.iter().filter(|argument| argument.kind == "global_buffer");
        let expected: Vec<_> = pointers.map(|argument| argument.offset).collect();
        if expected != signature.pointers {
            return Err(CodeError::Pointers { name: name(), expected, declared: signature.pointers.into() });
        }
        Ok(())
    }
}
