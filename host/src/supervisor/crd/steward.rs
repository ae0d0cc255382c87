//! Looks at a plugin's CRD once for each release and term, and again only while something is amiss.

use std::time::{Duration, Instant};

use super::{Definition, Prepared};
use crate::cluster::{Cluster, Writer};
use crate::controller::Release;
use crate::object::mark::Digest;
use crate::records::State;
use crate::supervisor::verdict::Verdict;

const RETRY: Duration = Duration::from_secs(3);
const RETRY_IF_REFUSED: Duration = Duration::from_secs(60);

struct Check {
    /// The release, and the beginning of the term.
    subject: (Digest, Option<Instant>),
    at: Instant,
    result: Result<Prepared, Verdict>,
}

pub struct Steward {
    cluster: Cluster,
    writer: Writer,
    last: Option<Check>,
}

impl Steward {
    pub fn new(cluster: &Cluster, writer: &Writer) -> Self {
        Self { cluster: cluster.clone(), writer: writer.clone(), last: None }
    }

    pub fn forget(&mut self) {
        self.last = None;
    }

    /// Sees to it that the release can run. A watch that fails may mean that the CRD was deleted.
    pub async fn prepare(
        &mut self,
        release: &Release,
        term: Option<Instant>,
        watch_fails: bool,
    ) -> Result<Prepared, Verdict> {
        let Some(definition) = Definition::of(&self.cluster, &self.writer, &release.manifest) else {
            return Ok(Prepared::default());
        };
        let still_holds = |check: &&Check| match &check.result {
            _ if check.subject != (release.id, term) => false,
            Ok(_) if !watch_fails => true,
            Err(verdict) if verdict.state == State::Failed => check.at.elapsed() < RETRY_IF_REFUSED,
            _ => check.at.elapsed() < RETRY,
        };
        if let Some(check) = self.last.as_ref().filter(still_holds) {
            return check.result.clone();
        }
        let result = definition.prepare().await;
        self.last = Some(Check { subject: (release.id, term), at: Instant::now(), result: result.clone() });
        result
    }

    /// Makes the CRD what an accepted release defines. A failure is what [`Self::prepare`] answers for a while.
    pub async fn replace(&mut self, release: &Release, prepared: &Prepared) -> Result<(), Verdict> {
        let Some(definition) =
            Definition::of(&self.cluster, &self.writer, &release.manifest).filter(|_| prepared.differs)
        else {
            return Ok(());
        };
        let result = definition.replace(&prepared.dropped).await;
        self.wrote(result)
    }

    /// Stops serving these leaving versions. A failure counts as for [`Self::replace`].
    pub async fn end_versions(&mut self, release: &Release, unused: &[String]) -> Result<(), Verdict> {
        let Some(definition) = Definition::of(&self.cluster, &self.writer, &release.manifest) else { return Ok(()) };
        let result = definition.end_versions(unused).await;
        self.wrote(result)
    }

    fn wrote(&mut self, result: Result<(), Verdict>) -> Result<(), Verdict> {
        match (&result, &mut self.last) {
            (Err(verdict), Some(check)) => (check.at, check.result) = (Instant::now(), Err(verdict.clone())),
            _ => self.forget(),
        }
        result
    }
}
