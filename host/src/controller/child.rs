//! The requests for one child. Every write to an existing object names its UID and version.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};

use super::World as _;
use super::pass::{Pass, SOON, Setback};
use super::queue::Stamp;
use crate::cluster::{ApiError, Part};
use crate::object::mark::{Cleanup, Owner};
use crate::object::{Failure, Object, Reason};
use crate::plan::fields::{Absorb, Drift, absorb, move_entries, release_replicas, removed_version, sets_replicas};
use crate::plan::{Action, Seen, Step, Wanted, decide, guarded, overlaid};

const MOST_FIELDS_NAMED: usize = 3;

impl Pass<'_> {
    /// For a step whose child is desired.
    pub async fn carry_out(&self, step: &Step, seen: &mut Seen) -> Result<(), Setback> {
        let Some(wanted) = &step.wanted else { return Ok(()) };
        let fight = seen.fight().cloned();
        let done = self.write(step, wanted, seen).await;
        match done {
            Ok(()) => self.note_fight(step, seen, Instant::now()),
            // A write that failed undid nobody's change, so it is no round of a fight.
            Err(Setback::Api(_) | Setback::Stale) => seen.set_fight(fight),
            Err(Setback::Trouble(_)) => {}
        }
        done
    }

    async fn write(&self, step: &Step, wanted: &Wanted, seen: &mut Seen) -> Result<(), Setback> {
        let stale = self.progress.lock().stale;
        match (&step.action, &step.live) {
            _ if stale => Err(Setback::Stale),
            (Action::Create, _) => self.create(step, wanted, seen).await,
            (Action::Update | Action::Repair(_) | Action::Recreate, _) if self.is_interrupted() => Ok(()),
            (Action::Update | Action::Repair(_) | Action::Recreate, Some(live)) => {
                self.change(step, wanted, live, seen).await
            }
            (action, Some(live)) => self.take(step, wanted, live, action, seen).await,
            (_, None) => Ok(()),
        }
    }

    async fn create(&self, step: &Step, wanted: &Wanted, seen: &mut Seen) -> Result<(), Setback> {
        let (kind, name) = (&step.kind, &step.name);
        let adopting = self.progress.lock().adopted;
        if !adopting && !seen.is_taken() {
            if seen.uid().is_some() {
                self.pace(step, seen, "it keeps being deleted".into())?;
                self.confirm_parent().await?;
            }
            match self.create_only(wanted, seen).await {
                Err(error) if error.is(409) => {}
                created => {
                    created?;
                    self.say(format_args!("created {}: it is desired and was missing", step.key()));
                    self.changed(&step.key());
                    return Ok(());
                }
            }
        }
        // A miss in the cache proves nothing, since it holds only what carries our label.
        let Some(live) = self.engine.cluster.get(kind, name).await? else {
            seen.note_taken(false);
            return if adopting { Ok(()) } else { Err(Setback::Stale) };
        };
        let live = self.engine.cache.learn(kind, live);
        let action = decide(&self.marker, wanted, Some(&live), Some(seen));
        self.take(step, wanted, &live, &action, seen).await
    }

    async fn create_only(&self, wanted: &Wanted, seen: &mut Seen) -> Result<(), ApiError> {
        let mut top = self.marker.marked_metadata(wanted);
        top["metadata"]["resourceVersion"] = "1".into();
        let body = overlaid(&wanted.body, &top);
        let reply = self.writer.apply(&wanted.kind, &wanted.name, &body).await.inspect_err(|error| {
            if error.leaves_doubt() && wanted.cleanup == Cleanup::Finalizer {
                self.engine.departed.note_unanswered_create();
                self.progress.lock().rare.in_doubt.push((wanted.kind.clone(), wanted.name.clone()));
            }
        })?;
        seen.note_applied(wanted, &reply, &self.marker.manager);
        self.wrote(&wanted.kind, reply);
        // A list may have overtaken the reply and the child's deletion, which then no change announces.
        if self.engine.views.at(&wanted.kind, &wanted.name).is_none() {
            self.progress.lock().again = true;
        }
        Ok(())
    }

    /// For an object that has the child's name, and whose content is not to be changed yet.
    async fn take(
        &self,
        step: &Step,
        wanted: &Wanted,
        live: &Object,
        action: &Action,
        seen: &mut Seen,
    ) -> Result<(), Setback> {
        let key = step.key();
        let obstacle = match action {
            Action::Conflict(whose) => Some(Failure::new(Reason::Conflict, format!("{key} exists, and {whose}"))),
            Action::Terminating => Some(Failure::new(Reason::Waiting, format!("{key} is still being deleted"))),
            Action::Paused => Some(Failure::new(Reason::Waiting, format!("{key} is paused"))),
            Action::Adopt { former: Some(former) } if self.is_alive(former).await? => {
                let whose = format!("{key} exists, and belongs to {}: give the child another name", former.parent);
                Some(Failure::new(Reason::Conflict, whose))
            }
            Action::Adopt { .. } => None,
            Action::Remark => {
                self.pace(step, seen, "its marks or its owner reference keep being changed".into())?;
                None
            }
            // It is ours already, and the plugin has yet to see it.
            _ => return Err(Setback::Stale),
        };
        if let Some(obstacle) = obstacle {
            // No event need tell us when an object that is not ours has gone.
            if !self.marker.owns(live) || step.live.is_none() {
                seen.note_taken(step.live.is_none());
                self.progress.lock().retry_within(SOON);
            }
            return Err(Setback::Trouble(obstacle));
        }
        self.confirm_parent().await?;
        self.bring_siblings(step, live).await?;
        let claimed = self.patch(step, live, self.marker.claim(wanted, live)).await?;
        seen.note_ours(&claimed);
        let unseen = !self.marker.owns(live) || step.live.is_none();
        match action {
            Action::Remark => self.say(format_args!("marked {key}: its marks or its owner reference differed")),
            _ => self.say(format_args!("adopted {key}: it is desired, and no other parent controls it")),
        }
        let mut progress = self.progress.lock();
        progress.adopted |= unseen;
        progress.again = true;
        Ok(())
    }

    /// A later parent of the same name counts, since it would take the object back.
    async fn is_alive(&self, former: &Owner) -> Result<bool, ApiError> {
        Ok(self.engine.views.parent(&former.parent).is_some()
            || self.engine.cluster.get(self.engine.parent_kind(), &former.parent).await?.is_some())
    }

    async fn change(&self, step: &Step, wanted: &Wanted, live: &Arc<Object>, seen: &mut Seen) -> Result<(), Setback> {
        let why = match &step.action {
            Action::Repair(drift) => describe(drift),
            _ => "its desired body changed".into(),
        };
        if matches!(step.action, Action::Repair(_)) {
            self.pace(step, seen, why.clone())?;
        } else if self.self_woken {
            self.pace(step, seen, "the plugin returns another body after each write".into())?;
        }
        if step.action == Action::Recreate {
            return self.recreate(step, wanted, live, seen, &why).await;
        }
        let (evaluated, live) = (live, self.hand_over(step, wanted, live).await?);
        let mut applied = self.update(step, wanted, &live).await;
        if let Err(Setback::Api(refusal)) = &applied
            && let Some(removed) = removed_version(&refusal.to_string())
        {
            let edit = |fields: &Value| move_entries(fields, removed, &step.kind.api_version());
            if let Some(moved) = self.edit_managers(step, &live, edit, "they were set in a removed version").await? {
                applied = self.update(step, wanted, &moved).await;
            }
        }
        if let Err(Setback::Api(refusal)) = &applied
            && refusal.is(422)
        {
            if let Some(freed) = self.displace_rival(step, wanted, &live, refusal).await? {
                applied = self.update(step, wanted, &freed).await;
            } else if wanted.may_recreate() {
                return self.recreate(step, wanted, &live, seen, "the server refuses to update it").await;
            }
        }
        let applied = applied?;
        seen.note_applied(wanted, &applied, &self.marker.manager);
        if matches!(step.action, Action::Repair(_)) {
            self.engine.meters.drift_repairs.inc();
        }
        self.say(format_args!("updated {}: {why}", step.key()));
        self.progress.lock().again |= self.children_read.tells_apart(&step.key(), evaluated, &applied);
        Ok(())
    }

    async fn update(&self, step: &Step, wanted: &Wanted, live: &Object) -> Result<Arc<Object>, Setback> {
        let top = guarded(self.marker.marked_metadata(wanted), live);
        let reply = self.writer.apply(&step.kind, &step.name, &overlaid(&wanted.body, &top)).await;
        self.accept(step, live, reply).await
    }

    /// Edits who owns which field, where an apply alone would leave or reset the wrong ones.
    async fn hand_over(&self, step: &Step, wanted: &Wanted, live: &Arc<Object>) -> Result<Arc<Object>, Setback> {
        let manager = &self.marker.manager;
        let edited = if live.applied_by(manager).is_none() {
            let api_version = step.kind.api_version();
            let edit = |fields: &Value| absorb(fields, manager, &api_version, &wanted.body, Absorb::Adopted);
            self.edit_managers(step, live, edit, "those of its earlier manager are now ours").await?
        } else if wanted.body["spec"]["replicas"].is_null() && sets_replicas(live, manager) {
            let edit = |fields: &Value| release_replicas(fields, manager);
            self.edit_managers(step, live, edit, "replicas is no longer set, and keeps its count").await?
        } else {
            None
        };
        Ok(edited.unwrap_or_else(|| live.clone()))
    }

    /// A rival's field can clash with ours, as a second port of one name does, and refuse every apply.
    async fn displace_rival(
        &self,
        step: &Step,
        wanted: &Wanted,
        live: &Object,
        refusal: &ApiError,
    ) -> Result<Option<Arc<Object>>, Setback> {
        let manager = &self.marker.manager;
        let immutable =
            ["immutable", "cannot change", "updates to", "may not change"].iter().any(|it| refusal.mentions(it));
        // What the server filled in has no manager.
        let has_rival = refusal.mentions("rollingUpdate") || live.managed().iter().any(|it| *it.manager != **manager);
        if immutable || !has_rival {
            return Ok(None);
        }
        match self.writer.would_create(&step.kind, &step.name, &self.marker.marked(wanted)).await {
            // A Service's own pinned node port counts as taken, which says nothing against the body.
            Err(error) if !error.mentions("already allocated") => return Ok(None),
            _ => {}
        }
        let api_version = step.kind.api_version();
        let edit = |fields: &Value| absorb(fields, manager, &api_version, &wanted.body, Absorb::Refused);
        self.edit_managers(step, live, edit, "another manager's clash with ours").await
    }

    async fn edit_managers(
        &self,
        step: &Step,
        live: &Object,
        edit: impl FnOnce(&Value) -> Option<Value>,
        why: &str,
    ) -> Result<Option<Arc<Object>>, Setback> {
        let whole = self.engine.cluster.get_whole(&step.kind, &step.name).await?;
        let Some(fields) = whole.and_then(|whole| edit(&whole["metadata"]["managedFields"])) else { return Ok(None) };
        let edited = self.patch(step, live, guarded(json!({"metadata": {"managedFields": fields}}), live)).await?;
        self.say(format_args!("handed over fields of {}: {why}", step.key()));
        Ok(Some(edited))
    }

    async fn recreate(
        &self,
        step: &Step,
        wanted: &Wanted,
        live: &Object,
        seen: &mut Seen,
        why: &str,
    ) -> Result<(), Setback> {
        self.writer.would_create(&step.kind, &step.name, &self.marker.marked(wanted)).await?;
        let gone = self.delete(step, live).await?;
        self.say(format_args!("deleted {} to create it again: {why}", step.key()));
        if !gone {
            return Err(Setback::Trouble(Failure::new(
                Reason::Waiting,
                format!("{} is still being deleted", step.key()),
            )));
        }
        match self.create_only(wanted, seen).await {
            Err(error) if error.is(409) => Err(Setback::Stale),
            created => Ok(created.inspect(|()| self.say(format_args!("created {}: {why}", step.key())))?),
        }
    }

    /// Returns whether it has gone, rather than begun to terminate.
    pub async fn delete(&self, step: &Step, live: &Object) -> Result<bool, Setback> {
        self.catch_up().await?;
        self.confirm_parent().await?;
        let lingering = match self.writer.delete(&step.kind, live).await {
            Err(error) if error.is_stale() => return Err(self.refresh_child(step, live).await),
            reply => reply?,
        };
        self.changed(&step.key());
        if let Some(lingering) = lingering {
            self.wrote(&step.kind, lingering);
            return Ok(false);
        }
        self.progress.lock().written.insert(Stamp::deleted(live.uid()));
        self.engine.cache.learn_deleted(&step.kind, &step.name, live.uid());
        Ok(true)
    }

    async fn patch(&self, step: &Step, live: &Object, patch: Value) -> Result<Arc<Object>, Setback> {
        self.accept(step, live, self.writer.patch(&step.kind, &step.name, Part::Main, &patch).await).await
    }

    async fn accept(
        &self,
        step: &Step,
        live: &Object,
        reply: Result<Object, ApiError>,
    ) -> Result<Arc<Object>, Setback> {
        match reply {
            Err(error) if error.is_stale() => Err(self.refresh_child(step, live).await),
            reply => Ok(self.wrote(&step.kind, reply?)),
        }
    }

    async fn refresh_child(&self, step: &Step, live: &Object) -> Setback {
        self.refresh(&step.kind, live, self.engine.views.at(&step.kind, &step.name)).await
    }

    /// Counts a write that undoes someone's change, and refuses it if the last was too recent.
    fn pace(&self, step: &Step, seen: &mut Seen, cause: String) -> Result<(), Setback> {
        let now = Instant::now();
        if let Some(time) = seen.fight().and_then(|(pace, _)| pace.held_until(now)) {
            self.progress.lock().wake_at(time);
            return Err(Setback::Trouble(contested(step, &cause)));
        }
        seen.note_repair(cause, now);
        Ok(())
    }

    /// Keeps reporting a fight between its rounds, so that the condition does not flap.
    pub fn note_fight(&self, step: &Step, seen: &Seen, now: Instant) {
        if let Some((pace, cause)) = seen.fight()
            && let Some(ends) = pace.contested_until(now)
        {
            self.progress.lock().wake_at(ends);
            self.trouble(contested(step, cause));
        }
    }
}

fn contested(step: &Step, cause: &str) -> Failure {
    let remedy = "stop what changes it, or pause the child";
    Failure::new(Reason::Contested, format!("writes to {} are being spaced out, as {cause}: {remedy}", step.key()))
}

fn describe(drift: &[Drift]) -> String {
    let named = drift.iter().take(MOST_FIELDS_NAMED).map(|Drift { path, rival }| match rival {
        Some(rival) => format!("{rival:?} changed {path}"),
        None => format!("someone changed {path}"),
    });
    named.collect::<Vec<_>>().join(", ")
}
