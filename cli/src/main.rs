//! The `hcq` binary.

fn main() -> std::process::ExitCode {
    hcq_cli::main(std::env::args_os().skip(1), None).into()
}
