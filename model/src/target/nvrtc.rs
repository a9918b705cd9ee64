//! Compiles CUDA C++ with NVIDIA's run-time compiler, which is loaded when it is needed.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;

use libloading::Library;

use super::process;

const INSTALL: &str = "pip install nvidia-cuda-nvrtc-cu12";
const NAMES: [&str; 2] = ["libnvrtc.so.12", "libnvrtc.so.13"];
/// Hopper is the first on which a kernel can start before the last has ended.
const FLAGS: [&CStr; 2] = [c"--gpu-architecture=sm_90", c"--std=c++17"];
/// The PTX for older GPUs leaves out the lines with these, which only gain time.
const HOPPER_ONLY: [&str; 3] = ["griddepcontrol", "hcq_waits_itself", "cp.async.bulk.prefetch"];

type Program = *mut c_void;
type Texts = *const *const c_char;

pub struct Nvrtc {
    library: Library,
    pub version: [c_int; 2],
}

impl Nvrtc {
    /// The given library, or the system's, or else that of the `python3` on the path.
    pub fn find(given: Option<&Path>) -> Result<Self, String> {
        let in_folder = |folder: PathBuf| NAMES.map(|name| folder.join(name));
        let system = [PathBuf::new(), "/usr/local/cuda/lib64".into()].into_iter().flat_map(in_folder);
        let packages = ["nvidia.cuda_nvrtc", "nvidia.cu13"].into_iter().filter_map(process::python_package);
        let mut usual = system.chain(packages.flat_map(|package| in_folder(package.join("lib"))));
        let missing =
            |reason| format!("the compiler for CUDA is missing ({reason}); to install it: {INSTALL}");
        match given {
            Some(path) => Self::load(path).map_err(|error| missing(format!("{}: {error}", path.display()))),
            None => usual.find_map(|path| Self::load(&path).ok()).ok_or_else(|| missing(NAMES.join(" or "))),
        }
    }

    fn load(path: &Path) -> Result<Self, libloading::Error> {
        let [mut major, mut minor] = [0; 2];
        // SAFETY: the library is NVIDIA's or the caller's choice, and the function writes two integers.
        let library = unsafe {
            let library = Library::new(path)?;
            library.get::<unsafe extern "C" fn(&mut c_int, &mut c_int) -> c_int>("nvrtcVersion")?(
                &mut major, &mut minor,
            );
            library
        };
        Ok(Self { library, version: [major, minor] })
    }

    /// Gives PTX for Ampere and later, a zero byte, and machine code for Hopper.
    pub fn compile(&self, source: &str) -> Result<Vec<u8>, String> {
        let source = CString::new(source).expect("generated source has no zero byte");
        let [log, text, binary] = self.outputs(&source).map_err(|error| format!("NVRTC: {error}"))?;
        if binary.is_empty() {
            return Err(format!("compiling for cuda failed: {:.2000}", String::from_utf8_lossy(&log)));
        }
        let text = String::from_utf8_lossy(&text).replace(".target sm_90", ".target sm_80");
        let is_portable = |line: &&str| !HOPPER_ONLY.iter().any(|name| line.contains(name));
        let text: String = text.trim_end_matches('\0').split_inclusive('\n').filter(is_portable).collect();
        Ok([text.as_bytes(), &[0], &binary].concat())
    }

    /// The log, the PTX and the machine code. The last two are empty after a failure.
    fn outputs(&self, source: &CStr) -> Result<[Vec<u8>; 3], libloading::Error> {
        type Create =
            unsafe extern "C" fn(&mut Program, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int;
        let (library, mut program, flags) = (&self.library, ptr::null_mut(), FLAGS.map(CStr::as_ptr));
        // SAFETY: the signatures are those of nvrtc.h. Each output is given the room that NVRTC asks for, and a
        // program that could not be created is null, which the other calls refuse.
        unsafe {
            library.get::<Create>("nvrtcCreateProgram")?(
                &mut program,
                source.as_ptr(),
                ptr::null(),
                0,
                ptr::null(),
                ptr::null(),
            );
            let compile =
                library.get::<unsafe extern "C" fn(Program, c_int, Texts) -> c_int>("nvrtcCompileProgram")?;
            let failed = compile(program, flags.len() as c_int, flags.as_ptr()) != 0;
            let mut outputs = [const { Vec::new() }; 3];
            for (output, name) in
                outputs.iter_mut().zip(["ProgramLog", "PTX", "CUBIN"]).take(if failed { 1 } else { 3 })
            {
                let mut size = 0;
                library.get::<unsafe extern "C" fn(Program, &mut usize) -> c_int>(format!(
                    "nvrtcGet{name}Size"
                ))?(program, &mut size);
                output.resize(size, 0);
                library.get::<unsafe extern "C" fn(Program, *mut u8) -> c_int>(format!("nvrtcGet{name}"))?(
                    program,
                    output.as_mut_ptr(),
                );
            }
            library.get::<unsafe extern "C" fn(&mut Program) -> c_int>("nvrtcDestroyProgram")?(&mut program);
            Ok(outputs)
        }
    }
}
