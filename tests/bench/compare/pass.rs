//! Measures what cannot be seen from outside: the processor time of a whole pass that changes nothing,
//! from the queue through the plugin call and the plan to the comparison of the status.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use offshoot::cache::Cache;
use offshoot::cluster::Mandate;
use offshoot::controller::{Assignment, Context, Controller, Health, Release, Scope};
use rustix::time::{ClockId, clock_gettime};

use crate::bare_call::call;
use crate::figures::{Measure, Record};
use crate::running::settle_server;
use crate::stage::{NAMESPACE, Stage};

/// Of each sort, at every size. One sweep of a small one is too short to measure.
const PASSES: usize = 10_000;

pub async fn run(stage: &Stage, release: &Arc<Release>, record: Record<'_>) -> anyhow::Result<()> {
    let context = Context {
        cluster: stage.cluster.clone(),
        cache: Cache::new(stage.cluster.clone()),
        scope: Scope::default(),
        mandate: Mandate::forever(),
        host_namespace: NAMESPACE.into(),
    };
    let (apps, writes) = (stage.observe().await?.webapps(), stage.requests()?.writes);
    let start = async || {
        let controller = Controller::start(&context, release.clone(), Assignment::default());
        controller.health().wait_for(|health| *health == Health::Running).await?;
        anyhow::Ok(controller)
    };
    // It never leads, and keeps the caches filled for the others.
    let _follower = start().await?;
    settle_server(stage).await;
    let sweeps = PASSES.div_ceil(stage.size);
    let [mut first, mut later, mut calls] = [Duration::ZERO; 3];
    for _ in 0..sweeps {
        // It remembers nothing, as after a restart, and so checks every child for drift.
        let restarted = start().await?;
        first += sweep(&restarted, stage.size).await?;
        let successor = start().await?;
        successor.succeed(restarted).await;
        later += sweep(&successor, stage.size).await?;
        successor.stop().await;
        let before = processor_time()?;
        apps.iter().try_for_each(|app| call(release, app).map(drop))?;
        calls += processor_time()? - before;
    }
    for (measure, total) in [(Measure::FirstPassCpu, first), (Measure::PassCpu, later), (Measure::CallCpu, calls)] {
        record(measure, total.as_secs_f64() * 1e6 / (sweeps * stage.size) as f64);
    }
    ensure!(stage.requests()?.writes == writes, "the passes changed something");
    Ok(())
}

/// The processor time of one pass over each parent.
async fn sweep(controller: &Controller, parents: usize) -> anyhow::Result<Duration> {
    let before = processor_time()?;
    controller.lead();
    while controller.counts().synced < parents {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(processor_time()? - before)
}

fn processor_time() -> anyhow::Result<Duration> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}
