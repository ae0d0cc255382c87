//! Cold starts of bare clients that know every parent beforehand, and send only the four writes that each needs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt as _, TryStreamExt as _, stream};
use offshoot::cluster::Part;
use offshoot::object::Object;
use offshoot::plan::guarded;
use serde_json::Value;

use crate::answering::follow_all;
use crate::bodies::{children, marked_children, status};
use crate::contender::Contender;
use crate::figures::{Measure, Record};
use crate::meter::Meter;
use crate::running::settle_server;
use crate::stage::{NAMESPACE, Stage, child_kinds, webapps};

const TURNS: usize = 20;

pub async fn best_concurrency(crd: &Value) -> anyhow::Result<usize> {
    let mut best = (f64::INFINITY, 0);
    for concurrency in [8, 16, 32, 64] {
        let mut record = |measure, seconds| {
            if measure == Measure::ColdTime {
                eprintln!("the floor takes {seconds:.2} s with {concurrency} requests at a time");
                best = if seconds < best.0 { (seconds, concurrency) } else { best };
            }
        };
        run(&Stage::set(crd, 1000).await?, Contender::Floor, concurrency, &mut record).await?;
    }
    Ok(best.1)
}

pub async fn run(stage: &Stage, contender: Contender, concurrency: usize, record: Record<'_>) -> anyhow::Result<()> {
    tokio::select! {
        failed = follow_all(&stage.cluster, None), if contender != Contender::Floor => failed,
        done = cold_start(stage, contender, concurrency, record) => done,
    }
}

/// Both bare clients take turns on one control plane, so that a change in the machine's speed meets them alike.
pub async fn take_turns(stage: &Stage, concurrency: usize, record: Record<'_>) -> anyhow::Result<()> {
    let turns = async {
        let apps = stage.observe().await?.webapps();
        let (mut plain, mut same) = (Duration::ZERO, Duration::ZERO);
        settle_server(stage).await;
        for (turn, apps) in apps.chunks(apps.len().div_ceil(TURNS).max(1)).enumerate() {
            // Two turns each but for the first, as every Service makes the next one slower.
            let (contender, total) = if turn.div_ceil(2) % 2 == 0 {
                (Contender::Floor, &mut plain)
            } else {
                (Contender::SameRequests, &mut same)
            };
            let (work, started) = (prepare(contender, apps), Instant::now());
            send(stage, contender, concurrency, &work).await?;
            *total += started.elapsed();
        }
        record(Measure::ColdTimeInTurns, same.div_duration_f64(plain));
        Ok(())
    };
    tokio::select! {
        failed = follow_all(&stage.cluster, None) => failed,
        done = turns => done,
    }
}

async fn cold_start(stage: &Stage, contender: Contender, concurrency: usize, record: Record<'_>) -> anyhow::Result<()> {
    let observer = stage.observe().await?;
    let work = prepare(contender, &observer.webapps());
    let (mut own, mut server) = (Meter::new([std::process::id()]), stage.server_meter());
    settle_server(stage).await;
    let (started, own_before, server_before) = (Instant::now(), own.cpu(), server.cpu());
    send(stage, contender, concurrency, &work).await?;
    observer.converged(stage.size).await?;
    record(Measure::ColdTime, started.elapsed().as_secs_f64());
    record(Measure::ColdCpu, (own.cpu() - own_before).as_secs_f64());
    record(Measure::ColdServerCpu, (server.cpu() - server_before).as_secs_f64());
    Ok(())
}

type Work = ([Value; 3], Arc<Object>);

fn prepare(contender: Contender, apps: &[Arc<Object>]) -> Vec<Work> {
    let bodies = if contender == Contender::Floor { children } else { marked_children };
    apps.iter().map(|app| (bodies(app), app.clone())).collect()
}

async fn send(stage: &Stage, contender: Contender, concurrency: usize, work: &[Work]) -> anyhow::Result<()> {
    let serve = async |(children, app): &Work| {
        for (kind, body) in child_kinds().iter().zip(children) {
            match contender {
                Contender::Floor => stage.writer.create(kind, Some(NAMESPACE), body).await?,
                _ => stage.writer.apply(kind, app.name(), body).await?,
            };
        }
        let status = if contender == Contender::Floor { status(app) } else { guarded(status(app), app) };
        anyhow::Ok(stage.writer.patch(&webapps(), app.name(), Part::Status, &status).await.map(drop)?)
    };
    stream::iter(work).map(serve).buffer_unordered(concurrency).try_collect().await
}
