//! Takes the Lease when it is free or expired, and keeps it. A term begins or grows only on the
//! reply to a guarded write, so the watch can make things faster but never less safe.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout, timeout_at};

use super::Standing;
use super::flags::Timing;
use super::lease::{Lease, LeaseClient};
use crate::cache::Cache;
use crate::cluster::{ApiError, Cluster, Mandate, Term};
use crate::metrics::METRICS;
use crate::object::{Name, printable};

const READINESS_POLL: Duration = Duration::from_secs(1);

/// The newest that is known of the Lease.
struct Sighting {
    /// None if it does not exist.
    lease: Option<Lease>,
    /// Until when another host may write, or did. This outlasts a deleted Lease, as its holder's term does.
    taken_until: Option<Instant>,
}

pub(super) struct Campaign {
    cluster: Cluster,
    client: LeaseClient,
    timing: Timing,
    is_ready: Box<dyn Fn() -> bool + Send + Sync>,
    sighting: Mutex<Option<Sighting>>,
    sighted: Notify,
    term: watch::Sender<Option<Term>>,
    mandate: Mandate,
    standing: watch::Sender<Standing>,
}

impl Campaign {
    pub fn new(cluster: &Cluster, name: Name, timing: Timing, is_ready: Box<dyn Fn() -> bool + Send + Sync>) -> Self {
        let (term, mandate) = Mandate::channel();
        Self {
            cluster: cluster.clone(),
            client: LeaseClient::new(cluster.clone().with_timeout(timing.request_timeout()), name, timing.lease),
            timing,
            is_ready,
            sighting: Mutex::new(None),
            sighted: Notify::new(),
            term,
            mandate,
            standing: watch::Sender::new(Standing::Starting),
        }
    }

    pub fn mandate(&self) -> Mandate {
        self.mandate.clone()
    }

    pub fn standing(&self) -> watch::Receiver<Standing> {
        self.standing.subscribe()
    }

    /// Never returns. The three parts share one task, so none runs between two steps of another.
    pub async fn run(&self) {
        tokio::join!(self.contend(), self.follow_watch(), self.notice_expiry());
    }

    async fn contend(&self) {
        let mut must_read = true;
        let mut last_error = None;
        loop {
            let result = if must_read { self.read().await } else { self.claim_when_due().await };
            let was_read = std::mem::replace(&mut must_read, result.is_err());
            match result {
                Ok(()) if was_read => {}
                Ok(()) => last_error = None,
                // Someone was faster.
                Err(error) if error.is(409) => {}
                Err(error) => {
                    self.report(&error, last_error.as_ref() != Some(&error));
                    sleep(error.retry_after().unwrap_or_default() + self.timing.retry_delay()).await;
                    last_error = Some(error);
                }
            }
        }
    }

    async fn read(&self) -> Result<(), ApiError> {
        self.see(self.client.read().await?);
        Ok(())
    }

    async fn claim_when_due(&self) -> Result<(), ApiError> {
        while let Some(due) = self.next_claim().filter(|due| Instant::now() < *due) {
            // Only a follower's readiness can bring its claim forward.
            let until = if self.mandate.term().is_some() { due } else { due.min(Instant::now() + READINESS_POLL) };
            drop(timeout_at(until.into(), self.sighted.notified()).await);
        }
        let lease = self.sighting.lock().as_ref().and_then(|sighting| sighting.lease.clone());
        let sent = Instant::now();
        let claimed = self.client.claim(lease.as_ref()).await?;
        // The watch may already have shown what came after our write.
        if !self.is_known(&claimed) {
            self.see(Some(claimed));
        }
        if self.held().is_some() {
            let ends = Some(sent + self.timing.deadline);
            // Decided under the lock, so that a term which anyone has seen end is never extended.
            self.term.send_modify(|term| {
                let now = Instant::now();
                let began = term.filter(|term| Some(now) < term.ends).map_or(now, |term| term.began);
                *term = Some(Term { began, ends });
            });
            self.announce();
        }
        Ok(())
    }

    /// None for at once.
    fn next_claim(&self) -> Option<Instant> {
        match self.mandate.term() {
            Some(term) => term.ends?.checked_sub(self.timing.deadline - self.timing.period()),
            None => {
                let head_start = if (self.is_ready)() { Duration::ZERO } else { self.timing.period() };
                Some(self.sighting.lock().as_ref()?.taken_until? + head_start)
            }
        }
    }

    async fn follow_watch(&self) {
        let (sender, mut shown) = watch::channel(None);
        let _subscription = Cache::new(self.cluster.clone()).subscribe(
            self.client.query(),
            Arc::new(move |change| drop(sender.send(change.after.as_deref().map(Lease::of)))),
        );
        while shown.changed().await.is_ok() {
            let lease = shown.borrow_and_update().clone();
            if !lease.as_ref().is_some_and(|lease| self.is_known(lease)) {
                self.see(lease);
            }
        }
    }

    /// Writers read the clock themselves; this is for the log, the metric and the probes.
    async fn notice_expiry(&self) {
        let mut mandate = self.mandate();
        loop {
            match mandate.term() {
                Some(term) => mandate.outlived(term).await,
                None => mandate.changed().await,
            }
            self.announce();
        }
    }

    fn is_known(&self, lease: &Lease) -> bool {
        let sighting = self.sighting.lock();
        let known = sighting.as_ref().and_then(|sighting| sighting.lease.as_ref());
        known.is_some_and(|known| lease.version.at_most(&known.version))
    }

    /// The Lease, if it names this host.
    fn held(&self) -> Option<Lease> {
        self.sighting.lock().as_ref()?.lease.clone().filter(|lease| self.client.holds(lease))
    }

    fn see(&self, lease: Option<Lease>) {
        let mut sighting = self.sighting.lock();
        let (before, until) = sighting.take().map_or((None, None), |old| (old.lease, old.taken_until));
        let taken_until = match &lease {
            None => until,
            Some(lease) if self.client.holds(lease) => None,
            Some(lease) if lease.spec.holder().is_none() => until.min(Some(Instant::now())),
            Some(lease) if before.is_some_and(|before| before.spec == lease.spec) => until,
            Some(lease) => Some(Instant::now() + lease.spec.duration().unwrap_or(self.timing.lease)),
        };
        *sighting = Some(Sighting { lease, taken_until });
        drop(sighting);
        if self.held().is_none() {
            self.term.send_if_modified(|term| term.take().is_some());
        }
        // A host that is about to claim the Lease has yet to learn whether it may.
        if taken_until.is_some() || *self.standing.borrow() == Standing::Leading {
            self.announce();
        }
        self.sighted.notify_one();
    }

    fn announce(&self) {
        let holder = || {
            let sighting = self.sighting.lock();
            let lease = sighting.as_ref()?.lease.as_ref().filter(|lease| !self.client.holds(lease))?;
            lease.spec.holder().map(str::to_owned)
        };
        let standing = if self.mandate.term().is_some() { Standing::Leading } else { Standing::Following(holder()) };
        METRICS.leader.set((standing == Standing::Leading).into());
        let before = self.standing.borrow().clone();
        let lease = &self.client.name;
        match (&before, &standing) {
            _ if before == standing => return,
            (_, Standing::Leading) => {
                METRICS.terms.inc();
                tracing::info!("leading as {}, by the Lease {lease}", printable(&self.client.identity));
            }
            (Standing::Leading, _) => tracing::warn!("lost the Lease {lease}: stopped writing, and following"),
            (_, Standing::Following(Some(holder))) => tracing::info!("following {}", printable(holder)),
            _ => {}
        }
        self.standing.send_replace(standing);
    }

    fn report(&self, error: &ApiError, is_news: bool) {
        let remedy = match error.code() {
            Some(403) => ". Apply the roles that `offshoot manifests rbac` prints",
            Some(404) if error.mentions("namespaces") => {
                ". Create that namespace, or name another with --host-namespace"
            }
            _ => "",
        };
        let message = format!("cannot use the Lease {}: {}{remedy}", self.client.name, printable(&error.to_string()));
        if is_news {
            tracing::warn!("{message}");
        }
        if !remedy.is_empty() && self.mandate.term().is_none() {
            let barred = Standing::Barred(message);
            self.standing.send_if_modified(|standing| std::mem::replace(standing, barred) != *standing);
        }
    }

    /// Ends the term, and only then frees the Lease.
    pub async fn release(&self, patience: Duration) {
        self.term.send_replace(None);
        self.standing.send_replace(Standing::Following(None));
        METRICS.leader.set(0);
        let client = &self.client;
        // A claim that was cut short may have landed, so only the server knows whether we hold it.
        let free = async {
            while let Some(lease) = client.read().await?.filter(|lease| client.holds(lease)) {
                match client.free(&lease).await {
                    Err(error) if error.is_stale() => {}
                    freed => return freed.map(|_| tracing::info!("released the Lease {}", client.name)),
                }
            }
            Ok(())
        };
        let late = |_| Err(ApiError::Unanswered("it took too long".into()));
        if let Err(error) = timeout(patience, free).await.unwrap_or_else(late) {
            let cause = error.to_string();
            tracing::warn!("the Lease {} was not released, and will expire: {}", client.name, printable(&cause));
        }
    }
}
