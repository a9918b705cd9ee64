//! What the generator needs to know about a kind of GPU.

use hcq::Target;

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
    /// Whether the threads of a subgroup can exchange values.
    pub exchanges: bool,
    /// Whether a kernel starts before the last has ended, and waits for it only when it needs its results.
    pub starts_early: bool,
    pub matrix: Option<MatrixUnit>,
}

/// The threads of a subgroup, wherever one is used.
pub const SUBGROUP: usize = 32;

/// How the threads of a subgroup share one step of a product of half-precision factors.
///
/// Each has a *line* and a *part*. It gives a row of the first factor and a column of the second, both chosen by
/// its line, and it gets some columns of that row's results, chosen by its part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixUnit {
    pub lines: usize,
    /// Whether neighbouring threads have one line. Otherwise they have one part.
    pub parts_inside: bool,
    /// The rows that a thread gives in one step.
    pub rows: usize,
    /// The elements along the sum that it gives of each.
    pub depth: usize,
    /// Whether all parts give the same elements, and their results alternate. Otherwise both come in runs.
    pub repeats: bool,
    /// The multiprocessors of a typical such GPU.
    pub processors: usize,
}

impl MatrixUnit {
    pub fn parts(self) -> usize {
        SUBGROUP / self.lines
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
    pub fn of(target: Target) -> Self {
        // WebGPU promises 16 KiB of workgroup memory.
        let plain = Self {
            threads: 1 << 15,
            shared_words: 4096,
            half_lanes: 4,
            flat_loads: 0,
            exchanges: false,
            starts_early: false,
            matrix: None,
        };
        let native = Self { shared_words: 12288, half_lanes: 8, exchanges: true, ..plain };
        let wmma =
            MatrixUnit { lines: 16, parts_inside: false, rows: 1, depth: 8, repeats: false, processors: 32 };
        let radeon = |unit| Self { threads: 1 << 14, flat_loads: 32, matrix: Some(unit), ..native };
        match target {
            Target::A630 => Self { threads: 1 << 11, ..plain },
            Target::Gfx1100 => radeon(MatrixUnit { depth: 16, repeats: true, ..wmma }),
            Target::Gfx1200 | Target::Gfx1201 => radeon(wmma),
            Target::Cuda => {
                let mma = MatrixUnit { lines: 8, parts_inside: true, rows: 2, processors: 132, ..wmma };
                Self { flat_loads: 64, starts_early: true, matrix: Some(mma), ..native }
            }
            _ => plain,
        }
    }
}
