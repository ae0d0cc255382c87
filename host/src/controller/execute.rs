//! Carries out a plan in its order: finalizer, adoptions, applies by tier, prunes, release.

use std::time::Instant;

use futures::{StreamExt as _, stream};

use super::Memory;
use super::pass::{Pass, Setback};
use crate::object::{Failure, Object, Reason};
use crate::plan::{Action, Blocked, Phase, Plan, Seen, Step, tier};

/// Of one parent's children at a time.
const WRITES_AT_ONCE: usize = 16;

/// A step, and what will be remembered of its child.
type Work<'a> = (&'a Step, Seen);

impl Pass<'_> {
    /// Returns whether the parent was released to be deleted.
    pub async fn execute(&self, plan: &Plan, memory: &mut Memory) -> bool {
        let recalled = |step: &Step| memory.children.get(&step.kind, &step.name).cloned();
        let seen = |step| (step, recalled(step).unwrap_or_else(|| Seen::new(&step.kind, &step.name)));
        let mut work: Vec<Work<'_>> = plan.steps.iter().map(seen).collect();
        self.note_waits(plan, &mut work);

        let prepared = async {
            if !memory.received {
                self.receive(plan).await?;
                memory.received = true;
            }
            self.resolve_doubts().await?;
            if plan.finalizer && plan.phase == Phase::Live { self.add_finalizer().await } else { Ok(()) }
        };
        match prepared.await {
            Ok(()) => {
                let blocked = self.apply_all(&mut work).await;
                self.send_documents(&plan.documents).await;
                self.prune_all(&mut work, &blocked).await;
            }
            Err(setback) => {
                self.progress.lock().unpruned = true;
                self.set_back(setback, Reason::ApplyFailed, format_args!("prepare the parent for its children"));
            }
        }
        memory.children =
            work.into_iter().filter(|(step, _)| step.action != Action::Delete).map(|(_, seen)| seen).collect();

        if let Some(patch) = plan.parent_patch.as_ref().filter(|_| !self.is_interrupted())
            && let Err(setback) = self.set_fields(patch).await
        {
            self.set_back(setback, Reason::ApplyFailed, format_args!("set fields on the parent"));
        }
        if plan.finalizer && plan.phase == Phase::Deleted && self.progress.lock().namespace_terminating {
            return self.give_up_finalizing(plan).await;
        }
        !plan.finalizer && self.release(plan.phase).await
    }

    /// Whether the rest of the plan must wait for the plugin to be asked again.
    pub fn is_interrupted(&self) -> bool {
        let progress = self.progress.lock();
        progress.stale || progress.adopted
    }

    /// Records the steps that need no request.
    fn note_waits(&self, plan: &Plan, work: &mut [Work<'_>]) {
        plan.hold.iter().for_each(|reason| self.trouble(Failure::new(Reason::Held, reason)));
        plan.pending.iter().for_each(|reason| self.trouble(Failure::new(Reason::Finalizing, reason)));
        for (step, seen) in work {
            let wait = |why: &str| self.trouble(Failure::new(Reason::Waiting, format!("{} {why}", step.key())));
            if let Some(live) = step.live.as_ref().filter(|live| self.marker.owns(live)) {
                seen.note_ours(live);
            }
            match (&step.action, &step.wanted, &step.live) {
                (Action::Current, Some(wanted), Some(live)) => {
                    seen.note_current(wanted, live);
                    self.note_fight(step, seen, Instant::now());
                }
                (Action::Kept(reason), ..) => wait(&format!("is kept as it is: {reason}")),
                (Action::Paused, ..) => wait("is paused: remove its offshoot.dev/paused to resume"),
                _ => {}
            }
        }
    }

    async fn apply_all(&self, work: &mut [Work<'_>]) -> Blocked {
        let mut blocked = Blocked::default();
        let is_adoption = |action: &Action| matches!(action, Action::Adopt { .. });
        self.run_steps(work, is_adoption, &mut blocked).await;
        for tier in work.chunk_by_mut(|(a, _), (b, _)| tier(&a.kind) == tier(&b.kind)) {
            // A create may turn into an adoption, which must come before any change of content.
            self.run_steps(tier, Action::needs_create, &mut blocked).await;
            let is_change =
                |it: &Action| matches!(it, Action::Remark | Action::Update | Action::Repair(_) | Action::Recreate);
            self.run_steps(tier, is_change, &mut blocked).await;
        }
        blocked
    }

    async fn run_steps(&self, work: &mut [Work<'_>], select: fn(&Action) -> bool, blocked: &mut Blocked) {
        let selected = work.iter_mut().filter(|(step, _)| step.wanted.is_some() && select(&step.action));
        let allowed = selected.filter(|(step, _)| !blocked.bars(step));
        let unfinished = side_by_side(allowed.map(|(step, seen)| self.attempt(step, seen)).collect()).await;
        unfinished.into_iter().flatten().for_each(|step| blocked.note(step));
    }

    /// Returns the step if it leaves its child unfinished.
    async fn attempt<'s>(&self, step: &'s Step, seen: &mut Seen) -> Option<&'s Step> {
        let Err(setback) = Box::pin(self.carry_out(step, seen)).await else {
            // Its content has not been looked at yet, so what it is meant to replace must stay.
            return (step.action == Action::Remark).then_some(step);
        };
        if matches!(&setback, Setback::Api(error) if error.is_namespace_terminating()) {
            self.progress.lock().namespace_terminating |= step.name.namespace == self.evaluated.name().namespace;
        }
        self.set_back(setback, Reason::ApplyFailed, format_args!("apply {}", step.key()));
        Some(step)
    }

    async fn prune_all(&self, work: &mut [Work<'_>], blocked: &Blocked) {
        for tier in work.chunk_by(|(a, _), (b, _)| tier(&a.kind) == tier(&b.kind)).rev() {
            let doomed = tier.iter().map(|(step, _)| *step).filter(|step| step.action == Action::Delete);
            let (held, free): (Vec<_>, Vec<_>) = doomed.partition(|step| blocked.bars(step));
            self.progress.lock().unpruned |= !held.is_empty();
            side_by_side(free.into_iter().map(|step| self.prune(step)).collect()).await;
        }
    }

    pub async fn prune(&self, step: &Step) {
        let Some(live) = step.live.as_ref().filter(|_| !self.is_interrupted()) else { return };
        match Box::pin(self.delete(step, live)).await {
            Ok(_) => self.say(format_args!("deleted {}: it is no longer desired", step.key())),
            Err(setback) => {
                self.progress.lock().unpruned = true;
                self.set_back(setback, Reason::DeleteFailed, format_args!("delete {}", step.key()));
            }
        }
    }

    /// A follower's cache may lack what the previous leader last did.
    pub async fn catch_up(&self) -> Result<(), Setback> {
        let (views, began) = (&self.engine.views, self.term.began);
        if views.is_current_as_of(began) {
            return Ok(());
        }
        tokio::select! {
            () = views.catch_up(began) => {}
            () = self.engine.mandate.outlived(self.term) => {}
        }
        Err(Setback::Stale)
    }

    /// Reads the parent live, once a pass, before anything that a stale parent would make harmful.
    pub async fn confirm_parent(&self) -> Result<(), Setback> {
        let check = async || {
            let (engine, known) = (self.engine, self.parent());
            match engine.cluster.get(engine.parent_kind(), known.name()).await? {
                Some(live) if asks_for_the_same(&known, &live) => return Ok(()),
                Some(live) => drop(engine.cache.learn(engine.parent_kind(), live)),
                None => engine.cache.learn_deleted(engine.parent_kind(), known.name(), known.uid()),
            }
            Err(Setback::Stale)
        };
        self.confirmed.get_or_init(check).await.clone()
    }
}

async fn side_by_side<T>(writes: Vec<impl Future<Output = T>>) -> Vec<T> {
    // Most are empty, and the buffer allocates even so.
    if writes.is_empty() {
        return Vec::new();
    }
    stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect().await
}

/// Whether at most the status differs.
fn asks_for_the_same(known: &Object, live: &Object) -> bool {
    known.uid() == live.uid()
        && (known.version() == live.version()
            || known.generation() > 0
                && known.generation() == live.generation()
                && known.is_terminating() == live.is_terminating()
                && known.labels() == live.labels()
                && known.metadata() == live.metadata())
}
