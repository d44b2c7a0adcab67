//! The `stepsize` command, as a library so that the Python package can install it too.

mod arguments;
mod commands;
mod progress;
mod reading;
mod rows;
mod screen;
mod study;
mod subject;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};

use anstyle::AnsiColor;
use clap::{CommandFactory, FromArgMatches, Parser};
use stepsize_report::text::harmless;

use commands::{Command, Reply};
use progress::Progress;

/// The exit codes.
const SUCCESS: u8 = 0;
const BAD_INPUT: u8 = 1;
const BAD_USAGE: u8 = 2;
const FELL_SHORT: u8 = 3;

/// The best learning rate for your data and budget, and the loss curve that it gives.
#[derive(Parser)]
#[command(
    name = "stepsize",
    bin_name = "stepsize",
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  stepsize advise examples/diamonds.csv.gz --target price --standardize --verify
  stepsize advise examples/diamonds.csv.gz -t cut -s --optimizer adamw --validation 0.2
  stepsize advise --logs examples/logs --steps 3000
  stepsize solve examples/diamonds.csv.gz --target price --save model.json
  stepsize advise --help

Exit codes: 0 done; 1 bad input, or a file that cannot be read or written; 2 bad usage;
3 a run diverged, or a solve did not converge."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON, in which an infinite value is null
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
}

/// Runs the command line `args`, whose first item is the program's name, and returns its exit code.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let parsed = Arguments::command().try_get_matches_from(args);
    let (Arguments { command, json }, given) =
        match parsed.and_then(|given| Ok((Arguments::from_arg_matches(&given)?, given))) {
            Ok(arguments) => arguments,
            Err(error) => {
                error.print().ok();
                return if error.use_stderr() { BAD_USAGE } else { SUCCESS };
            }
        };
    stepsize::memory::economise_address_space();
    let progress = Progress::new();
    let reply = arguments::check_outputs(&given).and_then(|()| command.run(json, &progress));
    progress.clear();
    match reply.and_then(|reply| print(&reply, json)) {
        Ok(code) => code,
        Err(error) if error.downcast_ref().is_some_and(is_closed_pipe) => SUCCESS,
        Err(error) => {
            let red = AnsiColor::Red.on_default().bold();
            writeln!(anstream::stderr(), "{red}error:{red:#} {}", harmless(&format!("{error:#}"))).ok();
            BAD_INPUT
        }
    }
}

/// A reader such as `head` has seen enough, which is no failure.
fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == ErrorKind::BrokenPipe
}

fn print(reply: &Reply, json: bool) -> anyhow::Result<u8> {
    let mut out = anstream::stdout().lock();
    let written = if json {
        writeln!(io::stdout(), "{}", reply.json)
    } else {
        out.write_all(reply.screen.text.as_bytes())
    };
    match written.and_then(|()| out.flush()) {
        Err(error) if !is_closed_pipe(&error) => {
            Err(anyhow::Error::new(error).context("cannot write the output"))
        }
        _ => Ok(if reply.fell_short { FELL_SHORT } else { SUCCESS }),
    }
}
