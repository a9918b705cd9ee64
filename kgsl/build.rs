//! With the feature `check-header`, compares our declarations with the `msm_kgsl.h` that
//! `HCQ_KGSL_HEADER` names. bindgen reads the header, and each difference is a compile error.

#[cfg(feature = "check-header")]
#[allow(dead_code)]
#[path = "src/abi.rs"]
mod abi;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "check-header")]
    if let Err(error) = header::check() {
        println!("cargo::error={error}");
    }
}

#[cfg(feature = "check-header")]
mod header {
    use std::error::Error;
    use std::fmt::Write;
    use std::path::Path;
    use std::{env, fs};

    use crate::abi::{self, Layout};

    const VARIABLE: &str = "HCQ_KGSL_HEADER";

    /// Writes the header's declarations, and assertions about them, for `src/lib.rs` to include.
    pub fn check() -> Result<(), Box<dyn Error>> {
        println!("cargo::rerun-if-env-changed={VARIABLE}");
        let header =
            env::var(VARIABLE).map_err(|_| format!("set {VARIABLE} to the path of an msm_kgsl.h"))?;
        println!("cargo::rerun-if-changed={header}");

        // bindgen does not expand macros such as `_IOWR`, but it evaluates C constants.
        let (mut constants, mut assertions) = (String::new(), String::new());
        for (name, value) in abi::constants() {
            writeln!(constants, "const unsigned HEADER_{name} = {name};")?;
            writeln!(assertions, "assert!(HEADER_{name} == {value:#x});")?;
        }
        for Layout { name, size, align, fields } in abi::LAYOUTS {
            writeln!(
                assertions,
                "assert!(size_of::<{name}>() == {size} && align_of::<{name}>() == {align});"
            )?;
            for (field, offset, size) in fields.iter().filter(|(field, ..)| !field.starts_with('_')) {
                writeln!(assertions, "assert!(std::mem::offset_of!({name}, {field}) == {offset});")?;
                writeln!(assertions, "assert!(field_size(|it: {name}| it.{field}) == {size});")?;
            }
        }
        let bindings = bindgen::builder()
            .header_contents("constants.h", &constants)
            .clang_arg("-D__user=")
            .clang_args(
                ["stddef.h", "stdint.h", "linux/ioctl.h", &header].map(|file| ["-include", file]).concat(),
            )
            .allowlist_type("kgsl_.*")
            .allowlist_var("HEADER_.*")
            .generate_comments(false)
            .generate()
            .map_err(|error| format!("cannot read {header}: {error}"))?;
        let helper = "const fn field_size<S, F>(_: fn(S) -> F) -> usize { size_of::<F>() }";
        let text = format!("{bindings}\n{helper}\nconst _: () = {{\n{assertions}}};\n");
        Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("kgsl_header.rs"), text)?)
    }
}
