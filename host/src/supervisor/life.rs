//! The life of one plugin. Each round compares the offer, the record and what runs, and closes the gap.
//!
//! A controller is told to write only in a term in which the record was read afresh, and lists its
//! kinds. Its release is then either the accepted one or, if that one's bytes are gone, kept away
//! from the parents that its trial found it would harm.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tracing::Instrument as _;

use super::crd::{Prepared, Steward};
use super::files::{Content, Offer};
use super::report::Reporter;
use super::seat::{Seat, alike, retired_kinds};
use super::trial::{Case, Progress, Trial, approval_token};
use super::verdict::Verdict;
use super::{Host, sight};
use crate::cluster::{ApiError, Writer};
use crate::controller::{Assignment, Context, Health, Release, Views};
use crate::object::mark;
use crate::object::{Text, Uid};
use crate::records::{Accepted, Availability, Spec, State, Status};

const RELIST_TIMEOUT: Duration = Duration::from_secs(10);

/// The beginning of the current term; None on a follower.
type Term = Option<Instant>;

/// Why the offered release is not simply running.
enum Pause {
    /// Something is under way that needs nobody's attention.
    Busy,
    Because(Verdict),
}

impl From<Verdict> for Pause {
    fn from(verdict: Verdict) -> Self {
        Self::Because(verdict)
    }
}

impl From<ApiError> for Pause {
    fn from(error: ApiError) -> Self {
        let remedy = match error.code() {
            Some(403) => ". Apply the output of `offshoot manifests rbac`",
            Some(404) => ". Create that namespace, or name another with --host-namespace",
            _ => "",
        };
        Verdict::waiting("ApiError", format!("cannot use its Plugin resource: {error}{remedy}")).into()
    }
}

pub struct Life {
    host: Arc<Host>,
    name: Text,
    context: Context,
    writer: Writer,
    offer: watch::Receiver<Option<Offer>>,
    records: watch::Receiver<Availability>,
    /// As last read or written. It is put back if someone deletes the record.
    spec: Spec,
    record_read_in: Term,
    /// The tokens in the last settings that loaded.
    approved: Vec<String>,
    crd: Steward,
    seat: Option<Seat>,
    trial: Option<Trial>,
    reporter: Reporter,
}

impl Life {
    pub fn new(host: Arc<Host>, name: Text, offer: watch::Receiver<Option<Offer>>) -> Self {
        let context =
            Context { cluster: host.context.cluster.for_plugin(&name).with_own_denials(), ..host.context.clone() };
        let writer = Writer::new(&context.cluster, &context.mandate, &mark::field_manager(&name));
        Self {
            records: host.records.changes(),
            reporter: Reporter::new(&host, &name, &context),
            spec: Spec::default(),
            record_read_in: None,
            approved: Vec::new(),
            crd: Steward::new(&context.cluster, &writer),
            writer,
            seat: None,
            trial: None,
            host,
            name,
            context,
            offer,
        }
    }

    /// Ends when the host stops, or when the plugin has neither a file nor a record.
    pub async fn run(mut self) {
        let (stop, span) = (self.host.stop.clone(), tracing::info_span!("plugin", plugin = %self.name));
        stop.run_until_cancelled(self.rounds().instrument(span)).await;
        if let Some(seat) = self.seat.take() {
            seat.controller.stop().await;
        }
    }

    async fn rounds(&mut self) {
        let mut mandate = self.context.mandate.clone();
        loop {
            let offer = self.offer.borrow_and_update().clone();
            let whole_term = mandate.term();
            let term = whole_term.map(|term| term.began);
            let outcome = match &offer {
                Some(offer) => self.serve(offer, term).await,
                None => self.retire(term).await,
            };
            if self.seat.as_ref().is_some_and(|seat| !seat.controller.is_alive())
                || self.trial.as_ref().is_some_and(|trial| !trial.is_alive())
            {
                self.host.overview.died(format!("the controller of plugin {}", self.name));
            }
            let verdict = match outcome {
                Ok(verdict) | Err(Pause::Because(verdict)) => Some(verdict),
                Err(Pause::Busy) => None,
            };
            let may_write =
                term.is_some() && self.record_read_in == term && *self.records.borrow() == Availability::Ready;
            self.reporter.publish(verdict, offer.as_ref(), self.seat.as_ref(), may_write.then_some(&self.spec)).await;
            if self.offer.borrow().is_none() && self.seat.is_none() && self.host.records.get(&self.name).is_none() {
                return;
            }
            // A program is freed once nothing runs it, so the offer must not outlive its round.
            drop(offer);
            let term_changes = async {
                match whole_term {
                    Some(term) => mandate.outlived(term).await,
                    None => mandate.changed().await,
                }
            };
            tokio::select! {
                Ok(()) = self.offer.changed() => {}
                Ok(()) = self.records.changed() => {}
                () = term_changes => {}
                () = changed(self.seat.as_mut().map(|seat| &mut seat.health)) => {}
                () = changed(self.trial.as_mut().map(|trial| &mut trial.progress)) => {}
                () = tokio::time::sleep(self.reporter.next_round()) => {}
            }
        }
    }

    async fn retire(&mut self, term: Term) -> Result<Verdict, Pause> {
        self.trial = None;
        self.crd.forget();
        if let Some(seat) = self.seat.take() {
            seat.controller.stop().await;
        }
        self.read_record(term).await?;
        // The record only ever showed a file that never ran.
        if let Some(stored) = self.host.records.get(&self.name).filter(|_| term.is_some())
            && self.spec.accepted.is_none()
            && self.spec.kinds.is_empty()
        {
            self.host.records.delete(&stored).await?;
        }
        let message = "its file is gone; its parents and children are left as they are";
        Ok(Verdict::new(State::Removed, "FileRemoved", message))
    }

    async fn serve(&mut self, offer: &Offer, term: Term) -> Result<Verdict, Pause> {
        let read = self.read_record(term).await;
        if let Content::Good(release) = &offer.content {
            self.approved.clone_from(&release.settings.approve);
        }
        if let Some(grants) = &offer.grants
            && let Some(seat) = self.seat.take_if(|seat| seat.release.settings.grants != *grants)
        {
            self.seat = Some(seat.regranted(&self.context, grants, |release| self.narrowed(release)).await);
        }
        // Without a good file, what runs stands in for it, so that it also runs in the next term.
        let candidate = match &offer.content {
            Content::Good(release) => Some(release.clone()),
            Content::Loading | Content::Bad(_) => self.seat.as_ref().map(|seat| seat.release.clone()),
        };
        let outcome = match (read, candidate) {
            (Ok(()), Some(candidate)) => self.advance(&candidate, &offer.file, term).await,
            (read, _) => {
                self.trial = None;
                read.and(Err(Pause::Busy))
            }
        };
        match (&offer.content, outcome) {
            (Content::Loading, _) => Err(Pause::Busy),
            (Content::Bad(problem), _) => Ok(Verdict::failed("LoadFailed", problem)),
            (Content::Good(_), Err(pause)) => Err(pause),
            (Content::Good(release), Ok(())) => {
                self.health()?;
                Ok(Verdict::new(
                    State::Running,
                    "Accepted",
                    format!("version {} runs from {}", release.manifest.version, offer.file),
                ))
            }
        }
    }

    /// The tokens that this release awaits, for namespaces that its lists reach no more.
    fn narrowed(&self, release: &Release) -> Vec<String> {
        let tokens = sight::unapproved(&self.spec.namespaces, &self.context.scope, release, &self.approved);
        if self.host.holds { tokens } else { Vec::new() }
    }

    fn health(&mut self) -> Result<(), Pause> {
        match self.seat.as_mut().map(|seat| seat.health.borrow_and_update().clone()) {
            Some(Health::Running) => Ok(()),
            Some(Health::Waiting(cause)) => Err(Verdict::waiting("WatchFailed", cause).into()),
            Some(Health::Starting) | None => Err(Pause::Busy),
        }
    }

    async fn read_record(&mut self, term: Term) -> Result<(), Pause> {
        let availability = self.records.borrow_and_update().clone();
        match availability {
            Availability::Ready => {}
            Availability::Pending => return Err(Pause::Busy),
            Availability::Unavailable(cause) => return Err(Verdict::waiting("RecordUnavailable", cause).into()),
        }
        if let Some(began) = term.filter(|_| self.record_read_in != term) {
            self.host.records.catch_up(&self.name, began).await?;
        }
        self.record_read_in = None;
        if let Some(stored) = self.host.records.get(&self.name) {
            self.spec = stored.spec.map_err(|problem| Verdict::failed("RecordUnreadable", problem))?;
        }
        self.record_read_in = term;
        Ok(())
    }

    async fn advance(&mut self, candidate: &Arc<Release>, file: &str, term: Term) -> Result<(), Pause> {
        if term.is_some() && !candidate.manifest.endpoints.is_empty() {
            self.host.records.install_for_documents().await;
        }
        let accepted = self.spec.accepted_id();
        if accepted == Some(candidate.id) {
            self.trial = None;
            let Prepared { leaving: mut unused, .. } = self.prepare_crd(candidate, term).await?;
            self.operate(candidate, file, HashSet::new(), term, true).await?;
            let seat = self.seat.as_ref().filter(|seat| seat.is_led_in(term) && seat.is_running());
            unused.retain(|version| seat.is_some_and(|seat| !seat.controller.has_child_of_version(version)));
            if !unused.is_empty() {
                self.crd.end_versions(candidate, &unused).await?;
            }
            return Ok(());
        }
        let incumbent =
            self.seat.as_ref().map(|seat| seat.release.clone()).filter(|release| Some(release.id) == accepted);
        if let Some(incumbent) = &incumbent {
            self.operate(incumbent, file, HashSet::new(), term, true).await?;
        }
        let prepared = self.prepare_crd(candidate, term).await?;
        let Some(began) = term else {
            self.trial = None;
            return self.follow(candidate, file, incumbent.is_some()).await;
        };
        let token = approval_token(accepted, candidate.id);
        let approved = !self.host.holds || candidate.settings.approve.contains(&token);
        let case = Case {
            candidate: candidate.clone(),
            incumbent: incumbent.clone(),
            accepted: self.spec.accepted.clone(),
            kinds: self.spec.kinds.clone(),
            crd: prepared.clone(),
            approved,
            term: began,
        };
        if self.trial.as_ref().is_none_or(|trial| !trial.is_of(&case)) {
            // The old trial goes last, so that the watches which both need stay open.
            self.trial = Some(Trial::start(&self.context, &self.writer, case));
        }
        let progress = self.trial.as_mut().map(|trial| trial.progress.borrow_and_update().clone());
        let findings = match progress {
            Some(Progress::Done(findings)) => findings,
            Some(Progress::Waiting(verdict)) => return Err(verdict.into()),
            Some(Progress::UnderWay) | None => return Err(Pause::Busy),
        };
        if !findings.is_empty() {
            if incumbent.is_none() {
                self.operate(candidate, file, findings.parents.clone(), term, false).await?;
                self.health()?;
            }
            return Err(findings.verdict(candidate, &token, incumbent.as_deref()).into());
        }
        self.crd.replace(candidate, &prepared).await?;
        self.operate(candidate, file, HashSet::new(), term, true).await?;
        self.trial = None;
        Ok(())
    }

    /// A follower tries nothing. It keeps warm whichever release it would run first.
    async fn follow(&mut self, candidate: &Arc<Release>, file: &str, has_incumbent: bool) -> Result<(), Pause> {
        if !has_incumbent {
            self.operate(candidate, file, HashSet::new(), None, false).await?;
        }
        self.health()?;
        let status = self.host.records.get(&self.name).map(|stored| stored.status).unwrap_or_default();
        Err(match status.held {
            Some(held) if held.release == candidate.id.to_string() => {
                Verdict::new(State::Held, "AwaitsApproval", status.message)
            }
            _ => Verdict::waiting("NotAccepted", format!("no leader has accepted the release in {file} yet")),
        }
        .into())
    }

    async fn prepare_crd(&mut self, release: &Release, term: Term) -> Result<Prepared, Verdict> {
        let watch_fails =
            self.seat.as_ref().is_some_and(Seat::is_waiting) || self.trial.as_ref().is_some_and(Trial::is_waiting);
        let prepared = self.crd.prepare(release, term, watch_fails).await;
        // No new trial will take the place of an earlier release's.
        self.trial.take_if(|trial| prepared.is_err() && trial.release() != release.id);
        prepared
    }

    /// Makes this the release that runs. With `accept`, the record says so before it writes.
    async fn operate(
        &mut self,
        release: &Arc<Release>,
        file: &str,
        frozen: HashSet<Uid>,
        term: Term,
        accept: bool,
    ) -> Result<(), Pause> {
        let seated = self.seat.as_ref().filter(|seat| alike(&seat.release, release));
        let mut retired = retired_kinds(&self.spec.kinds, release);
        if let Some(seat) = seated.filter(|seat| seat.is_led_in(term) && seat.is_running()) {
            let in_use = seat.controller.kinds_in_use();
            retired.retain(|kind| !seat.assignment.retired.contains(kind) || in_use.contains(kind));
        }
        // Cached parents lack a CRD's new defaults. A leader has listed them again for the trial.
        if term.is_none() && self.seat.as_ref().is_some_and(|seat| seat.release.manifest.crd != release.manifest.crd) {
            let views = Views::open(&self.context, release, &retired);
            drop(tokio::time::timeout(RELIST_TIMEOUT, views.relist_parents()).await);
        }
        let mut narrowed = self.narrowed(release);
        if seated.is_some_and(|seat| seat.assignment.narrowed == narrowed && seat.has_synced_all(term)) {
            narrowed.clear();
        }
        let assignment = Assignment { retired, frozen, narrowed };
        let stays = seated.is_some_and(|seat| seat.assignment == assignment);
        let successor = (!stays).then(|| Seat::start(&self.context, release, assignment.clone()));
        if term.is_some() {
            let accepted = if accept { Some(accepted(release)) } else { self.spec.accepted.clone() };
            let namespaces = sight::to_record(&self.context.scope, release, &assignment.narrowed);
            let kinds = release.manifest.owns.iter().cloned().chain(assignment.retired).collect();
            self.save(Spec { file: file.to_owned(), accepted, kinds, namespaces }).await?;
        }
        if let Some(successor) = successor {
            self.seat = Some(successor.after(self.seat.take()).await);
        }
        if let Some((seat, began)) = self.seat.as_mut().zip(term) {
            seat.lead(&self.context, began);
        }
        Ok(())
    }

    async fn save(&mut self, spec: Spec) -> Result<(), Pause> {
        let stored = self.host.records.get(&self.name);
        match stored.as_ref().map(|stored| stored.spec.as_ref()) {
            Some(Ok(current)) if *current == spec => return Ok(()),
            // It has changed since this round read it, and the change starts the next round.
            Some(current) if current != Ok(&self.spec) => return Err(Pause::Busy),
            _ => {}
        }
        let starting = || Status { reason: "Starting".into(), ..Status::default() };
        let status = stored.as_ref().map_or_else(starting, |stored| stored.status.clone());
        self.host.records.save(&self.name, stored.as_ref(), &spec, &status).await?;
        if let Some(accepted) = spec.accepted.as_ref().filter(|_| spec.accepted_id() != self.spec.accepted_id()) {
            tracing::info!("accepted release {} (version {})", accepted.release, accepted.version);
        }
        self.spec = spec;
        Ok(())
    }
}

fn accepted(release: &Release) -> Accepted {
    let manifest = &release.manifest;
    Accepted {
        release: release.id.to_string(),
        version: manifest.version.clone(),
        parent: manifest.parent.kind.clone(),
        label_selector: manifest.parent.labels.to_string(),
        field_selector: manifest.parent.fields.to_string(),
        finalizes: manifest.finalizes,
    }
}

/// Never returns if no change can come.
async fn changed<T>(receiver: Option<&mut watch::Receiver<T>>) {
    if let Some(receiver) = receiver
        && receiver.changed().await.is_ok()
    {
        return;
    }
    std::future::pending().await
}
