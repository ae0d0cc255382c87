//! Carries out one document step. The endpoint is read before each write, and the record says "in
//! doubt" for as long as a write may be under way, so a crash at any point can be picked up.
//!
//! A write that an earlier step left in doubt may still be on its way, even from a host that has
//! died. The step that clears the doubt therefore begins a grace period, in which the record stays
//! and the document is read often.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::ledger::Sender;
use crate::cluster::{ApiError, Mandate, Writer};
use crate::controller::pass::log;
use crate::endpoint::{Endpoint, EndpointError};
use crate::metrics::{METRICS, label};
use crate::object::mark::Digest;
use crate::plan::{DocumentAction, DocumentMark, DocumentStep, Doubt, Record, Recorded, WantedDocument, Whose, shown};
use crate::records::Documents;

#[derive(Debug, thiserror::Error)]
pub enum Mishap {
    /// The cache has been brought forward, and the step must be planned again.
    #[error("its record has changed")]
    Stale,
    #[error("{0}")]
    Conflict(String),
    #[error("the endpoint does not keep the host's mark: have the plugin name a map that it stores")]
    MarkLost,
    #[error(transparent)]
    Endpoint(#[from] EndpointError),
    #[error("cannot write its record: {0}")]
    Api(#[from] ApiError),
}

pub struct Transfer<'a> {
    /// None if it is not granted.
    pub endpoint: Option<&'a Endpoint>,
    pub records: &'a Documents,
    pub writer: Writer,
    pub mandate: &'a Mandate,
    pub sender: &'a Sender,
    pub step: &'a DocumentStep,
}

impl Transfer<'_> {
    pub async fn carry_out(&self) -> Result<(), Mishap> {
        let DocumentStep { action, wanted, recorded, address, order } = self.step;
        match (action, wanted, recorded, self.endpoint) {
            (DocumentAction::Put | DocumentAction::Current, Some(wanted), _, Some(to)) => self.put(to, wanted).await,
            (DocumentAction::Delete | DocumentAction::Watch, _, Some(recorded), Some(from)) => {
                self.delete(from, recorded).await
            }
            (DocumentAction::Refile, _, Some(recorded), _) => {
                let record = Record { address: address.clone(), order: *order, ..recorded.record.clone() };
                self.replace(recorded, record).await.map(drop)
            }
            (DocumentAction::Forget, _, Some(recorded), _) => {
                self.forget(recorded).await.inspect(|()| self.say("gave up", "its parent was deleted without it"))
            }
            _ => Ok(()),
        }
    }

    async fn put(&self, endpoint: &Endpoint, wanted: &WantedDocument) -> Result<(), Mishap> {
        let (path, known) = (&wanted.address.path, self.step.recorded.as_ref());
        let mark = known.map_or_else(|| DocumentMark::new(&self.sender.owner, path), |it| it.record.mark.clone());
        let watch_until = known.and_then(|known| grace(endpoint, &known.record, Doubt::Delete));
        // A late write may have been taken for the baseline, so a grace period ends with a PUT.
        let concluding = known.is_some_and(|known| known.record.watch_until.is_some()) && watch_until.is_none();
        let (live, as_read) = endpoint.get(path).await?;
        let before = live.as_ref().and_then(|live| shown(live, wanted, &mark));
        let checking = self.step.action == DocumentAction::Current;
        let drifted = checking && (before.is_none() || before != known.and_then(|known| known.record.shown));
        if checking && !drifted && !concluding {
            return Ok(());
        }
        let delivered = known.is_some_and(|known| known.record.hash.is_some());
        let free = match live.as_ref().map(|live| mark.judge(live)) {
            None | Some(Whose::Ours) => true,
            // Taking it back would start a fight with the cluster that took it from us.
            Some(Whose::Namesake) => !delivered,
            Some(Whose::Foreign) => wanted.adopt,
        };
        if !free {
            if let Some(known) = known {
                self.doubt(known, Doubt::Conflict).await?;
            }
            let conflict = "what is there lacks this parent's mark: delete it, or have the plugin adopt it";
            return Err(Mishap::Conflict(conflict.into()));
        }
        let recorded = match known {
            Some(known) => self.doubt(known, Doubt::Put).await?,
            None => self.claim(endpoint, &mark).await?,
        };
        let watch_until = if known.is_some() { watch_until } else { recorded.record.watch_until.clone() };
        let reply = endpoint.put(path, as_read, &wanted.marked(&mark), (self.mandate, self.sender.term)).await?;
        let why = match (&live, checking) {
            (None, _) if delivered => "it was missing",
            (None, _) => "it is new",
            (Some(_), true) if drifted => "it was changed at the endpoint",
            (Some(_), true) => "the grace period of a write in doubt is over",
            (Some(_), false) => "its desired body has changed, or the last write was in doubt",
        };
        self.say("delivered", why);
        if drifted {
            METRICS.drift_repairs.get_or_create(&label("plugin", &self.sender.owner.plugin)).inc();
        }
        let shown = Some(self.baseline(endpoint, wanted, &mark, &reply, before.filter(|_| checking)).await?);
        let (address, order, hash) = (wanted.address.clone(), self.step.order, Some(wanted.hash));
        let record = Record { address, mark, order, in_doubt: None, watch_until, hash, shown };
        self.replace(&recorded, record).await.map(drop)
    }

    /// How the endpoint shows what was just put. `before` is what a check saw.
    async fn baseline(
        &self,
        endpoint: &Endpoint,
        wanted: &WantedDocument,
        mark: &DocumentMark,
        reply: &Value,
        before: Option<Digest>,
    ) -> Result<Digest, Mishap> {
        let answered = shown(reply, wanted, mark);
        if let Some(answered) = answered.filter(|_| before.is_none()) {
            return Ok(answered);
        }
        let read = endpoint.get(&wanted.address.path).await?.0.and_then(|live| shown(&live, wanted, mark));
        // If restoring changed nothing, this endpoint shows a document otherwise to a GET than to a PUT.
        read.filter(|_| read == before).or(answered).or(read).ok_or(Mishap::MarkLost)
    }

    async fn delete(&self, endpoint: &Endpoint, recorded: &Recorded) -> Result<(), Mishap> {
        let Record { address, mark, .. } = &recorded.record;
        // Asked before the read, which would otherwise miss a PUT that lands just after it.
        let watch_until = grace(endpoint, &recorded.record, Doubt::Put);
        let (live, as_read) = endpoint.get(&address.path).await?;
        let whose = live.map(|live| mark.judge(&live));
        let is_ours = whose == Some(Whose::Ours);
        let recorded = if is_ours { &self.doubt(recorded, Doubt::Delete).await? } else { recorded };
        if is_ours {
            endpoint.delete(&address.path, as_read, (self.mandate, self.sender.term)).await?;
            self.say("deleted", "it is no longer desired");
        } else if whose.is_some() && !recorded.record.is_tombstone() {
            self.say("gave up", "it lacks this parent's mark");
        }
        match watch_until {
            None => self.forget(recorded).await,
            Some(_) if recorded.record.is_tombstone() => Ok(()),
            Some(_) => {
                let record = Record { in_doubt: None, watch_until, hash: None, shown: None, ..recorded.record.clone() };
                self.replace(recorded, record).await.map(drop)
            }
        }
    }

    /// Creates the record, or takes over the one that another instance kept for this parent.
    async fn claim(&self, endpoint: &Endpoint, mark: &DocumentMark) -> Result<Recorded, Mishap> {
        let (DocumentStep { address, order, .. }, owner) = (self.step, &self.sender.owner);
        let record = Record {
            address: address.clone(),
            mark: mark.clone(),
            order: *order,
            in_doubt: Some(Doubt::Put),
            watch_until: None,
            hash: None,
            shown: None,
        };
        match self.records.save(&self.writer, None, owner, record.clone()).await {
            Err(error) if error.is(409) => {}
            saved => return Ok(saved?),
        }
        let existing = self.records.refresh(address, None).await?.ok_or(Mishap::Stale)?;
        let earlier = Recorded::read(existing.clone()).map(|earlier| earlier.record);
        if let Some(other) = existing.claim().map(|claim| &claim.owner).filter(|other| !other.same_names(owner)) {
            let remedy = match earlier.is_some_and(|earlier| earlier.is_tombstone()) {
                true => "it is free once the `gracePeriod` of a write in doubt is over",
                false => "give it another path",
            };
            return Err(Mishap::Conflict(format!(
                "it belongs to {} {} of plugin {:?}: {remedy}",
                other.parent_kind, other.parent, other.plugin
            )));
        }
        let watch_until = earlier.and_then(|earlier| grace(endpoint, &earlier, Doubt::Delete));
        Ok(self.records.save(&self.writer, Some(&existing), owner, Record { watch_until, ..record }).await?)
    }

    async fn doubt(&self, recorded: &Recorded, doubt: Doubt) -> Result<Recorded, Mishap> {
        if recorded.record.in_doubt >= Some(doubt) {
            return Ok(recorded.clone());
        }
        self.replace(recorded, Record { in_doubt: Some(doubt), ..recorded.record.clone() }).await
    }

    async fn replace(&self, recorded: &Recorded, record: Record) -> Result<Recorded, Mishap> {
        let saved = self.records.save(&self.writer, Some(&recorded.object), &self.sender.owner, record).await;
        self.unless_stale(recorded, saved).await
    }

    async fn forget(&self, recorded: &Recorded) -> Result<(), Mishap> {
        self.unless_stale(recorded, self.records.delete(&self.writer, &recorded.object).await).await
    }

    async fn unless_stale<T>(&self, recorded: &Recorded, result: Result<T, ApiError>) -> Result<T, Mishap> {
        if result.as_ref().is_err_and(ApiError::is_stale) {
            self.records.refresh(&recorded.record.address, Some(&recorded.object)).await?;
            return Err(Mishap::Stale);
        }
        Ok(result?)
    }

    fn say(&self, did: &str, why: &str) {
        log(
            tracing::Level::INFO,
            &self.sender.redactor.mask(&format!("{did} the document {}: {why}", self.step.address)),
        );
    }
}

/// Until when a write from before this step may take effect; None if none can. `harmful` is the
/// least doubt that could undo the step.
fn grace(endpoint: &Endpoint, record: &Record, harmful: Doubt) -> Option<MicroTime> {
    let now = Timestamp::now();
    match record.in_doubt >= Some(harmful) {
        true => now.checked_add(endpoint.grant.grace_period).ok().map(MicroTime),
        false => record.watch_until.clone().filter(|until| until.0 > now),
    }
}
