//! The commands. Each turns its options into one reply, as a screen and as JSON.

mod advise;
mod forecast;
mod logs;
mod predict;
mod profile;
mod questions;
mod show;
mod solve;
mod study;
mod train;
pub mod units;

use anyhow::Result;
use clap::{CommandFactory, Subcommand};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::progress::Progress;
use crate::screen::Screen;

#[derive(Subcommand)]
pub enum Command {
    Advise(Box<advise::Advise>),
    Profile(Box<profile::ShowProfile>),
    Forecast(Box<forecast::ForecastPlan>),
    Batches(Box<questions::Batches>),
    Transfer(Box<questions::TransferPlan>),
    Reach(Box<questions::ReachLoss>),
    Train(Box<train::Train>),
    Solve(Box<solve::Solve>),
    Predict(Box<predict::Predict>),
    Units(units::CheckUnits),
    Study(Box<study::RunStudy>),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(stepsize completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// What a command has to say.
pub struct Reply {
    pub screen: Screen,
    pub json: Value,
    /// Whether a run diverged, or a solve did not converge.
    pub fell_short: bool,
}

impl Reply {
    fn new() -> Self {
        Self { screen: Screen::new(), json: Map::new().into(), fell_short: false }
    }

    /// Adds one field to the JSON.
    fn set(&mut self, name: &str, value: impl Serialize) {
        self.json[name] = serde_json::json!(value);
    }

    /// Adds all fields of a structure to the JSON.
    fn merge(&mut self, fields: impl Serialize) {
        if let (Value::Object(json), Value::Object(fields)) = (&mut self.json, serde_json::json!(fields)) {
            json.extend(fields);
        }
    }
}

impl Command {
    pub fn run(self, json: bool, progress: &Progress) -> Result<Reply> {
        let mut reply = Reply::new();
        match self {
            Self::Advise(command) => command.run(&mut reply, progress)?,
            Self::Profile(command) => command.run(&mut reply, progress)?,
            Self::Forecast(command) => command.run(&mut reply, progress)?,
            Self::Batches(command) => command.run(&mut reply, progress)?,
            Self::Transfer(command) => command.run(&mut reply, progress)?,
            Self::Reach(command) => command.run(&mut reply, progress)?,
            Self::Train(command) => command.run(&mut reply, progress)?,
            Self::Solve(command) => command.run(&mut reply, progress)?,
            Self::Predict(command) => command.run(&mut reply, json, progress)?,
            Self::Units(command) => command.run(&mut reply)?,
            Self::Study(command) => command.run(&mut reply, progress)?,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Arguments::command(), "stepsize", &mut script);
                reply.screen.text = String::from_utf8(script)?;
                reply.set("script", reply.screen.text.clone());
            }
        }
        Ok(reply)
    }
}
