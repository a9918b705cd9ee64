//! The `libtinymesa.so` of tinymesa 25.2.7.2, called through its C functions and the fields of its structs.
//!
//! Layouts differ between builds, so no other build is loaded. Mesa checks its input with assertions,
//! which abort: only the helper process may use this module.

#![allow(unsafe_code)]
#![cfg_attr(not(unix), allow(unused, reason = "there is no disassembler"))]

mod builder;
mod layout;
mod object;
mod variant;

use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::fs::File;
use std::path::Path;
use std::{ptr, slice};

use ::object::{Object as _, ReadCache};

pub(super) use self::builder::{Builder, Def, Index};
use self::layout::{compiler, compiler_options, decode_options, intrinsic_info, op_info};
use self::object::{Object, Zeroed};
use super::helper::INSTALL;

/// The ELF build ids of the x86-64 and the aarch64 wheel, whose layouts are the same.
const BUILD_IDS: [&str; 2] =
    ["7fd3f45c2e07500c5f989abd2dd72be7774cd2f6", "aa44ea6d60e80b3ee3ae8df0964e61f0abf54944"];

#[repr(C)]
struct DeviceId {
    gpu_id: u32,
    chip_id: u64,
}

static A630: DeviceId = DeviceId { gpu_id: 630, chip_id: 0x0603_0001 };

/// A `nir_builder`, which is returned by value.
#[repr(C)]
struct RawBuilder {
    cursor_and_flags: [u64; 3],
    shader: Object,
    function: Object,
}

/// A `nir_scalar`.
#[repr(C)]
struct Scalar(Object, c_uint);

macro_rules! symbols {
    ($($name:ident: $ty:ty,)*) => {
        struct Symbols {
            $($name: $ty,)*
        }

        impl Symbols {
            /// # Safety
            /// The library must be one of [`BUILD_IDS`], and outlive the result.
            unsafe fn load(library: &libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: these are the types in the DWARF of those builds.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name))?,)* }) }
            }
        }
    };
}

symbols! {
    nir_op_infos: Object,
    nir_intrinsic_infos: Object,
    glsl_type_singleton_init_or_ref: unsafe extern "C" fn(),
    fd_dev_info_raw: unsafe extern "C" fn(&DeviceId) -> Object,
    ir3_compiler_create: unsafe extern "C" fn(Object, &'static DeviceId, Object, Object) -> Object,
    ir3_get_compiler_options: unsafe extern "C" fn(Object) -> Object,
    nir_builder_init_simple_shader: unsafe extern "C" fn(c_uint, Object, *const c_char, ...) -> RawBuilder,
    nir_builder_instr_insert: unsafe extern "C" fn(Object, Object),
    nir_builder_instr_insert_at_top: unsafe extern "C" fn(Object, Object),
    nir_def_init: unsafe extern "C" fn(Object, Object, c_uint, c_uint),
    nir_load_const_instr_create: unsafe extern "C" fn(Object, c_uint, c_uint) -> Object,
    nir_intrinsic_instr_create: unsafe extern "C" fn(Object, c_uint) -> Object,
    nir_jump_instr_create: unsafe extern "C" fn(Object, c_uint) -> Object,
    nir_build_alu_src_arr: unsafe extern "C" fn(Object, c_uint, *const Object) -> Object,
    nir_vec_scalars: unsafe extern "C" fn(Object, &Scalar, c_uint) -> Object,
    nir_push_if: unsafe extern "C" fn(Object, Object) -> Object,
    nir_push_else: unsafe extern "C" fn(Object, Object) -> Object,
    nir_pop_if: unsafe extern "C" fn(Object, Object),
    nir_push_loop: unsafe extern "C" fn(Object) -> Object,
    nir_pop_loop: unsafe extern "C" fn(Object, Object),
    nir_lower_reg_intrinsics_to_ssa: unsafe extern "C" fn(Object) -> bool,
    nir_validate_shader: unsafe extern "C" fn(Object, *const c_char),
    ir3_finalize_nir: unsafe extern "C" fn(Object, Object, Object),
    ir3_shader_from_nir: unsafe extern "C" fn(Object, Object, Object, Object) -> Object,
    ir3_shader_get_variant: unsafe extern "C" fn(Object, Object, bool, bool, &mut bool) -> Object,
    ir3_shader_destroy: unsafe extern "C" fn(Object),
    ir3_isa_disasm: unsafe extern "C" fn(&u64, c_int, *mut libc::FILE, Object),
}

/// The loaded library, with a compiler for the A630.
pub(super) struct Library {
    symbols: Symbols,
    compiler: Object,
    /// The number and the table entry of each ALU operation and of each intrinsic, by name.
    operations: HashMap<String, (c_uint, Object)>,
    intrinsics: HashMap<String, (c_uint, Object)>,
    _handle: libloading::Library,
}

impl Library {
    pub fn open(path: &Path) -> Result<Self, String> {
        let failed = |error: &dyn std::fmt::Display| format!("cannot load {}: {error}", path.display());
        let found = build_id(File::open(path).map_err(|error| failed(&error))?);
        if !found.as_deref().is_some_and(|id| BUILD_IDS.contains(&id)) {
            let found = found.as_deref().unwrap_or("none");
            return Err(failed(&format!("its build id is {found}; for the right build: {INSTALL}")));
        }
        // SAFETY: this is a known build, whose initialisers only set up its own state.
        let handle = unsafe { libloading::Library::new(path) }.map_err(|error| failed(&error))?;
        // SAFETY: the build id is checked, and the handle is kept beside the symbols.
        let symbols = unsafe { Symbols::load(&handle) }.map_err(|error| failed(&error))?;
        let mut options = Zeroed::new();
        // SAFETY: each field is of its object's struct, and the tables have the stated lengths.
        unsafe {
            (symbols.glsl_type_singleton_init_or_ref)();
            options.object().set(compiler_options::DISABLE_CACHE, true);
            let info = (symbols.fd_dev_info_raw)(&A630);
            let compiler = (symbols.ir3_compiler_create)(Object::NULL, &A630, info, options.object());
            // A preamble writes the constant file, which no recorded dispatch on this GPU does.
            compiler.set(compiler::HAS_PREAMBLE, false);
            let operations = by_name(symbols.nir_op_infos, op_info::COUNT, op_info::SIZE);
            let intrinsics =
                by_name(symbols.nir_intrinsic_infos, intrinsic_info::COUNT, intrinsic_info::SIZE);
            Ok(Self { symbols, compiler, operations, intrinsics, _handle: handle })
        }
    }

    #[cfg(not(unix))]
    pub fn disassemble(&self, _: u64) -> Result<Vec<u8>, String> {
        Err("Mesa's disassembler needs a Unix system".into())
    }

    #[cfg(unix)]
    pub fn disassemble(&self, instruction: u64) -> Result<Vec<u8>, String> {
        let (mut text, mut length, mut options) = (ptr::null_mut(), 0, Zeroed::new());
        // SAFETY: the stream sets `text` and `length` as it is closed, and `text` is then ours to free.
        unsafe {
            let stream = libc::open_memstream(&mut text, &mut length);
            if stream.is_null() {
                return Err(std::io::Error::last_os_error().to_string());
            }
            options.object().set(decode_options::GPU_ID, A630.gpu_id);
            options.object().set(decode_options::SHOW_ERRORS, true);
            (self.symbols.ir3_isa_disasm)(&instruction, size_of::<u64>() as c_int, stream, options.object());
            libc::fclose(stream);
            let line = slice::from_raw_parts(text.cast::<u8>(), length).to_vec();
            libc::free(text.cast::<c_void>());
            Ok(line)
        }
    }
}

fn build_id(file: File) -> Option<String> {
    let cache = ReadCache::new(file);
    let id = ::object::File::parse(&cache).ok()?.build_id().ok()??;
    Some(id.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// # Safety
/// `table` must have `count` entries of `size` bytes, each starting with a pointer to its name.
unsafe fn by_name(table: Object, count: usize, size: usize) -> HashMap<String, (c_uint, Object)> {
    let entries = (0..count).map(|number| {
        let entry = table.at(number * size);
        // SAFETY: the caller vouches for the entry.
        let name = unsafe { CStr::from_ptr(entry.get(layout::NAME)) };
        (name.to_string_lossy().into_owned(), (number as c_uint, entry))
    });
    entries.collect()
}
