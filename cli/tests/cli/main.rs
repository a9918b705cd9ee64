//! Runs the `hcq` command as a user does.

mod arrays;
mod basics;
mod drive;
mod first_run;
mod models;
mod recordings;
mod shell;
mod thneed;

fn main() -> std::process::ExitCode {
    hcq_test_support::run(
        [
            basics::trials(),
            arrays::trials(),
            recordings::trials(),
            models::trials(),
            thneed::trials(),
            drive::trials(),
            first_run::trials(),
        ]
        .into_iter()
        .flatten(),
    )
}
