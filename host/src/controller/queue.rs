//! A parent is queued at most once and never runs twice at a time. A wake-up is never dropped,
//! unless it is the echo of a write by the pass that is running.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::time::Instant;

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::Notify;

use super::Memory;
use crate::cache::Change;
use crate::metrics::{METRICS, label};
use crate::object::{Name, Object, ResourceVersion, Text, Uid};
use crate::plan::fingerprint;

/// Passes at a time, by lane. Start-up and retry work leaves room for fresh changes, and the reverse.
const MOST_IN_LANE: [usize; 2] = [32, 56];
/// Once its lane is full, background work waits until only so many passes run. Passes that start
/// together share their wake-ups and warm processor caches.
const REFILL_AT: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lane {
    Fresh,
    Background,
}

/// Stands for one version of an object, or for its deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stamp(u64);

impl Stamp {
    pub fn of(object: &Object) -> Self {
        Self(fingerprint((object.uid(), Some(object.version()))))
    }

    pub fn deleted(uid: &Uid) -> Self {
        Self(fingerprint((uid, None::<&ResourceVersion>)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Wake {
    stamp: Option<Stamp>,
    /// The plugin read the object, so even our own write to it may change the answer.
    read: bool,
}

impl Wake {
    pub const UNSTAMPED: Self = Self { stamp: None, read: false };

    pub fn of(change: &Change) -> Self {
        let deleted = || change.before.as_ref().map(|before| Stamp::deleted(before.uid()));
        Self { stamp: change.after.as_deref().map(Stamp::of).or_else(deleted), read: false }
    }

    pub fn read(self) -> Self {
        Self { read: true, ..self }
    }
}

/// How a parent's last pass ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Standing {
    #[default]
    Unknown,
    Synced,
    Waiting,
    Failing,
}

/// How many parents stand how.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub synced: usize,
    pub waiting: usize,
    pub failing: usize,
    /// Due or running, and with no finished pass yet.
    pub unknown: usize,
}

impl Counts {
    fn of(&mut self, standing: Standing) -> &mut usize {
        match standing {
            Standing::Unknown => &mut self.unknown,
            Standing::Synced => &mut self.synced,
            Standing::Waiting => &mut self.waiting,
            Standing::Failing => &mut self.failing,
        }
    }
}

/// One parent's turn.
pub(super) struct Turn {
    pub name: Name,
    pub lane: Lane,
    pub due_since: Instant,
    /// Nothing but the previous pass's own writes called for this one.
    pub self_woken: bool,
    pub memory: Memory,
}

#[derive(Default)]
pub(super) struct Outcome {
    /// None if there is no such parent.
    pub memory: Option<Memory>,
    /// None leaves it as it was.
    pub standing: Option<Standing>,
    pub written: HashSet<Stamp>,
    /// The pass wrote something on which the plugin's answer depends.
    pub again: bool,
    pub wake_at: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sighting {
    /// With the `orphan` finalizer, which may be gone again before the parent's turn comes.
    Orphaning,
    /// Outside the plugin's selector, with our finalizer.
    Finalizer,
}

#[derive(Default)]
enum State {
    #[default]
    Idle,
    Due {
        lane: Lane,
        since: Instant,
        self_woken: bool,
    },
    Running {
        lane: Lane,
        wakes: Vec<Wake>,
    },
}

#[derive(Default)]
struct Entry {
    state: State,
    timer: Option<Instant>,
    standing: Standing,
    memory: Memory,
}

#[derive(Default)]
struct Inner {
    /// While closed, wake-ups are ignored: opening the queue is followed by a look at every parent.
    open: bool,
    /// That look has been taken.
    swept: bool,
    entries: HashMap<Name, Box<Entry>>,
    /// By lane. A parent that moved up to the fresh lane leaves a stale name in the other.
    lanes: [VecDeque<Name>; 2],
    running: [usize; 2],
    background_full: bool,
    timers: BTreeSet<(Instant, Name)>,
    namespaces: Vec<Text>,
    /// What was seen of parents between their turns, for the memory of the next.
    sightings: HashMap<Name, (Uid, Sighting)>,
    counts: Counts,
}

pub(super) struct Queue {
    inner: Mutex<Inner>,
    /// Signals that there may be a turn to take, or an earlier timer.
    pub stirred: Notify,
    depth: Gauge,
}

impl Queue {
    pub fn new(plugin: &str) -> Self {
        let depth = METRICS.queue_depth.get_or_create_owned(&label("plugin", plugin));
        Self { inner: Mutex::default(), stirred: Notify::new(), depth }
    }

    pub fn set_open(&self, open: bool) {
        let mut inner = self.inner.lock();
        (inner.open, inner.swept) = (open, false);
        if !open {
            inner.lanes = Default::default();
            for entry in inner.entries.values_mut().filter(|entry| matches!(entry.state, State::Due { .. })) {
                entry.state = State::Idle;
                self.depth.dec();
            }
        }
    }

    pub fn wake(&self, name: &Name, wake: Wake) {
        self.enqueue(&mut self.inner.lock(), name, Lane::Fresh, wake);
    }

    /// Queues these, then every other parent that the queue knows, behind all fresh changes.
    pub fn sweep(&self, names: impl IntoIterator<Item = Name>) {
        let mut inner = self.inner.lock();
        let known: Vec<Name> = inner.entries.keys().cloned().collect();
        names
            .into_iter()
            .chain(known)
            .for_each(|name| self.enqueue(&mut inner, &name, Lane::Background, Wake::UNSTAMPED));
        inner.swept = inner.open;
    }

    pub fn is_swept(&self) -> bool {
        self.inner.lock().swept
    }

    /// For a namespace that has entered or left the host's scope.
    pub fn wake_namespace(&self, namespace: &Text) {
        let mut inner = self.inner.lock();
        if inner.open {
            inner.namespaces.push(namespace.clone());
            let known: Vec<Name> = inner.entries.keys().filter(|name| name.namespace == *namespace).cloned().collect();
            known.iter().for_each(|name| self.enqueue(&mut inner, name, Lane::Fresh, Wake::UNSTAMPED));
            self.stirred.notify_one();
        }
    }

    pub fn take_woken_namespaces(&self) -> Vec<Text> {
        std::mem::take(&mut self.inner.lock().namespaces)
    }

    pub fn sighted(&self, parent: &Object, sighting: Sighting) {
        let mut inner = self.inner.lock();
        if inner.open {
            inner.sightings.insert(parent.name().clone(), (parent.uid().clone(), sighting));
            self.enqueue(&mut inner, parent.name(), Lane::Fresh, Wake { stamp: Some(Stamp::of(parent)), read: false });
        }
    }

    pub fn next(&self, now: Instant) -> Option<Turn> {
        let inner = &mut *self.inner.lock();
        while inner.timers.first().is_some_and(|(time, _)| *time <= now) {
            let (_, name) = inner.timers.pop_first()?;
            self.enqueue(inner, &name, Lane::Background, Wake::UNSTAMPED);
        }
        let background = inner.running[Lane::Background as usize];
        let threshold = if inner.background_full { REFILL_AT + 1 } else { MOST_IN_LANE[Lane::Background as usize] };
        inner.background_full = background >= threshold;
        for lane in [Lane::Fresh, Lane::Background] {
            while inner.running[lane as usize] < MOST_IN_LANE[lane as usize]
                && !(lane == Lane::Background && inner.background_full)
                && let Some(name) = inner.lanes[lane as usize].pop_front()
            {
                let Some(entry) = inner.entries.get_mut(&name) else { continue };
                let State::Due { since: due_since, self_woken, .. } = entry.state else { continue };
                entry.state = State::Running { lane, wakes: Vec::new() };
                inner.running[lane as usize] += 1;
                self.depth.dec();
                let mut memory = entry.memory.clone();
                if let Some((uid, sighting)) = inner.sightings.remove(&name) {
                    memory = memory.of(&uid);
                    memory.orphaned |= sighting == Sighting::Orphaning;
                    memory.has_finalizer |= sighting == Sighting::Finalizer;
                }
                return Some(Turn { name, lane, due_since, self_woken, memory });
            }
        }
        None
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.inner.lock().timers.first().map(|(time, _)| *time)
    }

    pub fn finish(&self, name: &Name, outcome: Outcome) {
        let inner = &mut *self.inner.lock();
        let Some(entry) = inner.entries.get_mut(name) else { return };
        let State::Running { lane, wakes } = std::mem::take(&mut entry.state) else { return };
        inner.running[lane as usize] -= 1;
        let is_echo = |wake: &Wake| wake.stamp.is_some_and(|stamp| outcome.written.contains(&stamp));
        let woken = !wakes.iter().all(is_echo);
        let again = outcome.again || wakes.iter().any(|wake| wake.read);

        if let Some(time) = std::mem::replace(&mut entry.timer, outcome.wake_at) {
            inner.timers.remove(&(time, name.clone()));
        }
        inner.timers.extend(outcome.wake_at.map(|time| (time, name.clone())));
        *inner.counts.of(entry.standing) -= 1;
        if outcome.memory.is_none() && outcome.wake_at.is_none() && !woken {
            inner.entries.remove(name);
            inner.sightings.remove(name);
            return;
        }
        entry.standing = outcome.standing.unwrap_or(entry.standing);
        *inner.counts.of(entry.standing) += 1;
        entry.memory = outcome.memory.unwrap_or_default();
        if inner.open && (woken || again) {
            let lane = if woken { Lane::Fresh } else { lane };
            entry.state = State::Due { lane, since: Instant::now(), self_woken: !woken };
            self.depth.inc();
            // A parent that is half done goes first, so that a start-up finishes parents one by one.
            let waiting = &mut inner.lanes[lane as usize];
            if woken { waiting.push_back(name.clone()) } else { waiting.push_front(name.clone()) }
        }
    }

    pub fn counts(&self) -> Counts {
        self.inner.lock().counts
    }

    /// Takes over what another release's passes have learned.
    pub fn inherit(&self, earlier: &Self) {
        let entries = std::mem::take(&mut earlier.inner.lock().entries);
        let mut inner = self.inner.lock();
        for (name, entry) in entries {
            Self::entry(&mut inner, &name).memory = Memory { setbacks: 0, ..entry.memory };
        }
    }

    fn entry<'a>(inner: &'a mut Inner, name: &Name) -> &'a mut Entry {
        inner.entries.entry(name.clone()).or_insert_with(|| {
            inner.counts.unknown += 1;
            Box::default()
        })
    }

    fn enqueue(&self, inner: &mut Inner, name: &Name, lane: Lane, wake: Wake) {
        if !inner.open {
            return;
        }
        let state = &mut Self::entry(inner, name).state;
        match state {
            State::Running { wakes, .. } => {
                wakes.extend((wakes.last() != Some(&wake)).then_some(wake));
                return;
            }
            State::Due { lane: queued, self_woken, .. } => {
                *self_woken = false;
                if lane == Lane::Background || std::mem::replace(queued, lane) == lane {
                    return;
                }
            }
            State::Idle => {
                *state = State::Due { lane, since: Instant::now(), self_woken: false };
                self.depth.inc();
            }
        }
        inner.lanes[lane as usize].push_back(name.clone());
        self.stirred.notify_one();
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.set_open(false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turns(queue: &Queue) -> Vec<String> {
        std::iter::from_fn(|| queue.next(Instant::now())).map(|turn| turn.name.to_string()).collect()
    }

    #[test]
    fn fresh_changes_go_first_and_only_echoes_are_dropped() {
        let queue = Queue::new("queue-test");
        queue.set_open(true);
        let [a, b] = ["a", "b"].map(|name| Name::new("", name));
        queue.sweep([a.clone(), b.clone()]);
        (0..3).for_each(|_| queue.wake(&b, Wake::UNSTAMPED));
        assert_eq!(turns(&queue), ["b", "a"]);

        let [ours, theirs] = [Stamp(1), Stamp(2)];
        queue.wake(&a, Wake { stamp: Some(ours), read: false });
        queue.wake(&b, Wake { stamp: Some(theirs), read: false });
        assert_eq!(turns(&queue), [""; 0]);
        for name in [&a, &b] {
            queue.finish(
                name,
                Outcome { memory: Some(Memory::default()), written: [ours].into(), ..Outcome::default() },
            );
        }
        assert_eq!(turns(&queue), ["b"]);
    }
}
