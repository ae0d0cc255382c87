//! What happens to a contender while it has the machine to itself: a cold start, churn, a relist and a restart.

use std::process::Command;
use std::time::Duration;

use futures::{StreamExt as _, TryStreamExt as _, stream};
use offshoot::cluster::Part;
use offshoot::object::{Kind, Name};
use rustix::process::Signal;
use serde_json::json;

use crate::figures::{Measure, Record};
use crate::running::{Mark, Running, settle_server};
use crate::stage::{Stage, child_kinds, name};

const CHURNED: usize = 1000;
/// Between falling quiet and the reading of the settled memory.
const REST: Duration = Duration::from_secs(6);
const LONGEST_RELIST: Duration = Duration::from_secs(600);

pub async fn run(stage: &mut Stage, command: &mut Command, record: Record<'_>) -> anyhow::Result<()> {
    let mut running = cold_start(stage, command, record).await?;
    tokio::time::sleep(REST).await;
    record(Measure::SettledMemory, running.meter.mebibytes("VmRSS")?);
    churn(stage, &mut running, record).await?;
    relist(stage, &mut running, record).await?;
    record(Measure::PeakMemory, running.meter.mebibytes("VmHWM")?);
    running.stop()?;
    restart(stage, command, record).await
}

pub async fn cold_start(stage: &Stage, command: &mut Command, record: Record<'_>) -> anyhow::Result<Running> {
    let observer = stage.observe().await?;
    settle_server(stage).await;
    let mut mark = Mark::new(stage, None)?;
    let mut running = Running::start(stage, command)?;
    observer.converged(stage.size).await?;
    record(Measure::ColdTime, mark.time.elapsed().as_secs_f64());
    let spent = mark.spent(stage, &mut running).await?;
    record(Measure::ColdCpu, spent.cpu);
    record(Measure::ColdServerCpu, spent.server_cpu);
    record(Measure::ColdWrites, spent.requests.writes / stage.size as f64);
    record(Measure::ColdGets, spent.requests.gets / stage.size as f64);
    Ok(running)
}

/// Changes to the status of Deployments that leave their parents' status as it is.
async fn churn(stage: &Stage, running: &mut Running, record: Record<'_>) -> anyhow::Result<()> {
    let mut mark = Mark::new(stage, Some(running))?;
    let [.., deployments] = child_kinds();
    let touch = async |index| {
        let patch = json!({"status": {"replicas": 2, "unavailableReplicas": 2}});
        stage.writer.patch(&deployments, &name(index), Part::Status, &patch).await.map(drop)
    };
    stream::iter(stage.spread(CHURNED, 2)).map(touch).buffer_unordered(8).try_collect::<()>().await?;
    let spent = mark.spent(stage, running).await?;
    record(Measure::ChurnRequests, spent.requests.writes + spent.requests.gets);
    record(Measure::ChurnCpu, spent.cpu);
    Ok(())
}

/// A restarted API server cannot resume the watches that began before its latest write.
async fn relist(stage: &mut Stage, running: &mut Running, record: Record<'_>) -> anyhow::Result<()> {
    running.signal(Signal::STOP)?;
    let touch = json!({"metadata": {"labels": {"restarted": "yes"}}});
    stage.writer.patch(&Kind::namespace(), &Name::new("", "default"), Part::Main, &touch).await?;
    stage.plane.restart_apiserver().await?;
    drop(stage.observe().await?);
    settle_server(stage).await;
    let mut mark = Mark::new(stage, Some(running))?;
    running.signal(Signal::CONT)?;
    let mut spent = mark.spent(stage, running).await?;
    // A contender may back off for longer than it takes to count as quiet.
    while spent.requests.lists.iter().zip(mark.requests.lists).any(|(now, before)| *now == before) {
        anyhow::ensure!(mark.time.elapsed() < LONGEST_RELIST, "the contender has not listed every kind again");
        spent = mark.spent(stage, running).await?;
    }
    record(Measure::RelistTime, spent.seconds);
    record(Measure::RelistRequests, spent.requests.writes + spent.requests.gets);
    record(Measure::RelistCpu, spent.cpu);
    record(Measure::RelistServerCpu, spent.server_cpu);
    Ok(())
}

async fn restart(stage: &Stage, command: &mut Command, record: Record<'_>) -> anyhow::Result<()> {
    let mut mark = Mark::new(stage, None)?;
    let mut running = Running::start(stage, command)?;
    let spent = mark.spent(stage, &mut running).await?;
    record(Measure::RestartTime, spent.seconds);
    record(Measure::RestartRequests, spent.requests.writes + spent.requests.gets);
    record(Measure::RestartCpu, spent.cpu);
    record(Measure::RestartServerCpu, spent.server_cpu);
    running.stop()
}
