//! Keeps one store filled: list, watch, and list again when the watch cannot resume. It never ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;

use super::store::Store;
use super::{Change, Listener, Query};
use crate::cluster::{ApiError, Cluster, WatchEvent};
use crate::metrics::{METRICS, label};
use crate::object::{Kind, Object, ResourceVersion, printable};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// The first list is under way.
    Listing,
    /// Complete, and every listener has heard of it. A lost connection leaves it so, but lagging.
    Live,
    /// The kind is not served or not permitted, or the first list failed. Still being tried.
    Unavailable(ApiError),
}

/// A cache is up to date if a list of its `url` has as many objects, and the same newest version.
#[derive(Debug, serde::Serialize)]
pub struct WatchReport {
    url: String,
    /// `listing`, `live`, or why it is unavailable.
    state: String,
    objects: usize,
    newest: Option<ResourceVersion>,
}

pub(super) struct Feed {
    pub query: Query,
    pub store: Mutex<Store>,
    pub listeners: RwLock<Vec<Listener>>,
    pub state: watch::Sender<State>,
    /// When the last complete list was asked for.
    pub listed_at: watch::Sender<Option<Instant>>,
    pub list_wanted_after: watch::Sender<Option<Instant>>,
    cached_objects: Gauge,
    cached_bytes: Gauge,
}

impl Feed {
    pub fn new(query: Query) -> Self {
        let kind = label("kind", &query.selection.kind);
        Self {
            store: Mutex::new(Store::new(query.selection.kind.clone())),
            listeners: RwLock::default(),
            state: watch::Sender::new(State::Listing),
            listed_at: watch::Sender::new(None),
            list_wanted_after: watch::Sender::new(None),
            cached_objects: METRICS.cached_objects.get_or_create_owned(&kind),
            cached_bytes: METRICS.cached_bytes.get_or_create_owned(&kind),
            query,
        }
    }

    pub fn report(&self) -> WatchReport {
        let state = match &*self.state.borrow() {
            State::Listing => "listing".into(),
            State::Live => "live".into(),
            State::Unavailable(error) => error.to_string(),
        };
        let store = self.store.lock();
        let versions = store.objects.iter().map(|object| object.version());
        let newest = versions.reduce(|a, b| if a.at_most(b) { b } else { a }).cloned();
        WatchReport { url: self.query.url(), state, objects: store.objects.iter().count(), newest }
    }

    /// Changes the store, then tells the listeners.
    pub fn update<C: IntoIterator<Item = Change>>(&self, change: impl FnOnce(&mut Store) -> C) {
        let changes = change(&mut self.store.lock());
        for change in changes {
            self.count(change.before.as_deref(), -1);
            self.count(change.after.as_deref(), 1);
            self.listeners.read().iter().for_each(|listener| listener(&change));
        }
    }

    fn count(&self, object: Option<&Object>, sign: i64) {
        if let Some(object) = object {
            self.cached_objects.inc_by(sign);
            self.cached_bytes.inc_by(sign * object.footprint() as i64);
        }
    }

    pub fn learn(&self, kind: &Kind, object: &Arc<Object>) {
        let Query { selection, namespace } = &self.query;
        if selection.kind.version != kind.version
            || namespace.as_ref().is_some_and(|only| *only != object.name().namespace)
        {
            return;
        }
        let matches = selection.matches(object);
        self.update(|store| {
            // Some field selectors are not paths, so only the server may admit an object by them.
            let admitted = selection.fields.is_empty() || store.objects.get(object.name()).is_some();
            match (matches, admitted) {
                (true, true) => store.learned(object.clone()),
                (false, _) if !selection.labels.matches(object.labels()) => store.unmatched(object),
                _ => None,
            }
        });
    }

    pub async fn run(self: Arc<Self>, cluster: Cluster) {
        let mut must_list = true;
        let mut delay = FIRST_RETRY;
        loop {
            let mut opened = None;
            let ended = self.list_and_watch(&cluster, &mut must_list, &mut opened).await;
            // Only a watch that lasted resets the delay. A slow list or a slow refusal would spin.
            if opened.is_some_and(|opened| opened.elapsed() > Duration::from_secs(1)) && !must_list {
                delay = FIRST_RETRY;
                if ended.is_ok() {
                    continue;
                }
            }
            let told = ended.as_ref().err().and_then(ApiError::retry_after).unwrap_or_default();
            if let Err(error) = ended {
                must_list |= self.failed(error, delay);
            }
            tokio::time::sleep(told + delay.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            delay = SLOWEST_RETRY.min(delay * 2);
        }
    }

    /// `opened` is set to when the server accepted the watch.
    async fn list_and_watch(
        &self,
        cluster: &Cluster,
        must_list: &mut bool,
        opened: &mut Option<Instant>,
    ) -> Result<(), ApiError> {
        let mut list_wanted = self.list_wanted_after.subscribe();
        loop {
            if *must_list || *list_wanted.borrow() > *self.listed_at.borrow() {
                *must_list = true;
                self.list(cluster).await?;
                *must_list = false;
            }
            let listed_at = *self.listed_at.borrow();
            tokio::select! {
                ended = self.watch(cluster, opened) => return ended,
                () = async { drop(list_wanted.wait_for(|wanted| *wanted > listed_at).await) } => {}
            }
        }
    }

    async fn list(&self, cluster: &Cluster) -> Result<(), ApiError> {
        let started = Instant::now();
        self.store.lock().begin_list();
        let mut listed = Vec::new();
        let version = cluster.list(&self.query, |page| listed.extend(self.store.lock().reusing(page))).await?;
        if self.listed_at.borrow().is_none() {
            cluster.verify(&self.query.selection.kind).await?;
        }
        self.update(|store| store.finish_list(listed, version));
        if self.listed_at.send_replace(Some(started)).is_some() {
            METRICS.relists.get_or_create(&label("kind", &self.query.selection.kind)).inc();
        }
        Ok(())
    }

    async fn watch(&self, cluster: &Cluster, opened: &mut Option<Instant>) -> Result<(), ApiError> {
        let from = self.store.lock().position().clone();
        let mut stream = cluster.watch(&self.query, &from).await?;
        *opened = Some(Instant::now());
        self.set_state(State::Live);
        while let Some(event) = stream.next(|name, version| self.store.lock().has(name, version)).await? {
            self.update(|store| match event {
                WatchEvent::Present(object) => store.watched(object),
                WatchEvent::Gone(object) => store.watched_gone(&object),
                WatchEvent::Echo(version) => {
                    store.echoed(version);
                    None
                }
                WatchEvent::Bookmark(version) => {
                    store.bookmark(version);
                    None
                }
            });
        }
        Ok(())
    }

    /// Reports a failure, and returns whether the watch cannot resume where it was.
    fn failed(&self, error: ApiError, delay: Duration) -> bool {
        if error.is(410) || error.mentions("Too large resource version") {
            return true;
        }
        let barred = error.is(403) || error.is(404);
        if barred || *self.state.borrow() != State::Live {
            self.set_state(State::Unavailable(error));
        } else if delay > FIRST_RETRY * 4 {
            let kind = &self.query.selection.kind;
            tracing::warn!("the watch of {kind} is down and will be retried: {}", printable(&error.to_string()));
        }
        barred
    }

    fn set_state(&self, state: State) {
        self.state.send_if_modified(|current| std::mem::replace(current, state) != *current);
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.store.lock().objects.iter().for_each(|object| self.count(Some(object), -1));
    }
}
