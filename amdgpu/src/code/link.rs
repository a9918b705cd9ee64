//! The little linking that a code object needs: placing its sections, and resolving relative addresses.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use object::elf::{ET_REL, SHF_ALLOC, SHT_NOBITS, SHT_PROGBITS};
use object::read::elf::{ElfSection64, ElfSymbol64, FileHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags};
use object::{RelocationTarget, SectionIndex};

use super::{CodeError, Elf};

const LARGEST_IMAGE: u64 = 256 << 20;

const R_AMDGPU_REL32: u32 = 4;
const R_AMDGPU_REL64: u32 = 5;
const R_AMDGPU_REL32_LO: u32 = 10;
const R_AMDGPU_REL32_HI: u32 = 11;

type Section<'a, 'b> = ElfSection64<'a, 'b, LE>;
type Symbol<'a, 'b> = ElfSymbol64<'a, 'b, LE>;

/// The sections that kernels use, each at its offset.
#[derive(Default)]
pub(super) struct Image {
    pub bytes: Vec<u8>,
    starts: HashMap<SectionIndex, u64>,
}

impl Image {
    pub fn link(elf: &Elf<'_>) -> Result<Self, CodeError> {
        check_symbols(elf)?;
        if let Some((_, relocation)) = elf.dynamic_relocations().and_then(|mut all| all.next()) {
            return Err(CodeError::Relocation(kind(&relocation)));
        }
        let mut image = Self::default();
        let sections: Vec<_> = elf.sections().filter(is_loaded).collect();
        for section in &sections {
            image.place(section, is_linked(elf))?;
        }
        for section in sections.iter().filter(|_| !is_linked(elf)) {
            for (offset, relocation) in section.relocations() {
                image.relocate(elf, image.starts[&section.index()].saturating_add(offset), &relocation)?;
            }
        }
        Ok(image)
    }

    /// The offset of each kernel's descriptor, by the kernel's name.
    pub fn kernels(&self, elf: &Elf<'_>) -> Result<BTreeMap<String, u64>, CodeError> {
        let mut kernels = BTreeMap::new();
        for symbol in symbols(elf) {
            if let Some(name) = symbol.name()?.strip_suffix(".kd") {
                kernels.insert(name.to_owned(), self.offset_of(elf, &symbol)?);
            }
        }
        Ok(kernels)
    }

    /// A linked object says where its sections go. Those of an unlinked one follow each other.
    fn place(&mut self, section: &Section<'_, '_>, linked: bool) -> Result<(), CodeError> {
        let used = self.bytes.len() as u64;
        let next = used.checked_next_multiple_of(section.align().max(1)).unwrap_or(u64::MAX);
        let start = if linked { section.address() } else { next };
        let (data, end) = (section.data()?, start.saturating_add(section.size()));
        if end > LARGEST_IMAGE {
            return Err(CodeError::TooLarge { limit: LARGEST_IMAGE });
        }
        if start < used {
            return Err(damaged("its sections overlap"));
        }
        self.bytes.resize(end as usize, 0);
        self.bytes[start as usize..][..data.len()].copy_from_slice(data);
        self.starts.insert(section.index(), start);
        Ok(())
    }

    fn relocate(&mut self, elf: &Elf<'_>, place: u64, relocation: &Relocation) -> Result<(), CodeError> {
        let RelocationTarget::Symbol(symbol) = relocation.target() else {
            return Err(damaged("a relocation has no symbol"));
        };
        let target = self.offset_of(elf, &elf.symbol_by_index(symbol)?)?;
        let distance = target.wrapping_add_signed(relocation.addend()).wrapping_sub(place).to_le_bytes();
        let value = match kind(relocation) {
            R_AMDGPU_REL64 => &distance[..],
            R_AMDGPU_REL32 | R_AMDGPU_REL32_LO => &distance[..4],
            R_AMDGPU_REL32_HI => &distance[4..],
            other => return Err(CodeError::Relocation(other)),
        };
        let field = self.bytes.get_mut(place as usize..).and_then(|rest| rest.get_mut(..value.len()));
        field.ok_or_else(|| damaged("a relocation lies outside the image"))?.copy_from_slice(value);
        Ok(())
    }

    fn offset_of(&self, elf: &Elf<'_>, symbol: &Symbol<'_, '_>) -> Result<u64, CodeError> {
        let start = symbol.section_index().and_then(|section| self.starts.get(&section));
        let start = start.ok_or_else(|| damaged("a symbol lies in no section that is loaded"))?;
        Ok(if is_linked(elf) { symbol.address() } else { start.saturating_add(symbol.address()) })
    }
}

/// A call of a function that does not exist, such as `get_global_id`, compiles without an error.
fn check_symbols(elf: &Elf<'_>) -> Result<(), CodeError> {
    let undefined = symbols(elf).filter(ObjectSymbol::is_undefined).map(|symbol| symbol.name());
    let names: BTreeSet<&str> = undefined.collect::<Result<_, _>>()?;
    if names.is_empty() {
        Ok(())
    } else {
        Err(CodeError::Undefined(names.into_iter().map(Into::into).collect()))
    }
}

fn symbols<'a, 'b>(elf: &'b Elf<'a>) -> impl Iterator<Item = Symbol<'a, 'b>> {
    elf.symbols().chain(elf.dynamic_symbols())
}

fn is_linked(elf: &Elf<'_>) -> bool {
    elf.elf_header().e_type(LE) != ET_REL
}

fn is_loaded(section: &Section<'_, '_>) -> bool {
    let header = section.elf_section_header();
    header.sh_flags(LE).contains(SHF_ALLOC)
        && matches!(header.sh_type(LE), SHT_PROGBITS | SHT_NOBITS)
        && section.name() != Ok(".eh_frame")
}

fn kind(relocation: &Relocation) -> u32 {
    match relocation.flags() {
        RelocationFlags::Elf { r_type } => r_type.0,
        _ => 0,
    }
}

fn damaged(why: &str) -> CodeError {
    CodeError::Damaged(why.into())
}
