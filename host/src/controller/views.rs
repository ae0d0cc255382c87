//! A release's subscriptions to the shared cache, and which parents each change wakes.

mod moment;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use futures::future::{join_all, select_all};
use parking_lot::Mutex;

pub use self::moment::Moment;
use super::dependencies::Dependencies;
use super::documents::Ledger;
use super::queue::{Queue, Sighting, Wake};
use super::{Context, Read, Release, Scope, World};
use crate::cache::{Change, Listener, Query, State, Subscription};
use crate::object::mark::{self, Claim, Cleanup};
use crate::object::{DocumentPath, Kind, LabelSelector, Name, Object, Selection, Text};
use crate::records::document_kind;

type Waker = Box<dyn Fn(&Queue, &Change) + Send + Sync>;

/// One selection, in each watched namespace.
struct View {
    kind: Kind,
    /// Sorted by namespace.
    subscriptions: Vec<Subscription>,
    /// Of a kind that the plugin no longer owns, which need not be served any more.
    retired: bool,
}

impl View {
    fn open(context: &Context, selection: Selection, listener: Listener) -> Self {
        let subscribe =
            |namespace| context.cache.subscribe(Query { selection: selection.clone(), namespace }, listener.clone());
        let subscriptions = context.scope.watched(&selection.kind).into_iter().map(subscribe).collect();
        Self { kind: selection.kind, subscriptions, retired: false }
    }

    fn within<'a>(&'a self, namespace: Option<&'a str>) -> impl Iterator<Item = &'a Subscription> {
        self.subscriptions
            .iter()
            .filter(move |it| it.query().namespace.as_deref().zip(namespace).is_none_or(|(a, b)| a == b))
    }

    fn get(&self, name: &Name) -> Option<Arc<Object>> {
        self.within(name.namespace()).find_map(|subscription| subscription.get(name))
    }

    fn list(&self, namespace: Option<&str>, labels: &LabelSelector) -> Vec<Arc<Object>> {
        self.within(namespace).flat_map(|subscription| subscription.list(namespace, labels)).collect()
    }

    /// Leaves out those of a retired kind that has gone altogether.
    fn needed(&self) -> impl Iterator<Item = &Subscription> {
        let gone = |it: &Subscription| matches!(&*it.state().borrow(), State::Unavailable(error) if error.is(404));
        self.subscriptions.iter().filter(move |subscription| !(self.retired && gone(subscription)))
    }
}

/// Whether the views can be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Readiness {
    Listing,
    /// Why not, and what would mend it.
    Waiting(String),
    Live,
}

pub struct Views {
    scope: Scope,
    plugin: Text,
    parent_kind: Text,
    parents: View,
    children: Vec<View>,
    reads: Vec<View>,
    namespaces: Option<View>,
    /// Of HTTP documents, in the host's namespace.
    records: Option<View>,
    pub(super) ledger: Arc<Ledger>,
    /// None if nothing is woken.
    dependencies: Option<Arc<Mutex<Dependencies>>>,
}

impl Views {
    /// Views that wake nobody, for looking at what a release would do. `retired` are the kinds that
    /// earlier releases owned.
    pub fn open(context: &Context, release: &Release, retired: &[Kind]) -> Self {
        Self::waking(context, release, retired, None)
    }

    pub(super) fn waking(context: &Context, release: &Release, retired: &[Kind], queue: Option<&Arc<Queue>>) -> Self {
        let (manifest, scope) = (&release.manifest, &context.scope);
        let dependencies: Arc<Mutex<Dependencies>> = Arc::default();
        let listener = |on_change: Waker| -> Listener {
            let queue = queue.cloned();
            Arc::new(move |change| queue.iter().for_each(|queue| on_change(queue, change)))
        };

        let selection = Selection { labels: manifest.parent.labels.and(&scope.selector), ..manifest.parent.clone() };
        let parents = View::open(context, selection, listener(Box::new(wake_parent)));

        let parent_kind: Text = manifest.parent.kind.to_string().into();
        let (plugin, kind) = (manifest.name.clone(), parent_kind.clone());
        let on_child = listener(Box::new(move |queue, change| {
            let claims = change.objects().filter_map(|child| child.claim());
            for claim in claims.filter(|claim| claim.owner.plugin == plugin && claim.owner.parent_kind == kind) {
                queue.wake(&claim.owner.parent, Wake::of(change));
            }
        }));
        let ledger: Arc<Ledger> = Arc::default();
        let records = (!manifest.endpoints.is_empty() || retired.contains(&document_kind())).then(|| {
            let labels = LabelSelector::equals(mark::INSTANCE_LABEL, &scope.instance);
            let labels = labels.and(&LabelSelector::equals(mark::PLUGIN_LABEL, &manifest.name));
            let selection = Selection { labels, ..Selection::all(document_kind()) };
            let (ledger, on_child) = (ledger.clone(), on_child.clone());
            // A courier wakes its parent when it is done, which spares a pass for each of its writes.
            let on_record = move |change: &Change| {
                if change.objects().filter_map(|it| it.claim()).any(|claim| !ledger.is_busy(&claim.owner.parent)) {
                    on_child(change);
                }
            };
            let query = Query { selection, namespace: Some(context.host_namespace.clone()) };
            let subscriptions = vec![context.cache.subscribe(query, Arc::new(on_record))];
            View { kind: document_kind(), subscriptions, retired: manifest.endpoints.is_empty() }
        });
        let mut children: Vec<View> = Vec::new();
        for kind in manifest.owns.iter().chain(retired).filter(|kind| **kind != document_kind()) {
            if !children.iter().any(|view| view.kind.is(&kind.group, &kind.name)) {
                let labels = LabelSelector::equals(mark::INSTANCE_LABEL, &scope.instance);
                let view = View::open(context, Selection { labels, ..Selection::all(kind.clone()) }, on_child.clone());
                children.push(View { retired: !manifest.owns.contains(kind), ..view });
            }
        }

        let read_view = |selection: &Selection| {
            let (kind, dependencies) = (selection.kind.group_kind(), dependencies.clone());
            let grants = release.settings.grants.clone();
            let wake_readers = move |queue: &Queue, change: &Change| {
                let (dependencies, wake) = (dependencies.lock(), Wake::of(change).read());
                for object in change.objects() {
                    // A list across namespaces leaves out those that are not granted.
                    let granted = object.name().namespace().is_none_or(|namespace| grants.may_reach(namespace));
                    dependencies.affected_by(&kind, object, |parent| {
                        if granted || parent.namespace == object.name().namespace {
                            queue.wake(parent, wake);
                        }
                    });
                }
            };
            View::open(context, selection.clone(), listener(Box::new(wake_readers)))
        };
        let reads = manifest.reads.iter().map(read_view).collect();

        let by_labels = release.settings.grants.selects_namespaces() || !scope.namespace_selectors.is_empty();
        let namespaces = by_labels.then(|| {
            let (scope, dependencies) = (scope.clone(), dependencies.clone());
            let on_namespace =
                move |queue: &Queue, change: &Change| wake_namespace(queue, change, &scope, &dependencies);
            View::open(context, Selection::all(Kind::namespace()), listener(Box::new(on_namespace)))
        });

        let (scope, plugin, dependencies) = (scope.clone(), manifest.name.clone(), queue.map(|_| dependencies));
        Self { scope, plugin, parent_kind, parents, children, reads, namespaces, records, ledger, dependencies }
    }

    /// Waits until every view is complete. The error says what is missing; the views keep trying.
    pub async fn ready(&self) -> Result<(), String> {
        match self.readiness_other_than(&Readiness::Listing).await {
            Readiness::Waiting(reason) => Err(reason),
            _ => Ok(()),
        }
    }

    /// The parents in the host's scope, sorted.
    pub fn parents(&self) -> Vec<Arc<Object>> {
        self.parents_in(None)
    }

    pub(super) fn parents_in(&self, namespace: Option<&str>) -> Vec<Arc<Object>> {
        let mut parents = self.parents.list(namespace, &LabelSelector::default());
        parents.retain(|parent| self.serves(parent.name()));
        parents
    }

    pub fn parent(&self, name: &Name) -> Option<Arc<Object>> {
        self.parents.get(name).filter(|_| self.serves(name))
    }

    pub(super) fn serves(&self, name: &Name) -> bool {
        name.namespace().is_none_or(|namespace| self.scope.covers(namespace, || self.namespace(namespace)))
    }

    /// The names of the parents that have children which are not retained.
    pub fn parents_with_children(&self) -> BTreeSet<Name> {
        self.children().filter_map(|child| Some(self.removable(&child)?.owner.parent.clone())).collect()
    }

    /// Of every plugin that shares these watches.
    pub(super) fn children(&self) -> impl Iterator<Item = Arc<Object>> {
        self.children.iter().flat_map(|view| view.list(None, &LabelSelector::default()))
    }

    /// The names of the parents that have records of HTTP documents.
    pub fn parents_with_documents(&self) -> BTreeSet<Name> {
        let records = self.records.iter().flat_map(|view| view.list(None, &LabelSelector::default()));
        records.filter_map(|record| Some(self.removable(&record)?.owner.parent.clone())).collect()
    }

    pub(super) fn record(&self, name: &Name) -> Option<Arc<Object>> {
        self.records.as_ref()?.get(name)
    }

    /// The kinds that the plugin owns, and the retired ones that still have children to prune.
    pub fn kinds_in_use(&self) -> Vec<Kind> {
        let may_have_children = |subscription: &Subscription| {
            let children = subscription.list(None, &LabelSelector::default());
            !subscription.is_live() || children.iter().any(|child| self.removable(child).is_some())
        };
        let in_use = self
            .children
            .iter()
            .chain(&self.records)
            .filter(|view| !view.retired || view.needed().any(may_have_children));
        in_use.map(|view| view.kind.clone()).collect()
    }

    /// The kinds of children and records, each with a namespace in which it is watched.
    pub(super) fn places_of_children(&self) -> Vec<(Kind, Option<Text>)> {
        let queries = self.children.iter().chain(&self.records).flat_map(View::needed).map(Subscription::query);
        queries.map(|query| (query.selection.kind.clone(), query.namespace.clone())).collect()
    }

    pub(super) fn removable<'a>(&self, child: &'a Object) -> Option<&'a Claim> {
        let ours = |claim: &&Claim| claim.owner.plugin == self.plugin && claim.owner.parent_kind == self.parent_kind;
        child.claim().filter(ours).filter(|claim| claim.cleanup != Cleanup::Retain && !child.is_terminating())
    }

    pub(super) fn keep_reads(&self, parent: &Name, keeps: impl Fn(&Read) -> bool) {
        self.dependencies.iter().for_each(|dependencies| dependencies.lock().keep_only(parent, &keeps));
    }

    pub(super) fn is_live(&self) -> bool {
        self.subscriptions().all(Subscription::is_live)
    }

    pub(super) fn is_alive(&self) -> bool {
        self.subscriptions().all(Subscription::is_alive)
    }

    pub(super) fn is_current_as_of(&self, time: Instant) -> bool {
        self.subscriptions().all(|subscription| subscription.is_current_as_of(time))
    }

    /// Returns once the views hold all that happened before this time.
    pub async fn catch_up(&self, time: Instant) {
        join_all(self.subscriptions().map(|subscription| subscription.catch_up(time))).await;
    }

    /// A new default in a CRD changes its objects, but gives them no new version and so no event.
    pub async fn relist_parents(&self) {
        let now = Instant::now();
        join_all(self.parents.subscriptions.iter().map(|subscription| subscription.catch_up(now))).await;
    }

    pub(super) async fn readiness_other_than(&self, known: &Readiness) -> Readiness {
        loop {
            // Subscribed before looking, so that no change slips between.
            let mut states: Vec<_> = self.all().flat_map(|view| &view.subscriptions).map(Subscription::state).collect();
            let readiness = self.readiness();
            if readiness != *known {
                return readiness;
            }
            let _ = select_all(states.iter_mut().map(|state| Box::pin(state.changed()))).await;
        }
    }

    fn readiness(&self) -> Readiness {
        for subscription in self.subscriptions() {
            let State::Unavailable(error) = subscription.state().borrow().clone() else { continue };
            let kind = &subscription.query().selection.kind;
            return Readiness::Waiting(match error.code() {
                Some(404) => format!(
                    "the server has no {} in {} (kind {kind}): install its CRD",
                    kind.plural,
                    kind.api_version()
                ),
                Some(403) => {
                    format!("cannot watch {kind}: {error}: add the rules that `offshoot manifests rbac` prints")
                }
                _ => format!("cannot watch {kind}, and will keep trying: {error}"),
            });
        }
        if self.is_live() { Readiness::Live } else { Readiness::Listing }
    }

    fn all(&self) -> impl Iterator<Item = &View> {
        [&self.parents]
            .into_iter()
            .chain(&self.children)
            .chain(&self.reads)
            .chain(&self.namespaces)
            .chain(&self.records)
    }

    fn subscriptions(&self) -> impl Iterator<Item = &Subscription> {
        self.all().flat_map(View::needed)
    }
}

impl World for Views {
    fn scope(&self) -> &Scope {
        &self.scope
    }

    fn get(&self, kind: &Kind, name: &Name) -> Option<Arc<Object>> {
        self.reads.iter().find(|view| view.kind == *kind)?.get(name)
    }

    fn list(&self, kind: &Kind, namespace: Option<&str>, labels: &LabelSelector) -> Vec<Arc<Object>> {
        self.reads.iter().find(|view| view.kind == *kind).map(|view| view.list(namespace, labels)).unwrap_or_default()
    }

    fn namespace(&self, name: &str) -> Option<Arc<Object>> {
        self.namespaces.as_ref()?.get(&Name::new("", name))
    }

    fn at(&self, kind: &Kind, name: &Name) -> Option<Arc<Object>> {
        self.children.iter().find(|view| view.kind == *kind)?.get(name)
    }

    fn marked_for(&self, parent: &Name) -> Vec<(Kind, Arc<Object>)> {
        let mut marked = Vec::new();
        for view in &self.children {
            let children = view.needed().flat_map(|subscription| subscription.marked_for(parent));
            marked.extend(children.map(|child| (view.kind.clone(), child)));
        }
        marked
    }

    fn records(&self, parent: &Name) -> Vec<Arc<Object>> {
        let marked = self.records.iter().flat_map(View::needed).flat_map(|records| records.marked_for(parent));
        marked.filter(|record| self.removable(record).is_some()).collect()
    }

    fn delivery_error(&self, parent: &Name, endpoint: &str, path: &DocumentPath) -> Option<String> {
        self.ledger.error(parent, endpoint, path)
    }

    fn will_read(&self, parent: &Name, read: &Read) {
        self.dependencies.iter().for_each(|dependencies| dependencies.lock().add(parent, read));
    }
}

fn wake_parent(queue: &Queue, change: &Change) {
    if let Some(parent) = &change.after
        && parent.is_terminating()
        && parent.has_finalizer("orphan")
    {
        queue.sighted(parent, Sighting::Orphaning);
    }
    change.objects().take(1).for_each(|parent| queue.wake(parent.name(), Wake::of(change)));
}

fn wake_namespace(queue: &Queue, change: &Change, scope: &Scope, dependencies: &Mutex<Dependencies>) {
    let labels = |side: &Option<Arc<Object>>| side.as_ref().map(|namespace| namespace.labels().clone());
    let Some(namespace) = change.objects().next().filter(|_| labels(&change.before) != labels(&change.after)) else {
        return;
    };
    let name = &namespace.name().name;
    let wake = Wake::of(change).read();
    dependencies.lock().readers_of(&Read::NamespaceLabels(name.clone())).for_each(|parent| queue.wake(parent, wake));
    if scope.covers(name, || change.before.clone()) != scope.covers(name, || change.after.clone()) {
        queue.wake_namespace(name);
    }
}
