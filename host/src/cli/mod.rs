//! The command line: one file for each command, whose `Args` has `async fn run(self)`.
//!
//! Logs go to stderr. Commands print with `writeln!(stdout, ..)?`, so that a closed pipe ends them quietly.

mod completion;
mod connection;
mod disown;
mod explain;
mod inspect;
mod load;
mod local;
mod logging;
mod manifests;
mod new;
mod output;
mod plan;
mod render;
pub mod run;
mod scope;
mod yaml;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

pub use self::connection::ConnectionArgs;
pub use self::plan::NoPlan;

/// Runs Kubernetes operators that are written as one pure function and compiled to WebAssembly.
#[derive(Parser)]
#[command(name = "offshoot", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Args,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Local(local::Args),
    Manifests(manifests::Args),
    New(new::Args),
    Inspect(inspect::Args),
    Render(render::Args),
    Plan(plan::Args),
    Explain(explain::Args),
    Disown(disown::Args),
    Completion(completion::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => args.run().await,
            Self::Local(args) => args.run().await,
            Self::Manifests(args) => args.run().await,
            Self::New(args) => args.run().await,
            Self::Inspect(args) => args.run().await,
            Self::Render(args) => args.run().await,
            Self::Plan(args) => args.run().await,
            Self::Explain(args) => args.run().await,
            Self::Disown(args) => args.run().await,
            Self::Completion(args) => args.run().await,
        }
    }
}

pub fn main() -> anyhow::Result<ExitCode> {
    let Cli { command, logging } = Cli::parse();
    logging.install();
    // The API server is the bottleneck, so one thread does all the I/O. Plugins run on blocking threads.
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().on_thread_park(crate::controller::work_in_batches).build()?;
    let result = runtime.block_on(command.run());
    // A compilation that is still under way must not delay the exit.
    runtime.shutdown_background();
    result
}
