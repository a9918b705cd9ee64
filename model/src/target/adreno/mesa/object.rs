//! Fields of C structs, by offset.

use std::marker::PhantomData;
use std::{ptr, slice};

/// The offset of a `T` in a struct.
pub(super) struct Field<T>(usize, PhantomData<T>);

pub(super) const fn field<T>(offset: usize) -> Field<T> {
    Field(offset, PhantomData)
}

/// A pointer to one of Mesa's structs.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Object(*mut u8);

impl Object {
    pub const NULL: Self = Self(ptr::null_mut());

    pub fn of<T>(value: &mut T) -> Self {
        Self(ptr::from_mut(value).cast())
    }

    /// The struct that is nested in this one at `offset`.
    pub fn at(self, offset: usize) -> Self {
        Self(self.0.wrapping_add(offset))
    }

    /// # Safety
    /// The object must be alive, and of the struct that has this field.
    pub unsafe fn get<T>(self, field: Field<T>) -> T {
        // SAFETY: the caller vouches for it.
        unsafe { self.at(field.0).0.cast::<T>().read_unaligned() }
    }

    /// # Safety
    /// As for [`Self::get`].
    pub unsafe fn set<T>(self, field: Field<T>, value: T) {
        // SAFETY: the caller vouches for it.
        unsafe { self.at(field.0).0.cast::<T>().write_unaligned(value) }
    }

    /// # Safety
    /// Unless `count` is zero, the object must be an array of that many `T`.
    pub unsafe fn to_vec<T: Copy>(self, count: usize) -> Vec<T> {
        // SAFETY: the caller vouches for it.
        if count == 0 { Vec::new() } else { unsafe { slice::from_raw_parts(self.0.cast(), count) }.to_vec() }
    }
}

/// Room for any of Mesa's option structs, the largest of which takes 228 bytes. Zeros are their defaults.
pub(super) struct Zeroed([u64; 32]);

impl Zeroed {
    pub fn new() -> Self {
        Self([0; _])
    }

    pub fn object(&mut self) -> Object {
        Object::of(&mut self.0)
    }
}
