//! Tries a release on every current parent before it may take over. It writes nothing.
//!
//! A harm counts only if the accepted release would not do the same, or cannot be asked. Both are
//! asked about the cluster as it was at one moment.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt as _, stream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::crd::{Prepared, fetch_defaults};
use super::harm::{Findings, Harm, Harms, harms};
use super::seat::{alike, retired_kinds};
use super::verdict::Verdict;
use crate::cluster::{ApiError, Query, Writer};
use crate::controller::{Context, Moment, Release, Views, World as _};
use crate::object::mark::{self, Digest};
use crate::object::{Kind, Object, Selection, Uid};
use crate::records::Accepted;

/// Few, since the accepted release has work of its own to do.
const PARENTS_AT_ONCE: usize = 2;
/// A release that loops would otherwise take its time limit for each parent.
const ENOUGH: Duration = Duration::from_secs(10);
const VIEWS_RETRY: Duration = Duration::from_millis(200);
const FIRST_REPEAT: Duration = Duration::from_secs(3);
/// While someone may be waiting for the answer: no release serves the parents concerned.
const SLOWEST_URGENT_REPEAT: Duration = Duration::from_secs(20);
const SLOWEST_REPEAT: Duration = Duration::from_secs(300);

/// What `approve` must hold for the release `new` to replace `accepted`, whatever its trial finds.
pub fn approval_token(accepted: Option<Digest>, new: Digest) -> String {
    let short = |release: Digest| format!("{:.16}", release.to_string());
    format!("{}-to-{}", accepted.map_or("none".into(), short), short(new))
}

#[derive(Clone)]
pub struct Case {
    pub candidate: Arc<Release>,
    /// The accepted release, if it is at hand.
    pub incumbent: Option<Arc<Release>>,
    pub accepted: Option<Accepted>,
    pub kinds: Vec<Kind>,
    pub crd: Prepared,
    /// An approved release only has to wait until its caches are complete.
    pub approved: bool,
    /// The beginning of the term of leadership.
    pub term: Instant,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    UnderWay,
    Waiting(Verdict),
    Done(Arc<Findings>),
}

/// Repeats itself, less and less often: a cause of harm may go, and one may come before the takeover.
pub struct Trial {
    case: Case,
    pub progress: watch::Receiver<Progress>,
    task: AbortOnDropHandle<()>,
}

impl Trial {
    pub fn start(context: &Context, writer: &Writer, case: Case) -> Self {
        let open = |release: &Release| Views::open(context, release, &retired_kinds(&case.kinds, release));
        let (sender, progress) = watch::channel(Progress::UnderWay);
        let bench = Bench {
            views: open(&case.candidate),
            baseline: case.incumbent.as_deref().map(open),
            context: context.clone(),
            writer: writer.clone(),
            case: case.clone(),
            progress: sender,
        };
        Self { case, progress, task: AbortOnDropHandle::new(tokio::spawn(bench.run())) }
    }

    pub fn is_alive(&self) -> bool {
        !self.task.is_finished()
    }

    pub fn is_waiting(&self) -> bool {
        matches!(*self.progress.borrow(), Progress::Waiting(_))
    }

    pub fn release(&self) -> Digest {
        self.case.candidate.id
    }

    pub fn is_of(&self, other: &Case) -> bool {
        let case = &self.case;
        let incumbent = |case: &Case| case.incumbent.as_ref().map(Arc::as_ptr);
        alike(&case.candidate, &other.candidate)
            && incumbent(case) == incumbent(other)
            && (&case.accepted, &case.crd.dropped, case.approved, case.term)
                == (&other.accepted, &other.crd.dropped, other.approved, other.term)
    }
}

struct Bench {
    context: Context,
    writer: Writer,
    case: Case,
    views: Views,
    /// Of the accepted release.
    baseline: Option<Views>,
    progress: watch::Sender<Progress>,
}

impl Bench {
    /// Never returns, so the watches stay open until the release's controller has subscribed to them.
    async fn run(self) {
        let Case { candidate, incumbent, crd, .. } = &self.case;
        let mut lack_defaults =
            crd.widened || incumbent.as_ref().is_some_and(|it| it.manifest.crd != candidate.manifest.crd);
        let (mut pause, mut held, mut was_clean) = (FIRST_REPEAT, None::<Arc<Findings>>, true);
        loop {
            if let Err(cause) = self.views.ready().await {
                self.tell(Progress::Waiting(Verdict::waiting("WatchFailed", cause)));
                tokio::time::sleep(VIEWS_RETRY).await;
                continue;
            }
            if std::mem::take(&mut lack_defaults) {
                fetch_defaults(&self.context.cluster, &self.writer, &candidate.manifest, &self.views).await;
            }
            // A release that runs already must not be held for what it has been asked to do since.
            let only = held.as_ref().filter(|_| incumbent.is_none()).map(|held| &held.parents);
            match self.findings(only).await {
                Ok(findings) if findings.is_empty() && was_clean => self.tell(Progress::Done(Arc::new(findings))),
                // A child that is missing for a moment must not end a hold, so this is asked twice.
                Ok(findings) if findings.is_empty() => (was_clean, pause) = (true, FIRST_REPEAT / 3),
                Ok(findings) => {
                    was_clean = false;
                    self.tell(Progress::Done(held.insert(Arc::new(findings)).clone()));
                }
                Err(_) if !was_clean => {}
                Err(error) => self.tell_unfinished(&format!("cannot be finished, and will be repeated: {error}")),
            }
            tokio::time::sleep(pause).await;
            pause =
                (pause * 2).min(if incumbent.is_none() || was_clean { SLOWEST_URGENT_REPEAT } else { SLOWEST_REPEAT });
        }
    }

    fn tell(&self, now: Progress) {
        self.progress.send_if_modified(|before| std::mem::replace(before, now) != *before);
    }

    fn tell_unfinished(&self, how: &str) {
        let Case { candidate, accepted, .. } = &self.case;
        let token = approval_token(accepted.as_ref().and_then(|it| Digest::parse(&it.release)), candidate.id);
        let version = &candidate.manifest.version;
        let message =
            format!("the trial of version {version} {how}. To skip it, add to its settings: approve: [{token}]");
        self.tell(Progress::Waiting(Verdict::waiting("OnTrial", message)));
    }

    async fn findings(&self, only: Option<&HashSet<Uid>>) -> Result<Findings, String> {
        let Case { candidate, accepted, crd, approved, term, .. } = &self.case;
        if *approved {
            return Ok(Findings::default());
        }
        self.views.catch_up(*term).await;
        let mut findings = Findings::of_crd(&crd.dropped);
        // With no record there is nothing to compare with, and only children can be lost.
        let with_children =
            accepted.is_none().then(|| &self.views.parents_with_children() | &self.views.parents_with_documents());
        let concerned = |parent: &Object| {
            only.is_none_or(|only| only.contains(parent.uid()))
                && with_children.as_ref().is_none_or(|names| names.contains(parent.name()))
        };
        let kind = &candidate.manifest.parent.kind;
        let before = accepted.as_ref().map_or_else(|| Selection::all(kind.clone()), Accepted::parents);
        if with_children.as_ref().is_none_or(|names| !names.is_empty()) {
            let deselected =
                self.deselected(&before).await.map_err(|error| format!("cannot list {}: {error}", before.kind))?;
            for parent in deselected.iter().filter(|parent| concerned(parent)) {
                findings.add(&before.kind, parent, Harms::from([(Harm::Deselect, None)]));
            }
        }
        if let Some(baseline) = &self.baseline {
            // If that fails, the accepted release cannot be asked.
            drop(baseline.ready().await);
        }
        self.views.ready().await?;
        let parents: Vec<_> = self.views.parents().into_iter().filter(|parent| concerned(parent)).collect();
        if parents.is_empty() {
            return Ok(findings);
        }
        let moment = self.views.moment().ok_or("its caches are not complete")?;
        let baseline = self.baseline.as_ref().and_then(Views::moment);
        let judged = stream::iter(parents).map(|parent| self.judge(parent, &moment, baseline.as_ref()));
        let mut judged = judged.buffered(PARENTS_AT_ONCE);
        let started = Instant::now();
        while let Some(judged) = judged.next().await {
            let (parent, harms) = judged?;
            findings.add(kind, &parent, harms);
            let is_slow = started.elapsed() > ENOUGH;
            if is_slow && self.case.incumbent.is_some() && !findings.parents.is_empty() {
                findings.partial = true;
                break;
            }
            if is_slow && *self.progress.borrow() == Progress::UnderWay {
                self.tell_unfinished("is still under way");
            }
        }
        Ok(findings)
    }

    async fn judge(
        &self,
        parent: Arc<Object>,
        moment: &Arc<Moment>,
        baseline: Option<&Arc<Moment>>,
    ) -> Result<(Arc<Object>, Harms), String> {
        let Case { candidate, incumbent, accepted, .. } = &self.case;
        let mut found = harms(candidate, moment, &self.writer, &parent).await?;
        match incumbent.as_ref().zip(baseline) {
            _ if found.is_empty() => {}
            Some((incumbent, baseline)) => {
                let same = incumbent.manifest.parent.kind == candidate.manifest.parent.kind;
                let anyway = match baseline.parent(parent.name()).filter(|known| known.uid() == parent.uid()) {
                    Some(known) => harms(incumbent, baseline, &self.writer, if same { &parent } else { known }).await?,
                    // A parent that only the candidate selects has nothing to lose by a failure.
                    None => Harms::from([(Harm::Fail, None)]),
                };
                found.retain(|harm, _| !anyway.contains_key(harm));
            }
            // Its children go with it under any release.
            _ if parent.is_terminating() => found.clear(),
            _ if accepted.is_none() => drop(found.remove(&Harm::Fail)),
            _ => {}
        }
        let stops_finalizing =
            accepted.as_ref().is_some_and(|accepted| accepted.finalizes) && !candidate.manifest.finalizes;
        if stops_finalizing && parent.has_finalizer(&mark::finalizer(&candidate.manifest.name)) {
            found.insert(Harm::StopFinalizing, None);
        }
        Ok((parent, found))
    }

    /// The parents that were selected `before`, and that the candidate does not select.
    async fn deselected(&self, before: &Selection) -> Result<Vec<Object>, ApiError> {
        let (scope, now) = (&self.context.scope, &self.case.candidate.manifest.parent);
        let same_kind = before.kind.group_kind() == now.kind.group_kind();
        let mut found = Vec::new();
        if same_kind && (now.is_everything() || (&now.labels, &now.fields) == (&before.labels, &before.fields)) {
            return Ok(found);
        }
        let kind = if same_kind { &now.kind } else { &before.kind };
        let selection =
            Selection { kind: kind.clone(), labels: before.labels.and(&scope.selector), fields: before.fields.clone() };
        let is_dropped = |parent: &Object| {
            let served = parent.name().namespace().is_none_or(|name| scope.covers(name, || self.views.namespace(name)));
            served && !(same_kind && (now.matches(parent) || self.views.parent(parent.name()).is_some()))
        };
        for namespace in scope.watched(kind) {
            let query = Query { selection: selection.clone(), namespace };
            match self.context.cluster.list(&query, |page| found.extend(page.into_iter().filter(is_dropped))).await {
                Err(error) if !error.is(404) => return Err(error),
                _ => {}
            }
        }
        Ok(found)
    }
}
