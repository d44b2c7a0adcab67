//! The `stepsize` command.

fn main() -> std::process::ExitCode {
    stepsize_cli::run(std::env::args_os()).into()
}
