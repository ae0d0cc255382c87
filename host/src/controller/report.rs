//! Writes to the parent itself: its fields and its status, each only if it differs.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use serde_json::Value;

use super::memory::{Patched, Rare};
use super::pass::{Pass, Setback, log};
use crate::cluster::Part;
use crate::object::mark::Digest;
use crate::object::{Failure, Object, Reason, timestamp};
use crate::plan::{self, Pace, Report, StatusRules, fingerprint, guarded};

const MOST_TROUBLES_NAMED: usize = 5;

impl Pass<'_> {
    /// `starting` is set for a parent's first pass in this process, if no change called for it.
    pub async fn report(&self, report: &Report, starting: bool) {
        let (again, unreachable) = {
            let progress = self.progress.lock();
            (progress.again, progress.unreachable)
        };
        if self.is_interrupted() {
            return;
        }
        // If another pass follows at once, its status would replace this one.
        if !again
            && !unreachable
            && let Err(setback) = self.set_status(report).await
        {
            let refused = matches!(&setback, Setback::Api(error) if error.is_bad_body());
            self.set_back(setback, Reason::ApplyFailed, format_args!("write the parent's status"));
            if refused && self.engine.release.manifest.crd.is_some() {
                // The plugin's fields are at fault, and the parent should at least say so.
                let _ = self.set_status(&Report::default()).await;
            }
        }
        let fault = self.summary().filter(|summary| summary.reason.is_fault());
        let known = std::mem::replace(&mut self.progress.lock().rare.fault, fault.as_ref().map(fingerprint));
        if let Some(fault) = fault.as_ref().filter(|fault| known != Some(fingerprint(fault))) {
            log(tracing::Level::WARN, &format!("{}: {fault}", fault.reason));
        }
        if !unreachable {
            self.send_events(&report.events, fault, starting).await;
        }
    }

    /// All that keeps the parent from being in sync: the gravest reason, and the first messages.
    fn summary(&self) -> Option<Failure> {
        let troubles = &mut self.progress.lock().troubles;
        // Steps finish in any order, and the same troubles must make the same message.
        troubles.sort_by(|a, b| (a.reason, &a.message).cmp(&(b.reason, &b.message)));
        troubles.dedup();
        let named: Vec<&str> = troubles.iter().take(MOST_TROUBLES_NAMED).map(|trouble| &*trouble.message).collect();
        let more = Some(troubles.len() - named.len()).filter(|more| *more > 0).map(|more| format!("; and {more} more"));
        // That a parent is finalizing or held says more than which child it waits for.
        let reason = troubles.iter().map(|trouble| trouble.reason).find(|reason| *reason != Reason::Waiting);
        Some(Failure::new(reason.unwrap_or(troubles.first()?.reason), named.join("; ") + &more.unwrap_or_default()))
    }

    async fn set_status(&self, report: &Report) -> Result<(), Setback> {
        let subresource = self.engine.has_status_subresource().await?;
        let defined = self.engine.release.manifest.crd.is_some();
        let (rules, trouble) = (StatusRules { manager: &self.marker.manager, defined, subresource }, self.summary());
        let patch = |parent: &Object, now: &dyn Fn() -> String| {
            plan::status_patch(parent, report, trouble.as_ref(), rules, now)
        };
        let parent = self.parent();
        let Some(needed) = patch(&parent, &timestamp) else { return Ok(()) };
        // Without the time, so that the same difference has the same fingerprint later.
        let difference = |parent: &Object| {
            let timeless = patch(parent, &String::new)?;
            Some(fingerprint((Digest::of_json(&timeless), Digest::of_json(&parent.status()))))
        };
        let futile = self.progress.lock().rare.status.futile;
        if futile.is_some() && futile == difference(&parent) {
            return Ok(());
        }
        let sent = fingerprint((
            parent.generation(),
            report.status.as_ref().map(Digest::of_json),
            &trouble,
            &report.conditions,
        ));
        if self.is_paced(|rare| &mut rare.status, sent) {
            return Ok(());
        }
        let part = if subresource { Part::Status } else { Part::Main };
        let reply = self.patch_status(part, needed).await?;
        match &trouble {
            Some(trouble) => self.say(format_args!("wrote the status: {}", trouble.reason)),
            None => self.say(format_args!("wrote the status: it differed")),
        }
        self.progress.lock().rare.status.futile = difference(&reply);
        if reply.version() == parent.version() && !subresource {
            self.engine.forget_discovery().await;
        }
        Ok(())
    }

    /// Only the server knows whether the conditions of a kind have a generation.
    async fn patch_status(&self, part: Part, mut patch: Value) -> Result<Arc<Object>, Setback> {
        let plain = &self.engine.plain_conditions;
        if !plain.load(Ordering::Relaxed) {
            match self.patch_parent(part, patch.clone()).await {
                Err(Setback::Api(error))
                    if error.mentions("unknown field \"status.conditions[")
                        && error.mentions("].observedGeneration") =>
                {
                    plain.store(true, Ordering::Relaxed);
                }
                reply => return reply,
            }
        }
        let conditions = patch.pointer_mut("/status/conditions").and_then(Value::as_array_mut).into_iter().flatten();
        conditions.filter_map(Value::as_object_mut).for_each(|condition| drop(condition.remove("observedGeneration")));
        self.patch_parent(part, patch).await
    }

    pub async fn set_fields(&self, patch: &Value) -> Result<(), Setback> {
        let (digest, known) = (Digest::of_json(patch), self.progress.lock().rare.fields);
        let mark = |digest: Digest, parent: &Object| fingerprint((digest, parent.generation()));
        if known.futile == Some(mark(digest, &self.parent()))
            || self.is_paced(|rare| &mut rare.fields, fingerprint(digest))
        {
            return Ok(());
        }
        let reply = self.patch_parent(Part::Main, patch.clone()).await?;
        self.say(format_args!("set fields on the parent: they differed"));
        let left = plan::parent_patch(&reply, Some(patch), None);
        let mut progress = self.progress.lock();
        progress.rare.fields.futile = left.map(|left| mark(Digest::of_json(&left), &reply));
        // The plugin has not seen this generation, so no status may claim that it has.
        progress.again |= reply.generation() != self.evaluated.generation();
        Ok(())
    }

    /// Whether a patch must wait, because it repeats the last one or follows only our own write to the parent.
    fn is_paced(&self, part: fn(&mut Rare) -> &mut Patched, content: u64) -> bool {
        let (mut progress, now) = (self.progress.lock(), Instant::now());
        let patched = part(&mut progress.rare);
        let repeated = std::mem::replace(&mut patched.last, content) == content || self.follows_parent_write;
        let run = patched.pace.filter(|_| repeated);
        if let Some(time) = run.and_then(|pace| pace.held_until(now)) {
            progress.wake_at(time);
            return true;
        }
        patched.pace = Some(Pace::after_write(run, now));
        false
    }

    pub async fn patch_parent(&self, part: Part, patch: Value) -> Result<Arc<Object>, Setback> {
        let (kind, known) = (self.engine.parent_kind(), self.parent());
        match self.writer.patch(kind, known.name(), part, &guarded(patch, &known)).await {
            Err(error) if error.is_stale() => {
                if error.is(404) && part == Part::Status {
                    self.engine.forget_discovery().await;
                }
                Err(self.refresh(kind, &known, self.engine.views.parent(known.name())).await)
            }
            reply => {
                let reply = reply?;
                // The server deletes an object with its last finalizer, and answers with what it was.
                let gone = reply.is_terminating()
                    && reply.metadata().finalizers.is_empty()
                    && !kind.is("", "Pod")
                    && !kind.is("", "Namespace");
                let reply = self.wrote(kind, reply);
                if gone {
                    self.engine.cache.learn_deleted(kind, reply.name(), reply.uid());
                }
                self.parent.lock().clone_from(&reply);
                Ok(reply)
            }
        }
    }
}
