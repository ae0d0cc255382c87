//! Who takes part, and how each is started.

use std::process::Command;

use crate::Args;

/// Turns the benchmark's own program into a bare client. If the paths of `--work` and `--offshoot`
/// follow, it calls the plugin.
pub const ANSWER_EDITS: &str = "answer-edits";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Contender {
    Offshoot,
    ControllerRuntime,
    KubeRs,
    /// Only the necessary writes, as the cheapest requests that make them.
    Floor,
    /// The requests that Offshoot's guarantees need: creates by server-side apply, with marks, and watches.
    SameRequests,
    /// The same, and for each edit the sandboxed call of the plugin.
    SameCall,
}

impl Contender {
    pub const ALL: [Self; 6] =
        [Self::Offshoot, Self::ControllerRuntime, Self::KubeRs, Self::Floor, Self::SameRequests, Self::SameCall];

    pub fn name(self) -> &'static str {
        match self {
            Self::Offshoot => "Offshoot",
            Self::ControllerRuntime => "controller-runtime",
            Self::KubeRs => "kube-rs",
            Self::Floor => "floor",
            Self::SameRequests => "same requests",
            Self::SameCall => "same call",
        }
    }

    pub fn is_floor(self) -> bool {
        matches!(self, Self::Floor | Self::SameRequests | Self::SameCall)
    }

    /// The floors do their cold start inside the benchmark. Their program only answers edits.
    pub fn command(self, args: &Args) -> Command {
        match self {
            Self::Offshoot => {
                let mut command = Command::new(&args.offshoot);
                command.args(["run", "--plugins"]).arg(args.work.join("plugins"));
                command.arg("--cache-dir").arg(args.work.join("compiled"));
                command
            }
            Self::ControllerRuntime => Command::new(args.work.join("controller-runtime")),
            Self::KubeRs => Command::new(args.work.join("kube-rs")),
            Self::Floor | Self::SameRequests | Self::SameCall => {
                let mut command = Command::new("/proc/self/exe");
                command.arg(ANSWER_EDITS);
                if self == Self::SameCall {
                    command.args([&args.work, &args.offshoot]);
                }
                command
            }
        }
    }
}
