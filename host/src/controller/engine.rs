//! What all the passes of one running plugin share.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;

use super::arrivals::Arrivals;
use super::departed::Departed;
use super::documents::Couriers;
use super::queue::Queue;
use super::workers::Workers;
use super::{Release, Scope, Views};
use crate::cache::Cache;
use crate::cluster::{ApiError, Cluster, Mandate, Writer};
use crate::metrics::{METRICS, label};
use crate::object::{Kind, Text, Uid, mark};

/// Plugin calls at a time in each lane, so that a few stuck parents delay no other.
const CALLS: [usize; 2] = [4, 2];

/// What all plugins of a host share.
#[derive(Clone)]
pub struct Context {
    pub cluster: Cluster,
    pub cache: Cache,
    pub scope: Scope,
    pub mandate: Mandate,
    /// Where the host keeps its records.
    pub host_namespace: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assignment {
    /// Kinds that earlier releases owned, and whose children are still to be pruned.
    pub retired: Vec<Kind>,
    /// Parents to which nothing is written until they are deleted.
    pub frozen: HashSet<Uid>,
    /// The tokens that would approve the loss of namespaces that the plugin's lists used to reach.
    pub narrowed: Vec<String>,
}

pub(super) struct Engine {
    pub release: Arc<Release>,
    pub cluster: Cluster,
    pub cache: Cache,
    pub mandate: Mandate,
    pub writer: Writer,
    pub views: Arc<Views>,
    pub queue: Arc<Queue>,
    pub couriers: Couriers,
    pub frozen: HashSet<Uid>,
    pub narrowed: Vec<String>,
    pub finalizer: String,
    pub arrivals: Arrivals,
    pub departed: Departed,
    pub calls: [Workers; 2],
    /// When the plugin's allowance of events is full again.
    pub events_spent_until: Mutex<Option<Instant>>,
    /// The parent kind has refused `observedGeneration` in a condition.
    pub plain_conditions: AtomicBool,
    pub meters: Meters,
    status_subresource: tokio::sync::Mutex<Option<bool>>,
}

pub(super) struct Meters {
    pub running: Gauge,
    pub pass_duration: Histogram,
    pub call_duration: Histogram,
    pub queue_wait: Histogram,
    pub synced_passes: Counter,
    pub waiting_passes: Counter,
    pub repeated_passes: Counter,
    pub failed_passes: Counter,
    pub failed_applies: Counter,
    pub failed_deletes: Counter,
    pub drift_repairs: Counter,
}

impl Engine {
    pub fn new(context: &Context, release: Arc<Release>, assignment: Assignment) -> Self {
        let plugin = &release.manifest.name;
        let cluster = context.cluster.for_plugin(plugin);
        let queue = Arc::new(Queue::new(plugin));
        let labels = label("plugin", plugin);
        let passes = |result| METRICS.passes.get_or_create_owned(&[labels.clone(), label("result", result)].concat());
        let writer = Writer::new(&cluster, &context.mandate, &mark::field_manager(plugin));
        let views = Arc::new(Views::waking(context, &release, &assignment.retired, Some(&queue)));
        Self {
            couriers: Couriers::new(context, &release, &writer, &views, &queue),
            writer,
            cluster,
            cache: context.cache.clone(),
            mandate: context.mandate.clone(),
            views,
            queue,
            frozen: assignment.frozen,
            narrowed: assignment.narrowed,
            arrivals: Arrivals::default(),
            departed: Departed::default(),
            finalizer: mark::finalizer(plugin),
            calls: CALLS.map(Workers::new),
            events_spent_until: Mutex::default(),
            plain_conditions: AtomicBool::new(false),
            meters: Meters {
                running: METRICS.passes_running.get_or_create_owned(&labels),
                pass_duration: METRICS.pass_duration.get_or_create_owned(&labels),
                call_duration: METRICS.call_duration.get_or_create_owned(&labels),
                queue_wait: METRICS.queue_wait.get_or_create_owned(&labels),
                synced_passes: passes("synced"),
                waiting_passes: passes("waiting"),
                repeated_passes: passes("repeated"),
                failed_passes: passes("failed"),
                failed_applies: METRICS.failed_applies.get_or_create_owned(&labels),
                failed_deletes: METRICS.failed_deletes.get_or_create_owned(&labels),
                drift_repairs: METRICS.drift_repairs.get_or_create_owned(&labels),
            },
            status_subresource: Default::default(),
            release,
        }
    }

    pub fn parent_kind(&self) -> &Kind {
        &self.release.manifest.parent.kind
    }

    /// Whether the parent kind has a status subresource. The server is asked once.
    pub async fn has_status_subresource(&self) -> Result<bool, ApiError> {
        let mut known = self.status_subresource.lock().await;
        if known.is_none() {
            *known = self.cluster.discover(self.parent_kind()).await?.map(|served| served.status_subresource);
        }
        // Discovery lags behind a new CRD.
        known.ok_or_else(|| ApiError::Unanswered(format!("its discovery does not list {} yet", self.parent_kind())))
    }

    /// For when a write suggests that the CRD has changed.
    pub async fn forget_discovery(&self) {
        self.status_subresource.lock().await.take();
    }
}
