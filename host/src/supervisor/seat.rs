//! The one controller that a plugin has at a time. Two releases never write at once.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

use crate::controller::{Assignment, Context, Controller, Counts, Health, Release};
use crate::object::Kind;
use crate::records::document_kind;
use crate::settings::Grants;

pub struct Seat {
    pub release: Arc<Release>,
    pub assignment: Assignment,
    pub controller: Controller,
    pub health: watch::Receiver<Health>,
    /// The beginning of the last term in which it was told to write.
    led: Option<Instant>,
}

impl Seat {
    /// Fills the caches, and writes nothing until [`Self::lead`].
    pub fn start(context: &Context, release: &Arc<Release>, assignment: Assignment) -> Self {
        let controller = Controller::start(context, release.clone(), assignment.clone());
        Self { release: release.clone(), assignment, health: controller.health(), controller, led: None }
    }

    /// Drains the predecessor only now that the watches which both need have a new subscriber.
    pub async fn after(self, predecessor: Option<Self>) -> Self {
        if let Some(predecessor) = predecessor {
            self.controller.succeed(predecessor.controller).await;
        }
        self
    }

    /// Does nothing if that term is over, as it may be after a drain: the next must read the record first.
    pub fn lead(&mut self, context: &Context, term: Instant) {
        if context.mandate.term().is_some_and(|now| now.began == term) {
            self.led = Some(term);
            self.controller.lead();
        }
    }

    pub fn is_led_in(&self, term: Option<Instant>) -> bool {
        term.is_some() && self.led == term
    }

    pub fn is_running(&self) -> bool {
        *self.health.borrow() == Health::Running
    }

    pub fn is_waiting(&self) -> bool {
        matches!(*self.health.borrow(), Health::Waiting(_))
    }

    /// Whether every parent has had a pass under this controller, and is in sync.
    pub fn has_synced_all(&self, term: Option<Instant>) -> bool {
        self.is_led_in(term)
            && self.controller.has_queued_all()
            && self.is_running()
            && matches!(self.controller.counts(), Counts { waiting: 0, failing: 0, unknown: 0, .. })
    }

    /// The same release under other grants. `narrowed` gives its tokens that are awaited.
    pub async fn regranted(
        self,
        context: &Context,
        grants: &Grants,
        narrowed: impl Fn(&Release) -> Vec<String>,
    ) -> Self {
        let (mut release, led) = (Release::clone(&self.release), self.led);
        release.settings.grants = grants.clone();
        let assignment = Assignment { narrowed: narrowed(&release), ..self.assignment.clone() };
        let successor = Self::start(context, &Arc::new(release), assignment);
        let mut seat = successor.after(Some(self)).await;
        led.into_iter().for_each(|term| seat.lead(context, term));
        seat
    }
}

/// The recorded kinds that a release does not own. The records of its documents count as one.
pub fn retired_kinds(recorded: &[Kind], release: &Release) -> Vec<Kind> {
    let documents = (!release.manifest.endpoints.is_empty()).then(document_kind).filter(|it| !recorded.contains(it));
    let not_owned = recorded.iter().filter(|kind| release.manifest.owned(&kind.group_kind()).is_none());
    not_owned.cloned().chain(documents).collect()
}

/// Whether the two behave alike. `approve` is no part of that.
pub fn alike(a: &Release, b: &Release) -> bool {
    a.id == b.id && a.settings.grants == b.settings.grants && a.settings.limits == b.settings.limits
}
