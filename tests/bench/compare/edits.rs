//! The contenders of a round side by side, each on its own control plane. They take turns edit by edit,
//! so that a change in the machine's speed meets them all alike.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use futures::future::try_join_all;
use offshoot_tests::{Metrics, http_request};

use crate::answering::time_stale_lists;
use crate::contender::Contender;
use crate::figures::{Measure, Record, quantile};
use crate::running::{Mark, Running, settle_server};
use crate::stage::{Observer, Stage};

const EDITS: usize = 300;
/// So that each edit meets an idle machine, also after a contender that goes on writing.
const PAUSE: Duration = Duration::from_millis(25);
const EDITS_DURING_RESTART: usize = 100;
const EDIT_INTERVAL: Duration = Duration::from_millis(50);
const IDLE: Duration = Duration::from_secs(30);

/// A contender whose parents have converged, and whose API server is down.
pub struct Parked {
    pub contender: Contender,
    pub stage: Stage,
    pub command: Command,
}

struct Player {
    contender: Contender,
    stage: Stage,
    observer: Observer,
    running: Running,
}

type RecordOf<'a> = &'a mut dyn FnMut(Contender, Measure, f64);

pub async fn run(parked: Vec<Parked>, record: RecordOf<'_>) -> anyhow::Result<()> {
    let (mut players, mut metrics) = (Vec::new(), None);
    for Parked { contender, mut stage, mut command } in parked {
        stage.plane.restart_apiserver().await?;
        let observer = stage.observe().await?;
        let record = &mut |measure, value| record(contender, measure, value);
        settle_server(&stage).await;
        if contender == Contender::Offshoot {
            let address = *metrics.insert(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?);
            command.arg(format!("--listen={address}"));
        }
        let running = restart_under_edits(&stage, &observer, &mut command, record).await?;
        if contender == Contender::Offshoot {
            time_stale_lists(&stage, record).await?;
        }
        players.push(Player { contender, stage, observer, running });
    }
    idle(&mut players, record).await;
    let mut marks = Vec::new();
    for player in &mut players {
        marks.push(Mark::new(&player.stage, Some(&mut player.running))?);
    }
    let before = seconds_in_calls(metrics).await?;
    take_turns(&players, record).await?;
    if let Some((before, after)) = before.zip(seconds_in_calls(metrics).await?) {
        record(Contender::Offshoot, Measure::EditCall, (after - before) * 1000.0 / EDITS as f64);
    }
    for (Player { contender, stage, mut running, .. }, mut mark) in players.into_iter().zip(marks) {
        let spent = mark.spent(&stage, &mut running).await?;
        record(contender, Measure::EditRequests, (spent.requests.writes + spent.requests.gets) / EDITS as f64);
        record(contender, Measure::EditCpu, spent.cpu * 1000.0 / EDITS as f64);
        running.stop()?;
        stage.check_end_state().await?;
    }
    Ok(())
}

/// Edits arrive at a steady rate from the moment that the process starts. Returns once it is quiet.
async fn restart_under_edits(
    stage: &Stage,
    observer: &Observer,
    command: &mut Command,
    record: Record<'_>,
) -> anyhow::Result<Running> {
    let mut mark = Mark::new(stage, None)?;
    let mut running = Running::start(stage, command)?;
    let edit = async |(turn, index): (usize, usize)| {
        tokio::time::sleep(EDIT_INTERVAL * turn as u32).await;
        stage.edit(observer, index).await
    };
    let edits = try_join_all(stage.spread(EDITS_DURING_RESTART, 3).enumerate().map(edit)).await?;
    let since_start: Vec<f64> = edits.iter().map(|(_, answered)| (*answered - mark.time).as_secs_f64()).collect();
    let latencies: Vec<f64> = edits.into_iter().map(milliseconds).collect();
    record(Measure::RestartFirstEdit, quantile(&since_start, 0.0));
    record(Measure::RestartEditMedian, quantile(&latencies, 0.5));
    record(Measure::RestartEditTail, quantile(&latencies, 0.99));
    mark.spent(stage, &mut running).await?;
    Ok(running)
}

async fn idle(players: &mut [Player], record: RecordOf<'_>) {
    let before: Vec<_> = players.iter_mut().map(|player| player.running.meter.cpu()).collect();
    tokio::time::sleep(IDLE).await;
    for (Player { contender, running, .. }, cpu) in players.iter_mut().zip(before) {
        record(*contender, Measure::IdleCpu, 100.0 * (running.meter.cpu() - cpu).div_duration_f64(IDLE));
    }
}

async fn take_turns(players: &[Player], record: RecordOf<'_>) -> anyhow::Result<()> {
    let mut turns: Vec<_> = players.iter().map(|player| (player, player.stage.spread(EDITS, 1), Vec::new())).collect();
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..EDITS {
        random.shuffle(&mut turns);
        for (player, indexes, latencies) in &mut turns {
            let index = indexes.next().context("there are no parents to edit")?;
            latencies.push(milliseconds(player.stage.edit(&player.observer, index).await?));
            tokio::time::sleep(PAUSE).await;
        }
    }
    for (player, _, latencies) in turns {
        record(player.contender, Measure::EditMedian, quantile(&latencies, 0.5));
        record(player.contender, Measure::EditTail, quantile(&latencies, 0.99));
    }
    Ok(())
}

/// By the host's own metrics, if it takes part.
async fn seconds_in_calls(metrics: Option<SocketAddr>) -> anyhow::Result<Option<f64>> {
    let Some(address) = metrics else { return Ok(None) };
    let scrape = move || http_request("GET", &format!("http://{address}/metrics"), &[], "");
    let text = tokio::task::spawn_blocking(scrape).await??.body;
    Ok(Some(Metrics { text }.sum("plugin_call_duration_seconds_sum", &[])))
}

fn milliseconds((asked, answered): (Instant, Instant)) -> f64 {
    (answered - asked).as_secs_f64() * 1000.0
}
