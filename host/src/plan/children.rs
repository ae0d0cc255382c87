//! Plans all the children of one parent. What is pruned is what is owned, less what is desired.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{Action, Answer, DocumentStep, Marker, Recall, Report, Step, Tripwire, decide, tier};
use crate::object::mark::Cleanup;
use crate::object::{Key, Kind, Name, Object};

/// Where a parent is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Live,
    /// Nothing is written.
    Paused,
    /// Deleted, and its children go with it.
    Deleted,
    /// Deleted, and its children stay.
    Orphaning,
    /// No longer matched by the plugin's selector, so its children go.
    Deselected,
}

impl Phase {
    /// Of a parent that the plugin's selector matches. `orphaned` tells whether it was ever seen
    /// with the `orphan` finalizer, which the garbage collector removes without waiting for us.
    pub fn of(parent: &Object, owned: &[(Kind, Arc<Object>)], orphaned: bool) -> Self {
        if parent.is_paused() {
            return Self::Paused;
        }
        if !parent.is_terminating() {
            return Self::Live;
        }
        let claims = owned.iter().filter_map(|(_, child)| child.claim());
        let mut dependents = claims.filter(|claim| claim.cleanup == Cleanup::OwnerReference).peekable();
        let set_free = dependents.peek().is_some() && dependents.all(|claim| claim.reference.is_none());
        let had_finalizer = orphaned || parent.has_finalizer("orphan") || Tripwire::of(parent) == Tripwire::Tripped;
        if had_finalizer || set_free { Self::Orphaning } else { Self::Deleted }
    }
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub phase: Phase,
    /// One for each child that is desired, kept or owned; sorted by tier, and within one as given.
    pub steps: Vec<Step>,
    /// One for each HTTP document that is desired or recorded, in the order of sending.
    pub documents: Vec<DocumentStep>,
    pub hold: Option<String>,
    /// Why finalizing is not done.
    pub pending: Option<String>,
    /// Whether the parent should have our finalizer once the steps are done.
    pub finalizer: bool,
    /// A merge patch for the fields that the plugin sets on the parent, if they differ.
    pub parent_patch: Option<Value>,
    pub report: Report,
    pub requeue_after: Option<Duration>,
}

/// `owned` are the proven children, and `at` finds whatever is known to have a name.
pub fn plan(
    marker: &Marker,
    phase: Phase,
    answer: Answer,
    owned: Vec<(Kind, Arc<Object>)>,
    at: &dyn Fn(&Kind, &Name) -> Option<Arc<Object>>,
    recall: &Recall,
) -> Plan {
    let Answer { children, kept, removed, hold, pending, report, requeue_after, .. } = answer;
    let untouched = hold.is_some() || matches!(phase, Phase::Paused | Phase::Orphaning);
    let leaving = phase != Phase::Live && pending.is_none() && hold.is_none();
    let mut steps = Vec::with_capacity(children.len());
    if !untouched && !leaving {
        for wanted in children {
            let live = at(&wanted.kind, &wanted.name);
            let action = decide(marker, &wanted, live.as_deref(), recall.get(&wanted.kind, &wanted.name));
            steps.push(Step {
                kind: wanted.kind.clone(),
                name: wanted.name.clone(),
                wanted: Some(wanted),
                live,
                action,
            });
        }
        for (key, (kind, reason)) in kept {
            let live = at(&kind, &key.name).filter(|live| marker.owns(live));
            steps.push(Step { kind, name: key.name, wanted: None, live, action: Action::Kept(reason) });
        }
    }
    // By UID too, since one object may be served under two groups.
    let named_uids: HashSet<_> = steps.iter().filter_map(|step| Some(step.live.as_ref()?.uid().clone())).collect();
    let unnamed: Vec<_> = owned.into_iter().filter(|(_, live)| !named_uids.contains(live.uid())).collect();
    let named: HashSet<Key> = if unnamed.is_empty() { HashSet::new() } else { steps.iter().map(Step::key).collect() };
    for (kind, live) in unnamed {
        let key = Key::new(&kind, live.name());
        let Some(claim) = live.claim().filter(|_| !named.contains(&key)) else { continue };
        let goes = phase != Phase::Deleted || removed.contains(&key) || leaving && claim.reference.is_none();
        let action = match claim.cleanup {
            Cleanup::Retain => Action::Retained,
            _ if live.is_terminating() => Action::Terminating,
            _ if untouched || !goes => Action::Left,
            _ if live.is_paused() => Action::Paused,
            _ => Action::Delete,
        };
        steps.push(Step { kind, name: key.name, wanted: None, live: Some(live), action });
    }
    steps.sort_by_key(|step| tier(&step.kind));
    let finalizer = match phase {
        Phase::Orphaning => false,
        Phase::Deleted if !leaving => true,
        _ => steps.iter().any(|step| step.leaves_detached(marker)),
    };
    Plan { phase, steps, documents: Vec::new(), hold, pending, finalizer, parent_patch: None, report, requeue_after }
}
