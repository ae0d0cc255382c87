//! Answers a plugin's reads during one call: checks each against the grants, and records it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::{Read, Release, World};
use crate::object::mark::{Cleanup, Digest};
use crate::object::{DocumentPath, Failure, GroupKind, Key, Kind, LabelSelector, Object, Reason, Redactor, Reference};
use crate::plan::{Checker, Marker};
use crate::sandbox::Reader;
use crate::settings::Access;

#[derive(Default)]
pub(super) struct Trace {
    /// With the number of objects that each found.
    pub reads: BTreeMap<Read, usize>,
    pub children_read: ChildrenRead,
    pub redactor: Redactor,
}

/// The children that an answer depends on, so that writing one calls for another pass.
#[derive(Clone, Debug, Default)]
pub(super) struct ChildrenRead {
    named: HashSet<Key>,
    kinds: HashSet<GroupKind>,
    /// Of these, only the status.
    statuses: HashSet<Key>,
}

impl ChildrenRead {
    pub fn contains(&self, child: &Key) -> bool {
        self.contains_whole(child) || self.statuses.contains(child)
    }

    /// Whether the plugin would now read something else.
    pub fn tells_apart(&self, child: &Key, before: &Object, after: &Object) -> bool {
        self.contains_whole(child) || self.statuses.contains(child) && before.status_json() != after.status_json()
    }

    fn contains_whole(&self, child: &Key) -> bool {
        self.kinds.contains(&child.kind) || self.named.contains(child)
    }
}

pub(super) struct Session {
    pub release: Arc<Release>,
    pub parent: Arc<Object>,
    pub world: Arc<dyn World>,
    pub marker: Marker,
    /// Taken once, so that the plugin and the plan see the same children. Sorted.
    pub owned: BTreeMap<Key, (Kind, Arc<Object>)>,
    /// The children that would be pruned or kept current, were they within the grants.
    pub stranded: Vec<Key>,
    pub trace: Mutex<Trace>,
}

impl Session {
    pub fn new(release: &Arc<Release>, parent: &Arc<Object>, world: Arc<dyn World>) -> Self {
        let manifest = &release.manifest;
        let marker = Marker::new(&manifest.name, &world.scope().instance, &manifest.parent.kind, parent);
        let (release, parent) = (release.clone(), parent.clone());
        let mut session = Self {
            release,
            parent,
            world,
            marker,
            owned: BTreeMap::new(),
            stranded: Vec::new(),
            trace: Mutex::default(),
        };
        let mut marked = session.world.marked_for(session.parent.name());
        marked.retain(|(_, child)| session.marker.owns(child));
        // A child beyond the grants or the scope is neither shown nor pruned.
        marked
            .retain(|(_, child)| child.name().namespace().is_none_or(|namespace| session.in_scope(namespace).is_ok()));
        let ungranted = session.check(|checker| {
            let is_ungranted =
                |(kind, child): &mut (Kind, Arc<Object>)| checker.access.touch(kind, child.name()).is_err();
            marked.extract_if(.., is_ungranted).collect::<Vec<_>>()
        });
        let stranded =
            ungranted.iter().filter(|(_, child)| child.claim().is_some_and(|it| it.cleanup != Cleanup::Retain));
        session.stranded = stranded.map(|(kind, child)| Key::new(kind, child.name())).collect();
        session.shown(&manifest.parent.kind, &session.parent);
        marked.iter().for_each(|(kind, child)| session.shown(kind, child));
        session.owned =
            marked.into_iter().map(|(kind, child)| (Key::new(&kind, child.name()), (kind, child))).collect();
        session
    }

    pub fn check<T>(&self, check: impl FnOnce(&Checker<'_>) -> T) -> T {
        let access = Access {
            grants: &self.release.settings.grants,
            manifest: &self.release.manifest,
            parent: &self.parent,
            namespace_object: &|name| self.namespace(name),
        };
        check(&Checker { access, in_scope: &|namespace| self.in_scope(namespace) })
    }

    pub fn note_secret(&self, body: &Value) {
        if body["kind"] == "Secret" {
            self.trace.lock().redactor.add_desired(body);
        }
    }

    fn shown(&self, kind: &Kind, object: &Arc<Object>) {
        if kind.is_secret() {
            self.trace.lock().redactor.add_stored(object);
        }
    }

    fn tracked<T>(&self, read: Read, find: impl FnOnce() -> T, count: impl FnOnce(&T) -> usize) -> T {
        self.world.will_read(self.parent.name(), &read);
        let found = find();
        self.trace.lock().reads.insert(read, count(&found));
        found
    }

    fn namespace(&self, name: &str) -> Option<Arc<Object>> {
        self.tracked(Read::NamespaceLabels(name.into()), || self.world.namespace(name), |found| found.iter().len())
    }

    fn in_scope(&self, namespace: &str) -> Result<(), Failure> {
        let own = self.parent.name().namespace() == Some(namespace);
        if own || self.world.scope().covers(namespace, || self.namespace(namespace)) {
            return Ok(());
        }
        let remedy = "add it with --namespace or --namespace-selector";
        Err(Failure::new(Reason::Refused, format!("this host does not serve the namespace {namespace:?}: {remedy}")))
    }

    /// Such a Namespace is hidden, unlike every other cluster-scoped object.
    fn is_unserved_namespace(&self, kind: &Kind, object: &Object) -> bool {
        let name = &object.name().name;
        kind.is("", "Namespace") && !self.world.scope().covers(name, || self.namespace(name))
    }

    fn declared(&self, kind: &GroupKind) -> Result<&Kind, Failure> {
        let manifest = &self.release.manifest;
        let refusal =
            || format!("plugin {:?} does not declare that it reads {kind}: add it to its manifest", manifest.name);
        manifest.read(kind).map(|read| &read.kind).ok_or_else(|| Failure::new(Reason::Refused, refusal()))
    }

    fn may_read(&self, checker: &Checker<'_>, kind: &Kind, namespace: Option<&str>) -> Result<(), Failure> {
        checker.access.read(kind, namespace)?;
        namespace.map_or(Ok(()), |namespace| self.in_scope(namespace))
    }

    fn reveal(&self, checker: &Checker<'_>, kind: &Kind, object: &Arc<Object>) -> Result<(), Failure> {
        checker.access.read_object(kind, object).inspect(|()| self.shown(kind, object))
    }

    fn key_of(&self, child: &Reference) -> Result<Key, Failure> {
        self.check(|checker| checker.reference(child).map(|(kind, name)| Key::new(kind, &name)))
    }

    fn own_child(&self, key: Key) -> Option<Arc<Object>> {
        let child = self.owned.get(&key).map(|(_, child)| child.clone());
        self.trace.lock().children_read.named.insert(key);
        child
    }
}

impl Reader for Session {
    fn get(&self, object: &Reference) -> Result<Option<Arc<Object>>, Failure> {
        self.check(|checker| {
            let kind = self.declared(&object.kind)?;
            let name = checker.name(kind, object.namespace.as_deref(), &object.name)?;
            self.may_read(checker, kind, name.namespace())?;
            let read = Read::Object(Key::new(kind, &name));
            let find = || self.world.get(kind, &name).filter(|object| !self.is_unserved_namespace(kind, object));
            let found = self.tracked(read, find, |found| found.iter().len());
            found.iter().try_for_each(|object| self.reveal(checker, kind, object)).map(|()| found)
        })
    }

    fn list(
        &self,
        kind: &GroupKind,
        namespace: Option<&str>,
        labels: &LabelSelector,
    ) -> Result<Vec<Arc<Object>>, Failure> {
        self.check(|checker| {
            let kind = self.declared(kind)?;
            let only = self.parent.name().namespace().filter(|_| !checker.access.grants.reaches_other_namespaces());
            let namespace = namespace.filter(|namespace| !namespace.is_empty()).or(only).filter(|_| kind.namespaced);
            self.may_read(checker, kind, namespace)?;
            let visible = |object: &Object| match object.name().namespace() {
                Some(within) => namespace.is_some() || self.may_read(checker, kind, Some(within)).is_ok(),
                None => !self.is_unserved_namespace(kind, object),
            };
            let find = || {
                let found = self.world.list(kind, namespace, labels);
                let same_place =
                    |a: &Arc<Object>, b: &Arc<Object>| kind.namespaced && a.name().namespace == b.name().namespace;
                found.chunk_by(same_place).filter(|run| visible(&run[0])).flatten().cloned().collect::<Vec<_>>()
            };
            let read =
                Read::List { kind: kind.group_kind(), namespace: namespace.map(Into::into), labels: labels.clone() };
            let found = self.tracked(read, find, Vec::len);
            found.iter().try_for_each(|object| self.reveal(checker, kind, object)).map(|()| found)
        })
    }

    fn child(&self, child: &Reference) -> Result<Option<Arc<Object>>, Failure> {
        Ok(self.own_child(self.key_of(child)?))
    }

    fn child_status(&self, child: &Reference) -> Result<Option<String>, Failure> {
        let key = self.key_of(child)?;
        let status = self.owned.get(&key).and_then(|(_, child)| child.status_json());
        self.trace.lock().children_read.statuses.insert(key);
        Ok(status)
    }

    fn children(&self, kind: &GroupKind) -> Result<Vec<Arc<Object>>, Failure> {
        self.check(|checker| checker.owned(kind).map(drop))?;
        self.trace.lock().children_read.kinds.insert(kind.clone());
        Ok(self.owned.iter().filter(|(key, _)| key.kind == *kind).map(|(_, (_, child))| child.clone()).collect())
    }

    fn is_current(&self, mut body: Value) -> Result<bool, Failure> {
        self.note_secret(&body);
        let key = self.check(|checker| checker.body(&mut body).map(|(kind, name)| Key::new(kind, &name)))?;
        let applied = self.own_child(key).filter(|child| !child.is_terminating()).and_then(|child| child.claim()?.hash);
        Ok(applied.is_some_and(|hash| hash == Digest::of_json(&body)))
    }

    fn config(&self) -> String {
        self.release.config_json.clone()
    }

    fn delivery_error(&self, endpoint: &str, path: &str) -> Result<Option<String>, Failure> {
        self.check(|checker| checker.access.endpoint(endpoint, false).map(drop))?;
        let path = DocumentPath::parse(path).map_err(|cause| Failure::new(Reason::Refused, cause))?;
        Ok(self.world.delivery_error(self.parent.name(), endpoint, &path))
    }
}
