//! From the kernel IR to each target's code.

pub mod adreno;
mod c;
mod cache;
mod nvrtc;
mod process;
mod radeon;
mod text;
mod wgsl;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use hcq::{Code, Param, Target};

use adreno::Mesa;
use c::Dialect;
use cache::Cache;
use nvrtc::Nvrtc;
pub use process::python_package;

use crate::kernel::ir::Kernel;
use crate::{Error, Options, Result};

/// Kernels share a run of a compiler, which is slow to start. It is also what the cache stores as one.
const BATCH: usize = 8;

type Render<'a> = &'a dyn Fn(&str, &Kernel) -> String;

pub struct Compiler {
    target: Target,
    tool: Tool,
}

enum Tool {
    /// The device compiles the text when it is loaded.
    Driver,
    Clang(PathBuf),
    Mesa(Mesa),
    Nvrtc(Nvrtc),
}

impl Compiler {
    pub fn find(target: Target, options: &Options) -> Result<Self> {
        let tool = match target {
            Target::WebGpu | Target::OpenCl => Ok(Tool::Driver),
            Target::Cuda => Nvrtc::find(options.nvrtc.as_deref()).map(Tool::Nvrtc),
            Target::A630 => options
                .mesa
                .find_library()
                .map(|library| Tool::Mesa(Mesa { library: Some(library), ..options.mesa.clone() })),
            Target::Gfx1100 | Target::Gfx1200 | Target::Gfx1201 => {
                radeon::find_clang(options.clang.as_deref()).map(Tool::Clang)
            }
            _ => Err(format!("there is no compiler for {target}")),
        };
        Ok(Self { target, tool: tool.map_err(Error::Compiler)? })
    }

    pub fn compile(&self, kernels: &[Kernel], options: &Options) -> Result<Vec<hcq::Kernel>> {
        // A WGSL module has one set of bindings, and so one kernel.
        let batches: Vec<_> = kernels.chunks(if self.target == Target::WebGpu { 1 } else { BATCH }).collect();
        let cache = options.cache.as_deref().filter(|_| !matches!(self.tool, Tool::Driver));
        let cache = cache.map(|folder| Cache::new(folder, options.cache_size, &self.identity()));
        let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let work = || {
            let mut results = Vec::new();
            loop {
                let number = next.fetch_add(1, Ordering::Relaxed);
                let Some(batch) = batches.get(number) else { return Ok(results) };
                let result = options.watch.check("kernels to compile").map_err(Error::from);
                let result = result.and_then(|()| self.batch(batch, cache.as_ref()).map_err(Error::Compiler));
                results.push((number, result.inspect_err(|_| next.store(batches.len(), Ordering::Relaxed))?));
                options.report(
                    "compiling",
                    done.fetch_add(batch.len(), Ordering::Relaxed) + batch.len(),
                    kernels.len(),
                );
            }
        };
        options.report("compiling", 0, kernels.len());
        let workers = thread::available_parallelism().map_or(1, usize::from).min(batches.len());
        let results: Result<Vec<_>> = thread::scope(|scope| {
            // This thread works too, since only it may hear of an interruption.
            let others: Vec<_> = (1..workers).map(|_| scope.spawn(work)).collect();
            let own = work();
            let join = |worker: thread::ScopedJoinHandle<'_, _>| {
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            [own].into_iter().chain(others.into_iter().map(join)).collect()
        });
        cache.iter().for_each(Cache::trim);
        let mut results = results?.concat();
        results.sort_by_key(|(number, _)| *number);
        Ok(results.into_iter().flat_map(|(_, kernels)| kernels).collect())
    }

    fn batch(&self, kernels: &[Kernel], cache: Option<&Cache>) -> Result<Vec<hcq::Kernel>, String> {
        let dialect = match self.target {
            Target::OpenCl => Dialect::OpenCl,
            Target::Cuda => Dialect::Cuda,
            _ => Dialect::Radeon,
        };
        let (prelude, render): (_, Render) = match self.target {
            Target::WebGpu => ("", &wgsl::render),
            Target::A630 => ("", &adreno::render),
            _ => (dialect.prelude(), &|entry, kernel| dialect.render(entry, kernel)),
        };
        let entries = || (0..).map(|number| format!("kernel{number}")).zip(kernels);
        let source =
            entries().fold(prelude.to_owned(), |source, (entry, kernel)| source + &render(&entry, kernel));
        let compile = || match &self.tool {
            Tool::Driver => Ok(source.clone().into_bytes()),
            Tool::Clang(clang) => radeon::compile(clang, self.target, &source),
            Tool::Nvrtc(nvrtc) => nvrtc.compile(&source),
            Tool::Mesa(mesa) => Ok(mesa.compile([source.clone()])?.concat()),
        };
        let code =
            Code::new(self.target, cache.map_or_else(compile, |cache| cache.get_or_make(&source, compile))?);
        let describe = |(entry, kernel): (String, &Kernel)| {
            let plain =
                kernel.buffers.iter().map(|buffer| if buffer.written { Param::WRITE } else { Param::READ });
            let params =
                if matches!(self.tool, Tool::Mesa(_)) { adreno::params(kernel) } else { plain.collect() };
            hcq::Kernel { code: code.clone(), entry, workgroup: [kernel.workgroup, 1, 1], params }
        };
        Ok(entries().map(describe).collect())
    }

    /// All that decides the code, besides the source.
    fn identity(&self) -> String {
        let files = match &self.tool {
            Tool::Driver => vec![],
            Tool::Nvrtc(nvrtc) => return format!("{} NVRTC {:?}", env!("CARGO_PKG_VERSION"), nvrtc.version),
            Tool::Clang(clang) => vec![clang.clone()],
            Tool::Mesa(mesa) => {
                mesa.library.iter().cloned().chain(mesa.helper.first().map(PathBuf::from)).collect()
            }
        };
        let stamp =
            |file: &PathBuf| fs::metadata(file).ok().map(|found| (found.len(), found.modified().ok()));
        let stamps: Vec<_> = files.iter().map(|file| (file.canonicalize().ok(), stamp(file))).collect();
        format!("{} {} {} {stamps:?}", env!("CARGO_PKG_VERSION"), self.target, radeon::FLAGS)
    }
}
