//! Imports thneed's files, which hold OpenCL launches.

mod file;
mod summary;

use std::collections::HashMap;
use std::path::Path;

pub(crate) use file::is_thneed;
use file::{File, Header, Launch, Object, Port};
use hcq::{
    Access, Binding, Code, DType, ImageFormat, ImageLayout, Kernel, ModelFile, Param, Recording,
    RecordingBuilder, Span, Target, TensorType,
};
pub use summary::{ThneedSummary, inspect_thneed};

use crate::{Error, Options, Result};

const NULL: &str = "\0\0\0\0\0\0\0\0";

fn read(path: &Path) -> Result<File> {
    File::read(ModelFile::open(path)?).map_err(|problem| refuse(path, problem))
}

fn refuse(path: &Path, problem: String) -> Error {
    Error::Invalid(format!("{} is not a usable .thneed file: {problem}", path.display()))
}

/// Converts a file: its sources for `opencl`, or its binaries for `a630`.
pub(crate) fn import(path: &Path, target: Target, options: &Options) -> Result<Recording> {
    if !matches!(target, Target::OpenCl | Target::A630) {
        return Err(Error::Invalid(format!("a .thneed file runs on opencl or a630, not on {target}")));
    }
    let File { header, contents, binaries } = read(path)?;
    let (builder, objects, code) = (RecordingBuilder::new(target), HashMap::new(), HashMap::new());
    let importer = Importer { header: &header, binaries, target, options, builder, objects, code };
    importer.run(contents).map_err(|problem| refuse(path, problem))
}

/// The inputs in the model's order, and the outputs, each with a name.
fn ports(header: &Header) -> [Vec<(String, &Port)>; 2] {
    fn named<'h>(role: &str, ports: impl ExactSizeIterator<Item = &'h Port>) -> Vec<(String, &'h Port)> {
        let is_alone = ports.len() == 1;
        let unnamed = |number| if is_alone { role.to_owned() } else { format!("{role}{number}") };
        ports
            .enumerate()
            .map(|(number, port)| (port.name.clone().unwrap_or_else(|| unnamed(number)), port))
            .collect()
    }
    [named("input", header.inputs.iter().rev()), named("output", header.outputs.iter())]
}

struct Importer<'a> {
    header: &'a Header,
    binaries: HashMap<String, Vec<u8>>,
    target: Target,
    options: &'a Options,
    builder: RecordingBuilder,
    objects: HashMap<&'a str, (Span, Param)>,
    code: HashMap<&'a str, Code>,
}

impl<'a> Importer<'a> {
    /// The file does not say which kernels write what, so every object is kept, and the ports are copied.
    fn run(mut self, contents: Vec<Option<Vec<u8>>>) -> Result<Recording, String> {
        for (number, (object, bytes)) in self.header.objects.iter().zip(contents).enumerate() {
            self.object(object, bytes).map_err(|problem| format!("object {number} {problem}"))?;
        }
        let [inputs, outputs] = ports(self.header);
        for (name, port) in inputs {
            let (place, ty) = self.port(&name, port)?;
            let input = self.builder.input(name, ty);
            self.builder.copy(place, input);
        }
        for launch in &self.header.kernels {
            self.launch(launch).map_err(|problem| format!("kernel {:?} {problem}", launch.name))?;
        }
        for (name, port) in outputs {
            let (place, ty) = self.port(&name, port)?;
            let output = self.builder.output(name, ty);
            self.builder.copy(output, place);
        }
        self.builder.finish().map_err(|error| error.to_string())
    }

    fn object(&mut self, object: &'a Object, bytes: Option<Vec<u8>>) -> Result<(), String> {
        let &Object { size, width, height, row_pitch: pitch, .. } = object;
        let format = if object.float32 { ImageFormat::Rgba32Float } else { ImageFormat::Rgba16Float };
        let mut layout = ImageLayout { format, width, height, pitch };
        if object.arg_type == "image1d_t" {
            (layout.height, layout.pitch) = (1, size.try_into().unwrap_or(0));
        }
        let param = match object.arg_type.as_str() {
            "image1d_t" | "image2d_t" if layout.row_size() > layout.pitch.into() || layout.size() > size => {
                return Err(format!(
                    "has {size} bytes, too few for {width} x {height} pixels at a pitch of {pitch}"
                ));
            }
            "image1d_t" | "image2d_t" => Param::Image { access: Access::ReadWrite, layout },
            _ => Param::READ_WRITE,
        };
        let span = match object.buffer_id.as_deref().map(|id| (id, self.objects.get(id))) {
            Some((_, Some(&(base, _)))) if bytes.is_none() && size <= base.size() => base.view(0, size),
            None | Some((NULL, None)) => self.builder.kept(size, bytes),
            Some((NULL, _)) if bytes.is_some() => self.builder.kept(size, bytes),
            Some(_) => return Err("is no view of an earlier buffer".into()),
        };
        self.objects.insert(&object.id, (span, param)).map_or(Ok(()), |_| Err("has the id of another".into()))
    }

    /// A port is flat, unless the caller has a shape for its floats.
    fn port(&self, name: &str, Port { buffer_id, size, .. }: &Port) -> Result<(Span, TensorType), String> {
        let object = self.objects.get(buffer_id.as_str()).filter(|(span, _)| *size <= span.size());
        let (span, _) = object.ok_or_else(|| format!("no object holds the {size} bytes of {name:?}"))?;
        let given =
            self.options.shapes.get(name).or(self.options.examples.get(name).map(|array| &array.ty.shape));
        let ty =
            given.map(|shape| TensorType::new(DType::F32, &shape[..])).filter(|ty| ty.size() as u64 == *size);
        Ok((span.view(0, *size), ty.unwrap_or_else(|| TensorType::new(DType::F32, [*size as usize / 4]))))
    }

    fn launch(&mut self, launch: &'a Launch) -> Result<(), String> {
        let Launch { name, work_dim, global_work_size, local_work_size, args, args_size } = launch;
        if !(1..=global_work_size.len().min(3)).contains(work_dim) || args.len() != args_size.len() {
            return Err("lacks a size for one of its dimensions or arguments".into());
        }
        let sizes =
            |list: &[u32]| [0, 1, 2].map(|axis| *list.get(axis).filter(|_| axis < *work_dim).unwrap_or(&1));
        let (threads, workgroup) = (sizes(global_work_size), sizes(local_work_size));
        if (0..3).any(|axis| threads[axis].checked_rem(workgroup[axis]) != Some(0)) {
            return Err(format!("has {threads:?} threads, which make no whole workgroups of {workgroup:?}"));
        }
        let arguments = args.iter().zip(args_size).map(|(bytes, &size)| self.argument(bytes, size));
        let (arguments, mut params): (Vec<_>, Vec<_>) = arguments.collect::<Result<_, _>>()?;
        let code = self.code(name)?;
        if self.target == Target::A630 {
            narrow_images(&code, name, &mut params)?;
        }
        let kernel = Kernel { code, entry: name.clone(), workgroup, params };
        self.builder.exec(
            name.as_str(),
            &kernel,
            [0, 1, 2].map(|axis| threads[axis] / workgroup[axis]),
            arguments,
        );
        Ok(())
    }

    fn argument(&self, bytes: &str, size: u32) -> Result<(Binding, Param), String> {
        let scalar =
            || Binding::Scalar(bytes.chars().rfold(0, |bits, byte| bits << 8 | u32::from(byte as u8)));
        match (bytes.chars().count(), size, self.objects.get(bytes)) {
            (0, ..) => Ok((Binding::Scalar(size), Param::Local)),
            (2, 2, _) => Ok((scalar(), Param::Short)),
            (4, 4, _) => Ok((scalar(), Param::Scalar)),
            (8, 8, Some(&(span, param))) => Ok((span.into(), param)),
            (8, 8, None) if bytes == NULL => Ok((scalar(), Param::Null)),
            _ => Err(format!("has an argument of {size} bytes that is neither a scalar nor an object")),
        }
    }

    fn code(&mut self, name: &'a str) -> Result<Code, String> {
        if !self.code.contains_key(name) {
            let source = self.options.sources.get(name).or(self.header.programs.get(name));
            let bytes = match self.target {
                Target::A630 => self.binaries.remove(name).ok_or("has no binary, which a630 needs")?,
                _ => source.ok_or("has no source, which opencl needs; --sources supplies it")?.clone().into(),
            };
            self.code.insert(name, Code::new(self.target, bytes));
        }
        Ok(self.code[name].clone())
    }
}

/// Checks that a binary is Qualcomm's, and takes from it which images are only read.
fn narrow_images(code: &Code, name: &str, params: &mut [Param]) -> Result<(), String> {
    let is_scalar = |index| matches!(params.get(index), Some(Param::Scalar | Param::Short));
    let shader = hcq::adreno::read_opencl(code.bytes(), name, is_scalar);
    let shader = shader.map_err(|error| format!("has a binary that is not Qualcomm's: {error}"))?;
    for (param, compiled) in params.iter_mut().zip(shader.parameters) {
        if let (Param::Image { access, .. }, hcq::adreno::Parameter::Image { uav: None, .. }) =
            (param, compiled)
        {
            *access = Access::Read;
        }
    }
    Ok(())
}
