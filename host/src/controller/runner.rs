//! Starts passes while the views are complete and this host leads. Dropping it cancels them all.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt as _;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument as _;

use super::engine::Engine;
use super::queue::{Outcome, Sighting, Standing, Turn, Wake};
use super::views::Readiness;
use super::{Assignment, Context, Counts, Release, World as _, pass};
use crate::cluster::{Query, Term};
use crate::metrics::Counted;
use crate::object::{Kind, Object, Selection, printable};

/// Backs up the wake-ups. A converged parent costs no request.
const RESYNC: Duration = Duration::from_secs(3600);
const LONGEST_DRAIN: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    /// The caches are filling.
    Starting,
    /// A kind is not served or not permitted. The plugin starts by itself once that is mended.
    Waiting(String),
    /// The caches are complete and delivered, whether or not this host leads.
    Running,
}

pub struct Controller {
    engine: Arc<Engine>,
    health: watch::Receiver<Health>,
    led: watch::Sender<Option<Term>>,
    stopping: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Controller {
    /// Fills the caches. No pass runs before [`Self::lead`].
    pub fn start(context: &Context, release: Arc<Release>, assignment: Assignment) -> Self {
        let engine = Arc::new(Engine::new(context, release, assignment));
        let (health_sender, health) = watch::channel(Health::Starting);
        let (led, led_receiver) = watch::channel(None);
        let stopping = CancellationToken::new();
        let task = tokio::spawn(run(engine.clone(), health_sender, led_receiver, stopping.clone()));
        Self { engine, health, led, stopping, task: AbortOnDropHandle::new(task) }
    }

    pub fn release(&self) -> &Arc<Release> {
        &self.engine.release
    }

    pub fn health(&self) -> watch::Receiver<Health> {
        self.health.clone()
    }

    /// Lets passes run until the current term of leadership ends. Calling it again changes nothing.
    pub fn lead(&self) {
        let term = self.engine.mandate.term();
        let began = |term: Option<Term>| term.map(|term| term.began);
        self.led.send_if_modified(|led| began(std::mem::replace(led, term)) != began(term));
    }

    /// Stops the controller of an earlier release, and takes over what it has learned.
    pub async fn succeed(&self, earlier: Self) {
        let engine = earlier.engine.clone();
        earlier.stop().await;
        self.engine.queue.inherit(&engine.queue);
        self.engine.departed.inherit(&engine.departed);
    }

    /// Gives the passes under way a few seconds to finish.
    pub async fn stop(self) {
        self.stopping.cancel();
        let _ = self.task.await;
    }

    pub fn counts(&self) -> Counts {
        self.engine.queue.counts()
    }

    /// Whether passes run, so that every parent is among the [`Self::counts`].
    pub fn has_queued_all(&self) -> bool {
        self.engine.queue.is_swept()
    }

    /// The kinds that the plugin owns, and the retired ones that still have children to prune.
    pub fn kinds_in_use(&self) -> Vec<Kind> {
        self.engine.views.kinds_in_use()
    }

    /// Whether the owner reference of any child names this version of the parent's kind.
    pub fn has_child_of_version(&self, version: &str) -> bool {
        let refers = |child: &Object| self.engine.views.removable(child)?.reference.clone();
        self.engine.views.children().any(|child| refers(&child).as_deref() == Some(version))
    }

    /// False if one of its tasks has died.
    pub fn is_alive(&self) -> bool {
        !self.task.is_finished() && self.engine.views.is_alive()
    }
}

async fn run(
    engine: Arc<Engine>,
    health: watch::Sender<Health>,
    mut led: watch::Receiver<Option<Term>>,
    stopping: CancellationToken,
) {
    let mut passes = JoinSet::new();
    let mut readiness = Readiness::Listing;
    while !stopping.is_cancelled() {
        let current = engine.mandate.term().map(|term| term.began);
        let term = led.borrow_and_update().filter(|term| Some(term.began) == current && readiness == Readiness::Live);
        // The queue is filled before the health is told, so that "running, with nothing due" means settled.
        if term.is_some() {
            engine.queue.set_open(true);
            sweep(&engine);
        }
        health.send_if_modified(|health| {
            let now = match &readiness {
                Readiness::Listing => Health::Starting,
                Readiness::Waiting(reason) => Health::Waiting(reason.clone()),
                Readiness::Live => Health::Running,
            };
            std::mem::replace(health, now) != *health
        });
        let work = async {
            let Some(term) = term else { return std::future::pending().await };
            tokio::select! {
                () = engine.mandate.outlived(term) => {}
                _ = async { tokio::join!(dispatch(&engine, term, &mut passes), resync(&engine)) } => {}
            }
        };
        tokio::select! {
            biased;
            () = stopping.cancelled() => {}
            changed = engine.views.readiness_other_than(&readiness) => readiness = changed,
            Ok(()) = led.changed() => {}
            () = work => {}
        }
        engine.queue.set_open(false);
    }
    let drained = async {
        while passes.join_next().await.is_some() {}
        engine.couriers.drain().await;
    };
    let _ = tokio::time::timeout(LONGEST_DRAIN, drained).await;
    passes.shutdown().await;
    engine.couriers.shutdown().await;
}

async fn dispatch(engine: &Arc<Engine>, term: Term, passes: &mut JoinSet<()>) {
    loop {
        for namespace in engine.queue.take_woken_namespaces() {
            engine
                .views
                .parents_in(Some(&namespace))
                .iter()
                .for_each(|it| engine.queue.wake(it.name(), Wake::UNSTAMPED));
        }
        while let Some(turn) = engine.queue.next(Instant::now()) {
            let span = tracing::info_span!("pass", plugin = %engine.release.manifest.name, parent = %turn.name);
            let counted = Counted::new(engine.meters.running.clone());
            passes.spawn(take_turn(engine.clone(), term, turn, counted).instrument(span));
        }
        let timer = engine.queue.next_timer();
        tokio::select! {
            () = engine.queue.stirred.notified() => {}
            Some(_) = passes.join_next() => {}
            () = tokio::time::sleep_until(timer.unwrap_or_else(Instant::now).into()), if timer.is_some() => {}
        }
    }
}

async fn take_turn(engine: Arc<Engine>, term: Term, turn: Turn, _running: Counted) {
    let (name, started) = (turn.name.clone(), Instant::now());
    engine.meters.queue_wait.observe((started - turn.due_since).as_secs_f64());
    // A fault in the host must not leave the parent marked as running for ever.
    let outcome = AssertUnwindSafe(pass::run(&engine, term, turn)).catch_unwind().await.unwrap_or_else(|_| Outcome {
        standing: Some(Standing::Failing),
        wake_at: Some(Instant::now() + RETRY),
        ..Outcome::default()
    });
    engine.meters.pass_duration.observe(started.elapsed().as_secs_f64());
    engine.queue.finish(&name, outcome);
}

/// Queues every parent; first those whose latest change no host has handled.
fn sweep(engine: &Engine) {
    let manifest = &engine.release.manifest;
    let (handled, changed): (Vec<_>, Vec<_>) =
        engine.views.parents().into_iter().partition(|parent| manifest.crd.is_none() || is_observed(parent));
    let deselected = (!manifest.parent.is_everything()).then(|| engine.views.parents_with_children());
    let names = changed.iter().chain(&handled).map(|parent| parent.name().clone());
    engine.queue.sweep(names.chain(deselected.into_iter().flatten()).chain(engine.views.parents_with_documents()));
}

fn is_observed(parent: &Object) -> bool {
    #[derive(Deserialize)]
    struct Parent {
        status: Status,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Status {
        observed_generation: i64,
    }
    serde_json::from_str(&parent.json()).is_ok_and(|it: Parent| it.status.observed_generation == parent.generation())
}

async fn resync(engine: &Engine) {
    while let Err(error) = find_deselected_with_finalizer(engine).await {
        let plugin = &engine.release.manifest.name;
        tracing::warn!(%plugin, "cannot list the parents outside the selector, and will retry: {}", printable(&error.to_string()));
        tokio::time::sleep(RETRY).await;
    }
    loop {
        tokio::time::sleep(RESYNC.mul_f64(0.9 + fastrand::f64() / 5.0)).await;
        sweep(engine);
    }
}

/// A parent that left the selector while no host led may have our finalizer, and no child to tell of it.
async fn find_deselected_with_finalizer(engine: &Engine) -> Result<(), crate::cluster::ApiError> {
    let Release { manifest, settings, .. } = &*engine.release;
    let may_detach = manifest.parent.kind.namespaced
        && (settings.grants.reaches_other_namespaces() || manifest.owns.iter().any(|kind| !kind.namespaced));
    if manifest.parent.is_everything() || !(manifest.finalizes || may_detach || !manifest.endpoints.is_empty()) {
        return Ok(());
    }
    let scope = engine.views.scope();
    for namespace in scope.watched(engine.parent_kind()) {
        let selection = Selection { labels: scope.selector.clone(), ..Selection::all(engine.parent_kind().clone()) };
        let each = |page: Vec<Object>| {
            let unseen = page.iter().filter(|parent| engine.views.parent(parent.name()).is_none());
            unseen
                .filter(|it| it.has_finalizer(&engine.finalizer))
                .for_each(|it| engine.queue.sighted(it, Sighting::Finalizer));
        };
        engine.cluster.list_metadata(&Query { selection, namespace }, each).await?;
    }
    Ok(())
}
