//! Merges three sources: lists, watch events, and what the host learned from its own requests.
//!
//! An object never goes back to an older version, a deleted one never returns, and every change of
//! the content, however it was found, is returned as a [`Change`].

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::index::Index;
use crate::object::{Kind, Name, Object, ResourceVersion, Uid};

/// At least one side is present.
#[derive(Clone, Debug)]
pub struct Change {
    pub before: Option<Arc<Object>>,
    pub after: Option<Arc<Object>>,
}

impl Change {
    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.after.iter().chain(&self.before)
    }
}

/// Stands for an object that has left, until the watch gets that far.
struct Tombstone {
    through: ResourceVersion,
    /// A deletion's reply has no version, so every version of this UID is past.
    deleted: Option<Uid>,
}

impl Tombstone {
    fn hides(&self, object: &Object) -> bool {
        self.deleted.as_ref() == Some(object.uid()) || object.version().at_most(&self.through)
    }
}

pub(super) struct Store {
    kind: Kind,
    pub objects: Index,
    /// How far the watch has come.
    position: ResourceVersion,
    tombstones: HashMap<Name, Tombstone>,
    /// While a list is under way: the names of which we know more than it may show.
    learned_during_list: Option<HashSet<Name>>,
}

impl Store {
    pub fn new(kind: Kind) -> Self {
        let (objects, position, tombstones) = Default::default();
        Self { kind, objects, position, tombstones, learned_during_list: None }
    }

    pub fn position(&self) -> &ResourceVersion {
        &self.position
    }

    #[cfg(test)]
    pub fn tombstones(&self) -> usize {
        self.tombstones.len()
    }

    pub fn watched(&mut self, object: Object) -> Option<Change> {
        self.position = object.version().clone();
        self.is_news(&object).then(|| self.advance(Arc::new(object.packed(&self.kind))))
    }

    /// Whether it holds this version of the object, or a later one.
    pub fn has(&self, name: &Name, version: &ResourceVersion) -> bool {
        self.objects.get(name).is_some_and(|current| version.at_most(current.version()))
    }

    /// The watch has come to a version that the store [has](Self::has).
    pub fn echoed(&mut self, version: ResourceVersion) {
        self.position = version;
    }

    pub fn watched_gone(&mut self, object: &Object) -> Option<Change> {
        self.position = object.version().clone();
        let name = object.name();
        let passed = |tombstone: &Tombstone| {
            let same = tombstone.deleted.as_ref().is_none_or(|uid| uid == object.uid());
            same && (tombstone.through == self.position || !self.position.at_most(&tombstone.through))
        };
        if self.tombstones.get(name).is_some_and(passed) {
            self.tombstones.remove(name);
        }
        let current = self.objects.get(name)?;
        let superseded = current.version() != object.version() && object.version().at_most(current.version());
        if superseded { None } else { self.take(name) }
    }

    pub fn bookmark(&mut self, version: ResourceVersion) {
        self.tombstones.retain(|_, tombstone| tombstone.deleted.is_some() || !tombstone.through.at_most(&version));
        self.position = version;
    }

    /// The reply to one of our requests.
    pub fn learned(&mut self, object: Arc<Object>) -> Option<Change> {
        // The watch was quicker than the reply, and may have shown the object's deletion since.
        if object.version().at_most(&self.position) {
            return None;
        }
        self.note(object.name());
        self.is_news(&object).then(|| self.advance(object))
    }

    /// A reply which shows that the object no longer matches the query.
    pub fn unmatched(&mut self, object: &Object) -> Option<Change> {
        if object.version().at_most(self.objects.get(object.name())?.version()) {
            return None;
        }
        self.bury(object.name(), Tombstone { through: object.version().clone(), deleted: None })
    }

    pub fn deleted(&mut self, name: &Name, uid: &Uid) -> Option<Change> {
        let through = self.objects.get(name).filter(|current| current.uid() == uid)?.version().clone();
        self.bury(name, Tombstone { through, deleted: Some(uid.clone()) })
    }

    /// May be called again without a finish, if a list fails.
    pub fn begin_list(&mut self) {
        self.learned_during_list = Some(HashSet::new());
    }

    /// Swaps unchanged objects for the cached ones, so that a relist does not double the memory.
    pub fn reusing(&self, page: Vec<Object>) -> Vec<Arc<Object>> {
        // The server adds a CRD's new defaults to what it has stored, under the same version.
        let is_same = |cached: &Object, object: &Object| {
            (cached.version(), cached.uid()) == (object.version(), object.uid())
                && (cached.size() == object.size() || cached.value() == object.value())
        };
        let reuse = |object: Object| match self.objects.get(object.name()) {
            Some(cached) if is_same(cached, &object) => cached.clone(),
            _ => Arc::new(object.packed(&self.kind)),
        };
        page.into_iter().map(reuse).collect()
    }

    /// The list replaces all that was known before it began, even versions that look newer: the
    /// cluster may have been restored from a backup.
    pub fn finish_list(&mut self, listed: Vec<Arc<Object>>, version: ResourceVersion) -> Vec<Change> {
        let learned = self.learned_during_list.take().unwrap_or_default();
        let by_name: HashMap<&Name, &Arc<Object>> = listed.iter().map(|object| (object.name(), object)).collect();
        self.tombstones.retain(|name, tombstone| {
            let listed_anyway =
                by_name.get(name).is_some_and(|object| tombstone.deleted.as_ref() == Some(object.uid()));
            learned.contains(name) && (listed_anyway || !tombstone.through.at_most(&version))
        });
        let ahead = |object: &Object| learned.contains(object.name()) && !object.version().at_most(&version);
        let vanished = self.objects.iter().filter(|object| !by_name.contains_key(object.name()) && !ahead(object));
        let vanished: Vec<Name> = vanished.map(|object| object.name().clone()).collect();
        let mut changes: Vec<Change> = vanished.iter().filter_map(|name| self.take(name)).collect();
        for object in listed {
            let settled =
                self.objects.get(object.name()).is_some_and(|cached| Arc::ptr_eq(cached, &object) || ahead(cached));
            if !settled && !self.tombstones.contains_key(object.name()) {
                changes.push(self.put(object));
            }
        }
        self.position = version;
        changes
    }

    fn is_news(&self, object: &Object) -> bool {
        let name = object.name();
        !self.tombstones.get(name).is_some_and(|tombstone| tombstone.hides(object)) && !self.has(name, object.version())
    }

    fn advance(&mut self, object: Arc<Object>) -> Change {
        self.tombstones.remove(object.name());
        self.put(object)
    }

    fn bury(&mut self, name: &Name, tombstone: Tombstone) -> Option<Change> {
        self.note(name);
        self.tombstones.insert(name.clone(), tombstone);
        self.take(name)
    }

    fn note(&mut self, name: &Name) {
        if let Some(learned) = &mut self.learned_during_list {
            learned.insert(name.clone());
        }
    }

    fn put(&mut self, object: Arc<Object>) -> Change {
        Change { before: self.objects.insert(object.clone()), after: Some(object) }
    }

    fn take(&mut self, name: &Name) -> Option<Change> {
        self.objects.remove(name).map(|before| Change { before: Some(before), after: None })
    }
}
