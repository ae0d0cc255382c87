//! One pass over one parent: find it, evaluate it, execute the plan, report, and say what is next.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::engine::Engine;
use super::memory::Rare;
use super::queue::{Lane, Outcome, Stamp, Standing, Turn};
use super::session::ChildrenRead;
use super::{Evaluation, Memory, World as _, departed, documents, evaluate, evaluate_deselected};
use crate::cluster::{ApiError, Term, Writer};
use crate::object::{Failure, Key, Kind, Name, Object, Reason, Redactor, printable, truncated};
use crate::plan::{Action, Marker, Phase, Report};

const FIRST_RETRY: Duration = Duration::from_millis(200);
/// For what may mend with no event to tell of it: an outage, a permission, a name that is taken.
pub(super) const SOON: Duration = Duration::from_secs(30);
/// For what will most likely fail again until an input changes.
pub(super) const SELDOM: Duration = Duration::from_secs(300);
/// Passes in a row that may meet newer objects before the next is delayed.
const FREE_RACES: u16 = 3;
const LONGEST_LOG_LINE: usize = 8192;

/// Why a piece of a pass was not done.
#[derive(Clone, Debug)]
pub(super) enum Setback {
    /// The cache was behind. It has been brought forward, and the plugin must be asked again.
    Stale,
    Api(ApiError),
    /// Already in the words of the parent's condition.
    Trouble(Failure),
}

impl From<ApiError> for Setback {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

/// What has happened so far. The steps of a tier run side by side, and all add to it.
#[derive(Default)]
pub(super) struct Progress {
    pub written: HashSet<Stamp>,
    pub troubles: Vec<Failure>,
    /// The longest that the next try may be delayed, if one is needed.
    pub retry_within: Option<Duration>,
    pub wake_at: Option<Instant>,
    /// The plan rests on something that is no longer so.
    pub stale: bool,
    /// An object has been taken over, which the plugin must see before any content changes.
    pub adopted: bool,
    pub again: bool,
    /// The server is away or overloaded, so a report would fail as well.
    pub unreachable: bool,
    /// A child that should have been deleted is still there, so the finalizer stays.
    pub unpruned: bool,
    /// A create was refused because the parent's namespace is being deleted.
    pub namespace_terminating: bool,
    pub rare: Rare,
}

impl Progress {
    pub fn wake_at(&mut self, time: Instant) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    pub fn retry_within(&mut self, longest: Duration) {
        self.retry_within = Some(self.retry_within.map_or(longest, |earlier| earlier.min(longest)));
    }
}

pub(super) struct Pass<'a> {
    pub engine: &'a Engine,
    pub term: Term,
    pub writer: Writer,
    /// As the plugin saw it.
    pub evaluated: Arc<Object>,
    /// With this pass's own writes.
    pub parent: Mutex<Arc<Object>>,
    pub marker: Marker,
    pub redactor: Redactor,
    pub children_read: ChildrenRead,
    pub self_woken: bool,
    /// Self-woken after a write to the parent. A write to a child is followed by one to the status as a rule.
    pub follows_parent_write: bool,
    pub confirmed: OnceCell<Result<(), Setback>>,
    pub due_since: Instant,
    /// From other instances.
    pub children_brought: OnceCell<Result<(), Setback>>,
    pub progress: Mutex<Progress>,
}

pub(super) async fn run(engine: &Engine, term: Term, turn: Turn) -> Outcome {
    let Turn { name, lane, due_since, self_woken, memory } = turn;
    let found = async {
        Box::pin(departed::delete_latecomers(engine, term, &name)).await?;
        find(engine, &name, &memory).await
    };
    let found = match found.await {
        Ok(Some(found)) => Ok(found),
        Ok(None) => {
            engine.views.keep_reads(&name, |_| false);
            match Box::pin(documents::sweep(engine, term, &name)).await {
                Ok(wake_at) => return Outcome { wake_at, ..Outcome::default() },
                Err(error) => Err(error),
            }
        }
        Err(error) => Err(error),
    };
    let (parent, selected) = match found {
        Ok(found) => found,
        Err(error) => {
            tracing::warn!(
                "cannot read the parent or clean up after it, and will retry: {}",
                printable(&error.to_string())
            );
            let wake_at = Some(Instant::now() + backoff(memory.setbacks, SOON));
            let memory = Memory { setbacks: memory.setbacks.saturating_add(1), ..memory };
            return Outcome { memory: Some(memory), wake_at, ..Outcome::default() };
        }
    };
    let starting = memory.uid.is_none() && lane == Lane::Background;
    let memory = memory.of(parent.uid());
    if engine.frozen.contains(parent.uid()) && !parent.is_terminating() {
        return Outcome { memory: Some(memory), standing: Some(Standing::Waiting), ..Outcome::default() };
    }

    let (mut evaluation, mut memory) = evaluate_off_thread(engine, &parent, selected, lane, memory).await;
    evaluation.refuse_losses(&engine.release, &parent, &engine.narrowed);
    let Evaluation { plan, marker, logs, reads, redactor, call_time, children_read } = evaluation;
    // A watch that was barred during the call may have given an empty answer.
    if !engine.views.is_live() {
        return Outcome { memory: Some(memory), wake_at: Some(Instant::now() + FIRST_RETRY), ..Outcome::default() };
    }
    engine.views.keep_reads(&name, |read| reads.contains_key(read));
    call_time.inspect(|time| engine.meters.call_duration.observe(time.as_secs_f64()));
    logs.iter().for_each(|line| log(line.level, &line.message));

    let pass = Pass {
        engine,
        term,
        writer: engine.writer.during(term),
        evaluated: parent.clone(),
        parent: Mutex::new(parent),
        marker,
        redactor,
        children_read,
        self_woken,
        follows_parent_write: self_woken && memory.wrote_parent,
        due_since,
        children_brought: OnceCell::new(),
        confirmed: if selected { OnceCell::new() } else { OnceCell::from(Ok(())) },
        progress: Mutex::new(Progress {
            rare: memory.rare.take().map(|rare| *rare).unwrap_or_default(),
            ..Progress::default()
        }),
    };
    let paused = plan.as_ref().is_ok_and(|plan| plan.phase == Phase::Paused);
    if paused || plan.is_err() {
        engine.views.ledger.recall(&name);
    }
    match plan {
        Ok(_) if paused => {}
        Ok(plan) => {
            // Boxed, so that the many passes with nothing to write stay small.
            let released = Box::pin(pass.execute(&plan, &mut memory)).await;
            plan.requeue_after
                .and_then(|delay| Instant::now().checked_add(delay))
                .inspect(|time| pass.progress.lock().wake_at(*time));
            if !released && matches!(plan.phase, Phase::Live | Phase::Deleted) {
                Box::pin(pass.report(&plan.report, starting)).await;
            } else if plan.phase == Phase::Deleted {
                // The status goes with the parent, but the Events of its last answer outlive it.
                Box::pin(pass.send_events(&plan.report.events, None, starting)).await;
            }
        }
        Err(failure) => {
            pass.trouble(failure);
            Box::pin(pass.report(&Report::default(), starting)).await;
        }
    }
    pass.conclude(memory, paused)
}

/// The parent, and whether the plugin's selector matches it. None if it is not this host's concern.
async fn find(engine: &Engine, name: &Name, memory: &Memory) -> Result<Option<(Arc<Object>, bool)>, ApiError> {
    let (views, selection) = (&engine.views, &engine.release.manifest.parent);
    if let Some(parent) = views.parent(name) {
        return Ok(Some((parent, true)));
    }
    let has_children = || {
        views.marked_for(name).iter().any(|(_, child)| views.removable(child).is_some())
            || !views.records(name).is_empty()
    };
    if selection.is_everything() || !views.serves(name) || !(memory.has_finalizer || has_children()) {
        return Ok(None);
    }
    // A watch shows the same event for a deletion, for leaving the host's selector and for leaving the plugin's.
    let live = engine.cluster.get(&selection.kind, name).await?;
    let deselected = live.filter(|live| views.scope().selector.matches(live.labels()) && !selection.matches(live));
    Ok(deselected.map(|parent| (Arc::new(parent), false)))
}

async fn evaluate_off_thread(
    engine: &Engine,
    parent: &Arc<Object>,
    selected: bool,
    lane: Lane,
    memory: Memory,
) -> (Evaluation, Memory) {
    let (release, parent, views) = (engine.release.clone(), parent.clone(), engine.views.clone());
    let evaluated = engine.calls[lane as usize].run(move || {
        let mut evaluation = match selected {
            true => evaluate(&release, &parent, views, &memory),
            false => evaluate_deselected(&release, &parent, views),
        };
        // These will not be sent. Freed here and now, their memory is still warm for the next call.
        let current =
            evaluation.plan.iter_mut().flat_map(|plan| &mut plan.steps).filter(|it| it.action == Action::Current);
        current.flat_map(|step| &mut step.wanted).for_each(|wanted| drop(wanted.body.take()));
        (evaluation, memory)
    });
    evaluated.await
}

impl Pass<'_> {
    pub fn parent(&self) -> Arc<Object> {
        self.parent.lock().clone()
    }

    /// Shows the reply to a write to all later passes, and marks its echo as ours.
    pub fn wrote(&self, kind: &Kind, reply: Object) -> Arc<Object> {
        self.progress.lock().written.insert(Stamp::of(&reply));
        self.engine.cache.learn(kind, reply)
    }

    /// One line for each write, saying why.
    pub fn say(&self, what: std::fmt::Arguments<'_>) {
        if tracing::enabled!(tracing::Level::INFO) {
            log(tracing::Level::INFO, &self.redactor.mask(&what.to_string()));
        }
    }

    pub fn trouble(&self, failure: Failure) {
        let mut progress = self.progress.lock();
        match failure.reason {
            Reason::PluginFailed | Reason::Conflict => progress.retry_within(SOON),
            Reason::PluginTrapped | Reason::LimitExceeded => progress.retry_within(SELDOM),
            _ => {}
        }
        progress.troubles.push(Failure::new(failure.reason, self.redactor.mask(&failure.message)));
    }

    /// Records why something could not be done; `attempt` is such as "apply Service a/b".
    pub fn set_back(&self, setback: Setback, reason: Reason, attempt: std::fmt::Arguments<'_>) {
        match setback {
            Setback::Stale => self.progress.lock().stale = true,
            Setback::Trouble(failure) => self.trouble(failure),
            Setback::Api(ApiError::NotLeader) => self.progress.lock().stale = true,
            Setback::Api(error) => {
                let meters = &self.engine.meters;
                if reason == Reason::DeleteFailed {
                    meters.failed_deletes.inc()
                } else {
                    meters.failed_applies.inc()
                };
                let mut progress = self.progress.lock();
                let lasting = error.is_bad_body() || error.is_namespace_terminating();
                progress.retry_within(if lasting { SELDOM } else { SOON });
                progress.unreachable |= error.code().is_none_or(|code| matches!(code, 401 | 429));
                drop(progress);
                let remedy =
                    if error.lacks_permission() { ": add the rules that `offshoot manifests rbac` prints" } else { "" };
                self.trouble(Failure::new(reason, format!("cannot {attempt}: {error}{remedy}")));
            }
        }
    }

    /// After a guarded write was refused: brings the cache past the version that the write named.
    pub async fn refresh(&self, kind: &Kind, known: &Object, cached: Option<Arc<Object>>) -> Setback {
        if cached.is_some_and(|cached| cached.version() != known.version()) {
            return Setback::Stale;
        }
        match self.engine.cluster.get(kind, known.name()).await {
            Ok(Some(live)) => drop(self.engine.cache.learn(kind, live)),
            Ok(None) => self.engine.cache.learn_deleted(kind, known.name(), known.uid()),
            Err(error) => return error.into(),
        }
        Setback::Stale
    }

    /// Asks for another pass if the plugin has read this child.
    pub fn changed(&self, child: &Key) {
        self.progress.lock().again |= self.children_read.contains(child);
    }

    fn conclude(self, mut memory: Memory, paused: bool) -> Outcome {
        let parent = self.parent();
        let Progress { written, troubles, retry_within, mut wake_at, stale, adopted, again, rare, .. } =
            self.progress.into_inner();
        let now = Instant::now();
        let retry_at = match retry_within {
            Some(longest) => Some(now + backoff(memory.setbacks, longest)),
            None if stale => {
                Some(now + memory.setbacks.checked_sub(FREE_RACES).map_or(Duration::ZERO, |it| backoff(it, SOON)))
            }
            None => None,
        };
        memory.setbacks = if retry_at.is_some() { memory.setbacks.saturating_add(1) } else { 0 };
        wake_at = wake_at.into_iter().chain(retry_at).min();
        memory.wrote_parent = parent.version() != self.evaluated.version();
        memory.has_finalizer = parent.has_finalizer(&self.engine.finalizer);
        memory.rare = (rare != Rare::default()).then(|| Box::new(rare));

        let meters = &self.engine.meters;
        let (standing, passes) = if troubles.iter().any(|trouble| trouble.reason.is_fault()) {
            (Some(Standing::Failing), &meters.failed_passes)
        } else if stale || again || adopted {
            (None, &meters.repeated_passes)
        } else if paused || !troubles.is_empty() {
            (Some(Standing::Waiting), &meters.waiting_passes)
        } else {
            (Some(Standing::Synced), &meters.synced_passes)
        };
        passes.inc();
        let again = again || adopted || retry_at == Some(now);
        Outcome { memory: Some(memory), standing, written, again, wake_at: wake_at.filter(|_| !again) }
    }
}

pub(super) fn backoff(setbacks: u16, longest: Duration) -> Duration {
    longest.min(FIRST_RETRY * (1 << setbacks.min(16))).mul_f64(0.75 + fastrand::f64() / 4.0)
}

pub(super) fn log(level: tracing::Level, message: &str) {
    let message = truncated(message, LONGEST_LOG_LINE);
    let message = printable(&message);
    match level {
        tracing::Level::ERROR => tracing::error!("{message}"),
        tracing::Level::WARN => tracing::warn!("{message}"),
        tracing::Level::INFO => tracing::info!("{message}"),
        _ => tracing::debug!("{message}"),
    }
}
