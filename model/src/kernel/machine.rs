//! What the generator needs to know about a kind of GPU.

use hcq::{Extras, Target};

#[derive(Clone, Copy)]
pub struct Machine {
    /// About how many threads keep it busy.
    pub threads: usize,
    /// The words of workgroup memory.
    pub shared_words: usize,
    /// The halves that one load or store moves.
    pub half_lanes: usize,
    /// The most loads of a thread that are written out, so that they are in flight together.
    pub flat_loads: usize,
    /// The neighbouring threads that can exchange values, or 1.
    pub subgroup: usize,
    /// Whether a kernel starts before the last has ended, and waits for it only when it needs its results.
    pub starts_early: bool,
    pub matrix: Option<MatrixUnit>,
}

/// How the threads of a subgroup share one step of a product of half-precision factors.
///
/// Each has a *line* and a *part*. It gives a row of the first factor and a column of the second, both chosen by
/// its line, and it gets some columns of that row's results, chosen by its part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixUnit {
    pub threads: usize,
    pub lines: usize,
    /// Whether neighbouring threads have one line. Otherwise they have one part.
    pub parts_inside: bool,
    /// The rows that a thread gives in one step.
    pub rows: usize,
    /// The elements along the sum that it gives of each.
    pub depth: usize,
    /// Whether all parts give the same elements, and their results alternate. Otherwise both come in runs.
    pub repeats: bool,
    /// Whether a thread's place in a matrix is hidden, so that it gives rows and gets results through workgroup memory.
    pub is_opaque: bool,
    /// The multiprocessors of a typical such GPU.
    pub processors: usize,
}

impl MatrixUnit {
    pub fn parts(self) -> usize {
        self.threads / self.lines
    }

    /// The results that a thread gets for each of its rows.
    pub fn results(self) -> usize {
        self.lines / self.parts()
    }

    /// The parts that give different elements.
    pub fn givers(self) -> usize {
        if self.repeats { 1 } else { self.parts() }
    }
}

impl Machine {
    pub fn of(target: Target, extras: Extras) -> Self {
        // WebGPU promises 16 KiB of workgroup memory.
        let plain = Self {
            threads: 1 << 15,
            shared_words: 4096,
            half_lanes: 4,
            flat_loads: 0,
            subgroup: 1,
            starts_early: false,
            matrix: None,
        };
        let native = Self { shared_words: 12288, half_lanes: 8, subgroup: 32, ..plain };
        let wmma = MatrixUnit {
            threads: 32,
            lines: 16,
            parts_inside: false,
            rows: 1,
            depth: 8,
            repeats: false,
            is_opaque: false,
            processors: 32,
        };
        let radeon = |unit| Self { threads: 1 << 14, flat_loads: 32, matrix: Some(unit), ..native };
        match target {
            Target::A630 => Self { threads: 1 << 11, ..plain },
            Target::Gfx1100 => radeon(MatrixUnit { depth: 16, repeats: true, ..wmma }),
            Target::Gfx1200 | Target::Gfx1201 => radeon(wmma),
            Target::Cuda => {
                let mma = MatrixUnit { lines: 8, parts_inside: true, rows: 2, processors: 132, ..wmma };
                Self { flat_loads: 64, starts_early: true, matrix: Some(mma), ..native }
            }
            Target::WebGpu => {
                let subgroup =
                    extras.subgroup_threads.map_or(1, |threads| native.subgroup.min(threads as usize));
                let shared_words = extras
                    .workgroup_bytes
                    .map_or(plain.shared_words, |bytes| native.shared_words.min(bytes as usize / 4));
                // Each thread gives a whole vector of a row.
                let side = extras
                    .matrix_side
                    .filter(|side| Some(side * side / wmma.depth as u32) == extras.subgroup_threads);
                let unit = |side| MatrixUnit {
                    threads: subgroup,
                    lines: side as usize,
                    parts_inside: true,
                    is_opaque: true,
                    processors: 132,
                    ..wmma
                };
                Self {
                    subgroup,
                    shared_words,
                    half_lanes: if side.is_some() { 8 } else { 4 },
                    matrix: side.map(unit),
                    ..plain
                }
            }
            _ => plain,
        }
    }
}
