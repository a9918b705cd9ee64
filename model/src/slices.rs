//! The named parts of a model's output, from the pickle in its metadata.
//!
//! The pickle is read as data. The only thing that it may build is a dictionary from names to slices.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use base64::Engine;

use crate::{Error, Result};

const KEY: &str = "output_slices";
const MAX_BYTES: usize = 1 << 20;

/// The ranges that a model's `output_slices` metadata names, in an output of `length` elements.
pub fn output_slices(
    metadata: &BTreeMap<String, String>,
    length: usize,
) -> Result<BTreeMap<String, Range<usize>>> {
    let Some(text) = metadata.get(KEY) else { return Ok(BTreeMap::new()) };
    let text: String = text.split_whitespace().collect();
    let pickle =
        base64::prelude::BASE64_STANDARD.decode(text).ok().filter(|pickle| pickle.len() <= MAX_BYTES);
    let slices = pickle.and_then(|pickle| Unpickler { rest: &pickle, ..Unpickler::default() }.run());
    let slices = slices
        .ok_or_else(|| Error::Invalid(format!("the metadata {KEY} is no pickled dictionary of slices")))?;
    let resolve = |bound: i64| {
        if bound < 0 {
            length.saturating_sub(bound.unsigned_abs() as usize)
        } else {
            length.min(bound as usize)
        }
    };
    let range = |[start, end]: Bounds| {
        let start = start.map_or(0, resolve);
        start..end.map_or(length, resolve).max(start)
    };
    Ok(slices.into_iter().map(|(name, bounds)| (name, range(bounds))).collect())
}

type Bounds = [Option<i64>; 2];

#[derive(Clone, Copy)]
enum Item<'a> {
    Mark,
    Number(Option<i64>),
    Text(&'a str),
    Dictionary,
    SliceType,
    Arguments(Bounds),
    Slice(Bounds),
}

#[derive(Default)]
struct Unpickler<'a> {
    rest: &'a [u8],
    stack: Vec<Item<'a>>,
    memo: HashMap<u64, Item<'a>>,
    slices: BTreeMap<&'a str, Bounds>,
}

impl<'a> Unpickler<'a> {
    /// Follows the opcodes of protocols 2 to 5 that such a dictionary uses, and gives up on any other.
    fn run(mut self) -> Option<BTreeMap<String, Bounds>> {
        loop {
            let item = match self.unsigned(1)? as u8 {
                b'.' => {
                    let done = matches!(self.stack[..], [Item::Dictionary]);
                    return done.then(|| {
                        self.slices.into_iter().map(|(name, bounds)| (name.into(), bounds)).collect()
                    });
                }
                b'(' => Item::Mark,
                b'}' => Item::Dictionary,
                b'N' => Item::Number(None),
                b'K' => Item::Number(Some(self.unsigned(1)? as i64)),
                b'M' => Item::Number(Some(self.unsigned(2)? as i64)),
                b'J' => Item::Number(Some((self.unsigned(4)? as i32).into())),
                0x8c => self.text(1)?,
                b'X' => self.text(4)?,
                b'h' => self.recall(1)?,
                b'j' => self.recall(4)?,
                b'c' => slice_type([self.line()?, self.line()?])?,
                0x93 => slice_type(self.pop()?)?,
                0x87 => match self.pop()? {
                    [Item::Number(start), Item::Number(end), Item::Number(None | Some(1))] => {
                        Item::Arguments([start, end])
                    }
                    _ => return None,
                },
                b'R' => match self.pop()? {
                    [Item::SliceType, Item::Arguments(bounds)] => Item::Slice(bounds),
                    _ => return None,
                },
                opcode => {
                    self.follow(opcode)?;
                    continue;
                }
            };
            self.stack.push(item);
        }
    }

    /// Follows an opcode that makes no item.
    fn follow(&mut self, opcode: u8) -> Option<()> {
        match opcode {
            0x80 => self.unsigned(1).map(drop),
            0x95 => self.unsigned(8).map(drop),
            0x94 => self.remember(self.memo.len() as u64),
            b'q' => self.unsigned(1).and_then(|key| self.remember(key)),
            b'r' => self.unsigned(4).and_then(|key| self.remember(key)),
            b's' => self.set_item(),
            b'u' => {
                while !matches!(self.stack.last()?, Item::Mark) {
                    self.set_item()?;
                }
                self.stack.pop().map(drop)
            }
            _ => None,
        }
    }

    fn set_item(&mut self) -> Option<()> {
        let [Item::Text(name), Item::Slice(bounds)] = self.pop()? else { return None };
        self.slices.insert(name, bounds);
        Some(())
    }

    fn remember(&mut self, key: u64) -> Option<()> {
        self.memo.insert(key, *self.stack.last()?);
        Some(())
    }

    fn recall(&mut self, bytes: usize) -> Option<Item<'a>> {
        self.unsigned(bytes).and_then(|key| self.memo.get(&key).copied())
    }

    fn pop<const N: usize>(&mut self) -> Option<[Item<'a>; N]> {
        self.stack.split_off(self.stack.len().checked_sub(N)?).try_into().ok()
    }

    fn unsigned(&mut self, bytes: usize) -> Option<u64> {
        Some(self.rest.split_off(..bytes)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn text(&mut self, length_bytes: usize) -> Option<Item<'a>> {
        let length = self.unsigned(length_bytes)? as usize;
        str::from_utf8(self.rest.split_off(..length)?).ok().map(Item::Text)
    }

    fn line(&mut self) -> Option<Item<'a>> {
        let end = self.rest.iter().position(|&byte| byte == b'\n')?;
        str::from_utf8(&self.rest.split_off(..=end)?[..end]).ok().map(Item::Text)
    }
}

fn slice_type(name: [Item<'_>; 2]) -> Option<Item<'_>> {
    matches!(name, [Item::Text("builtins" | "__builtin__"), Item::Text("slice")]).then_some(Item::SliceType)
}
