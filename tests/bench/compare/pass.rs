//! Measures what cannot be seen from outside: the processor time of a whole pass that changes nothing,
//! from the queue through the plugin call and the plan to the comparison of the status.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use offshoot::cache::Cache;
use offshoot::cluster::Mandate;
use offshoot::controller::{Assignment, Context, Controller, Health, Release, Scope};
use rustix::time::{ClockId, clock_gettime};

use crate::figures::{Measure, Record};
use crate::running::settle_server;
use crate::stage::{NAMESPACE, Stage};

pub async fn run(stage: &Stage, release: &Arc<Release>, record: Record<'_>) -> anyhow::Result<()> {
    let context = Context {
        cluster: stage.cluster.clone(),
        cache: Cache::new(stage.cluster.clone()),
        scope: Scope::default(),
        mandate: Mandate::forever(),
        host_namespace: NAMESPACE.into(),
    };
    let (mut earlier, writes) = (None, stage.requests()?.writes);
    // The first remembers nothing, as after a restart, and so checks every child for drift.
    for measure in [Measure::FirstPassCpu, Measure::PassCpu] {
        let controller = Controller::start(&context, release.clone(), Assignment::default());
        controller.health().wait_for(|health| *health == Health::Running).await?;
        if let Some(earlier) = earlier.take() {
            controller.succeed(earlier).await;
        }
        settle_server(stage).await;
        let before = processor_time()?;
        controller.lead();
        while controller.counts().synced < stage.size {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        record(measure, (processor_time()? - before).as_secs_f64() * 1e6 / stage.size as f64);
        earlier = Some(controller);
    }
    ensure!(stage.requests()?.writes == writes, "the passes changed something");
    Ok(())
}

fn processor_time() -> anyhow::Result<Duration> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}
