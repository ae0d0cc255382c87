//! Runs blocking jobs in order. One thread goes straight from job to job, and others join it only
//! while it is held up: threads that resize wasm memories side by side keep interrupting each other.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// A job that takes longer holds up those behind it.
const QUICK: Duration = Duration::from_millis(1);
const PATIENCE: Duration = Duration::from_millis(10);
/// So many quick jobs last about as long as one slow one.
const BACKLOG: usize = 16;

static RESULTS_STREAM_IN: AtomicBool = AtomicBool::new(false);

/// For the I/O thread to call when it has run out of work.
pub fn work_in_batches() {
    crate::cluster::gather_replies();
    // Waking for each result of a quick job costs more than handling it.
    if RESULTS_STREAM_IN.swap(false, Relaxed) {
        std::thread::sleep(QUICK);
    }
}

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Workers {
    most: usize,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    jobs: VecDeque<Job>,
    threads: usize,
    /// When a job or a thread last started.
    last_start: Option<Instant>,
}

impl Workers {
    pub fn new(most: usize) -> Self {
        Self { most, shared: Arc::default() }
    }

    /// A job whose caller has gone before its turn is not run.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let (sender, mut result) = oneshot::channel();
        self.shared.lock().jobs.push_back(Box::new(move || {
            if !sender.is_closed() {
                let _ = sender.send(catch_unwind(AssertUnwindSafe(job)));
            }
        }));
        let result = loop {
            if !self.staff() {
                break result.await;
            }
            if let Ok(result) = tokio::time::timeout(PATIENCE, &mut result).await {
                break result;
            }
        };
        match result {
            Ok(result) => result.unwrap_or_else(|panic| resume_unwind(panic)),
            // The runtime is shutting down, and will drop this task.
            Err(_) => std::future::pending().await,
        }
    }

    /// Adds a thread if jobs wait and none is getting on. Returns whether any waits.
    fn staff(&self) -> bool {
        let mut shared = self.shared.lock();
        if shared.jobs.is_empty() {
            return false;
        }
        let held_up = shared.threads < self.most && shared.last_start.is_some_and(|time| time.elapsed() > QUICK);
        if shared.threads == 0 || held_up {
            shared.threads += 1;
            shared.last_start = Some(Instant::now());
            let (shared, mut started) = (self.shared.clone(), None);
            let jobs = std::iter::from_fn(move || next_job(&shared, &mut started));
            tokio::task::spawn_blocking(move || jobs.for_each(|job| job()));
        }
        true
    }
}

/// Counts the thread out under the same lock that finds no job, so that none is left unattended.
fn next_job(shared: &Mutex<Shared>, started: &mut Option<Instant>) -> Option<Job> {
    let (mut shared, now) = (shared.lock(), Instant::now());
    let was_quick = started.is_some_and(|started| now - started < QUICK);
    let another_gets_on = shared.threads > 1 && shared.last_start > *started;
    if shared.jobs.is_empty() || was_quick && another_gets_on {
        shared.threads -= 1;
        return None;
    }
    if was_quick && shared.jobs.len() >= BACKLOG {
        RESULTS_STREAM_IN.store(true, Relaxed);
    }
    (*started, shared.last_start) = (Some(now), Some(now));
    shared.jobs.pop_front()
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn a_stuck_job_holds_up_none_behind_it() {
        let (workers, (release, released)) = (Workers::new(2), mpsc::channel());
        let stuck = workers.run(move || released.recv_timeout(Duration::from_secs(60)));
        let others = futures::future::join_all((0..100).map(|index| workers.run(move || index)));
        let (stuck, ()) = tokio::join!(biased; stuck, async { release.send(others.await).unwrap() });
        assert_eq!(stuck, Ok((0..100).collect()));
    }
}
