//! Runs one WebApp operator in several implementations, each on a fresh control plane, and measures
//! them from outside. `./dev bench` builds the contenders and calls this.

mod answering;
mod bare_call;
mod bodies;
mod chart;
mod contender;
mod edits;
mod figures;
mod floor;
mod meter;
mod pass;
mod phases;
mod running;
mod stage;

use std::path::PathBuf;

use anyhow::Context as _;
use clap::Parser;
use offshoot::cluster::{Cluster, Connection};

use self::contender::{ANSWER_EDITS, Contender};
use self::edits::Parked;
use self::figures::Figures;
use self::stage::Stage;

/// As in the host, for the one measure that is taken in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Args {
    /// The folder with the built peers and a `plugins` folder that holds `webapp.wasm`
    #[arg(long)]
    work: PathBuf,
    /// The `offshoot` program
    #[arg(long)]
    offshoot: PathBuf,
    /// Numbers of parents, each with its number of rounds
    #[arg(long, value_delimiter = ',', default_value = "1000x5,10000x3", value_parser = size_and_rounds)]
    sizes: Vec<(usize, usize)>,
    /// Run only these
    #[arg(long, value_delimiter = ',')]
    only: Vec<Contender>,
    /// Requests at a time for the floors; 0 tries several and takes the best
    #[arg(long, default_value_t = 0)]
    concurrency: usize,
    /// Measure only cold starts, so that there is time for many rounds
    #[arg(long)]
    cold_only: bool,
    /// Leave out churn, the relist and the undisturbed restart, so that the edits come sooner
    #[arg(long, conflicts_with = "cold_only")]
    edits_only: bool,
    /// Where to draw the chart
    #[arg(long)]
    chart: Option<PathBuf>,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

fn size_and_rounds(text: &str) -> anyhow::Result<(usize, usize)> {
    let (size, rounds) = text.split_once('x').unwrap_or((text, "1"));
    Ok((size.parse()?, rounds.parse()?))
}

fn main() -> anyhow::Result<()> {
    // As in the host, for the bare clients and the passes that are measured in this process.
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().on_thread_park(offshoot::controller::work_in_batches).build()?;
    if std::env::args_os().nth(1).is_some_and(|first| first == ANSWER_EDITS) {
        let paths: Vec<PathBuf> = std::env::args_os().skip(2).map(PathBuf::from).collect();
        let plugin = paths.first_chunk().map(|[work, offshoot]| stage::compile_plugin(work, offshoot)).transpose()?;
        let cluster = runtime.block_on(Cluster::connect(&Connection::default()))?;
        return runtime.block_on(answering::follow_all(&cluster, plugin));
    }
    runtime.block_on(run(Args::parse()))
}

async fn run(args: Args) -> anyhow::Result<()> {
    let mut contenders = if args.only.is_empty() { Contender::ALL.to_vec() } else { args.only.clone() };
    let release = stage::compile_plugin(&args.work, &args.offshoot)?;
    let crd = release.manifest.crd.clone().context("webapp defines no CRD")?;
    let mut figures = Figures::new(&contenders);
    let concurrency = match contenders.iter().any(|contender| contender.is_floor()) {
        true if args.concurrency == 0 => floor::best_concurrency(&crd).await?,
        _ => args.concurrency,
    };
    for &(size, rounds) in &args.sizes {
        for round in 1..=rounds {
            eprintln!("{size} parents, round {round} of {rounds}");
            let mut parked = Vec::new();
            for &contender in &contenders {
                let (mut stage, mut command) = (Stage::set(&crd, size).await?, contender.command(&args));
                let record = &mut |measure, value| figures.add(size, contender, measure, value);
                if contender.is_floor() {
                    floor::run(&stage, contender, concurrency, record).await?;
                } else if args.cold_only || args.edits_only {
                    phases::cold_start(&stage, &mut command, record).await?.stop()?;
                } else {
                    phases::run(&mut stage, &mut command, record).await?;
                }
                if contender == Contender::Offshoot {
                    pass::run(&stage, &release, record).await?;
                }
                stage.check_end_state().await?;
                if contender != Contender::Floor && !args.cold_only {
                    stage.plane.kill_apiserver()?;
                    parked.push(Parked { contender, stage, command });
                }
            }
            if args.cold_only && contenders.contains(&Contender::SameRequests) {
                let record = &mut |measure, value| figures.add(size, Contender::SameRequests, measure, value);
                floor::take_turns(&Stage::set(&crd, size).await?, concurrency, record).await?;
            }
            if !parked.is_empty() {
                edits::run(parked, &mut |contender, measure, value| figures.add(size, contender, measure, value))
                    .await?;
            }
            // So that none always runs on a machine that the same other has just warmed.
            contenders.reverse();
            let half = contenders.len() / 2;
            contenders.rotate_left(half * (round % 2));
            std::fs::write(args.work.join("results.md"), figures.to_string())?;
            args.chart.iter().try_for_each(|path| std::fs::write(path, chart::draw(&figures)))?;
        }
    }
    println!("{figures}");
    Ok(())
}
