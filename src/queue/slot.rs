//! The operands of commands: fixed values, and slots whose values change between submissions.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::link::Value;
use crate::{Buffer, HostBuffer, Signal};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SlotId {
    number: u64,
    /// Whether it may become any buffer, and so needs barriers against all memory.
    pub(super) roams: bool,
}

/// A placeholder for an operand, which [`crate::BoundQueue::set`] changes wherever that queue uses it.
///
/// `T` is a [`Signal`], a signal's value (`u64`), a launch size (`[u32; 3]`), a scalar (`u32`, `i32` or `f32`),
/// a [`Buffer`], or a [`HostBuffer`] to flush or invalidate.
#[derive(Debug, Clone)]
pub struct Slot<T> {
    pub(super) id: SlotId,
    initial: T,
}

impl<T: SlotValue> Slot<T> {
    /// A slot that holds `initial` in each queue until it is set there.
    pub fn new(initial: T) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { id: SlotId { number: NEXT.fetch_add(1, Ordering::Relaxed), roams: true }, initial }
    }

    /// A slot that is only read, and whose owner never sets it to memory that the queue writes.
    pub(crate) fn apart(initial: T) -> Self {
        let mut slot = Self::new(initial);
        slot.id.roams = false;
        slot
    }
}

/// A `T`, a `&T` or a `&Slot<T>`.
#[derive(Debug, Clone)]
pub struct Operand<T> {
    pub(super) value: T,
    pub(super) slot: Option<SlotId>,
}

impl<T: SlotValue> From<T> for Operand<T> {
    fn from(value: T) -> Self {
        Self { value, slot: None }
    }
}

impl<T: SlotValue> From<&T> for Operand<T> {
    fn from(value: &T) -> Self {
        value.clone().into()
    }
}

impl<T: SlotValue> From<&Slot<T>> for Operand<T> {
    fn from(slot: &Slot<T>) -> Self {
        Self { value: slot.initial.clone(), slot: Some(slot.id) }
    }
}

impl From<&HostBuffer> for Operand<Buffer> {
    fn from(buffer: &HostBuffer) -> Self {
        buffer.0.clone().into()
    }
}

/// A kernel's argument: a buffer, a scalar, or a slot of either. [`crate::args`] makes a mixed list of them.
#[derive(Clone)]
pub struct Arg {
    pub(super) value: Value,
    pub(super) slot: Option<SlotId>,
}

/// Lists a kernel's arguments when they are not all of one type: `args![&output, &input, 2.5, &slot]`.
#[macro_export]
macro_rules! args {
    ($($argument:expr),* $(,)?) => { [$($crate::Arg::from($argument)),*] };
}

/// The types that a [`Slot`] can hold.
#[expect(private_bounds, reason = "this seals the trait")]
pub trait SlotValue: Clone + ToValue {}

pub(super) trait ToValue {
    fn to_value(&self) -> Value;
}

macro_rules! slot_values {
    ($($type:ty: $this:ident => $value:expr;)*) => {$(
        impl SlotValue for $type {}

        impl ToValue for $type {
            fn to_value(&self) -> Value {
                let $this = self;
                $value
            }
        }
    )*};
}

slot_values! {
    Signal: signal => Value::Signal(signal.clone());
    u64: value => Value::Level(*value);
    [u32; 3]: groups => Value::Groups(*groups);
    u32: scalar => Value::Scalar(*scalar);
    i32: scalar => Value::Scalar(scalar.cast_unsigned());
    f32: scalar => Value::Scalar(scalar.to_bits());
    Buffer: buffer => Value::Memory(buffer.region.clone());
    HostBuffer: buffer => Value::Memory(buffer.region.clone());
}

macro_rules! arguments {
    ($($given:ty => $held:ty),*) => {$(
        impl From<$given> for Arg {
            fn from(value: $given) -> Self {
                Self { value: value.to_value(), slot: None }
            }
        }

        impl From<&Slot<$held>> for Arg {
            fn from(slot: &Slot<$held>) -> Self {
                Self { value: slot.initial.to_value(), slot: Some(slot.id) }
            }
        }
    )*};
}

arguments!(u32 => u32, i32 => i32, f32 => f32, &Buffer => Buffer, &HostBuffer => HostBuffer);
