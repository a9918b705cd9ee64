//! What the mock Adreno insists on.

use crate::Rule;
use crate::complaint::rules;

rules! {
    /// A packet's header has a known type and odd parity, and its payload is whole.
    BAD_PACKET = "bad-packet";
    /// A packet, register or request is one that the mock models.
    UNSUPPORTED = "unsupported";
    /// The GPU touches only what is mapped, and writes only what is writable.
    PAGE_FAULT = "page-fault";
    /// A submission sets each register that its dispatches depend on.
    UNSET_REGISTER = "unset-register";
    /// The registers and loads of a dispatch agree with each other, and fit the GPU.
    BAD_STATE = "bad-state";
    /// `SP_UPDATE_CNTL` drops the old program and descriptors before new ones are used.
    STALE_STATE = "stale-state";
    /// A kernel runs to its end.
    SHADER_FAULT = "shader-fault";
    /// A wait for idle stands between dispatches that share bytes, if one writes them.
    MISSING_BARRIER = "missing-barrier";
    /// What a kernel wrote is flushed before it is sampled, and before the cache is invalidated.
    MISSING_FLUSH = "missing-flush";
    /// A dispatch that loads constants gives `CONSTLEN` a length.
    CONSTANT_LENGTH = "constant-length";
    /// No more constants are loaded than `CONSTLEN` enables, or than their buffer holds.
    CONSTANT_OVERRUN = "constant-overrun";
    /// The sizes of private memory are in the registers' units, and agree.
    PRIVATE_UNITS = "private-units";
    /// `TPL1_DBG_ECO_CNTL` has the A630's value.
    TEXTURE_ECO = "texture-eco";
    /// No more code is preloaded than the instruction cache holds.
    PRELOAD = "preload";
    /// A program longer than the instruction cache comes with Mesa's workaround.
    LONG_PROGRAM = "long-program";
}

/// Where tinygrad departs from Mesa. `tolerate=tinygrad` lets these pass.
pub const TINYGRAD: &[Rule] =
    &[CONSTANT_LENGTH, CONSTANT_OVERRUN, PRIVATE_UNITS, TEXTURE_ECO, PRELOAD, LONG_PROGRAM];
