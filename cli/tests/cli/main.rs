//! Runs the `hcq` command as a user does.

mod arrays;
mod basics;
mod models;
mod recordings;
mod shell;

fn main() -> std::process::ExitCode {
    hcq_test_support::run(
        [basics::trials(), arrays::trials(), recordings::trials(), models::trials()].into_iter().flatten(),
    )
}
