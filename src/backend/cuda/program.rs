//! Modules of PTX or machine code, and their kernels.

use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUfunction_attribute, CUjit_option, CUresult};
use zerocopy::IntoBytes;

use super::context::{Context, Raw, Resource, check, made};
use crate::error::{invalid, require};
use crate::{Kernel, Param, Result};

/// A module that defines this global promises that each of its kernels runs `griddepcontrol.wait` before it
/// touches anything but constants, and before it ends. So it may start while the launch before it still runs.
const WAITS_ITSELF: &CStr = c"hcq_waits_itself";

pub(super) const MAX_PARAMS: usize = 64;

pub(super) struct Module {
    context: Arc<Context>,
    raw: Raw<sys::CUmodule>,
    waits_itself: bool,
}

/// A kernel of a module, which must outlive it.
#[derive(Clone, Copy)]
pub(super) struct Function {
    pub(super) raw: Raw<sys::CUfunction>,
    pub(super) workgroup: [u32; 3],
    pub(super) waits_itself: bool,
}

impl Module {
    /// Takes PTX, and after a zero byte perhaps its machine code for one GPU, which spares that GPU compiling it.
    pub(super) fn load(context: &Arc<Context>, code: &[u8]) -> Result<Self> {
        let mut parts = code.splitn(2, |&byte| byte == 0);
        let (text, binary) = (parts.next().unwrap_or_default(), parts.next());
        require!(str::from_utf8(text).is_ok_and(|text| text.contains(".version")), "the code is not PTX");
        let _current = context.enter()?;
        let raw = binary.and_then(|binary| load_image(binary).ok()).map_or_else(|| load_image(text), Ok)?;
        // SAFETY: the name is a C string, and both results may be null.
        let found = unsafe {
            sys::cuModuleGetGlobal_v2(ptr::null_mut(), ptr::null_mut(), raw, WAITS_ITSELF.as_ptr())
        };
        Ok(Self { context: context.clone(), raw: Raw(raw), waits_itself: found == CUresult::CUDA_SUCCESS })
    }

    pub(super) fn function(&self, name: &CStr, workgroup: [u32; 3]) -> Result<Function> {
        let _current = self.context.enter()?;
        // SAFETY: it writes one handle.
        match made(|raw| unsafe { sys::cuModuleGetFunction(raw, self.raw.0, name.as_ptr()) }) {
            Err(crate::Error::Invalid(_)) => Err(invalid!("the code has no kernel {name:?}")),
            raw => Ok(Function { raw: Raw(raw?), workgroup, waits_itself: self.waits_itself }),
        }
    }

    /// Finds a kernel, and checks what the caller says of it. A launch reads as many arguments as the code has.
    pub(super) fn program(&self, kernel: &Kernel) -> Result<Function> {
        let Kernel { entry, workgroup, params, .. } = kernel;
        require!(params.len() <= MAX_PARAMS, "kernel {entry:?} has more than {MAX_PARAMS} parameters");
        let name = CString::new(entry.as_str()).map_err(|_| invalid!("the code has no kernel {entry:?}"))?;
        let (function, _current) = (self.function(&name, *workgroup)?, self.context.enter()?);
        let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
        // SAFETY: it writes one integer.
        let most = made(|most| unsafe { sys::cuFuncGetAttribute(most, attribute, function.raw.0) })?;
        let fits = workgroup.iter().map(|&size| u128::from(size)).product::<u128>() <= most as u128;
        require!(fits, "kernel {entry:?} has the workgroup {workgroup:?}, but takes at most {most} threads");
        // SAFETY: it writes two integers, and fails past the last parameter.
        let size =
            |index| made(|size| unsafe { sys::cuFuncGetParamInfo(function.raw.0, index, &mut 0, size) }).ok();
        let own: Vec<_> = (0..).map_while(size).collect();
        let given = params.iter().map(|param| match param {
            Param::Buffer(_) => Ok(8),
            Param::Scalar => Ok(4),
            _ => Err(kernel.unsupported(*param, "cuda")),
        });
        let given = given.collect::<Result<Vec<usize>>>()?;
        require!(
            own == given,
            "kernel {entry:?} has parameters of {own:?} bytes, but is declared with {given:?}"
        );
        Ok(function)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.context.release(Resource::Module(self.raw));
    }
}

fn load_image(image: &[u8]) -> Result<sys::CUmodule> {
    // The driver wants machine code aligned, and text ended by a zero.
    let (mut aligned, mut log) = (vec![0u64; image.len() / 8 + 1], [0u8; 1024]);
    aligned.as_mut_bytes()[..image.len()].copy_from_slice(image);
    let mut options =
        [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let (mut values, mut raw) = ([log.as_mut_ptr().cast(), (log.len() - 1) as *mut c_void], ptr::null_mut());
    // SAFETY: the options are two, and the log is as long as they say. The driver believes the sizes inside machine
    // code, which is to be trusted like any program.
    let status = unsafe {
        sys::cuModuleLoadDataEx(
            &mut raw,
            aligned.as_ptr().cast(),
            2,
            options.as_mut_ptr(),
            values.as_mut_ptr(),
        )
    };
    let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
    match check(status) {
        Err(crate::Error::Invalid(reason)) => Err(invalid!("{reason} {}", log.trim())),
        result => result.map(|()| raw),
    }
}
