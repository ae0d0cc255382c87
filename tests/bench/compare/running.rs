//! A contender's process, and what it spends from one moment until it falls quiet.

use std::fs::File;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::meter::Meter;
use crate::stage::{Requests, Stage};

const SAMPLE: Duration = Duration::from_millis(50);
const QUIET: Duration = Duration::from_millis(2500);

pub struct Running {
    child: Child,
    pub meter: Meter,
}

impl Running {
    pub fn start(stage: &Stage, command: &mut Command) -> anyhow::Result<Self> {
        let log =
            File::options().append(true).create(true).open(stage.plane.guardian().folder().join("contender.log"))?;
        command.env("KUBECONFIG", stage.plane.kubeconfig()).stdout(log.try_clone()?).stderr(log);
        let child = stage.plane.guardian().spawn(command)?;
        Ok(Self { meter: Meter::new([child.id()]), child })
    }

    pub fn signal(&self, signal: Signal) -> anyhow::Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub fn stop(mut self) -> anyhow::Result<()> {
        self.signal(Signal::TERM)?;
        Ok(self.child.wait().map(drop)?)
    }
}

/// The counters at the start of a phase.
pub struct Mark {
    pub requests: Requests,
    cpu: Duration,
    server: Meter,
    server_cpu: Duration,
    pub time: Instant,
}

pub struct Spent {
    pub seconds: f64,
    pub cpu: f64,
    pub server_cpu: f64,
    pub requests: Requests,
}

impl Mark {
    pub fn new(stage: &Stage, running: Option<&mut Running>) -> anyhow::Result<Self> {
        let (requests, mut server) = (stage.requests()?, stage.server_meter());
        let cpu = running.map(|running| running.meter.cpu()).unwrap_or_default();
        Ok(Self { requests, cpu, server_cpu: server.cpu(), server, time: Instant::now() })
    }

    /// Waits until the contender has fallen quiet.
    pub async fn spent(&mut self, stage: &Stage, running: &mut Running) -> anyhow::Result<Spent> {
        let seconds = (settle(&mut running.meter, 0.05).await - self.time).as_secs_f64();
        let (cpu, server_cpu) = (running.meter.cpu() - self.cpu, self.server.cpu() - self.server_cpu);
        let now = stage.requests()?;
        let requests =
            Requests { writes: now.writes - self.requests.writes, gets: now.gets - self.requests.gets, ..now };
        Ok(Spent { seconds, cpu: cpu.as_secs_f64(), server_cpu: server_cpu.as_secs_f64(), requests })
    }
}

/// Waits until the processes have for a while used less than this share of a core, and returns when
/// that began.
async fn settle(meter: &mut Meter, share: f64) -> Instant {
    let (mut busy_until, mut cpu) = (Instant::now(), meter.cpu());
    while busy_until.elapsed() < QUIET {
        tokio::time::sleep(SAMPLE).await;
        let before = std::mem::replace(&mut cpu, meter.cpu());
        if cpu - before > SAMPLE.mul_f64(share) {
            busy_until = Instant::now();
        }
    }
    busy_until
}

/// An API server is never quite still.
pub async fn settle_server(stage: &Stage) {
    let _ = tokio::time::timeout(QUIET * 4, settle(&mut stage.server_meter(), 0.5)).await;
}
